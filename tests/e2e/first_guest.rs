//! A plugin that was built for the first release keeps working.

use std::time::Duration;

use jiff::Timestamp;

use crate::rig::*;

#[test]
fn the_first_guest_runs_as_it_was_built() {
    let (pipeline, echo) = (Pipeline::new(Store::sqlite(), 1), Service::start(Duration::ZERO, |_| (201, json!("hi"))));
    pipeline.broker.create_topic("first-out", 1);
    pipeline.store.query("CREATE TABLE visits (id int PRIMARY KEY, n int, note text, share real, paid boolean)");
    let grants = format!(
        "emit = ['first-out']\nlists = ['members']\ntables = ['visits']\nservices.echo.url = {:?}\n\
         lookups.name.query = 'SELECT $1 + 1 AS next'\n{QUICK_RETRIES}",
        echo.url()
    );
    let host = Host::start(&pipeline.config(&repository().join("tests/first-guest/first.wasm"), &grants));
    host.put("/v1/lists/members/entries/k", "").ok();

    let tour = Event::new("Tour", "k", json!({"n": 1})).at(Timestamp::from_millisecond(1_700_000_000_000).unwrap());
    pipeline.send([tour.record().header("note", "hello")]);
    host.wait_until("the timer", || pipeline.state("k")["timer"].is_string());
    let answers = json!({
        "id": tour.id, "header": "hello", "attempt": 1, "is_later": true, "granted": [true, false],
        "reply": [201, "hi"], "listed": true, "rows": [{"next": 8}], "other": null,
    });
    assert_eq!(pipeline.state("k"), json!({"timer": "kept", "due": 1_700_000_000_001_i64, "before": answers}));
    assert_eq!(pipeline.state("other"), tour.payload);
    let rows = pipeline.store.query("SELECT * FROM visits");
    assert_eq!(rows, [json!({"id": 1, "n": 15, "note": "seen", "share": 0.5, "paid": 1})]);
    let emit = pipeline.published(&host, "first-out").pop().unwrap();
    assert_eq!(emit.key_text(), "chosen");
    assert_has(&emit.json(), json!({"eventType": "Toured", "payload": tour.payload}));
    assert_says(host.log(), &["the first guest is on tour"]);

    for (kind, key, status) in [
        ("Keep", "k", "applied"),
        ("Delete", "other", "applied"),
        ("Unknown", "k", "skipped"),
        ("NotYet", "k", "parked"),
        ("Reject", "k", "dead"),
        ("Retry", "k", "dead"),
    ] {
        let event = Event::new(kind, key, json!({}));
        pipeline.send([&event]);
        pipeline.wait_record(&event, status);
    }
    assert_eq!(Vec::from_iter(pipeline.store.states(&pipeline.name).into_keys()), ["k"]);
    assert_has(&pipeline.letters()[0], json!({"code": "unwanted", "reason": "asked to"}));
}
