//! Traffic and deployments of unusual shapes.

use onceward_tests::{Event, Postgres, json};

use super::Figures;
use super::rig::{PROBE, Rig, beside, mib, per_second};
use crate::contender::TRADE_STATE;
use crate::{backlog, scaled};

pub fn large_events(postgres: &Postgres) -> Figures {
    const BYTES: usize = 100_000;
    let (events, mut random) = (scaled(3000), fastrand::Rng::with_seed(1));
    let rig = Rig::new(postgres, &[96]).start(1, PROBE, "");
    let line = |_| json!({"sku": format!("sku-{:06}", random.u32(..1_000_000)), "quantity": random.u8(1..10)});
    let payload = json!({"n": 1, "lines": Vec::from_iter((0..BYTES / 34).map(line))});
    let rate = rig.drain([&mut (0..events).map(|number| Event::new("Count", format!("k-{number}"), payload.clone()))]);
    rig.expect(events, "onceward_states WHERE state::json ->> 'sum' = '1'");
    let (megabytes, peak) = (rate * BYTES as f64 / 1e6, mib(rig.hosts[0].peak_rss()));
    let figure = format!("{}, {}, at most {peak}", per_second(rate, "events"), per_second(megabytes, "MB"));
    vec![("Events of 100 KB of JSON".into(), figure)]
}

pub fn hot_key(postgres: &Postgres) -> Figures {
    let (events, rig) = (scaled(150_000), Rig::new(postgres, &[1]).start(1, PROBE, ""));
    // Ids in sequence compress well enough for one partition of the embedded broker.
    let rate = rig.drain([&mut (0..events).map(|n| Event::new("Count", "hot", json!({"n": 1})).id(format!("e-{n}")))]);
    rig.expect(1, &format!("onceward_states WHERE state::json ->> 'count' = '{events}'"));
    vec![("A counting plugin, with every event for one key".into(), per_second(rate, "events"))]
}

pub fn partitions(postgres: &Postgres) -> Figures {
    let figures = [(1, 80_000), (200, 600_000)].map(|(partitions, events)| {
        let (_, rate) = drain_orders(postgres, partitions, 1, events);
        (format!("The order backlog on {partitions} partition(s)"), per_second(rate, "events"))
    });
    figures.into()
}

pub fn hosts(postgres: &Postgres) -> Figures {
    let (_, alone) = drain_orders(postgres, 24, 1, 600_000);
    let (rig, together) = drain_orders(postgres, 24, 2, 600_000);
    let pages: String = rig.hosts.iter().map(|host| host.get("/metrics").body).collect();
    let failed = pages.lines().filter(|line| line.starts_with("onceward_failed_batches_total"));
    let redone: f64 = failed.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum();
    vec![
        ("The order backlog on 24 partitions".into(), per_second(alone, "events")),
        (
            "The same on two hosts that share the cores, and whose keys do not meet".into(),
            format!("{}, {} batches done again", beside(together, alone), redone as u64),
        ),
    ]
}

pub fn drain_orders(postgres: &Postgres, partitions: i32, hosts: usize, events: usize) -> (Rig, f64) {
    let (rig, orders) =
        (Rig::new(postgres, &[partitions]).start(hosts, TRADE_STATE, ""), backlog::orders(scaled(events)));
    let rate = rig.drain([&mut orders.events()]);
    orders.assert_applied(&rig.store, &rig.name);
    (rig, rate)
}
