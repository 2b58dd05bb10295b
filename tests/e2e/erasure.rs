//! An erased key is in no table, its ids go on deduplicating, and its neighbours are untouched.

use std::{fs, thread};

use rdkafka::types::RDKafkaRespErr;
use reqwest::Method;

use crate::access::User;
use crate::rig::*;

const KEY: &str = "zoe-4711";
/// What else the key's events say of her.
const DATUM: &str = "IBAN-DE02-1203";

/// The rows of all tables that hold this text, whatever their columns.
pub fn rows_with(store: &Store, text: &str) -> Vec<String> {
    let tables = match store.url().starts_with("sqlite:") {
        true => "SELECT name FROM sqlite_schema WHERE type = 'table'",
        false => "SELECT tablename AS name FROM pg_tables WHERE schemaname = 'public'",
    };
    // A component is long, and is not text.
    let tables = column(&store.query(tables), "name").into_iter().filter(|table| table != "onceward_plugins");
    let shown = |value: &Value| match serde_json::from_value::<Vec<u8>>(value.clone()) {
        Ok(bytes) => String::from_utf8_lossy_owned(bytes),
        Err(_) => value.to_string(),
    };
    let rows = tables.flat_map(|table| {
        let rows = store.query(&format!("SELECT * FROM {}", crate::rig::text(&table))).into_iter();
        rows.map(move |row| {
            format!("{table}: {}", Vec::from_iter(row.as_object().unwrap().values().map(shown)).join(" "))
        })
    });
    rows.filter(|row| row.contains(text)).collect()
}

/// Kafka takes neither the copies of its dead letters nor what it emits to `nowhere`.
fn with_stuck_outbox(store: Store, partitions: i32) -> Pipeline {
    let pipeline = Pipeline::embedded(store, partitions);
    for topic in ["nowhere", &format!("{}-dlq", pipeline.topic)] {
        let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
        pipeline.broker.cluster().topic_error(topic, refusal).unwrap();
    }
    pipeline
}

#[track_caller]
fn assert_gone(store: &Store) {
    assert_eq!([rows_with(store, KEY), rows_with(store, DATUM)].concat(), [] as [String; 0]);
}

#[test]
fn an_erased_key_is_in_no_table_and_its_ids_go_on_deduplicating() {
    on_both_stores(|store| {
        let pipeline = with_stuck_outbox(store, 2);
        let more =
            "emit = [\"nowhere\"]\nstate_lifetime = \"1h\"\nretry.first_delay = \"1h\"\nretry.max_delay = \"1h\"";
        let config = pipeline.config(&probe(), more).toml("[admin.approval]\nchanges = [\"discard\"]");
        let config = config.toml("[archive]\nurl = \"vault\"\nretention = \"3y\"");
        let host = Host::start(&config);
        let [ann, bob] = ["ann", "bob"].map(|who| User::first(&host).make(who, json!({"*": "operate"})));
        let approved = |request: Reply| {
            assert_eq!(request.status, 202, "{request:?}");
            bob.post(&format!("/v1/approvals/{}/approve", request.json()["id"]), json!({})).ok()["answer"].take()
        };
        let flawed = fs::read(flawed_probe()).unwrap();
        host.put(&pipeline.route("plugin?mode=shadow"), flawed.clone()).ok();

        let life = |key: &str, datum: &str| {
            let event = |kind, payload| Event::new(kind, key, payload);
            let first = count(key, 1099);
            vec![
                first.clone(),
                first.clone(),
                event("Count", json!({"iban": datum})).id(&first.id),
                event("Arm", json!({"name": datum, "at": from_now(3600).as_millisecond()})),
                event("Emit", json!({"topic": "nowhere"})),
                event("Reject", json!({"code": "old", "reason": datum})),
                event("Reject", json!({"code": "no", "reason": datum})),
                event("NotYet", json!({"count": 99, "iban": datum})),
                count(key, -1),
                event("Retry", json!({"times": 99, "iban": datum})),
                count(key, 3),
            ]
        };
        let (hers, others) = (life(KEY, DATUM), life("zoe-47", "other"));
        pipeline.feed(hers[..8].iter().chain(&others));
        let examples = || column(host.get(&pipeline.route("rollout")).ok()["examples"].as_array().unwrap(), "key");
        host.wait_until("the shadow's examples", || examples().contains(&json!(KEY)) && examples().len() >= 3);
        host.put(&pipeline.route("plugin"), flawed).ok();
        pipeline.feed(&hers[8..]);
        pipeline.wait_status(&host, "the rollback", |status| status["alarms"].to_string().contains(KEY));

        let why = format!("?reason=asked+by+{KEY}");
        approved(ann.post(&pipeline.route(&format!("dead-letters/discard{why}")), json!({"key": KEY, "code": "old"})));
        host.wait_until("the discard", || pipeline.record(&hers[5])["status"] == "discarded");
        let mut repair = host.get(&pipeline.route(&format!("keys/{KEY}"))).ok();
        repair["state"]["padding"] = DATUM.into();
        host.put(&pipeline.route(&format!("keys/{KEY}{why}")), repair.to_string()).ok();
        assert_eq!(ann.post(&pipeline.route("dead-letters/discard"), json!({"key": KEY})).status, 202);

        let holders = rows_with(&pipeline.store, KEY).join("\n");
        let tables = ["keys", "items", "events", "attempts", "hints", "outbox", "log", "approvals", "deployments"];
        tables.iter().for_each(|table| assert_says(&holders, &[&format!("\"onceward_{table}\"")]));
        let neighbour = |view: &&str| pipeline.select(view, "key = 'zoe-47' ORDER BY 2, 3, 4");
        let before = ["records", "states", "dead_letters"].each_ref().map(neighbour);

        let erase =
            |user: &User, why: &str| user.send(Method::DELETE, &pipeline.route(&format!("keys/{KEY}{why}")), "");
        assert_problem(&erase(&User::first(&host).make("eve", json!({"*": "view"})), &why), 403, "forbidden");
        let id = text(&approved(erase(&ann, &why))["id"]).to_owned();
        let erased = wait_for("the erasure to finish", PATIENCE, || {
            Some(host.get(&pipeline.route(&format!("erasures/{id}"))).ok()).filter(|it| it["finished_at"].is_string())
        });
        assert_gone(&pipeline.store);
        assert_has(
            &erased,
            json!({"had_state": true, "timers": 1, "waiting": 3, "dead_letters": 3, "outbox": 4, "records": 10}),
        );
        assert_has(&erased["offsets"][0], json!({"topic": pipeline.topic}));
        let remains = column(erased["remains"].as_array().unwrap(), "name");
        assert_eq!(remains[..3], [pipeline.topic.clone(), format!("{}-dlq", pipeline.topic), "nowhere".into()]);
        assert_has(&erased["remains"][3], json!({"place": "archive", "name": pipeline.topic}));
        assert_says(&erased["remains"][3]["detail"], &["vault", "1096d"]);
        assert_eq!(["records", "states", "dead_letters"].each_ref().map(neighbour), before);
        let logged = pipeline.select("operations", "action = 'erase'");
        assert_has(&logged[0], json!({"actor": "ann", "reason": "asked by (erased)"}));
        assert_eq!(column(&pipeline.select("audit", &format!("event_id = '{id}'")), "status"), ["erased"]);
        assert_has(&pipeline.record(&hers[0]), json!({"key": null, "status": "applied"}));
        assert_has(&pipeline.record(&hers[9]), json!({"key": null, "status": "discarded"}));

        // Her events come again, and one that is new starts the key afresh.
        pipeline.feed(&hers);
        assert_eq!(pipeline.state(KEY), Value::Null);
        assert_eq!(rows_with(&pipeline.store, DATUM), [] as [String; 0]);
        pipeline.feed([count(KEY, 5)]);
        assert_has(&pipeline.state(KEY), json!({"count": 1, "sum": 5}));
    });
}

#[test]
fn an_erasure_beside_traffic_on_two_hosts_outlives_them() {
    let (pipeline, valkey) = (with_stuck_outbox(Store::postgres(), 4), Valkey::start());
    let more = "key = \"/payload/who\"\nlookups.now.query = \"SELECT $1 AS who, clock_timestamp() AS at\"";
    let config = pipeline.config(&probe(), more).toml(&format!("[redis]\nurl = {:?}", valkey.url()));
    let hosts = [Host::start(&config), Host::start(&config)];
    let is_shared = |status: &Value| column(status["hosts"].as_array().unwrap(), "partitions") == [2, 2];
    pipeline.wait_status(&hosts[0], "both hosts to have partitions", is_shared);
    let by = |who: &str, kind, mut payload: Value| {
        payload["who"] = who.into();
        Event::new(kind, unique("kafka-key"), payload)
    };
    let look_up =
        |partition| by(KEY, "Lookup", json!({"name": "now", "arguments": [KEY]})).record().partition(partition);
    pipeline.feed((0..4).map(look_up).chain([by(KEY, "Reject", json!({"code": "no", "reason": DATUM})).record()]));
    let read_at = pipeline.state(KEY)["rows"][0]["at"].take();
    assert_eq!((pipeline.state(KEY)["count"].take(), valkey.keys()), (json!(4), 1));

    assert_problem(&hosts[0].delete(&pipeline.route(&format!("keys/{KEY}"))), 400, "no-reason");
    let erase = ["erase", &pipeline.name, KEY, "--reason", "ticket 7", "--no-wait", "--json", "--yes"];
    assert_says(hosts[0].cli(&erase[..7]).failed(), &["one-way", "--yes"]);

    // The search of the records cannot end while this row is locked.
    let mut lock = pipeline.store.connect();
    lock.query(&format!("BEGIN; SELECT 1 FROM onceward_events WHERE key = '{KEY}' LIMIT 1 FOR UPDATE")).unwrap();
    let load: Vec<_> = (0..1000).map(|n| by(&format!("k-{}", n % 10), "Count", json!({"n": 1}))).collect();
    let erased = thread::scope(|scope| {
        scope.spawn(|| pipeline.send(paced(&load)));
        hosts[1].cli(&erase).json()
    });
    assert_has(&erased, json!({"had_state": true, "outbox": 1, "finished_at": null}));
    pipeline.wait_consumed();
    assert_eq!(valkey.keys(), 0);
    hosts.iter().for_each(Host::kill);
    drop(lock);

    hosts[0].restart();
    let shown = || hosts[0].cli(&["erasure", &pipeline.name, text(&erased["id"])]).ok();
    hosts[0].wait_until("the erasure to finish", || !shown().contains("not yet"));
    assert_says(shown(), &["COPIES REMAIN IN", &format!("{}/3, from 0 to", pipeline.topic)]);
    assert_gone(&pipeline.store);
    let states = pipeline.store.states(&pipeline.name);
    assert_eq!(column(&Vec::from_iter(states.into_values()), "count"), [100; 10]);

    // A host that lives on forgets the answers that it holds.
    pipeline.feed([look_up(0)]);
    let second_read_at = pipeline.state(KEY)["rows"][0]["at"].take();
    assert_says(hosts[0].cli(&["erase", &pipeline.name, KEY, "--reason", "again", "--yes"]).ok(), &["deleted"]);
    pipeline.feed([look_up(0)]);
    let state = pipeline.state(KEY);
    assert!(state["count"] == 1 && ![read_at, second_read_at].contains(&state["rows"][0]["at"]), "{state}");
}

#[test]
fn an_erasure_takes_the_keys_own_emits_whatever_their_kafka_keys() {
    let pipeline = with_stuck_outbox(Store::sqlite(), 1);
    let host = pipeline.start("emit = [\"nowhere\"]");
    let emit = |from: &str, to: &str| Event::new("Emit", from, json!({"topic": "nowhere", "key": to}));
    pipeline.feed([emit(KEY, "merchant"), emit("payer", KEY)]);
    assert_eq!(host.delete(&pipeline.route(&format!("keys/{KEY}?reason=asked"))).ok()["outbox"], 1);
    let left = pipeline.store.query("SELECT count, CAST(substr(owners, 5) AS TEXT) AS owners FROM onceward_outbox");
    assert_eq!(left, [json!({"count": 1, "owners": "payer"})]);
    let said = host.cli(&["erase", &pipeline.name, "Payer", "--reason", "asked", "--yes"]).ok();
    assert_says(said, &["Nothing of that key was found", "matched exactly"]);
}

#[test]
fn a_key_in_a_pipelines_own_store_is_erased_from_the_approvals_in_the_main_one() {
    let (pipeline, main) = (Pipeline::new(Store::sqlite(), 1), Store::sqlite());
    let config = pipeline.config(&probe(), &format!("store.url = {:?}", pipeline.store.url())).store_url(main.url());
    let host = Host::start(&config.toml("[admin.approval]\nchanges = [\"discard\"]"));
    let [ann, bob] = ["ann", "bob"].map(|who| User::first(&host).make(who, json!({"*": "operate"})));
    pipeline.feed([count(KEY, 1)]);
    let asked = ann.send(Method::DELETE, &pipeline.route(&format!("keys/{KEY}?reason=for+{KEY}")), "").json();
    assert_says(rows_with(&main, KEY).join("\n"), &["onceward_approvals", "onceward_log"]);
    bob.post(&format!("/v1/approvals/{}/approve", asked["id"]), json!({})).ok();
    host.wait_until("the erasure to finish", || pipeline.store.count("onceward_erasures WHERE key IS NULL") == 1);
    [&*pipeline.store, &main].into_iter().for_each(assert_gone);
}
