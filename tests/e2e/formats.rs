//! Events in other formats than the envelope. Other people's libraries make the bytes where they can.

use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use crate::rig::*;

/// No float holds it.
const BIG: i64 = (1 << 53) + 1;

/// What `tests/producers/records.py` prints.
fn python(arguments: &[&str]) -> Vec<Value> {
    let python = env::var("ONCEWARD_TEST_PRODUCERS_PYTHON").expect(
        "set ONCEWARD_TEST_PRODUCERS_PYTHON to a Python with tests/producers/requirements.txt, as `./x test` does",
    );
    let script = repository().join("tests/producers/records.py");
    let printed = run(Command::new(python).arg(script).args(arguments).env("NO_PROXY", "127.0.0.1")).ok();
    printed.lines().map(|line| line.parse().unwrap()).collect()
}

fn records(arguments: &[&str]) -> Vec<Record> {
    let bytes = |list: &Value| serde_json::from_value::<Vec<u8>>(list.clone()).unwrap();
    let record = |made: &Value| {
        let (record, headers) = (Record::new(text(&made["key"]), bytes(&made["value"])), made["headers"].as_object());
        headers.unwrap().iter().fold(record, |record, (name, value)| record.header(name, bytes(value)))
    };
    python(arguments).iter().map(record).collect()
}

#[track_caller]
fn wait_outage(pipeline: &Pipeline, host: &Host, words: &str) -> Value {
    pipeline.wait_status(host, words, |it| it["state"] == "outage" && text(&it["why"]["reason"]).contains(words))
}

#[test]
fn confluents_serializers_are_read_in_every_framing_over_tls() {
    let (pipeline, registry) = (Pipeline::new(Store::sqlite(), 2), Registry::start());
    let echo = Service::start(Duration::ZERO, |_| (200, json!({})));
    let (url, certificate) = registry.secure("Basic cmVhZGVyOnNlc2FtZS0xMjM=");
    let folder = Workdir::new("registry");
    let ca_file = folder.path().join("ca.pem");
    fs::write(&ca_file, certificate).unwrap();
    let config = |trust: &str, password| {
        let more = format!(
            r#"services.echo = {{ url = "{}" }}
               format = {{ kind = "json", id = "/id", time = "/at", registry = {{ url = "{url}", username = "reader", password = "${{SECRET}}"{trust} }} }}"#,
            echo.url()
        );
        pipeline.config(&probe(), &more).env("SECRET", password)
    };
    let trust = format!(", ca_file = {}", json!(ca_file));
    pipeline.send(records(&["schemas", &registry.url()]));

    let host = Host::start(&config("", "sesame-123"));
    let wait_outage = |words| wait_outage(&pipeline, &host, words);
    wait_outage("certificate");
    let doctor = || run(onceward().arg("doctor").current_dir(host.folder()).env("SECRET", "sesame-123")).stdout;
    assert_says(doctor(), &["fault[registry-unreachable]", "certificate"]);
    host.rewrite(&config(&trust, "wrong-456"));
    host.terminate();
    host.restart();
    assert_hides(wait_outage("answered 401; check its username and password"), "wrong-456");
    assert_says(doctor(), &["its schema registry answers"]);
    host.terminate();
    host.restart_with(&config(&trust, "sesame-123"));

    pipeline.wait_applied(6);
    pipeline.wait_consumed();
    pipeline.assert_no_letters();
    assert_eq!(pipeline.select("audit", "status = 'duplicate'").len(), 12, "the framings of an event are one event");
    for key in ["avro", "protobuf", "json_schema"] {
        assert_has(&pipeline.state(key), json!({"count": 2, "sum": BIG}));
    }
    let order = json!({
        "orderNumber": BIG, "price": {"amount": "-12345678901234567890.10", "currency": "EUR"}, "side": "BUY",
        "notes": ["注文", "\"🦀\""], "rates": {"usd": 1.1, "gbp": 0.85}, "signature": "/wA=",
        "due": "2027-01-02T09:00:00.123456Z",
    });
    assert_eq!(Vec::from_iter(echo.calls().into_iter().map(|call| call.body)), [(); 3].map(|()| order.clone()));
    ["sesame-123", "wrong-456"].into_iter().for_each(|secret| assert_hides(host.log(), secret));
}

/// The probe's events in Avro: a record of their id and their fields, each a short string or a small number.
fn avro(registry: &Registry, event: &Event) -> Record {
    let mut fields = vec![("id", json!(event.id))];
    fields.extend(event.payload.as_object().unwrap().iter().map(|(name, value)| (name.as_str(), value.clone())));
    let types =
        fields.iter().map(|(name, it)| json!({"name": name, "type": if it.is_string() { "string" } else { "int" }}));
    let mut body =
        registry.register("AVRO", json!({"type": "record", "name": event.kind, "fields": Vec::from_iter(types)}));
    for (_, value) in &fields {
        let (string, number) = (value.as_str().unwrap_or(""), value.as_u64());
        body.push(Some(2 * number.unwrap_or(string.len() as u64)).filter(|byte| *byte < 128).unwrap() as u8);
        body.extend(string.bytes());
    }
    Record::new(event.key.as_str(), body)
}

fn avro_format(url: &str) -> String {
    format!(r#"format = {{ kind = "json", id = "/id", registry = {{ url = "{url}", timeout = "1s" }} }}"#)
}

#[test]
fn a_registry_that_is_down_is_an_outage_for_new_and_stored_events() {
    let (pipeline, registry) = (Pipeline::new(Store::sqlite(), 1), Registry::start());
    let proxy = Proxy::to(registry.address());
    let host = pipeline.start(&(avro_format(&proxy.reroute(&registry.url())) + "\nretry.not_yet = ['1h']"));
    let send = |events: &[Event]| pipeline.send(events.iter().map(|event| avro(&registry, event)));
    let wait_outage = |schema| wait_outage(&pipeline, &host, &format!("cannot get {schema} from the schema registry"));

    // Events whose schema is known stay behind the one whose schema is not.
    let mut events = counts(60, 3);
    events[30] = Event::new("Retry", "k-0", json!({"n": 30, "times": 0}));
    send(&events[..10]);
    pipeline.wait_applied(10);
    proxy.silence();
    send(&events[10..]);
    wait_outage("schema 2");
    pipeline.wait_applied(30);
    assert_eq!(pipeline.position(), 30);
    proxy.resume();
    pipeline.wait_applied(60);
    pipeline.wait_state(&host, "running");
    assert_counted(&pipeline, &events);
    pipeline.assert_no_letters();

    let (early, awaited) = (Event::new("NotYet", "w", json!({"n": 2, "count": 1})), count("w", 1));
    let rejected = Event::new("Reject", "r", json!({"n": 3, "code": "no"}));
    send(&[early.clone(), rejected.clone()]);
    pipeline.wait_record(&rejected, "dead");
    host.terminate();
    host.restart();
    // This host then knows the schema of a count, and not those of the stored events.
    send(&[count("x", 0)]);
    pipeline.wait_applied(61);
    proxy.silence();
    send(std::slice::from_ref(&awaited));
    wait_outage("schema 3");
    let replay =
        || host.post(&pipeline.route("dead-letters/replay"), json!({"all": true, "patch": {"code": "still-no"}}));
    assert_says(assert_problem(&replay(), 400, "bad-value"), &["cannot get schema 4", "nothing was queued"]);
    let id = pipeline.letters()[0]["id"].to_string();
    let shown = || host.get(&pipeline.route(&format!("dead-letters/{id}"))).ok();
    assert_has(&shown(), json!({"code": "no", "body_json": null}));
    proxy.resume();
    pipeline.wait_record(&early, "applied");
    assert_has(&pipeline.state("w"), json!({"count": 2, "chain": 33}));

    wait_until("the dead letter to be shown as JSON", PATIENCE, || shown()["body_json"].is_string());
    assert_says(host.cli(&["dlq", "show", &pipeline.name, &id]).stdout, &["Body, as JSON:", r#""code":"no","n":3}"#]);
    wait_until("the correction to be taken", PATIENCE, || replay().status == 200);
    wait_until("the corrected event to run", PATIENCE, || column(&pipeline.letters(), "code") == ["still-no"]);
}

#[test]
fn a_message_with_no_schema_is_a_dead_letter_until_it_has_one() {
    let (pipeline, registry) = (Pipeline::new(Store::sqlite(), 1), Registry::start());
    let host = pipeline.start(&avro_format(&registry.url()));
    let (first, late) = (count("k", 1), Event::new("Retry", "k", json!({"n": 2, "times": 0})));
    // Another registry has given the same ids, and one more.
    let other = Registry::start();
    let [_, unknown] = [&first, &late].map(|event| avro(&other, event));
    let sound = avro(&registry, &first);
    let cut = Record::new("k", &sound.value.as_ref().unwrap()[..8]);
    pipeline.feed([unknown, Record::tombstone("k"), Record::new("k", ""), first.record(), cut, sound]);

    let letters = pipeline.letters();
    assert_eq!(column(&letters, "code"), ["unknown-schema", "undecodable", "undecodable", "undecodable"]);
    let reasons = ["does not have schema 2", "does not start with", "does not start with", "ends too soon, at /id"];
    letters.iter().zip(reasons).for_each(|(letter, words)| assert_says(&letter["reason"], &[words]));
    assert_eq!(pipeline.select("audit", "status = 'skipped' AND kafka_offset = 1").len(), 1);

    avro(&registry, &late);
    wait_until("the replay to apply", PATIENCE, || {
        host.post(&pipeline.route("dead-letters/replay"), json!({"code": "unknown-schema"})).ok();
        pipeline.record(&late)["status"] == "applied"
    });
    assert_counted(&pipeline, [&first, &late]);
}

#[test]
fn cloudevents_go_in_and_out_in_both_modes() {
    let binary = Pipeline::new(Store::sqlite(), 1);
    let (structured, events) = (binary.sibling(1), records(&["cloudevents"]));
    let outs = [(); 2].map(|()| binary.broker.topic("out", 1));
    let table = |pipeline: &Pipeline, out: &str, format: &str| {
        let more =
            format!("key = '/subject'\nemit = ['{out}']\nsettings.emit_topic = '{out}'\nformat.kind = 'cloudevents'");
        pipeline.table(&probe(), &format!("{more}\n{format}"))
    };
    let config = binary.servers().toml(&table(&binary, &outs[0], "format.emit = 'cloudevents-binary'"));
    let format = "format.emit = 'cloudevents-structured'\nformat.source = 'urn:counter'";
    let host = Host::start(&config.toml(&table(&structured, &outs[1], format)));

    let mut emitted = Vec::new();
    for (pipeline, out) in [&binary, &structured].into_iter().zip(&outs) {
        pipeline.feed(events.clone());
        pipeline.assert_no_letters();
        assert_has(&pipeline.state("注文"), json!({"count": 2, "sum": BIG + 1}));
        let records = pipeline.select("records", "true ORDER BY kafka_offset");
        assert_eq!(column(&records, "event_id"), ["https://shop.example/eu 1", "urn:shop:us 1"]);
        emitted.push(pipeline.published(&host, out).remove(0));
    }
    assert_eq!(emitted[0].json(), json!({"n": BIG, "count": 1}), "a binary event's body is its data");
    let [one, other] = [0, 1].map(|at| json!({"headers": emitted[at].headers, "value": emitted[at].value}).to_string());
    let read = python(&["read", &one, &other]);
    assert_eq!(column(&read, "source"), [format!("/onceward/{}", binary.name), "urn:counter".into()]);
    for event in &read {
        assert_has(event, json!({"specversion": "1.0", "type": "Counted", "data": {"n": BIG, "count": 1}}));
        assert!(time(&event["time"]) > from_now(-600) && text(&event["id"]).len() == 32, "{event}");
    }
}

#[test]
fn a_topic_with_no_ids_opts_in_to_offsets_and_its_timers_still_fire() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let said = refusal(&pipeline.config(&probe(), "format = 'raw'"));
    assert_says(said, &["onceward.toml:", "does not say where an event's id is", "\"kafka:offset\""]);

    let format = "key = 'header:account'\nformat = { kind = 'raw', id = 'kafka:offset', type = 'header:type' }";
    let _host = pipeline.start(format);
    let raw = |kind: &str, body: &[u8]| Record::new("", body).keyless().header("account", "a").header("type", kind);
    let arm = raw("Arm", br#"{"name": "soon", "at": 0}"#);
    pipeline.feed([raw("Count", br#"{"n": 4}"#), raw("Count", br#"{"n": 4}"#), raw("Count", b"\xff"), arm]);
    wait_until("the timer", PATIENCE, || pipeline.state("a")["fired"] == 1);
    assert_eq!(pipeline.state("a")["sum"], 8);
    // The plugin has had the bytes, and it is the one that wanted JSON.
    assert_has(
        &pipeline.letters()[0],
        json!({"code": "invalid-payload", "event_id": format!("{}/0/2", pipeline.topic)}),
    );
}

#[test]
fn events_that_fail_their_topics_schema_are_dead_letters_with_the_path() {
    let (pipeline, folder) = (Pipeline::new(Store::sqlite(), 1), Workdir::new("schemas"));
    let elsewhere = Service::start(Duration::ZERO, |_| (200, json!({})));
    // As Notepad saves them.
    let save = |name, schema: Value| fs::write(folder.path().join(name), format!("\u{feff}{schema:#}\r\n")).unwrap();
    let event = |payload: &str| json!({"$id": format!("{}/ours/event.json", elsewhere.url()), "properties": {"payload": {"$ref": payload}}});
    let up_to = |most| json!({"properties": {"n": {"type": "integer", "maximum": most}}});
    let schema = format!("[topics.{}]\nschema = {}", pipeline.topic, json!(folder.path().join("event.json")));
    let config = pipeline.config(&probe(), &schema);

    assert_says(refusal(&config), &["onceward.toml:", "cannot read", "event.json"]);
    save("event.json", event(&format!("{}/count.json", elsewhere.url().replace("http:", "https:"))));
    assert_says(refusal(&config), &["a $ref is never fetched"]);
    save("event.json", event("count.json"));
    save("count.json", json!({"type": "number of things"}));
    assert_says(refusal(&config), &["no valid JSON Schema", "at /type"]);

    save("count.json", up_to(10));
    let host = Host::start(&config);
    let (small, large, spelled) = (count("k", 1), count("k", 11), Event::new("Count", "k", json!({"n": "2"})));
    pipeline.feed([&large, &spelled, &small]);
    let letters = pipeline.letters();
    assert_has(&letters[0], json!({"code": "schema-violation", "event_id": large.id, "key": "k"}));
    assert_says(&letters[0]["reason"], &["does not meet event.json: at /payload/n, must be <=10"]);
    assert_says(&letters[1]["reason"], &["at /payload/n, want integer, but got string"]);

    save("count.json", up_to(100));
    assert_says(host.cli(&["apply", "--dry-run"]).ok(), &["a change to `schema`"]);
    host.cli(&["apply"]).ok();
    host.post(&pipeline.route("dead-letters/replay"), json!({"all": true})).ok();
    pipeline.wait_record(&large, "applied");
    assert_counted(&pipeline, [&small, &large]);
    assert!(elsewhere.calls().is_empty());
}

#[test]
fn onceward_test_reads_events_as_the_pipeline_does() {
    let (registry, folder) = (Registry::start(), Workdir::new("rehearsal"));
    let table =
        format!("[pipelines.p]\ntopics = ['t']\nplugin = 'p.wasm'\nkey = 'fixed:k'\n{}", avro_format(&registry.url()));
    fs::write(folder.path().join("onceward.toml"), table).unwrap();
    // It has to wait, so it is decoded again from the bytes that were stored.
    let early = avro(&registry, &Event::new("NotYet", "k", json!({"n": 2, "count": 1})));
    let framed = json!({"$message": {"base64": openssl::base64::encode_block(&early.value.unwrap())}});
    let plain = |id| json!({"@type": "Count", "id": id, "n": 1});
    let lines = format!("\u{feff}{framed}\r\n\r\n\u{feff}{}\r{} \n", plain("a"), plain("b"));
    fs::write(folder.path().join("events.jsonl"), lines).unwrap();

    let test = || run(onceward().arg("test").arg(probe()).arg("events.jsonl").current_dir(folder.path()));
    assert_says(test().ok(), &[r#""count":3,"sum":4,"chain":1024"#]);

    for (lines, why) in
        [("[{}]", "an array"), ("{\n}", "the next line"), ("# a", "no comments"), ("{\"n\":NaN}", "column 6")]
    {
        fs::write(folder.path().join("events.jsonl"), lines).unwrap();
        assert_says(test().failed(), &["events.jsonl:1", why]);
    }
}
