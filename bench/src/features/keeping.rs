//! The work that reads a pipeline's records whole: the audit, an erasure, and pruning beside traffic.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use onceward_tests::{Event, PATIENCE, Postgres, json, wait_until};

use super::Figures;
use super::rig::{PROBE, Rig, beside, mib, millis, per_second};
use crate::report::grouped;

/// The embedded broker holds a backlog of this many, with room to spare.
const BACKLOG: usize = 500_000;
const EVENTS_PER_KEY: usize = 10;

pub fn retention(postgres: &Postgres, events: usize) -> Figures {
    let rig = Rig::new(postgres, &[24]).start(1, PROBE, "");
    let (host, size, traffic) = (&rig.hosts[0], grouped(events as f64), events.min(BACKLOG));
    let drain = |prefix: &str, first: usize, count: usize, at: Timestamp| {
        let event = |number| Event::new("Count", format!("{prefix}-{}", number / EVENTS_PER_KEY), json!({"n": 1}));
        rig.drain([&mut (first..first + count).map(|number| event(number).at(at))])
    };
    let long_ago = Timestamp::now() - SignedDuration::from_hours(48);
    (0..events).step_by(BACKLOG).for_each(|first| _ = drain("old", first, BACKLOG.min(events - first), long_ago));

    let audit = |args: &[&str], rows: usize| {
        let took = timed(|| _ = host.cli(&[&["audit", &rig.name, "--out", "audit"], args].concat()).ok());
        let file = File::open(host.folder().join("audit")).expect("open the audit");
        assert_eq!(BufReader::new(file).lines().count(), rows, "lines in the audit");
        took
    };
    let (whole, csv) = (audit(&[], events), audit(&["--format", "csv"], events + 1));
    let of_key = audit(&["--key", "old-0"], EVENTS_PER_KEY.min(events));
    let erasure = timed(|| _ = host.cli(&["erase", &rig.name, "old-0", "--yes", "--reason", "a benchmark"]).ok());
    rig.expect(EVENTS_PER_KEY.min(events), "onceward_records WHERE key IS NULL");
    let alone = drain("new", 0, traffic, Timestamp::now());

    // Pruning starts once the pipeline has caught up, which it has before it is paused to be given its backlog. A lock
    // holds the first step back until then.
    let mut lock = rig.store.connect();
    lock.query("BEGIN; SELECT 1 FROM onceward_events ORDER BY pipeline, event_id LIMIT 100 FOR UPDATE").expect("lock");
    host.rewrite(&rig.config(PROBE, "retention = \"1d\""));
    host.cli(&["apply"]).ok();
    host.wait_until("the horizon", || rig.store.count("onceward_pipelines WHERE horizon > 0") == 1);
    let event = |number: usize| Event::new("Count", format!("more-{}", number / EVENTS_PER_KEY), json!({"n": 1}));
    rig.pause_and_send([&mut (0..traffic).map(event)]);
    host.wait_until("a step to wait", || rig.store.count("pg_locks WHERE NOT granted") > 0);
    drop(lock);
    // The rest that follows so long a step.
    sleep(Duration::from_secs(1));
    let began = Instant::now();
    let goal = events + 2 * traffic;
    let took = rig.time_resume(&format!("SELECT sum(next_offset) >= {goal} AS done FROM onceward_progress"));
    let patience = PATIENCE * (1 + events as u32 / 1_000_000);
    wait_until("the records to be pruned", patience, || host.get("/metrics").body.contains("what=\"records\""));
    let pruning = began.elapsed();
    rig.expect(2 * traffic, "onceward_records");

    let rate = |count: usize, time: Duration| count as f64 / time.as_secs_f64();
    vec![
        (format!("The whole audit of {size} events, as JSON Lines"), per_second(rate(events, whole), "rows")),
        ("The same as CSV".into(), per_second(rate(events, csv), "rows")),
        ("The audit of one key among them".into(), millis(of_key)),
        ("Erasing one key among them".into(), millis(erasure)),
        ("Pruning them, with a backlog draining beside it".into(), per_second(rate(events, pruning), "records")),
        ("That backlog, and its share of the rate with no pruning".into(), beside(rate(traffic, took), alone)),
        ("The host's peak memory through all of this".into(), mib(host.peak_rss())),
    ]
}

fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}
