//! What an operator asks of one host, or sets in the config, holds for the whole group.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use onceward_tests::*;

use crate::load::Mix;
use crate::rig::*;

#[test]
fn a_pause_holds_on_every_owner_until_resume() {
    let rig = Rig::new();
    let config = short_sessions(rig.config());
    let [first, second] = start(&config);
    let load = rig.load();
    rig.wait_shared([&first, &second]);
    rig.wait_moving();

    first.cli(&["pause", PIPELINE]).ok();
    wait_state(&first, "paused");
    wait_state(&second, "paused");
    let since = format!("onceward_audit WHERE processed_at > '{}'", Timestamp::now());

    first.kill();
    let [third] = start(&config);
    rig.wait_shared([&second, &third]);
    throughout(Duration::from_secs(1), || assert_eq!(third.status(PIPELINE)["state"], "paused"));
    assert_eq!(rig.store.count(&since), 0);

    third.cli(&["resume", PIPELINE]).ok();
    rig.wait_moving();
    assert!(rig.store.count(&since) > 0);
    load.finish();
}

#[test]
fn a_swap_reaches_all_hosts_with_no_rebalance_and_outlives_a_restart() {
    let (rig, candidate) = (Rig::new(), plugin("tests/plugins/probe", &["fallback"]));
    let hosts: [Host; 3] = start(&rig.config());
    let load = rig.load();
    rig.wait_shared(&hosts);
    rig.wait_moving();
    let before = hosts.each_ref().map(rebalances);

    let live = hosts[0].deploy(PIPELINE, &candidate).ok();
    let swapped = format!("(SELECT DISTINCT source FROM onceward_events WHERE deployment = {}) swapped", live["id"]);
    timed("until it has handled an event of every partition", || {
        wait_until("the swap to spread", PATIENCE, || rig.store.count(&swapped) == PARTITIONS as usize);
    });
    load.finish();
    assert_eq!(hosts.each_ref().map(rebalances), before);

    // Its config still names the old file.
    hosts[1].restart();
    hosts.iter().for_each(|host| assert_eq!(host.status(PIPELINE)["plugin"], live));
}

#[test]
fn a_standby_host_joins_for_a_backlog_and_then_leaves() {
    let rig = Rig::new();
    let [regular] = start(&short_sessions(rig.config()));
    let [standby] = start(&short_sessions(rig.config()).toml(r#"standby = { lag = 3000, calm_for = "2s" }"#));
    let load = rig.load_of(Mix::Varied, 100);
    rig.wait_moving();
    assert_eq!(wait_state(&standby, "standby")["rebalances"], 0);

    // The pause keeps the backlog there for as long as the join takes.
    regular.post(&route("pause"), json!({})).ok();
    load.burst(4000);
    timed("from a backlog until it owns partitions", || rig.wait_shared([&regular, &standby]));
    regular.post(&route("resume"), json!({})).ok();

    wait_state(&standby, "standby");
    rig.wait_shared([&regular]);
    let left = rebalances(&standby);
    rig.wait_moving();
    load.finish();
    assert_eq!(wait_state(&standby, "standby")["rebalances"], left);
}

#[test]
fn a_rate_ceiling_is_shared_by_the_hosts() {
    const CEILING: u32 = 500;
    const BACKLOG: u32 = 2500;
    let rig = Rig::new();
    let hosts: [Host; 3] = start(&rig.probe(&format!("rate = {{ max = {CEILING} }}")));
    rig.wait_shared(&hosts);

    let began = Instant::now();
    let event = |n: u32| Event::new("Count", format!("k-{n}"), json!({})).record().partition(n as i32 % PARTITIONS);
    rig.broker.produce(EVENTS, (0..BACKLOG).map(event));
    hosts.iter().for_each(|host| drop(wait_state(host, "rate-limited")));
    rig.store.wait_consumed(PIPELINE, &rig.broker, EVENTS);

    // A slow machine can only lower this. With a ceiling for each host it would be three times as high.
    let rate = f64::from(BACKLOG) / began.elapsed().as_secs_f64();
    println!("{rate:.0} events a second, under a ceiling of {CEILING}");
    assert!(rate < 1.1 * f64::from(CEILING));
    assert_eq!(rig.store.count("onceward_states"), BACKLOG as usize);
}

/// The steps are the runbook's.
#[test]
fn a_group_fails_over_to_a_mirrored_cluster() {
    let (rig, mirror) = (Rig::new(), Rig::new().broker);
    let hosts: [Host; 2] = start(&rig.config());
    let events = Vec::from_iter((0..600).map(|n| Event::new("Count", format!("k-{}", n % 50), json!({"n": n}))));
    rig.broker.produce(EVENTS, &events[..400]);
    rig.store.wait_consumed(PIPELINE, &rig.broker, EVENTS);
    // The mirror began later, so its offsets differ, and it has events that were never read.
    mirror.produce(EVENTS, &events[100..]);

    hosts[0].cli(&["pause", PIPELINE]).ok();
    hosts.iter().for_each(Host::kill);
    let hosts: [Host; 2] = start(&rig.config().kafka("bootstrap.servers", mirror.address()));
    hosts[0].wait_until("every partition to stop", || {
        let status = hosts[0].status(PIPELINE);
        let alarms = status["alarms"].as_array().unwrap().iter();
        alarms.filter(|alarm| alarm["code"] == "other-cluster").count() == PARTITIONS as usize
    });
    hosts[0].cli(&["seek", PIPELINE, "--to", "start"]).ok();
    hosts[0].cli(&["resume", PIPELINE]).ok();

    rig.store.wait_consumed(PIPELINE, &mirror, EVENTS);
    let states = rig.store.states(PIPELINE);
    assert_eq!(states.len(), 50);
    assert!(states.values().all(|state| state["count"] == 12), "{states:?}");
    assert_eq!(rig.store.count("onceward_audit WHERE status = 'duplicate'"), 300);
    hosts.iter().for_each(|host| drop(wait_state(host, "running")));
}
