//! One run of one contender. All are timed and checked by this same code, from outside.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::ensure;
use onceward_tests::{Connection, PATIENCE, Postgres, unique};

use crate::contender::{Contender, Running};
use crate::cpu;
use crate::workload::Backlog;

/// How often the store is asked how far the contender has come.
pub const POLL: Duration = Duration::from_millis(20);

pub struct Run {
    /// Events a second.
    pub rate: f64,
    pub peak_rss: u64,
    /// Microseconds per event.
    pub cpu: Cpu,
}

/// CPU time of the consumer, PostgreSQL and the broker, where each takes part and can be seen.
pub type Cpu = [Option<f64>; 3];

pub fn run(contender: Contender, backlog: &Backlog, postgres: &Postgres) -> anyhow::Result<Run> {
    let (pipeline, store) = (unique("orders"), contender.store(postgres));
    postgres.execute("CHECKPOINT");
    let mut running = contender.start(&pipeline, backlog, &store);
    let pids = (running.pid(), contender.uses_postgres().then(|| postgres.pid()));
    let sample_cpu = || [Some(cpu::of_process(pids.0)), pids.1.map(cpu::of_process), cpu::of_embedded_broker()];

    let mut connection = store.connect();
    let (first, started) = await_position(1, &mut connection, &mut running)?;
    let cpu_before = sample_cpu();
    ensure!(first < backlog.records, "{contender} was done within one poll: give it more --events");
    let (last, ended) = await_position(backlog.records, &mut connection, &mut running)?;
    let cpu_after = sample_cpu();
    let peak_rss = running.peak_rss();

    backlog.orders.assert_applied(&store, &pipeline);
    drop((running, connection));
    if contender.uses_postgres() {
        // Else its vacuum and its dirty pages would be the next contender's to pay for.
        postgres.drop_database(store.url());
    }

    // The first commit's events were handled before the clock started.
    let events = (last - first) as f64;
    let cpu = std::array::from_fn(|part| Some((cpu_after[part]? - cpu_before[part]?) / events));
    Ok(Run { rate: events / (ended - started).as_secs_f64(), peak_rss, cpu })
}

/// Waits until at least `goal` records are committed, and gives how many there were, and when.
fn await_position(goal: i64, store: &mut Connection, running: &mut Running) -> anyhow::Result<(i64, Instant)> {
    let (mut last, mut moved) = (0, Instant::now());
    loop {
        let rows = store.query("SELECT sum(next_offset) AS position FROM onceward_progress")?;
        let (position, now) = (rows[0]["position"].as_i64().unwrap_or(0), Instant::now());
        if position >= goal {
            return Ok((position, now));
        }
        if position > last {
            (last, moved) = (position, now);
        }
        running.assert_running();
        // A panic, so that the host's log is printed.
        assert!(now - moved < PATIENCE, "the consumer is stuck after {position} records");
        sleep(POLL);
    }
}
