//! Hosts that die, and a folder or a bucket that takes no files.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use onceward_archive::{Credentials, Place, PlaceConfig, Swept};

use super::{Archive, mixed, wait_alarm};
use crate::rig::*;

fn survives_kills(archive: &Archive) {
    let (pipeline, config) = (&archive.pipeline, archive.config("flush_every = '300ms'\nbuffer = '64KiB'"));
    let hosts = [Host::start(&config), Host::start(&config)];
    let is_done = AtomicBool::new(false);
    // Every partition passes where it now ends, so each has an owner that works.
    let wait_progress = || {
        let ends = pipeline.broker.watermarks(&pipeline.topic).into_iter().enumerate();
        let passed = ends.map(|(number, (_, end))| format!("(kafka_partition = {number} AND next_offset > {end})"));
        let passed = Vec::from_iter(passed);
        let rows = format!("onceward_archive WHERE {}", passed.join(" OR "));
        wait_until("the archive to move", PATIENCE, || pipeline.store.count(&rows) == passed.len());
    };
    thread::scope(|scope| {
        let began = SystemTime::now();
        let is_wanted = move |is_done: &AtomicBool| !is_done.load(SeqCst) && began.elapsed().unwrap() < PATIENCE;
        let is_done = &is_done;
        let load = mixed(0..).take_while(move |_| is_wanted(is_done));
        scope.spawn(|| pipeline.send(load.inspect(|_| thread::sleep(Duration::from_millis(2)))));
        for host in &hosts {
            wait_progress();
            host.restart();
        }

        // Both die with files in place that the store does not count, and more messages come before they are back.
        wait_progress();
        archive.refuse_to_finish();
        wait_until("a batch to be left unfinished", PATIENCE, || hosts.iter().any(|it| it.log().contains("not now")));
        hosts.iter().for_each(Host::kill);
        pipeline.store.query("DROP TRIGGER refuse ON onceward_archive");
        hosts.iter().for_each(Host::restart);

        // One wakes to find that the other has archived what it held.
        wait_progress();
        hosts[0].freeze();
        wait_progress();
        hosts[0].thaw();
        wait_progress();
        is_done.store(true, SeqCst);
    });
    archive.wait_archived();
    hosts.iter().for_each(|host| assert!(host.terminate().success()));
    archive.assert_exact();
}

#[test]
fn a_folder_matches_the_topic_after_kills() {
    survives_kills(&Archive::in_folder(Store::postgres(), 4));
}

#[test]
fn a_bucket_matches_the_topic_after_kills() {
    survives_kills(&Archive::in_bucket(Store::postgres(), 4));
}

#[test]
fn a_bucket_that_is_out_of_reach_pauses_the_archive_and_loses_nothing() {
    let archive = Archive::in_bucket(Store::sqlite(), 2);
    let (bucket, proxy) = archive.bucket.as_ref().unwrap();
    archive.pipeline.send(mixed(0..100));
    let host = Host::start(&archive.quick().env("S3_SECRET", "not-the-secret"));
    assert_says(wait_alarm(&host, "archive-paused"), &["s3://records/archive", "SignatureDoesNotMatch"]);
    assert_hides(host.log() + &host.get("/v1/archive").body, "not-the-secret");

    host.restart_with(&archive.quick());
    archive.wait_archived();
    proxy.hook(|_, _| Action::Cut);
    archive.pipeline.send(mixed(100..200));
    assert_says(wait_alarm(&host, "archive-paused"), &["cannot write to s3://records/archive"]);
    archive.pipeline.send(mixed(200..300));
    proxy.hook(|_, _| Action::Pass);
    archive.assert_exact();
    host.wait_until("the alarm to end", || host.get("/v1/archive").ok()["alarms"] == json!([]));

    // No test can age an object, so retention is asked as of tomorrow.
    let keys = (Bucket::KEY_ID.into(), Bucket::SECRET.into());
    let place = Place::new(&PlaceConfig::Bucket {
        url: "s3://records/archive".into(),
        endpoint: Some(format!("http://{}", bucket.address())),
        region: None,
        ca_file: None,
        credentials: Credentials::Keys { access_key_id: keys.0, secret_access_key: keys.1, session_token: None },
    });
    let (mut swept, after) = (Swept::default(), Workdir::new("swept"));
    place.unwrap().sweep(&archive.pipeline.topic, from_now(86_400).as_millisecond(), &mut swept).unwrap();
    assert_eq!(swept.days, ["2026-03-01", "2026-03-02", "2026-03-03"]);
    bucket.download("archive", after.path());
    assert!(!after.path().join("archive").exists());
}

#[test]
fn a_folder_that_takes_no_file_raises_an_alarm_and_does_not_hold_up_the_pipeline() {
    let archive = Archive::in_folder(Store::sqlite(), 2);
    let (pipeline, events) = (&archive.pipeline, counts(300, 7));
    let tables = format!("[archive]\nurl = {}\nflush_every = '100ms'", json!(archive.folder()));
    let host = Host::start(&pipeline.config(&probe(), "").toml(&tables));
    host.wait_until("the archive to start", || pipeline.store.count("onceward_archive") == 2);
    fs::write(archive.folder(), "a file, where the folder should be").unwrap();

    pipeline.feed(&events[..200]);
    let status = pipeline.wait_status(&host, "an alarm", |status| status["alarms"][0]["code"] == "archive-paused");
    assert_eq!(status["state"], "running");
    pipeline.feed(&events[200..]);
    assert_counted(pipeline, &events);
    assert_says(host.cli(&["status"]).ok(), &["the archive is paused", archive.folder().to_str().unwrap()]);
    assert_eq!(host.metric(r#"onceward_archive_alarm{code="archive-paused"}"#), 1.0);
    let metric = |name: &str| host.metric(&format!("onceward_archive_{name}{{topic={:?}}}", pipeline.topic));
    host.wait_until("the lag to show", || metric("lag") == 300.0);

    fs::remove_file(archive.folder()).unwrap();
    archive.assert_exact();
    pipeline.wait_status(&host, "the alarm to end", |status| status["alarms"] == json!([]));
    host.wait_until("the counts", || {
        [metric("messages_total"), metric("lag"), metric("buffered")] == [300.0, 0.0, 0.0]
    });
    assert_says(host.cli(&["archive", "status"]).ok(), &[&pipeline.topic, "forever"]);
}

#[test]
fn a_partition_with_no_leader_pauses_alone() {
    let archive = Archive::in_folder(Store::sqlite(), 3);
    let Pipeline { topic, broker, .. } = &archive.pipeline;
    archive.pipeline.send(mixed(0..30).zip((0..3).cycle()).map(|(record, partition)| record.partition(partition)));
    let lead = |leader| broker.cluster().partition_leader(topic, 1, leader).unwrap();
    lead(None);

    let host = Host::start(&archive.quick());
    host.wait_until("the other two to be archived", || archive.position() == 20);
    assert_says(wait_alarm(&host, "archive-paused"), &[&format!("{topic}/1"), "no leader"]);

    lead(Some(1));
    archive.assert_exact();
    host.wait_until("the alarm to end", || host.get("/v1/archive").ok()["alarms"] == json!([]));
}
