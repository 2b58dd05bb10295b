//! What operators do, and what a host costs when nothing happens.

use std::thread;
use std::time::{Duration, Instant};

use onceward_tests::{Broker, Config, Event, Host, PATIENCE, Postgres, Store, json, plugin, unique, wait_until};

use super::Figures;
use super::rig::{PROBE, Rig, mib, millis, per_second, steadily};
use crate::cpu;

pub fn swap(postgres: &Postgres) -> Figures {
    const EVENTS: usize = 12_000;
    let (rig, successor) = (Rig::new(postgres, &[4]).start(2, PROBE, ""), plugin(PROBE, &["v2"]));
    let reach = thread::scope(|scope| {
        let events = steadily(
            2000,
            (0..EVENTS).map(|number| Event::new("Count", format!("k-{}", number % 100), json!({"n": 1}))),
        );
        scope.spawn(|| rig.broker.produce_with(&[("linger.ms", "0")], &rig.topics[0], events));
        wait_until("some load", PATIENCE, || rig.store.position(&rig.name, &rig.topics[0]) > 3000);
        let (live, began) = (rig.hosts[0].deploy(&rig.name, &successor).ok(), Instant::now());
        while rig.hosts[1].status(&rig.name)["plugin"]["digest"] != live["digest"] {
            assert!(began.elapsed() < PATIENCE, "the other host never swapped");
            thread::sleep(Duration::from_millis(10));
        }
        began.elapsed()
    });
    rig.store.wait_consumed(&rig.name, &rig.broker, &rig.topics[0]);
    rig.expect(EVENTS, "onceward_records WHERE status = 'applied'");
    rig.expect(2, "(SELECT DISTINCT plugin_version FROM onceward_records) versions");
    let waits =
        "SELECT (1e6 * max(extract(epoch FROM processed_at - occurred_at)))::bigint AS micros FROM onceward_records";
    let longest = rig.store.query(&format!("{waits} WHERE kafka_offset > 500"))[0]["micros"].as_u64().expect("a time");
    vec![
        (
            "A swap at 2,000 events a second: the longest that any event waited to be handled".into(),
            millis(Duration::from_micros(longest)),
        ),
        ("From the swap's reply until a second host runs it".into(), millis(reach)),
    ]
}

pub fn replay(postgres: &Postgres) -> Figures {
    const LETTERS: usize = 100_000;
    let rig = Rig::new(postgres, &[24]).start(1, PROBE, "");
    let dying = rig.drain([&mut (0..LETTERS)
        .map(|number| Event::new("Count", format!("k-{}", number % 20_000), json!({"n": 1})).schema_version(2))]);
    rig.hosts[0].deploy(&rig.name, &plugin(PROBE, &["v2"])).ok();
    let replay = || _ = rig.hosts[0].post(&rig.route("dead-letters/replay"), json!({"all": true})).ok();
    let took = rig.time(
        "SELECT NOT EXISTS (SELECT FROM onceward_dead_letters WHERE status IN ('open', 'redriving')) AS done",
        replay,
    );
    rig.expect(LETTERS, "onceward_records WHERE status = 'applied'");
    vec![
        ("Dead-lettering 100,000 events".into(), per_second(dying, "events")),
        ("Replaying them after an upgrade".into(), per_second(LETTERS as f64 / took.as_secs_f64(), "events")),
    ]
}

pub fn idle(postgres: &Postgres) -> Figures {
    let figures = [1, 50].map(|pipelines| {
        let (broker, store) = (Broker::start(), Store::on(postgres));
        let config = (0..pipelines).fold(Config::new(&broker, &store), |config, _| {
            config.pipeline(&unique("idle"), &[&broker.topic("events", 4)], &plugin("plugins/trade-state", &[]), "")
        });
        let host = Host::start(&config);
        host.wait_until("every group", || store.count("onceward_progress") == 4 * pipelines);
        // Long enough for the connections that the start needed to be let go.
        thread::sleep(Duration::from_secs(10));
        let (began, before) = (Instant::now(), cpu::of_process(host.pid()));
        thread::sleep(Duration::from_secs(10));
        let share = (cpu::of_process(host.pid()) - before) / began.elapsed().as_micros() as f64;
        let connections =
            store.count("pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'onceward%'");
        (
            format!("Idle, with {pipelines} pipeline(s)"),
            format!("{:.1}% of a core, {}, {connections} connections", 100.0 * share, mib(host.rss())),
        )
    });
    figures.into()
}
