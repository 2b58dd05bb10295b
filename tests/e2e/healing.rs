//! Faults in one part that must not stop the rest, or go unsaid.

use crate::rig::*;

#[test]
fn a_partition_with_no_leader_waits_alone() {
    let pipeline = Pipeline::embedded(Store::postgres(), 3);
    let events = [0, 1, 2].map(|n| count(format!("k-{n}"), n));
    pipeline.send(events.iter().zip(0..).map(|(event, partition)| event.record().partition(partition)));
    let lead = |broker| pipeline.broker.cluster().partition_leader(&pipeline.topic, 1, broker).unwrap();
    lead(None);

    let host = pipeline.start("");
    pipeline.wait_applied(2);
    assert_counted(&pipeline, [&events[0], &events[2]]);
    let status = pipeline.wait_state(&host, "broker-unreachable");
    assert_says(&status["why"]["reason"], &[&format!("{}/1", pipeline.topic), "no leader"]);

    lead(Some(1));
    pipeline.wait_applied(3);
    assert_counted(&pipeline, &events);
    pipeline.wait_state(&host, "running");
}

#[test]
fn a_lane_that_waits_on_a_silent_connection_says_so() {
    let (pipeline, proxy) = (Pipeline::new(Store::postgres(), 1), Proxy::to(Postgres::shared().address()));
    const LIMIT: i64 = 7_654_321;
    let host = Host::start(&pipeline.config(&probe(), &format!("limits.outbox = {LIMIT}")).store_via(&proxy));
    pipeline.wait_state(&host, "running");

    // The lane's look at the outbox is the only request with this number in it. It is lost, and the others pass.
    let mark = LIMIT.to_be_bytes();
    proxy.hook(move |direction, bytes| {
        if direction == Direction::ToServer && bytes.windows(mark.len()).any(|part| part == mark) {
            bytes.clear();
        }
        Action::Pass
    });
    let status = pipeline.wait_status(&host, "a hindrance", |status| status["state"] != "running");
    assert_eq!(status["state"], "store-slow", "{status}");

    proxy.hook(|_, _| Action::Pass);
    proxy.cut();
    pipeline.feed([count("k", 1)]);
    pipeline.wait_state(&host, "running");
}

#[test]
fn an_idle_pipeline_keeps_one_connection_and_still_sends_what_was_left() {
    let pipeline = Pipeline::new(Store::postgres(), 1);
    let (out, host) = (pipeline.broker.topic("left", 1), pipeline.start(""));
    pipeline.wait_state(&host, "running");
    let sessions = "pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'onceward pipeline%'";
    wait_until("its connection", PATIENCE, || pipeline.store.count(sessions) > 0);
    assert_eq!(pipeline.store.count(sessions), 1);

    // As a host that died would leave it: a message with no owner, key or headers, and then its body.
    pipeline.store.query(&format!(
        "INSERT INTO onceward_outbox (pipeline, created_at, count, slots, stream, topic, owners, messages)
         SELECT id, 0, 1, 1, 'emits', '{out}', int4send(-1), int4send(-1) || int4send(-1) || int4send(4) || 'left'
         FROM onceward_pipelines"
    ));
    assert_eq!(pipeline.published(&host, &out).len(), 1);
}
