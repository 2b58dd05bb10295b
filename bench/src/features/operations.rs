//! What operators do.

use std::time::{Duration, Instant};
use std::{fs, thread};

use onceward_tests::{Event, PATIENCE, Postgres, json, plugin, wait_for, wait_until};

use super::Figures;
use super::rig::{PROBE, Rig, beside, millis, per_second, steadily};
use crate::report::grouped;
use crate::scaled;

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
    let letters = scaled(100_000);
    let rig = Rig::new(postgres, &[24]).start(1, PROBE, "");
    let dying = rig.drain([&mut (0..letters)
        .map(|number| Event::new("Count", format!("k-{}", number % 20_000), json!({"n": 1})).schema_version(2))]);
    rig.hosts[0].deploy(&rig.name, &plugin(PROBE, &["v2"])).ok();
    let replay = || _ = rig.hosts[0].post(&rig.route("dead-letters/replay"), json!({"all": true})).ok();
    let took = rig.time(
        "SELECT NOT EXISTS (SELECT FROM onceward_dead_letters WHERE status IN ('open', 'redriving')) AS done",
        replay,
    );
    rig.expect(letters, "onceward_records WHERE status = 'applied'");
    vec![
        (format!("Dead-lettering {} events", grouped(letters as f64)), per_second(dying, "events")),
        ("Replaying them after an upgrade".into(), per_second(letters as f64 / took.as_secs_f64(), "events")),
    ]
}

pub fn trials(postgres: &Postgres) -> Figures {
    let events = scaled(200_000);
    let run = |query: Option<&str>| {
        let rig = Rig::new(postgres, &[24]).start(1, PROBE, "");
        if let Some(query) = query {
            let candidate = fs::read(plugin(PROBE, &["v2"])).expect("read the component");
            rig.hosts[0].put(&rig.route(&format!("plugin?{query}")), candidate).ok();
        }
        let count = |number| Event::new("Count", format!("k-{}", number % 20_000), json!({"n": 1}));
        let rate = rig.drain([&mut (0..events).map(count)]);
        rig.expect(events, "onceward_records WHERE status = 'applied'");
        (rig, rate)
    };
    let (_, alone) = run(None);

    let (rig, canary) = run(Some("mode=canary&percent=10"));
    rig.expect(2, "(SELECT DISTINCT plugin_version FROM onceward_records) versions");
    drop(rig);

    let (rig, shadow) = run(Some("mode=shadow"));
    let compared = wait_for("the shadow's report", PATIENCE, || {
        let report = rig.hosts[0].get(&rig.route("rollout")).ok();
        assert_eq!(report["differing"], 0);
        let compared = report["compared"].as_u64()?;
        (compared + report["missed"].as_u64()? >= events as u64).then_some(100 * compared / events as u64)
    });
    vec![
        ("A counting plugin on 20,000 keys".into(), per_second(alone, "events")),
        ("The same with a canary on 10% of the keys".into(), beside(canary, alone)),
        ("The same with a shadow".into(), format!("{}, {compared}% compared", beside(shadow, alone))),
    ]
}
