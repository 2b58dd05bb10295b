//! Hosts that come, go, die and stall. The load always has events waiting and timers set, which must move over.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use onceward_tests::*;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use crate::load::Mix;
use crate::rig::*;
use crate::traps::{BEGIN, strand_after};

fn classic(rig: &Rig) -> Config {
    size(short_sessions(rig.config()), rig.config())
}

/// The broker sets this protocol's session, which is 30 s in the embedded one.
fn kip_848(rig: &Rig) -> Config {
    rig.config().kafka("group.protocol", "consumer")
}

#[test]
fn hosts_join_die_freeze_and_leave() {
    let rig = Rig::new();
    let config = classic(&rig);
    // Alone at first, it takes the relay's lease, which must then outlive it.
    let [first] = start(&config);
    let load = rig.load();
    rig.wait_moving();
    let [second, third] = start(&config);
    timed("two joins", || rig.wait_shared([&first, &second, &third]));

    first.kill();
    timed("from a kill until every partition moves", || rig.wait_moving());
    first.restart();
    rig.wait_shared([&first, &second, &third]);

    second.freeze();
    timed("from a freeze until every partition moves", || rig.wait_moving());
    second.thaw();
    rig.wait_shared([&first, &second, &third]);

    assert!(third.terminate().success());
    timed("from a clean stop until every partition moves", || rig.wait_moving());
    load.finish();
}

#[test]
fn hosts_join_die_freeze_and_leave_under_kip_848() {
    let rig = Rig::new();
    let config = kip_848(&rig);
    let [first] = start(&config);
    let load = rig.load();
    rig.wait_moving();
    let [second, third] = start(&config);
    rig.wait_shared([&first, &second, &third]);

    // Both at once, to wait out one session and not two.
    first.kill();
    second.freeze();
    timed("from a kill and a freeze until every partition moves", || rig.wait_moving());
    second.thaw();
    rig.wait_shared([&second, &third]);

    assert!(third.terminate().success());
    timed("from a clean stop until every partition moves", || rig.wait_moving());
    load.finish();
}

#[test]
fn the_partitions_that_a_host_keeps_go_on_while_it_hands_over_the_others() {
    let rig = Rig::new();
    // A handover has two rounds, and with this session the embedded broker takes 9 s over each.
    let config = rig.config().kafka("session.timeout.ms", "10000").kafka("heartbeat.interval.ms", "500");
    let [keeper] = start(&config);
    let load = rig.load();
    rig.wait_moving();

    let [joiner] = start(&config);
    keeper.wait_until("the first round to take partitions away", || rebalances(&keeper) == 2);
    let ends = rig.broker.watermarks(EVENTS);
    keeper.wait_until("the other half to move", || {
        let moved = rig.progress().into_iter().zip(&ends).filter(|(next, (_, end))| *next > Some(*end));
        moved.count() >= PARTITIONS as usize / 2
    });
    assert!(!rig.owners().contains(&port(&joiner)), "they stood still until the second round had ended");
    load.finish();
}

#[test]
fn a_host_frozen_with_a_batch_in_hand_wakes_after_its_successor_and_changes_nothing() {
    let (rig, proxy) = (Rig::new(), Arc::new(Proxy::to(Postgres::shared().address())));
    let sleeper = Host::spawn(&classic(&rig).store_via(&proxy));
    let [successor] = start(&classic(&rig));
    sleeper.wait_ready();
    let load = rig.load();
    rig.wait_shared([&sleeper, &successor]);
    rig.wait_moving();

    // A signal alone would come too late for this batch.
    strand_after(&proxy, BEGIN)();
    sleeper.freeze();
    rig.wait_moving();
    proxy.resume();
    sleeper.thaw();
    sleeper.wait_until("its commit to fail", || sleeper.log().contains("waiting: "));
    rig.wait_shared([&sleeper, &successor]);
    rig.wait_moving();
    load.finish();
}

#[test]
fn hosts_are_killed_again_and_again() {
    let (rig, mut random) = (Rig::new(), seeded());
    let hosts: [Host; 3] = start(&short_sessions(rig.config()));
    let load = rig.load_of(Mix::Varied, size(300, 1000));
    let mut order = [0, 1, 2];
    let (mut kills, wanted) = (0, size(4, 100));
    while kills < wanted {
        // A kill counts for something only if its victim is at work.
        rig.wait_moving();
        rig.wait_shared(&hosts);
        random.shuffle(&mut order);
        for victim in order.iter().take(random.usize(1..=3).min(wanted - kills)) {
            load.burst(500);
            thread::sleep(Duration::from_millis(random.u64(..60)));
            hosts[*victim].kill();
            hosts[*victim].respawn();
            kills += 1;
        }
        hosts.iter().for_each(Host::wait_ready);
    }
    println!("{kills} kills");
    rig.wait_moving();
    load.finish();
}

/// Under KIP-848, since the embedded broker's classic groups take no notice of instance ids.
#[test]
fn a_static_member_restarts_with_no_rebalance() {
    let rig = Rig::new();
    let [witness] = start(&kip_848(&rig));
    let mut member = Workdir::new("static-host");
    let config = format!("instance_id = \"static\"\n{}", kip_848(&rig).render(free_port()));
    fs::write(member.path().join("onceward.toml"), config).unwrap();
    let start = |member: &mut Workdir| member.spawn(onceward().arg("run").env("ONCEWARD_TOKEN", TOKEN));
    start(&mut member);
    let load = rig.load();
    rig.wait_owners([port(&witness), "static".into()]);
    rig.wait_moving();
    let before = (rig.owners(), rebalances(&witness));

    run(Command::new("sh").arg("-c").arg(format!("kill -TERM {}", member.pid()))).ok();
    assert!(wait_for("the member to exit", PATIENCE, || member.exit_status()).success());
    // Longer than the witness's heartbeat, by which it would hear of a rebalance.
    throughout(Duration::from_secs(4), || assert_eq!(rig.owners(), before.0));
    start(&mut member);
    timed("from its start until every partition moves", || rig.wait_moving());
    assert_eq!((rig.owners(), rebalances(&witness)), before);
    load.finish();
}

#[test]
fn a_fatal_client_error_restarts_the_pipeline_and_shows() {
    let rig = Rig::new();
    let [host] = start(&classic(&rig));
    let load = rig.load();
    rig.wait_moving();

    rig.broker.fail(RDKafkaApiKey::Heartbeat, RDKafkaRespErr::RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID, 1);
    let status = wait_state(&host, "restarting");
    assert!(status["why"]["reason"].as_str().unwrap().contains("fenced"), "{status}");
    timed("until every partition moves", || rig.wait_moving());
    assert_eq!(wait_state(&host, "running")["restarts"], 1);
    assert!(host.get("/metrics").body.contains("onceward_restarts_total{pipeline=\"chaos\"} 1"));
    load.finish();
}
