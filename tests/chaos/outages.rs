//! PostgreSQL or the broker goes away. No host exits, and each says why it is not moving.

use std::time::Duration;

use onceward_tests::*;

use crate::load::Mix;
use crate::rig::*;

fn all_say(hosts: &[Host], state: &str, span: Duration) {
    timed(&format!("until every host says {state}"), || hosts.iter().for_each(|host| drop(wait_state(host, state))));
    throughout(span, || {
        for host in hosts {
            let status = host.status(PIPELINE);
            assert_eq!(status["state"], state, "{status}");
            assert_eq!(host.get("/readyz").status, 200);
        }
    });
}

#[test]
fn postgresql_crashes() {
    let server = Postgres::start();
    let rig = Rig::on(&server);
    let hosts: [Host; 3] = start(&rig.config());
    let load = rig.load();
    rig.wait_shared(&hosts);
    rig.wait_moving();
    let before = hosts.each_ref().map(rebalances);

    load.burst(1000);
    server.crash();
    all_say(&hosts, "store-unreachable", Duration::from_secs(size(3, 60)));
    server.restart();
    timed("from its return until every partition has caught up", || rig.wait_moving());
    load.finish();
    hosts.iter().for_each(|host| assert_eq!(wait_state(host, "running")["restarts"], 0));
    assert_eq!(hosts.each_ref().map(rebalances), before);
}

#[test]
fn the_broker_goes_away() {
    alone(|| {
        let rig = Rig::new();
        let hosts: [Host; 3] = start(&size(short_sessions(rig.config()), rig.config()));
        let load = rig.load_of(Mix::Varied, size(300, 1000));
        rig.wait_shared(&hosts);
        rig.wait_moving();

        rig.broker.down();
        all_say(&hosts, "broker-unreachable", Duration::from_secs(size(3, 60)));
        rig.broker.up();
        timed("from its return until every partition has caught up", || rig.wait_moving());
        load.finish();
        hosts.iter().for_each(|host| drop(wait_state(host, "running")));
    });
}
