//! Each event takes effect once, in its key's order, whatever happens to the host.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::rig::*;

#[test]
fn the_contracts_config_keeps_orders_and_shows_them_in_the_views() {
    on_both_stores(|store| {
        let trades = Pipeline::new(store, 4);
        // Kafka's properties are the defaults too.
        let table = trades.table(&plugin("plugins/trade-state", &[]), r#"settings = { expire_after = "30m" }"#);
        let host = Host::start(&Config::new(&trades.broker, &trades.store).toml(&table));
        let orders = Orders::generate(OrderMix { duplicates: 0.05, ..OrderMix::default() });
        trades.feed(orders.events());
        orders.assert_applied(&trades.store, &trades.name);
        trades.wait_mirrored();

        let deliveries = orders.events().len();
        assert_eq!(trades.position(), deliveries as i64);
        assert_eq!(trades.select("audit", "true").len(), deliveries);
        assert_eq!(trades.select("audit", "status = 'duplicate'").len(), deliveries - orders.distinct());

        let first = orders.events().next().unwrap();
        let messages = trades.broker.read(&trades.topic);
        let message = messages.iter().find(|message| message.json()["eventId"] == first.id).unwrap();
        let place = json!({
            "event_id": first.id, "key": first.key, "topic": trades.topic, "status": "applied",
            "kafka_partition": message.partition, "kafka_offset": message.offset,
            "plugin_version": host.status(&trades.name)["plugin"]["version"],
        });
        assert_has(&trades.record(&first), place.clone());
        assert!((from_now(-600)..from_now(1)).contains(&time(&trades.record(&first)["processed_at"])));
        let attempt = &trades.select("audit", &format!("event_id = '{}' AND status = 'applied'", first.id))[0];
        assert_has(attempt, place);
        assert_has(attempt, json!({"consumer_group": trades.name, "attempt": 1}));
        assert!(number(&attempt["duration_us"]) > 0);

        for (view, columns) in [
            ("states", "pipeline, key, state"),
            ("progress", "pipeline, topic, kafka_partition, next_offset"),
            ("operations", "at, actor, pipeline, action, reason, detail"),
        ] {
            assert!(!trades.store.query(&format!("SELECT {columns} FROM onceward_{view}")).is_empty());
        }
        trades.assert_no_letters();
    });
}

#[test]
fn kills_and_swaps_under_load_leave_the_exact_state() {
    const ROUNDS: usize = 4;
    let seed = env::var("ONCEWARD_SEED").map_or(1, |seed| seed.parse().expect("ONCEWARD_SEED is a number"));
    on_both_stores(|store| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let trades = Pipeline::new(store, 4);
        let (tallies, trade_state) = (trades.sibling(4), plugin("plugins/trade-state", &[]));
        let counted = trades.broker.topic("counted", 3);
        let emits = emitting(&counted);
        let host = Host::start(&trades.config(&trade_state, "").toml(&tallies.table(&probe(), &emits)));

        let orders = Orders::generate(OrderMix { seed, events: 8_000, duplicates: 0.05, ..OrderMix::default() });
        let events = counts(9_000, 37);
        let loads = [(&trades, orders.events().collect()), (&tallies, with_duplicates(&events[..8_000]))];
        for round in 0..ROUNDS {
            loads.iter().for_each(|(pipeline, _)| drop(pipeline.wait_state(&host, "running")));
            let before = tallies.position();
            thread::scope(|scope| {
                for (pipeline, load) in &loads {
                    let share = load.chunks(load.len().div_ceil(ROUNDS)).nth(round).unwrap();
                    scope.spawn(|| pipeline.send(paced(share)));
                }
                host.wait_until("the load to flow", || tallies.position() > before);
                if round % 2 == 1 {
                    host.put(&trades.route("plugin"), rebuilt(&trade_state, b'a' + round as u8)).ok();
                    host.deploy(&tallies.name, &if round == 1 { mended_probe() } else { probe() }).ok();
                }
                thread::sleep(Duration::from_millis(rng.u64(..400)));
                host.kill();
            });
            host.restart();
        }

        loads.iter().for_each(|(pipeline, _)| pipeline.wait_consumed());
        // After a long run of new ids the host stops looking them up, and only the store's index knows an old one.
        tallies.feed(&events[8_000..]);
        tallies.feed(&events[..10]);
        orders.assert_applied(&trades.store, &trades.name);
        assert_counted(&tallies, &events);
        assert_emitted_in_order(&distinct(&tallies.published(&host, &counted)), &events);
    });
}

#[test]
fn sigterm_under_load_commits_mirrors_and_exits_promptly() {
    let (pipeline, events) = (Pipeline::new(Store::postgres(), 2), counts(3_000, 11));
    let host = pipeline.start("");
    pipeline.feed(&events[..100]);
    thread::scope(|scope| {
        scope.spawn(|| pipeline.send(paced(&events[100..])));
        host.wait_until("the load to flow", || pipeline.position() > 100);
        let asked = Instant::now();
        assert_eq!(host.terminate().code(), Some(0));
        assert!(asked.elapsed() < Duration::from_secs(10), "it took {:?} to stop", asked.elapsed());
    });
    let mirrored: i64 = pipeline.broker.committed(&pipeline.name, &pipeline.topic).into_iter().flatten().sum();
    assert_eq!(mirrored, pipeline.position());

    host.restart();
    pipeline.wait_consumed();
    assert_counted(&pipeline, &events);
    assert_eq!(pipeline.select("audit", "true").len(), events.len(), "nothing is read twice");
}

#[test]
fn transactional_emits_come_once_each_across_a_restart() {
    let (pipeline, events) = (Pipeline::new(Store::postgres(), 2), counts(400, 7));
    let counted = pipeline.broker.topic("counted", 2);
    let host = pipeline.start(&(emitting(&counted) + "\nemit_mode = \"transactional\""));
    pipeline.feed(with_duplicates(&events[..200]));
    pipeline.published(&host, &counted);
    assert!(host.terminate().success());
    host.restart();
    pipeline.feed(with_duplicates(&events[100..]));

    let messages = pipeline.published(&host, &counted);
    assert_emitted_in_order(&Vec::from_iter(&messages), &events);
    let offsets: i64 = pipeline.broker.watermarks(&counted).iter().map(|(_, end)| end).sum();
    assert!(offsets > messages.len() as i64, "a transaction leaves a marker, which takes an offset");
}

#[test]
fn a_business_key_stops_a_producer_that_retries_under_a_fresh_id() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let host = pipeline.start(r#"idempotency_key = ["/payload/payment"]"#);
        let pay = |kind, payment, n| Event::new(kind, "k", json!({"payment": payment, "n": n, "amount": 0}));
        let (first, other_type, other_key) = (pay("Count", "p-1", 1), pay("Deposit", "p-1", 2), pay("Count", "p-2", 3));
        pipeline.feed([&first, &pay("Count", "p-1", 1), &other_type, &other_key]);

        host.restart();
        let (retried, altered) = (pay("Count", "p-1", 1), pay("Count", "p-1", 4));
        pipeline.feed([&retried, &altered]);
        assert_counted(&pipeline, [&first, &other_type, &other_key]);
        assert_eq!(pipeline.audit(&retried), ["duplicate"]);
        assert_eq!(column(&pipeline.letters(), "code"), ["id-conflict"]);

        host.post(&pipeline.route("dead-letters/replay"), json!({"all": true, "force": true})).ok();
        pipeline.wait_record(&altered, "applied");
        assert_counted(&pipeline, [&first, &other_type, &other_key, &altered]);
    });
}

#[test]
fn one_host_reads_two_clusters_in_every_codec_and_keeps_a_groups_place() {
    let near = Pipeline::new(Store::sqlite(), 1);
    let far = Pipeline::on(Broker::embedded().eager().into(), near.store.clone(), 2);
    // A second reader of the topic, for a team whose old consumer had come as far as offset 100.
    let moved_in = Pipeline { name: unique("moved-in"), ..near.clone() };
    let events = counts(400, 5);
    for (codec, share) in ["gzip", "snappy", "lz4", "zstd"].into_iter().zip(events.chunks(100)) {
        near.broker.produce_with(&[("compression.type", codec)], &near.topic, share);
    }
    near.broker.commit(&moved_in.name, &near.topic, 0, 100);
    // The same ids: each pipeline has records of its own.
    far.send(&events[..50]);

    let config = near.config(&probe(), "").toml(&moved_in.table(&probe(), ""));
    let config = config.toml(&far.table(&probe(), r#"cluster = "far""#));
    let _host = Host::start(&config.toml(&format!("[kafka.far]\nbootstrap.servers = {:?}", far.broker.address())));
    for (pipeline, expected) in [(&near, &events[..]), (&moved_in, &events[100..]), (&far, &events[..50])] {
        pipeline.wait_consumed();
        assert_counted(pipeline, expected);
    }
}

/// Panics unless these are the probe's emits for just these events, each key's in order.
#[track_caller]
fn assert_emitted_in_order(messages: &[&Received], events: &[Event]) {
    let (mut found, mut expected) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for message in messages {
        found.entry(message.key_text()).or_default().push(message.json()["payload"].take());
    }
    for event in events {
        let emits = expected.entry(&*event.key).or_default();
        emits.push(json!({"n": event.payload["n"], "count": emits.len() + 1}));
    }
    assert_eq!(found.len(), expected.len(), "the number of keys");
    for (key, emits) in expected {
        assert_eq!(found[key], emits, "the emits of {key}");
    }
}
