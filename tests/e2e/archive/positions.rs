//! Offsets that have lost their meaning: a gap, another log, and a store that is restored or new.

use super::{Archive, assert_same, mixed, wait_alarm};
use crate::rig::*;

#[test]
fn what_kafka_dropped_unread_stops_the_partition_until_the_gap_is_accepted() {
    let archive = Archive::in_folder(Store::sqlite(), 1);
    let Pipeline { topic, broker, store, .. } = &archive.pipeline;
    archive.pipeline.send(mixed(0..10));
    let host = Host::start(&archive.quick());
    archive.wait_archived();
    let before = archive.in_topic();
    assert_says(host.cli(&["archive", "resume", topic]).failed(), &["not-stopped"]);
    host.terminate();
    broker.produce_with(&[("compression.type", "none")], topic, (0..70).map(|_| Record::new("k", vec![7; 100_000])));
    let low = broker.watermarks(topic)[0].0;
    assert!(low > 10);

    host.restart();
    assert_says(wait_alarm(&host, "archive-stopped"), &[&format!("dropped offsets 10 to {}", low - 1)]);
    assert_says(host.cli(&["archive", "resume", topic, "--offset", "5"]).failed(), &["has no offset 5"]);
    let dry_run = host.cli(&["archive", "resume", topic, "--dry-run"]).ok();
    assert_says(dry_run, &["data-lost", &format!("passes over {}", low - 10)]);
    assert_eq!(archive.position(), 10);
    host.cli(&["archive", "resume", topic, "--reason", "down for a week"]).ok();
    archive.wait_archived();
    assert_same(&archive.messages(), &[before, archive.in_topic()].concat());
    let log = store.query("SELECT * FROM onceward_operations WHERE action LIKE 'archive-%' ORDER BY at");
    assert_eq!(column(&log, "action"), ["archive-stopped", "archive-resume"]);
    assert_says(&log[1], &["down for a week", &low.to_string()]);
}

#[test]
fn another_log_of_the_same_name_overwrites_nothing() {
    let mut archive = Archive::in_folder(Store::sqlite(), 1);
    archive.pipeline.send(mixed(0..30));
    let host = Host::start(&archive.quick());
    archive.wait_archived();
    let before = archive.in_topic();
    host.terminate();

    archive.pipeline.broker = Broker::embedded().eager().into();
    archive.pipeline.broker.create_topic(&archive.pipeline.topic, 1);
    archive.pipeline.send(mixed(100..150));
    host.restart_with(&archive.quick());
    wait_alarm(&host, "archive-stopped");
    assert_says(host.cli(&["archive", "resume", &archive.pipeline.topic]).ok(), &["other-cluster", "new generation"]);
    archive.wait_archived();
    assert_same(&archive.messages(), &[before, archive.in_topic()].concat());
}

#[test]
fn a_store_that_is_restored_or_lost_goes_on_from_the_files() {
    let mut archive = Archive::in_folder(Store::sqlite(), 2);
    let run = |archive: &Archive, numbers| {
        archive.pipeline.send(mixed(numbers));
        let host = Host::start(&archive.quick());
        archive.wait_archived();
        host.terminate();
    };
    run(&archive, 0..100);
    let backup = archive.pipeline.store.backup();
    run(&archive, 100..200);
    run(&archive, 200..300);
    archive.pipeline.store = backup.into();
    run(&archive, 300..400);
    archive.assert_exact();

    // A new store cannot tell itself from a second deployment that shares the group, so a person must.
    archive.pipeline.store = Store::sqlite().into();
    archive.pipeline.send(mixed(400..500));
    let host = Host::start(&archive.quick());
    assert_says(wait_alarm(&host, "archive-stopped"), &["another store"]);
    host.cli(&["archive", "resume", &archive.pipeline.topic]).ok();
    archive.assert_exact();
}
