//! Reading the archive back, by `archive replay` and in DuckDB.

use std::fs;

use super::{Archive, DAY, MARCH, documented, files, mixed};
use crate::rig::*;

#[test]
fn a_span_is_replayed_byte_for_byte_in_each_partitions_order() {
    let archive = Archive::in_folder(Store::sqlite(), 3);
    let Pipeline { topic, broker, .. } = &archive.pipeline;
    archive.pipeline.send(mixed(0..6000));
    // So that files have several row groups, and only the stop writes the last of them.
    let host = Host::start(&archive.config("buffer = '256KiB'"));
    host.wait_until("all to be read", || host.archive_intake() == 6000);
    host.terminate();
    assert_eq!(archive.position(), 6000);

    let replay = |args: &[&str]| host.cli(&[&["archive", "replay", topic], args].concat());
    let replayed = |args: &[&str], is_wanted: &dyn Fn(&Received) -> bool| {
        let target = broker.topic("replayed", 3);
        let sent = replay(&[args, &["--to", &target, "--json"]].concat()).json();
        let content = |it: Received| (it.partition, it.timestamp, it.key, it.value, it.headers);
        let expected = Vec::from_iter(broker.read(topic).into_iter().filter(is_wanted).map(content));
        assert!(expected == Vec::from_iter(broker.read(&target).into_iter().map(content)), "{args:?}");
        assert_eq!(sent["messages"], expected.len());
    };
    replayed(&[], &|_| true);
    let span = MARCH + DAY..MARCH + 2 * DAY + 3000;
    replayed(&["--since", "2026-03-02", "--until", "2026-03-03T01:00:03+01:00"], &|it| span.contains(&it.timestamp));
    replayed(&["--key", "k-7", "--key", "k-8"], &|it| matches!(it.key.as_deref(), Some(b"k-7" | b"k-8")));
    replayed(&["--partition", "1"], &|it| it.partition == 1);
    assert_says(replay(&["--dry-run"]).ok(), &["6000 messages", "Nothing was sent"]);
    assert_says(replay(&["--dry-run", "--until", "2026-03-01"]).failed(), &["nothing-archived"]);
    assert_says(replay(&["--dry-run", "--until", "2026-03-02T10:00"]).failed(), &["with its zone"]);

    let file = &files(&archive.folder().join(topic).join("day=2026-03-02"))[0];
    fs::write(file, &fs::read(file).unwrap()[..100]).unwrap();
    assert_says(replay(&["--dry-run"]).failed(), &[file.file_name().unwrap().to_str().unwrap(), "is damaged"]);
}

#[test]
fn the_manuals_query_finds_an_orders_events_among_odd_messages() {
    let archive = Archive::in_folder(Store::sqlite(), 2);
    let on = |day: i64, record| Record { timestamp: Some(MARCH + day * DAY), ..record };
    let event = |kind, key, id| Event::new(kind, key, json!({"orderId": key, "amount": 12550})).id(id).record();
    archive.pipeline.send(mixed(0..100).chain([
        on(-1, event("OrderCreated", "o-1", "too-early")),
        on(0, event("OrderCreated", "o-1", "e-1")),
        on(0, event("OrderCreated", "o-2", "another-order")),
        on(1, Record::new("o-1", *b"\xff not JSON")),
        on(2, event("PaymentStarted", "o-1", "e-2")),
        Record { timestamp: Some(i64::MAX / 2), ..Record::new("o-3", "from a clock in nanoseconds") },
    ]));
    let _host = Host::start(&archive.quick());
    archive.wait_archived();
    let found = archive.query(&documented("'o-1'"));
    assert_eq!(column(&found, "event_id"), [json!("e-1"), Value::Null, json!("e-2")]);
    assert_has(&found[2], json!({"event_type": "PaymentStarted", "amount": 12550}));
    assert_eq!(archive.messages().len(), 106);
    let codecs = archive.query("SELECT DISTINCT compression FROM parquet_metadata('archive/*/*/*')");
    assert_eq!(column(&codecs, "compression"), ["ZSTD"]);
}

#[test]
fn a_replay_asks_before_it_feeds_a_live_pipeline_and_never_feeds_one_whose_ids_are_offsets() {
    let live = Pipeline::new(Store::sqlite(), 1);
    let by_offset = live.sibling(1);
    let config = live.config(&probe(), "").toml(&by_offset.table(&probe(), "format.id = \"kafka:offset\""));
    let host = Host::start(&config.toml("[archive]\nurl = \"archive\"\nflush_every = \"100ms\""));
    live.feed([count("k", 1)]);
    let replay = |more: &[&str]| host.cli(&[&["archive", "replay", &live.topic, "--since", "2h"], more].concat());
    host.wait_until("the archive", || replay(&["--dry-run"]).stdout.contains("1 message"));

    assert_says(replay(&["--to", &by_offset.topic, "--yes"]).failed(), &[&by_offset.name, "ids from offsets"]);
    assert_says(replay(&["--to", &live.topic]).failed(), &[&live.name, "--yes"]);
    assert_eq!([&live, &by_offset].map(|it| it.broker.read(&it.topic).len()), [1, 0]);
    replay(&["--to", &live.topic, "--yes"]).ok();
    assert_eq!(live.broker.read(&live.topic).len(), 2);
}
