use std::{fs, time::Duration};

use onceward_kafka::{BadProperty, Cluster};

use crate::rig::*;

fn check(pairs: &[(&str, &str)]) -> Result<(), BadProperty> {
    Cluster::new(properties(&[&[("bootstrap.servers", "127.0.0.1:1")], pairs].concat())).map(drop)
}

#[test]
fn a_bad_property_is_named_with_its_reason() {
    for (name, value, reason) in [
        ("enable.auto.commit", "true", "store has committed"),
        ("auto.commit.enable", "true", "store has committed"),
        ("enable.auto.offset.store", "1", "\"false\""),
        ("auto.offset.reset", "latest", "onceward seek"),
        ("topic.auto.offset.reset", "latest", "onceward seek"),
        ("isolation.level", "read_uncommitted", "aborted"),
        ("enable.idempotence", "false", "reorder"),
        ("acks", "1", "outbox"),
        ("request.required.acks", "0", "outbox"),
        ("topic.request.required.acks", "0", "outbox"),
        ("check.crcs", "false", "damaged"),
        ("group.id", "mine", "`group`"),
        ("group.instance.id", "mine", "`instance_id`"),
        ("transactional.id", "mine", "emit_mode"),
        ("queue.buffering.max.ms", "0", "no delay"),
        ("partitioner", "random", "order"),
        ("topic.blacklist", "orders", "hide"),
        ("sasl.mechanisms", "GSSAPI", "SCRAM"),
        ("sesion.timeout.ms", "1", "No such"),
        ("session.timeout.ms", "soon", "Invalid"),
        ("compression.type", "rar", "rar"),
        ("max.in.flight", "50", "idempotence"),
        ("metadata.broker.list", "127.0.0.1:2", "another of its names"),
        ("bootstrap.servers", " ", "required"),
    ] {
        let bad = check(&[(name, value)]).expect_err(name);
        assert!(bad.name == name && bad.reason.contains(reason), "{name}: {bad}");
    }
    assert_eq!(Cluster::new(properties(&[])).err().unwrap().name, "bootstrap.servers");
}

#[test]
fn properties_that_do_not_go_together_are_refused() {
    let name = |pairs| check(pairs).unwrap_err().name;
    assert_eq!(name(&[("group.protocol", "consumer"), ("session.timeout.ms", "9000")]), "session.timeout.ms");
    assert_eq!(name(&[("security.protocol", "ssl"), ("ssl.ca.location", "/no/such/file")]), "ssl.ca.location");
    assert_eq!(name(&[("security.protocol", "sasl_ssl")]), "security.protocol");
}

#[test]
fn our_own_values_are_accepted_in_any_spelling() {
    let same = [("acks", "-1"), ("enable.auto.commit", "FALSE"), ("check.crcs", "1"), ("auto.offset.reset", "error")];
    check(&same).unwrap();
    Cluster::new(properties(&[("metadata.broker.list", "127.0.0.1:1")])).unwrap();
}

#[test]
fn a_misspelt_secret_is_not_repeated() {
    let bad = check(&[("sasl.pasword", "hunter2")]).unwrap_err();
    assert!(!format!("{bad} {bad:?}").contains("hunter2"));
}

#[test]
fn the_log_has_one_warning_for_an_outage_and_none_for_properties() {
    // Clients log from their own threads, so this has to be the subscriber of all tests.
    let file = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt().with_writer(file.reopen().unwrap()).init();

    let broker = broker(1);
    let cluster = cluster(&broker, &[("batch.size", "99999"), ("session.timeout.ms", "9000")]);
    send(&cluster, [event("k", 0)]);
    let mut lane = Lane::reading(&cluster, &[(0, 0)]);
    lane.until_events(1);
    broker.mock().broker_down(1).unwrap();
    (0..3).for_each(|_| drop(cluster.probe(Duration::from_millis(500)).unwrap_err()));

    let log = fs::read_to_string(file.path()).unwrap();
    assert_eq!(log.lines().filter(|line| line.contains(&broker.address())).count(), 1, "{log}");
    assert!(!log.contains("CONFWARN"), "{log}");
}
