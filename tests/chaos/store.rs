//! A store that stalls, goes silent, fails half-way or turns read-only.

use std::sync::Arc;

use onceward_tests::*;

use crate::rig::*;
use crate::traps::{BEGIN, Gate, strand_after, wait_blocked};
use crate::verdict::wait_finished;

/// Runs a fault on one host under load. It must come through by itself, without leaving its group.
fn survives(server: &Postgres, fault: impl FnOnce(&Rig, &Host, &Arc<Proxy>)) -> (Rig, Host, Arc<Proxy>) {
    let (rig, proxy) = (Rig::on(server), Arc::new(Proxy::to(server.address())));
    let [host] = start(&rig.config().store_via(&proxy));
    let load = rig.load();
    rig.wait_moving();

    fault(&rig, &host, &proxy);
    timed("until every partition moves", || rig.wait_moving());
    assert!(host.log().contains("code=\"outage\""), "the lane never met the fault");
    proxy.resume();
    load.finish();

    let status = wait_state(&host, "running");
    assert_eq!((&status["rebalances"], &status["restarts"]), (&json!(1), &json!(0)));
    wait_until("no session to idle in a transaction", PATIENCE, || rig.sessions("state LIKE 'idle in%'") == 0);
    (rig, host, proxy)
}

#[test]
fn the_reply_to_begin_comes_after_the_deadline() {
    survives(Postgres::shared(), |_, _, proxy| strand_after(proxy, BEGIN)());
}

#[test]
fn the_network_goes_silent_while_a_batch_waits_for_a_lock() {
    survives(Postgres::shared(), |rig, _, proxy| {
        let mut holder = rig.store.connect();
        holder.query("BEGIN; LOCK onceward_events IN SHARE MODE").unwrap();
        wait_blocked(rig, 1);
        proxy.strand();
    });
}

#[test]
fn the_network_goes_silent_before_the_reply_to_a_commit_that_succeeds() {
    survives(Postgres::shared(), |rig, _, proxy| {
        let _gate = Gate::close(rig, "true");
        wait_blocked(rig, 1);
        proxy.strand();
    });
}

#[test]
fn connections_close_in_place_of_the_replies_to_commits() {
    survives(Postgres::shared(), |rig, host, proxy| {
        // The relay commits too, so this goes on until the lane has lost a few.
        while host.log().matches("moving again").count() < 3 {
            host.wait_until("a commit", proxy.lose_reply_to(b"COMMIT\0"));
            rig.wait_moving();
        }
    });
}

#[test]
fn a_statement_fails_after_its_first_row() {
    let (rig, host, _proxy) = survives(Postgres::shared(), |rig, host, _| {
        rig.store.query(
            "CREATE FUNCTION one_row_only() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 IF current_setting('chaos.has_row', true) = 'yes' THEN RAISE 'one row too many'; END IF;
                 PERFORM set_config('chaos.has_row', 'yes', true);
                 RETURN NEW;
             END $$;
             CREATE TRIGGER fail BEFORE INSERT ON onceward_events FOR EACH ROW EXECUTE FUNCTION one_row_only()",
        );
        let status = wait_state(host, "outage");
        assert!(status["why"]["reason"].as_str().unwrap().contains("one row too many"), "{status}");
        rig.store.query("DROP TRIGGER fail ON onceward_events");
    });
    let applied = rig.store.count("onceward_audit WHERE status = 'applied'");
    let metric = format!("onceward_events_total{{pipeline=\"{PIPELINE}\",outcome=\"applied\"}} {applied}\n");
    let metrics = host.get("/metrics").body;
    assert!(metrics.contains(&metric), "no {metric} in\n{metrics}");
}

#[test]
fn open_connections_stay_on_a_read_only_server() {
    let server = Postgres::start();
    survives(&server, |rig, host, _| {
        let database = rig.store.url().rsplit('/').next().unwrap();
        let mut operator = rig.store.connect();
        let mut run = |sql: &str| drop(operator.query(sql).unwrap());
        run("SET default_transaction_read_only = off");
        run("ALTER SYSTEM SET default_transaction_read_only = on");
        // A database's setting outranks the server's, and reaches only new connections.
        run(&format!("ALTER DATABASE {database} SET default_transaction_read_only = off"));
        run("SELECT pg_reload_conf()");
        host.wait_until("a commit to be refused", || host.log().contains("read-only"));
        rig.wait_moving();

        // And now there is no primary at all.
        run(&format!("ALTER DATABASE {database} RESET default_transaction_read_only"));
        run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE 'onceward pipeline%'");
        host.wait_until("the status to say why", || host.status(PIPELINE)["why"].to_string().contains("read-only"));
        run(&format!("ALTER DATABASE {database} SET default_transaction_read_only = off"));
    });
}

#[test]
fn a_host_freezes_in_the_middle_of_a_copy() {
    let (rig, proxy) = (Rig::new(), Arc::new(Proxy::to(Postgres::shared().address())));
    let config = short_sessions(rig.config());
    let sleeper = Host::start(&config.clone().store_via(&proxy));
    let load = rig.load();
    rig.wait_moving();

    let wait_for_copy = strand_after(&proxy, b"COPY onceward_");
    load.burst(5000);
    wait_for_copy();
    sleeper.freeze();
    let copying = || rig.sessions("state = 'active' AND query LIKE 'COPY%' AND wait_event = 'ClientRead'") == 1;
    wait_until("the server to wait for the rows, with the locks held", PATIENCE, copying);

    let [_successor] = start(&config);
    timed("until every partition moves", || rig.wait_moving());
    proxy.resume();
    sleeper.thaw();
    sleeper.wait_until("its commit to fail", || sleeper.log().contains("waiting: "));
    rig.wait_moving();
    load.finish();
}

#[test]
fn an_emit_that_commits_after_a_later_one_was_sent_is_still_sent() {
    let rig = Rig::new();
    let hosts: [Host; 2] = start(&short_sessions(rig.config()));
    rig.wait_shared(&hosts);
    let send = |key, host| {
        let counts = [1, 2].map(|n| Event::new("Count", key, json!({"n": n})).record());
        rig.broker.produce(EVENTS, counts.map(|record| record.partition(rig.partition_of(host))));
    };
    let sent = |key| {
        let emits = rig.broker.read(EMITS).into_iter().filter(|emit| emit.key_text() == key);
        Vec::from_iter(emits.map(|emit| emit.json()["payload"]["n"].clone()))
    };

    let gate = Gate::close(&rig, "position('slow' IN NEW.messages) > 0");
    send("slow", &hosts[0]);
    wait_blocked(&rig, 1);
    send("quick", &hosts[1]);
    wait_until("the later rows to be sent", PATIENCE, || sent("quick") == [1, 2]);
    assert!(sent("slow").is_empty());

    drop(gate);
    wait_finished(&rig, EVENTS);
    assert_eq!([sent("slow"), sent("quick")], [[1, 2], [1, 2]]);
}
