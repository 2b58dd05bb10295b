//! risk-feature, which calls a service and emits.

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use onceward_tests::{Event, PATIENCE, Postgres, Service, Value, json, wait_until};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::Figures;
use super::rig::{Rig, millis, per_second, steadily};

const DECISIONS: &str = "risk-decisions";

fn start(postgres: &Postgres, partitions: i32, latency: Duration) -> (Rig, Service) {
    let (rig, credit) = (Rig::new(postgres, &[partitions]), Service::start(latency, |_| (200, json!({"score": 700}))));
    rig.broker.create_topic(DECISIONS, 1);
    let grants =
        format!("emit = [{DECISIONS:?}]\nlists = ['blocked-devices']\nservices.credit.url = {:?}", credit.url());
    (rig.start(1, "plugins/risk-feature", &grants), credit)
}

fn event(kind: &str, number: usize, users: usize) -> Event {
    let user = format!("u-{}", number % users);
    let payload =
        json!({"userId": user, "deviceId": format!("d-{user}"), "orderId": format!("o-{number}"), "amount": 2500});
    Event::new(kind, user, payload)
}

pub fn backlog(postgres: &Postgres) -> Figures {
    let (rig, _credit) = start(postgres, 24, Duration::ZERO);
    let browsing = rig.drain([&mut (0..300_000).map(|number| event("Viewed", number, 30_000))]);
    rig.expect(300_000, "onceward_records WHERE status = 'applied'");

    const ORDERS: usize = 12_000;
    let (rig, _credit) = start(postgres, 1, Duration::from_millis(30));
    rig.pause_and_send([&mut (0..ORDERS).map(|number| event("OrderPlaced", number, ORDERS / 4))]);
    let took =
        rig.time_resume(&format!("SELECT count(*) = {ORDERS} AS done FROM onceward_records WHERE status = 'applied'"));
    wait_until("the decisions", PATIENCE, || rig.broker.watermarks(DECISIONS)[0].1 == ORDERS as i64);
    assert!(rig.broker.read(DECISIONS).iter().all(|decision| decision.json()["payload"]["decision"] == "APPROVE"));
    vec![
        ("risk-feature: 300,000 views by 30,000 users".into(), per_second(browsing, "events")),
        (
            "risk-feature: orders on one partition, with a service that takes 30 ms".into(),
            per_second(ORDERS as f64 / took.as_secs_f64(), "decisions"),
        ),
    ]
}

/// From handing an order to the producer until a consumer has its decision.
pub fn latency(postgres: &Postgres) -> Figures {
    // The first second, in which connections are made, is left out.
    const RATE: usize = 500;
    const ORDERS: usize = 11 * RATE;
    let (rig, _credit) = start(postgres, 4, Duration::ZERO);
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", rig.broker.address()).set("group.id", "bench").set("fetch.wait.max.ms", "1");
    let consumer: BaseConsumer = config.create().expect("make a consumer");
    let mut topic = TopicPartitionList::new();
    topic.add_partition_offset(DECISIONS, 0, Offset::Beginning).and_then(|()| consumer.assign(&topic)).expect("assign");

    let (mut sent, mut decided) = (Vec::new(), HashMap::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            let orders = steadily(RATE as u32, (0..ORDERS).map(|number| event("OrderPlaced", number, ORDERS)));
            rig.broker.produce_with(
                &[("linger.ms", "0")],
                &rig.topics[0],
                orders.inspect(|_| sent.push(Instant::now())),
            );
        });
        let began = Instant::now();
        while decided.len() < ORDERS {
            assert!(began.elapsed() < PATIENCE, "only {} decisions came", decided.len());
            if let Some(Ok(message)) = consumer.poll(Duration::from_millis(100)) {
                let decision: Value = serde_json::from_slice(message.payload().unwrap_or_default()).expect("JSON");
                decided.insert(decision["payload"]["orderId"].clone(), Instant::now());
            }
        }
    });
    let mut latencies: Vec<_> =
        (RATE..ORDERS).map(|number| decided[&json!(format!("o-{number}"))] - sent[number]).collect();
    latencies.sort();
    let [median, p99] = [50, 99].map(|percent| millis(latencies[latencies.len() * percent / 100]));
    vec![(
        format!("risk-feature: produce to decision at {RATE} orders a second"),
        format!("median {median}, p99 {p99}"),
    )]
}
