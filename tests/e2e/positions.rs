//! Nothing is skipped in silence: a partition whose offset may have lost its meaning stops, and says why.

use std::net::SocketAddr;
use std::sync::Arc;

use crate::rig::*;
use crate::wire::{advertised, overwrite};

/// Waits until the status says that a partition has stopped, for this cause. Gives the alarm's reason.
#[track_caller]
fn wait_stopped(pipeline: &Pipeline, host: &Host, code: &str) -> Value {
    let names_it = |status: &Value| status["why"].to_string().contains("is stopped until `onceward seek`");
    let mut status = pipeline.wait_status(host, "a partition to stop", names_it);
    assert_eq!(status["alarms"][0]["code"], code);
    status["alarms"][0]["reason"].take()
}

#[test]
fn a_range_that_kafka_dropped_stops_its_partition_until_a_seek() {
    let pipeline = Pipeline::embedded(Store::postgres(), 2);
    let host = pipeline.start("");
    let (before, after, elsewhere) = (count("a", 1), count("a", 2), count("b", 3));
    pipeline.feed([before.record().partition(0)]);
    assert!(host.terminate().success());

    // The embedded broker keeps 5 MiB of a partition.
    let filler = (0..16).map(|_| Event::new("Unheard", "a", json!({"padding": "x".repeat(500_000)})));
    let overflow = filler.chain([after.clone()]).map(|event| event.record().partition(0));
    pipeline.broker.produce_with(&[("compression.type", "none")], &pipeline.topic, overflow);
    let (low, _) = pipeline.broker.watermarks(&pipeline.topic)[0];
    host.restart();
    assert_says(wait_stopped(&pipeline, &host, "data-lost"), &[&format!("offsets 1 to {}", low - 1)]);

    pipeline.send([elsewhere.record().partition(1)]);
    pipeline.wait_record(&elsewhere, "applied");
    let seek = ["seek", &pipeline.name, "--partition", "0", "--to", "start"];
    assert_says(host.cli(&[&seek[..], &["--dry-run"]].concat()).ok(), &[&format!("skips {}", low - 1)]);
    assert_eq!(pipeline.position(), 2, "nothing has moved by itself");

    host.cli(&seek).ok();
    pipeline.wait_consumed();
    assert_counted(&pipeline, [&before, &after, &elsewhere]);
    assert_eq!(pipeline.wait_state(&host, "running")["alarms"], json!([]));
}

#[test]
fn another_cluster_is_read_only_after_a_seek_and_the_overlap_is_dropped() {
    let (primary, events) = (Pipeline::new(Store::postgres(), 1), counts(30, 3));
    let host = primary.start("");
    primary.feed(&events[..20]);

    // The mirror's offsets differ, so going on from 20 would skip five events.
    let mirror = Pipeline { broker: Broker::embedded().eager().into(), ..primary.clone() };
    mirror.broker.create_topic(&mirror.topic, 1);
    mirror.send(&events[5..]);
    host.restart_with(&mirror.config(&probe(), ""));
    wait_stopped(&mirror, &host, "other-cluster");
    assert_counted(&mirror, &events[..20]);

    host.post(&mirror.route("seek"), json!({"to": "start"})).ok();
    mirror.wait_applied(events.len());
    assert_counted(&mirror, &events);
    assert_eq!(mirror.select("audit", "status = 'duplicate'").len(), 15);
}

#[test]
fn a_group_that_belongs_to_another_store_stops_until_a_seek() {
    let (first, events) = (Pipeline::new(Store::postgres(), 1), counts(30, 3));
    let host = first.start("");
    first.feed(&events[..20]);
    assert!(host.terminate().success());
    first.send(&events[20..]);

    let second = Pipeline { store: Store::sqlite().into(), ..first };
    host.restart_with(&second.config(&probe(), ""));
    assert_says(wait_stopped(&second, &host, "other-store"), &["offset 20", "onceward seek"]);
    assert!(host.terminate().success());
    host.restart();
    second.wait_status(&host, "the host to join again", |status| status["rebalances"] != 0);
    wait_stopped(&second, &host, "other-store");
    assert_counted(&second, []);

    host.cli(&["seek", &second.name, "--to", "20"]).ok();
    second.wait_consumed();
    assert_counted(&second, &events[20..]);
}

#[test]
fn a_seek_to_a_time_that_the_broker_cannot_look_up_skips_nothing() {
    let (pipeline, events) = (Pipeline::embedded(Store::sqlite(), 1), counts(10, 3));
    let host = pipeline.start("start_paused = true");
    pipeline.send(&events);
    let refusal = host.post(&pipeline.route("seek"), json!({"to": "2020-01-01T00:00:00Z"}));
    assert_eq!((refusal.status, &refusal.json()["code"]), (400, &json!("bad-seek")));
    host.cli(&["resume", &pipeline.name]).ok();
    pipeline.wait_consumed();
    assert_counted(&pipeline, &events);
}

#[test]
fn a_restored_store_heals_and_names_the_span_whose_emits_repeat() {
    on_both_stores(|store| {
        let (pipeline, events) = (Pipeline::new(store, 1), counts(30, 3));
        let counted = pipeline.broker.topic("counted", 1);
        let emits = emitting(&counted);
        let host = pipeline.start(&emits);
        let run_through = |events: &[Event]| {
            pipeline.feed(events);
            pipeline.published(&host, &counted);
            assert!(host.terminate().success());
        };
        run_through(&events[..10]);
        let restored = Pipeline { store: Arc::new(pipeline.store.backup()), ..pipeline.clone() };
        host.restart();
        run_through(&events[10..]);

        host.restart_with(&restored.config(&probe(), &emits));
        restored.wait_consumed();
        assert_counted(&restored, &events);
        assert_says(&host.status(&restored.name)["alarms"], &["store-restored", "offsets 10 to 29"]);
        let messages = restored.published(&host, &counted);
        assert_eq!((messages.len(), distinct(&messages).len()), (50, 30), "the repeats have the same ids");
    });
}

#[test]
fn a_damaged_batch_stops_its_partition_at_that_offset_until_a_seek() {
    let pipeline = Pipeline::embedded(Store::postgres(), 2);
    let address: SocketAddr = pipeline.broker.address().parse().unwrap();
    let proxy = Proxy::to(address);
    let (direct, proxied) = (advertised(address), advertised(proxy.address()));
    proxy.hook(move |_, bytes| {
        overwrite(bytes, &direct, &proxied);
        overwrite(bytes, b"fragile", b"damaged");
        Action::Pass
    });
    let (before, after, elsewhere) = (count("a", 1), count("a", 2), count("b", 3));
    for event in [&before, &count("a", 99).id("fragile"), &after] {
        pipeline.broker.produce_with(&[("compression.type", "none")], &pipeline.topic, [event.record().partition(0)]);
    }

    let host = Host::start(&pipeline.config(&probe(), "").kafka("bootstrap.servers", &proxy.address().to_string()));
    assert_says(wait_stopped(&pipeline, &host, "unreadable"), &["offset 1"]);
    pipeline.send([elsewhere.record().partition(1)]);
    pipeline.wait_record(&elsewhere, "applied");
    assert_counted(&pipeline, [&before, &elsewhere]);

    host.cli(&["seek", &pipeline.name, "--partition", "0", "--to", "2"]).ok();
    pipeline.wait_consumed();
    assert_counted(&pipeline, [&before, &after, &elsewhere]);
}
