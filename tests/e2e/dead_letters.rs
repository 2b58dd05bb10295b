//! Bad input is one event's problem, and an operator can see it and settle it.

use crate::rig::*;

#[test]
fn each_bad_input_is_one_dead_letter_and_the_rest_go_on() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let dlq = pipeline.dlq_topic();
        let host = pipeline.start(r#"limits = { event = "64KiB", state = "1KiB" }"#);
        let (first, raw) = (count("k", 1), |body: &[u8]| Record::new("k", body));
        let event = |kind, payload| Event::new(kind, "k", payload).record();
        let undated = br#"{"eventId":"undated","eventType":"Count","occurredAt":"2027-01-02T09:00:00"}"#;
        let bad = [
            (raw(b"{\"eventId\": "), "undecodable", "not valid JSON"),
            (raw(b""), "undecodable", "empty"),
            (raw(b"\xff\xfe\0binary").header("trace", *b"\0\xff"), "undecodable", "not UTF-8"),
            (raw(&[b"\0\0\0\0\x07", count("k", 0).body().as_bytes()].concat()), "undecodable", "not a JSON object"),
            (raw(br#"{"eventType":"Count"}"#), "undecodable", "no eventId"),
            (raw(undated), "undecodable", "time zone"),
            (event("Count", json!({"padding": "x".repeat(70_000)})), "too-large", "limits.event"),
            (count("k", 0).record().keyless(), "no-key", "set `key`"),
            (count("k".repeat(2_000), 0).record(), "key-too-long", "1024"),
            (count("k", 0).id("e".repeat(2_000)).record(), "id-too-long", "1024"),
            (count("k", 0).schema_version(9).record(), "unknown-version", "not 9"),
            (count("k", 2).id(&first.id).record(), "id-conflict", "another key or payload"),
            (event("Count", json!({"n": "five"})), "invalid-payload", "five"),
            (event("Reject", json!({"code": "illegal", "reason": "a\0b"})), "illegal", "a\u{fffd}b"),
            (event("Grow", json!({"bytes": 2_000})), "state-too-large", "limits.state"),
            (event("Emit", json!({"topic": "elsewhere"})), "emit-not-granted", r#"emit = ["elsewhere"]"#),
        ];
        let good: Vec<_> = bad.iter().map(|_| count("k", 7)).collect();
        let mixed = bad.iter().zip(&good).flat_map(|((bad, ..), good)| [bad.clone(), good.record()]);
        let skipped = [Record::tombstone("k"), event("Unheard", json!({}))];
        pipeline.feed([first.record()].into_iter().chain(mixed).chain(skipped));

        assert_counted(&pipeline, [&first].into_iter().chain(&good));
        assert_eq!(pipeline.select("audit", "status = 'skipped'").len(), 2);
        let (letters, copies) = (pipeline.letters(), pipeline.published(&host, &dlq));
        assert_eq!((letters.len(), copies.len()), (bad.len(), bad.len()));
        for (index, (record, code, why)) in bad.iter().enumerate() {
            let (letter, copy, offset) = (&letters[index], &copies[index], 1 + 2 * index as i64);
            let body = record.value.clone().unwrap();
            let body = String::from_utf8(body).map_or_else(|error| json!(error.as_bytes()), Value::String);
            assert_has(letter, json!({"code": code, "status": "open", "body": body, "topic": pipeline.topic}));
            assert_has(letter, json!({"kafka_partition": 0, "kafka_offset": offset}));
            assert_says(text(&letter["reason"]), &[why]);
            assert!(time(&letter["failed_at"]) > from_now(-600) && letter["attempts"].is_i64());

            assert_eq!((&copy.key, &copy.value), (&record.key, &record.value));
            assert!(copy.headers.starts_with(&record.headers));
            assert_eq!(copy.header("onceward-code"), Some(code.as_bytes()));
            assert_eq!(copy.header("kafka_dlt-original-offset"), Some(&offset.to_be_bytes()[..]));
        }
    });
}

#[test]
fn keys_and_ids_of_any_bytes_stay_apart() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let _host = pipeline.start("");
        let keys: [&[u8]; 8] = [b"", b"\0", b"\xff", b"\xfe", br"\xff", br"\-1", b"a'; --", "\u{fffd}".as_bytes()];
        let record = |key: &[u8]| Record::new(key, count("", 1).id(format!("\0\\{key:?}")).body());
        pipeline.feed(keys.map(record).into_iter().chain(keys.map(record)));

        let states: Vec<_> = pipeline.store.states(&pipeline.name).into_values().collect();
        assert_eq!(column(&states, "count"), [1; 8]);
        pipeline.assert_no_letters();
    });
}

#[test]
fn a_dead_letter_that_is_fed_back_does_not_grow() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let dlq = pipeline.dlq_topic();
    let host = pipeline.start("");
    let verbose = Event::new("Reject", "k", json!({"code": "no", "reason": "why ".repeat(10_000)}));
    pipeline.feed([verbose.record(), Record::new("k", "not JSON")]);
    let originals = pipeline.published(&host, &dlq);
    assert!(originals[0].header("kafka_dlt-exception-message").unwrap().len() <= 2_000);

    let size = |copy: &Received| format!("{:?}", (&copy.key, &copy.value, copy.headers.len()));
    let mut latest = originals.clone();
    for round in 1..=3 {
        let again =
            |copy: Received| Record { key: copy.key, value: copy.value, headers: copy.headers, ..Record::default() };
        pipeline.feed(latest.into_iter().map(again));
        // The one with an id is a duplicate from now on. The other is known by its offset, and so is new each time.
        latest = pipeline.published(&host, &dlq).split_off(1 + round);
        assert_eq!(Vec::from_iter(latest.iter().map(size)), [size(&originals[1])]);
    }
    assert_eq!(pipeline.audit(&verbose), ["dead", "duplicate"]);
}

#[test]
fn a_missing_dlq_topic_stops_nothing_and_gets_its_letters_in_json_once_it_is_there() {
    let pipeline = Pipeline::new(Store::postgres(), 1);
    let counted = pipeline.broker.topic("counted", 1);
    let more = emitting(&counted) + "\ndlq = \"json\"";
    let host = Host::start(&pipeline.config(&probe(), &more).kafka("allow.auto.create.topics", "false"));
    let rejected = Event::new("Reject", "k", json!({"code": "no", "reason": "not today"}));
    pipeline.feed([rejected.record(), Record::new("k", *b"\xff\0")]);
    let status = pipeline.wait_status(&host, "an alarm", |status| status["alarms"] != json!([]));
    assert_says(&status["alarms"], &[&format!("{}-dlq", pipeline.topic)]);

    pipeline.feed(counts(10, 2));
    host.wait_until("the emits to go out", || pipeline.broker.read(&counted).len() == 10);
    assert_eq!(pipeline.letters().len(), 2);

    let copies = pipeline.published(&host, &pipeline.dlq_topic());
    assert_has(&copies[0].json(), json!({"eventId": rejected.id, "code": "no", "reason": "not today", "offset": 0}));
    assert_has(&copies[0].json(), json!({"body": rejected.body(), "bodyEncoding": "utf-8", "topic": pipeline.topic}));
    assert_has(&copies[1].json(), json!({"code": "undecodable", "body": "/wA=", "bodyEncoding": "base64"}));
}

#[test]
fn an_operator_lists_replays_forces_and_discards() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let (host, name) = (pipeline.start(r#"dlq = "off""#), &*pipeline.name);
        let reject = |code, n| Event::new("Reject", "k", json!({"code": code, "n": n}));
        let (first, mendable, hopeless, junk) =
            (count("k", 1), reject("bug", 2), reject("fraud", 3), reject("junk", 4));
        let (future, rival, last) = (count("k", 5).schema_version(2), count("k", 6).id(&first.id), count("k", 7));
        pipeline.feed([&first, &mendable, &hopeless, &junk, &future, &rival, &last]);

        let page = host.get(&pipeline.route("dead-letters?limit=3")).ok();
        let rest = host.get(&pipeline.route(&format!("dead-letters?after={}", page["next"]))).ok();
        let listed = [&page, &rest].map(|page| page["items"].as_array().unwrap().clone()).concat();
        assert_eq!(column(&listed, "code"), ["bug", "fraud", "junk", "unknown-version", "id-conflict"]);
        assert_has(&listed[0], json!({"event_id": mendable.id, "key": "k", "body": mendable.body(), "attempts": 1}));
        assert_eq!(host.cli(&["dlq", "list", name, "--code", "fraud", "--json"]).json()["items"], json!([listed[1]]));

        // The same plugin rejects it again.
        host.post(&pipeline.route("dead-letters/replay"), json!({"ids": [listed[0]["id"]]})).ok();
        host.wait_until("the replay", || pipeline.audit(&mendable) == ["dead", "dead"]);

        host.cli(&["dlq", "discard", name, &listed[1]["id"].to_string(), "--reason", "refunded by hand"]).ok();
        host.post(&pipeline.route("dead-letters/discard"), json!({"code": "junk"})).ok();
        [&hopeless, &junk].into_iter().for_each(|event| pipeline.wait_record(event, "discarded"));

        host.deploy(name, &mended_probe()).ok();
        assert_says(host.cli(&["dlq", "replay", name, "--all"]).ok(), &["2 dead letters", "--force"]);
        pipeline.wait_record(&future, "applied");
        assert_counted(&pipeline, [&first, &last, &mendable, &future]);

        host.cli(&["dlq", "replay", name, "--all", "--force"]).ok();
        host.wait_until("the forced replay", || pipeline.state("k")["last"] == 6);
        pipeline.feed([&first, &mendable, &hopeless, &future, &rival]);
        assert_counted(&pipeline, [&first, &last, &mendable, &future, &rival]);
        let statuses = column(&pipeline.letters(), "status");
        assert_eq!(statuses, ["resolved", "discarded", "discarded", "resolved", "resolved"]);
        assert_says(host.cli(&["dlq", "list", name]).ok(), &["No dead letters"]);
        assert_says(host.cli(&["operations", name]).ok(), &["discard", "refunded by hand"]);
    });
}

#[test]
fn a_keyless_event_is_replayed_once_the_config_says_where_its_key_is() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let host = pipeline.start("");
        let event = |n| Event::new("Count", "a-1", json!({"account": "a-1", "n": n}));
        let (keyed, keyless, later) = (event(1), event(2), event(3));
        pipeline.feed([keyed.record(), keyless.record().keyless()]);
        assert_has(&pipeline.letters()[0], json!({"code": "no-key", "key": null, "event_id": keyless.id}));

        host.restart_with(&pipeline.config(&probe(), r#"key = "/payload/account""#));
        host.cli(&["dlq", "replay", &pipeline.name, "--code", "no-key"]).ok();
        pipeline.wait_record(&keyless, "applied");
        pipeline.feed([later.record().keyless()]);
        assert_counted(&pipeline, [&keyed, &keyless, &later]);
        assert_eq!(pipeline.record(&keyless)["key"], "a-1");
    });
}
