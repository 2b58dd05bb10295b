//! Each import of the WIT, through the SDK.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;

use super::Subject;
use crate::rig::*;

pub fn a_handler_reaches_its_context_timers_and_other_keys(language: &str) {
    let more = "settings.grace_period = '1h 30m'\nservices.bank.url = 'http://bank.invalid'";
    let it = Subject::start(language, Store::sqlite(), more);
    let (before, at) = (Timestamp::now().as_millisecond(), 1_700_000_000_123);
    let event = Event::new("look.around", "ключ", json!("ignored")).at(Timestamp::from_millisecond(at).unwrap());
    it.pipeline.feed([event.record().header("trace", "first").header("trace", [0, 255])]);
    let seen = it.pipeline.state("ключ")["seen"].take();
    assert_has(&seen, json!({"key": "ключ", "eventId": event.id, "schemaVersion": 1, "occurredAt": at}));
    assert_has(&seen, json!({"headers": [[0, 255], null], "granted": [true, false], "graceEnds": at + 5_400_000}));
    assert!((before..=Timestamp::now().as_millisecond()).contains(&number(&seen["now"])), "{seen}");
    assert!(it.host.log().lines().any(|line| line.contains("WARN") && line.contains("looking at 日本")));

    assert_says(it.host.log(), &[r#"printed {"n":1}"#]);

    let distant = from_now(3_600).as_millisecond();
    for name in ["moved", "cancelled", "kept"] {
        it.apply("Arm", "clock", json!({"name": name, "at": distant}));
    }
    it.apply("Disarm", "clock", json!({"name": "cancelled"}));
    it.apply("Arm", "clock", json!({"name": "moved", "at": at}));
    it.host.wait_until("the timer", || it.pipeline.state("clock")["seen"] == json!(["moved", at, null]));
    assert_eq!(it.timers("clock"), ["kept"]);

    for _ in 0..2 {
        it.apply("Transfer", "payer", json!({"to": "payee", "amount": 30}));
    }
    assert_eq!(["payer", "payee"].map(|key| it.pipeline.state(key)["total"].take()), [-60, 60]);
    assert_eq!(it.kill(Event::new("Evict", "payer", json!({"otherKey": "payer"})))["code"], "invalid-effect");
    it.apply("Evict", "payer", json!({"otherKey": "payee"}));
    it.apply("Forget", "payer", json!({}));
    assert_eq!(["payer", "payee"].map(|key| it.pipeline.state(key)), [Value::Null, Value::Null]);
}

pub fn a_handler_reaches_services_lists_lookups_and_tables(language: &str) {
    let bank = Service::start(Duration::ZERO, |call| (call.path[1..].parse().unwrap(), json!({"id": u64::MAX})));
    let store = Store::postgres();
    store.query(
        "CREATE TABLE stock (id TEXT PRIMARY KEY, units BIGINT, price NUMERIC, note TEXT, ratio FLOAT8, \
         is_sold BOOLEAN, since TIMESTAMPTZ)",
    );
    let query =
        "SELECT units, price::text, note, ratio, is_sold, since > '2020-01-01' AS has_time FROM stock WHERE id = $1";
    let grants = format!(
        "services.bank.url = {:?}\nlists = ['blocked']\ntables = ['stock']\nlookups.stock.query = {query:?}",
        bank.url()
    );
    let it = Subject::start(language, store, &grants);

    let call = |status: u16| it.apply("Call", "caller", json!({"path": format!("/{status}")}));
    assert_eq!(call(200), json!({"id": u64::MAX}));
    it.host.restart();
    assert_eq!(call(200), json!({"id": u64::MAX}));
    assert_eq!(call(404), "the service gave no usable answer: status 404");
    assert_says(call(503), &["the service gave no usable answer", "503"]);
    let calls = bank.calls();
    let nonces = BTreeSet::from_iter(calls.iter().map(|call| call.body["nonce"].to_string()));
    assert_eq!((calls.len(), nonces.len()), (4, 4), "a rerun draws the same number, and a fresh instance another");
    assert_eq!(["x-from", "content-type"].map(|name| calls[0].header(name)), ["plugin", "application/json"]);

    it.host.put("/v1/lists/blocked", "thief").ok();
    let listed = |list, value| json!({"list": list, "value": value});
    assert_eq!(["thief", "saint"].map(|value| it.apply("Listed", "k", listed("blocked", value))), [true, false]);
    assert_eq!(it.kill(Event::new("Listed", "k", listed("secret", "a")))["code"], "list-not-granted");

    let (id, price) = ("o'nut", "12345678901234567890.10");
    let rows = || it.apply("Lookup", "k", json!({"id": id}));
    let row = |units: i64, is_sold| json!([{"units": units, "price": price, "note": null, "ratio": 0.5, "is_sold": is_sold, "has_time": true}]);
    it.apply("Stock", "k", json!({"id": id, "units": i64::MAX, "price": price}));
    assert_eq!(rows(), row(i64::MAX, false));
    it.apply("Take", "k", json!({"id": id, "units": i64::MAX - 2}));
    assert_eq!(it.kill(Event::new("Take", "k", json!({"id": id, "units": 3})))["code"], "row-refused");
    it.apply("Take", "k", json!({"id": id, "units": 2}));
    assert_eq!(rows(), row(0, true));
    it.apply("Remove", "k", json!({"id": id}));
    assert_eq!(rows(), json!([]));
    assert_eq!(it.kill(Event::new("Remove", "k", json!({"id": id})))["code"], "row-refused");
}
