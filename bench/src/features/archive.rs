//! The archive on the order backlog.

use std::thread::sleep;
use std::time::{Duration, Instant};

use onceward_tests::{Config, Host, PATIENCE, Postgres};

use super::Figures;
use super::rig::{Rig, beside, mib, per_second};
use super::shapes::drain_orders;
use crate::backlog::{self, FULL_BATCHES};
use crate::cpu;
use crate::report::grouped;

pub fn archive(postgres: &Postgres, events: usize) -> Figures {
    let (_, pipeline) = drain_orders(postgres, 24, 1, events.min(600_000));
    // Enough for the embedded broker to hold them all.
    let partitions = (events / 40_000).max(24) as i32;
    let (rig, orders) = (Rig::new(postgres, &[partitions]), backlog::orders(events));
    let (topic, records) = (&rig.topics[0], orders.events().len());
    rig.broker.produce_with(FULL_BATCHES, topic, orders.events());
    let idle = Config::new(&rig.broker, &rig.store).kafka("fetch.wait.max.ms", "2").toml("[archive]\nurl = 'archive'");
    let host = Host::start(&idle);
    let apply = |config: &Config| {
        host.rewrite(config);
        host.hang_up();
    };

    // The clock starts once the group is joined.
    let joined = format!("SELECT count(*) = {partitions} AS done FROM onceward_archive");
    rig.time(&joined, || apply(&idle.clone().toml(&format!("[topics.{topic}]\narchive = 'forever'"))));
    let before = cpu::of_process(host.pid());
    let took = rig.time(&format!("SELECT sum(next_offset) = {records} AS done FROM onceward_archive"), || {
        let began = Instant::now();
        while host.archive_intake() < records {
            assert!(began.elapsed() < PATIENCE, "the archive never caught up");
            sleep(Duration::from_millis(10));
        }
        // The last files would wait for `flush_every`. Leaving the topic writes them now.
        apply(&idle);
    });
    let (micros, peak) = ((cpu::of_process(host.pid()) - before) / records as f64, mib(host.peak_rss()));

    let began = Instant::now();
    let read = host.cli(&["archive", "replay", topic, "--dry-run", "--json"]).json();
    let reading = per_second(records as f64 / began.elapsed().as_secs_f64(), "events");
    assert_eq!(read["messages"], records, "messages in the archive");

    let (size, rate) = (grouped(records as f64), beside(records as f64 / took.as_secs_f64(), pipeline));
    vec![
        (
            format!("Archiving {size} events to a folder, and that as a share of the pipeline's rate"),
            format!("{rate}, {micros:.1} µs of CPU each, at most {peak}"),
        ),
        (format!("Reading those {size} back in order"), reading),
    ]
}
