//! The host's tests trust the probe's arithmetic and its JSON, so both are pinned here.

use super::*;

#[test]
fn the_chain_shows_the_order() {
    let mut key = TestKey::new(probe).with_settings(json!({ "emit_topic": "counted" }));
    key.send_json("NotYet", json!({ "n": 3, "count": 2 }));
    key.send_json("Count", json!({ "n": 1 }));
    key.send_json("Arm", json!({ "n": 2, "name": "t", "at": 0 }));
    key.advance(Duration::ZERO);
    let tally = json!({ "count": 3, "sum": 6, "chain": 31 * 33 + 3, "last": 3, "fired": 1, "balance": 0 });
    assert_eq!(key.state_json(), Some(tally));
    assert_eq!(key.emitted("counted")[2].payload, json!({ "n": 3, "count": 3 }));
}

#[test]
fn a_lenient_probe_counts_what_it_would_fail() {
    let mut key = TestKey::new(probe).with_settings(json!({ "lenient": true }));
    assert!(key.send_json("Reject", json!({ "code": "no", "reason": "no" })).is_applied());
    assert!(key.send_json("Retry", json!({ "times": 99 })).is_applied());
    assert!(key.send_json("Panic", json!({ "message": "no" })).is_applied());
    assert_eq!(key.state().unwrap().count, 3);
}

#[test]
fn a_transfer_moves_money_or_nothing() {
    let mut bank = TestKey::new(probe);
    bank.on("a").send_json("Deposit", json!({ "amount": 10 }));
    assert!(bank.send_json("Transfer", json!({ "to": "b", "amount": 7 })).is_applied());
    assert!(bank.send_json("Transfer", json!({ "to": "b", "amount": 4 })).is_rejected("overdraft"));
    assert_eq!(["a", "b"].map(|key| bank.on(key).state().unwrap().balance), [3, 7]);
}

#[test]
fn answers_land_in_the_state() {
    let mut key = TestKey::new(probe)
        .with_service("echo", |request| Reply::Response { status: 201, body: request.body.clone() })
        .with_list("vips", &["a"])
        .with_lookup("same", |arguments, _| json!([{ "got": arguments }]));
    key.send_json("Call", json!({ "service": "echo", "body": { "a": 1 } }));
    key.send_json("Listed", json!({ "list": "vips", "value": "a" }));
    key.send_json("Lookup", json!({ "name": "same", "arguments": [null, true, 1, 1.5, "x"] }));
    let tally = key.state().unwrap();
    assert_eq!(tally.reply, Some(json!({ "status": 201, "body": r#"{"a":1}"# })));
    assert_eq!((tally.listed, tally.rows), (Some(true), Some(vec![json!({ "got": [null, true, 1, 1.5, "x"] })])));
}

#[test]
fn rows_are_objects_of_columns() {
    let mut key = TestKey::new(probe).with_table("t", &["id"]);
    key.send_json("Insert", json!({ "table": "t", "row": { "id": 1, "left": 5 } }));
    key.send_json("Upsert", json!({ "table": "t", "key": { "id": 2 }, "rest": { "left": 1 } }));
    key.send_json("Update", json!({ "table": "t", "add": { "left": -3 }, "atLeast": { "left": 3 }, "expect": 1 }));
    key.send_json("Delete", json!({ "table": "t", "equal": { "id": 2 } }));
    assert_eq!((key.rows("t"), key.state().unwrap().count), (vec![json!({ "id": 1, "left": 2 })], 4));
}
