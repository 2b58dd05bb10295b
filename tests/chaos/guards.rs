//! For each of the commit's three guards, a race that needs it. Each is run again on a database where that guard has
//! been defeated, to show that it would notice.

use std::time::Duration;

use onceward_tests::*;

use crate::rig::*;
use crate::traps::wait_blocked;
use crate::verdict::wait_finished;

/// Gives a column a type whose values equal any number, so that a comparison with it always passes.
fn blind(table: &str, column: &str) -> String {
    format!(
        "CREATE DOMAIN blind AS bigint;
         CREATE FUNCTION always(blind, bigint) RETURNS boolean LANGUAGE sql AS 'SELECT true';
         CREATE OPERATOR = (LEFTARG = blind, RIGHTARG = bigint, FUNCTION = always);
         ALTER TABLE {table} ALTER {column} TYPE blind"
    )
}

/// In two groups, both hosts are told that every partition is theirs, as a stale owner believes for a moment.
fn two_owners(sabotage: &str) {
    let rig = Rig::new();
    let proxy = Proxy::to(Postgres::shared().address());
    let rival = Host::spawn(&rig.config().store_via(&proxy).toml("group = \"rival\""));
    let [host] = start(&rig.config());
    rival.wait_ready();
    rig.store.query(sabotage);
    let load = rig.load();
    let has_worked = |host: &Host| {
        let page = host.get("/metrics").body;
        page.lines().any(|line| line.contains("outcome=\"applied\"") && !line.ends_with(" 0"))
    };
    wait_until("both hosts to join", PATIENCE, || {
        [&host, &rival].iter().all(|it| rebalances(it) > 0 && has_worked(it))
    });

    // Far from the store, the rival's commits are always stale when they land.
    proxy.delay(Duration::from_millis(40));
    throughout(Duration::from_secs(3), || rig.wait_moving());
    assert!(rival.terminate().success());
    rig.wait_moving();
    load.finish();
}

#[test]
fn the_fence_keeps_two_owners_from_moving_progress_back() {
    two_owners("");
}

/// The states and the emits are checked first, and are still exact: the other two guards see to that.
#[test]
#[should_panic(expected = "progress went back")]
fn without_the_fence_that_fails() {
    two_owners(&blind("onceward_sources", "token"));
}

/// Has two hosts handle one event each, and lets neither commit until both are ready to. Returns the sum of all counts.
fn race(sabotage: &str, events: [Event; 2]) -> u64 {
    let rig = Rig::new();
    let hosts: [Host; 2] = start(&short_sessions(rig.config()));
    rig.store.query(sabotage);
    rig.wait_shared(&hosts);
    // A key that is new would be inserted, which needs no version.
    rig.broker.produce(EVENTS, ["a", "b"].map(|key| Event::new("Count", key, json!({}))));
    wait_finished(&rig, EVENTS);

    let mut holder = rig.store.connect();
    holder.query("BEGIN; LOCK onceward_keys IN SHARE MODE").unwrap();
    rig.broker
        .produce(EVENTS, events.iter().zip(&hosts).map(|(it, host)| it.record().partition(rig.partition_of(host))));
    wait_blocked(&rig, 2);
    drop(holder);

    wait_finished(&rig, EVENTS);
    rig.store.states(PIPELINE).values().map(|state| state["count"].as_u64().unwrap() - 1).sum()
}

fn two_events_on_one_key(sabotage: &str) {
    assert_eq!(race(sabotage, ["a", "a"].map(|key| Event::new("Count", key, json!({})))), 2, "an update was lost");
}

#[test]
fn the_version_check_keeps_both_updates_of_one_key() {
    two_events_on_one_key("");
}

#[test]
#[should_panic(expected = "an update was lost")]
fn without_the_version_check_that_fails() {
    two_events_on_one_key(&blind("onceward_keys", "version"));
}

fn one_event_on_two_keys(sabotage: &str) {
    let twice = ["a", "b"].map(|key| Event::new("Count", key, json!({})).id("the-same"));
    assert_eq!(race(sabotage, twice), 1, "it applied twice");
}

#[test]
fn the_unique_index_applies_an_event_that_two_hosts_hold_once() {
    one_event_on_two_keys("");
}

#[test]
#[should_panic(expected = "it applied twice")]
fn without_the_unique_index_that_fails() {
    one_event_on_two_keys(
        "ALTER TABLE onceward_events DROP CONSTRAINT onceward_events_pkey;
         CREATE INDEX ON onceward_events (pipeline, event_id)",
    );
}
