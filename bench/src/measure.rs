//! One run of one contender. All are timed by this same code, from outside.

use std::fmt;
use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

use onceward_tests::{Connection, PATIENCE, Postgres, Proxy, Store};

use crate::backlog::Backlog;
use crate::contender::{Contender, Job, Running};
use crate::workload::Kind;
use crate::{cpu, steady};

/// How often the store is asked how far the contender has come.
pub const POLL: Duration = Duration::from_millis(20);

pub struct Run {
    pub records: usize,
    /// From the launch of the process to its first commit, apart from the group join.
    pub start: Duration,
    /// One for each commit that was seen.
    pub samples: Vec<Sample>,
    /// From produce to commit, at a steady rate.
    pub p99: Option<Duration>,
    /// Microseconds per event of the consumer, PostgreSQL and the broker, where each takes part and can be seen.
    pub cpu: [Option<f64>; 3],
}

#[derive(Clone, Copy)]
pub struct Sample {
    /// Since the process was started.
    pub at: Duration,
    /// The records that this run has committed.
    pub done: usize,
    pub peak_rss: u64,
}

impl Run {
    /// Events a second, from the first commit to the last.
    pub fn rate(&self) -> Option<f64> {
        self.rate_within(0.0, 1.0)
    }

    /// The same between the commits that reach these shares of the records. `None` if one commit reaches both.
    pub fn rate_within(&self, from: f64, to: f64) -> Option<f64> {
        let (first, last) = (self.at_share(from), self.at_share(to));
        (last.done > first.done).then(|| (last.done - first.done) as f64 / (last.at - first.at).as_secs_f64())
    }

    pub fn at_share(&self, share: f64) -> Sample {
        self.samples[self.samples.partition_point(|sample| (sample.done as f64) < share * self.records as f64)]
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "first commit after {:.2?}", self.start)?;
        self.rate().iter().try_for_each(|rate| write!(f, ", {rate:.0} events/s"))?;
        self.p99.iter().try_for_each(|p99| write!(f, ", p99 {p99:.1?}"))
    }
}

/// Has the contender consume this stretch of the backlog, into a store that holds all before it, and then kills it.
pub fn run(contender: Contender, backlog: &Backlog, part: &Range<usize>, store: &Store, postgres: &Postgres) -> Run {
    let changes = (backlog.kind == Kind::Emits).then(|| backlog.broker.topic("changes", backlog.partitions));
    let (proxy, mut url) = (Proxy::to(postgres.address()), store.url().to_owned());
    if let Kind::Delay(millis) = backlog.kind {
        proxy.delay(Duration::from_millis(millis));
        url = proxy.reroute(&url);
    }
    let load = backlog.kind.steady_rate().map(|rate| steady::Load::prime(backlog, rate));
    postgres.execute("CHECKPOINT");

    let started = Instant::now();
    let running = contender.start(Job { backlog, store, url: &url, changes: changes.as_deref() });
    let pids = (running.pid(), contender.uses_postgres().then(|| postgres.pid()));
    let sample_cpu = || [Some(cpu::of_process(pids.0)), pids.1.map(cpu::of_process), cpu::of_embedded_broker()];
    let mut watch = Watch { running, store: store.connect(), started, before: part.start, samples: Vec::new() };

    watch.until(1);
    let cpu_before = sample_cpu();
    let p99 = load.map(|load| load.send(store));
    watch.until(part.len());
    if let Some(topic) = &changes {
        // The work is not done until Kafka has every emit.
        let began = Instant::now();
        while backlog.held(topic) < backlog.orders.distinct() {
            watch.running.assert_running();
            assert!(began.elapsed() < PATIENCE, "the emits are stuck");
            sleep(POLL);
        }
        watch.samples.pop();
        watch.note(part.len());
    }
    let cpu_after = sample_cpu();
    let Watch { running, samples, .. } = watch;
    let start = samples[0].at.saturating_sub(running.joining());
    drop(running);
    changes.inspect(|topic| backlog.assert_emitted(topic));

    // The first commit's events were handled before the clock started.
    let events = Some((part.len() - samples[0].done) as f64).filter(|events| *events > 0.0);
    let cpu = std::array::from_fn(|of| Some((cpu_after[of]? - cpu_before[of]?) / events?));
    Run { records: part.len(), start, samples, p99, cpu }
}

struct Watch {
    running: Running,
    store: Connection,
    started: Instant,
    /// The records that were committed before this run.
    before: usize,
    samples: Vec<Sample>,
}

impl Watch {
    /// Waits until the run has committed at least `goal` records.
    fn until(&mut self, goal: usize) {
        loop {
            let rows = self.store.query("SELECT sum(next_offset) AS position FROM onceward_progress");
            let position = rows.expect("ask the store")[0]["position"].as_u64().unwrap_or(0) as usize;
            let (moved, last) = self.samples.last().map_or((Duration::ZERO, 0), |sample| (sample.at, sample.done));
            self.running.assert_running();
            if position > self.before + last {
                self.note(position - self.before);
            }
            if position >= self.before + goal {
                return;
            }
            assert!(self.started.elapsed() < moved + PATIENCE, "the consumer is stuck after {position} records");
            sleep(POLL);
        }
    }

    fn note(&mut self, done: usize) {
        self.samples.push(Sample { at: self.started.elapsed(), done, peak_rss: self.running.peak_rss() });
    }
}
