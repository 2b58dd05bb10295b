use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use onceward_engine::{Message, Schemas};
use serde_json::json;

use crate::{LIMIT, assert_fault, catalog, message};

#[test]
fn only_the_registrys_own_word_that_it_has_no_such_schema_is_the_events_fault() {
    let outages = [
        (Err("connection refused".to_owned()), "connection refused"),
        (Ok((500, json!({"error_code": 50001}))), "answered 500"),
        (Ok((401, json!({"error_code": 40101}))), "username and password"),
        (Ok((404, json!({"error_code": 404}))), "check its url"),
        (Ok((200, json!("<html>Sign in</html>"))), "no schema"),
    ];
    for (answer, words) in outages {
        let outage = catalog(move |_| answer.clone()).unpack(&message(7, b""), LIMIT).unwrap_err();
        assert!(
            outage.contains("schema 7 from the schema registry at http://here") && outage.contains(words),
            "{outage}"
        );
    }
    let empty = catalog(|_| Ok((404, json!({"error_code": 40403}))));
    assert_fault(&empty, b"", "unknown-schema", "does not have schema 1");
    let young = Message { timestamp: jiff::Timestamp::now().as_millisecond() + 4000, ..message(1, b"") };
    assert!(empty.unpack(&young, LIMIT).unwrap_err().ends_with("does not have schema 1 yet"));
}

#[test]
fn a_schema_is_fetched_once_and_serves_through_an_outage() {
    let asked = Arc::new(AtomicUsize::new(0));
    let counter = asked.clone();
    let catalog = catalog(move |_| match counter.fetch_add(1, Relaxed) {
        0 => Ok((200, json!({"schema": "\"int\""}))),
        _ => Err("connection refused".into()),
    });
    let json = |id| catalog.unpack(&message(id, b"\x02"), LIMIT).map(|unpacked| unpacked.unwrap().json);
    assert_eq!(json(1).unwrap(), "1");
    assert!((2..100).all(|id| json(id).is_err()));
    assert_eq!(json(1).unwrap(), "1");
    assert!(asked.load(Relaxed) < 20);
}
