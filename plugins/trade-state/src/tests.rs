use super::{Trade::*, *};

type Key = TestKey<Trade, Order>;

const HALF_HOUR: Duration = Duration::minutes(30);

fn created(amount: i64) -> Trade {
    OrderCreated { user_id: "u-7".into(), amount, currency: "EUR".into() }
}

fn failed(reason: &str) -> Trade {
    PaymentFailed { reason: Some(reason.into()) }
}

fn refund(id: &str, amount: i64) -> Trade {
    PaymentRefunded { refund_id: id.into(), amount }
}

fn after<const N: usize>(events: [Trade; N]) -> Key {
    let mut key = TestKey::new(trade_state);
    for event in events {
        assert_eq!(key.send(event), Outcome::Applied);
    }
    key
}

fn timed_out() -> Key {
    let mut key = after([created(100)]);
    key.advance(HALF_HOUR);
    key
}

fn status(key: &Key) -> Status {
    key.state().unwrap().status
}

#[test]
fn every_event_in_every_status() {
    let events = || {
        [
            created(100),
            PaymentStarted,
            PaymentSucceeded,
            failed("declined"),
            refund("r-2", 1),
            OrderCancelled,
            OrderExpired,
        ]
    };
    let paid = || after([created(100), PaymentStarted, PaymentSucceeded]);
    let refunded = || after([created(100), PaymentStarted, PaymentSucceeded, refund("r-1", 100)]);
    let table: [(&dyn Fn() -> Key, &str); 9] = [
        (&|| after([]), "Created wait wait wait wait wait wait"),
        (&|| after([created(100)]), "skip Processing wait wait wait Reversed Expired"),
        (&|| after([created(100), PaymentStarted]), "skip skip Success Failed wait reject reject"),
        (&paid, "skip skip skip reject Success reject reject"),
        (&|| after([created(100), PaymentStarted, failed("declined")]), "skip skip reject skip reject reject reject"),
        (&refunded, "skip skip skip reject reject reject reject"),
        (&|| after([created(100), OrderCancelled]), "skip reject reject reject reject skip reject"),
        (&|| after([created(100), OrderExpired]), "skip reject reject reject reject reject skip"),
        (&timed_out, "skip reject wait wait wait reject skip"),
    ];
    for (start, expected) in table {
        let outcomes = events().map(|event| {
            let mut key = start();
            match key.send(event) {
                Outcome::Applied => format!("{:?}", status(&key)),
                Outcome::Skipped => "skip".into(),
                Outcome::NotYet(_) => "wait".into(),
                Outcome::Rejected { .. } => "reject".into(),
                other => panic!("{other:?}"),
            }
        });
        assert_eq!(outcomes.join(" "), expected, "from {:?}", start().state_json());
    }
}

#[test]
fn events_that_arrive_backwards_wait_for_their_turn() {
    let mut key = after([]);
    for event in [refund("r-1", 30), PaymentSucceeded, PaymentStarted] {
        assert!(key.send(event).is_not_yet());
    }
    assert!(key.send(created(100)).is_applied());
    assert_eq!((status(&key), key.state().unwrap().refunded, key.waiting()), (Status::Success, 30, 0));
}

#[test]
fn refunds_add_up_to_the_amount_and_no_further() {
    let mut key = after([created(100), PaymentStarted, PaymentSucceeded, refund("r-1", 60)]);
    assert!(key.send(refund("r-1", 60)).is_skipped());
    assert!(key.send(refund("r-1", 40)).is_rejected("conflicting-repeat"));
    assert!(key.send(refund("r-2", 41)).is_rejected("refund-too-large"));
    assert!(key.send(refund("r-2", i64::MAX)).is_rejected("refund-too-large"));
    assert!(key.send(refund("r-2", 40)).is_applied());
    assert_eq!((status(&key), key.state().unwrap().refunded), (Status::Reversed, 100));
    assert!(key.send(refund("r-2", 40)).is_skipped());
}

#[test]
fn an_early_refund_that_can_never_fit_does_not_wait() {
    assert!(after([created(100)]).send(refund("r-1", 101)).is_rejected("refund-too-large"));
}

#[test]
fn a_repeated_step_that_differs_is_rejected() {
    let mut key = after([created(100), PaymentStarted, failed("declined")]);
    let other_user = OrderCreated { user_id: "u-8".into(), amount: 100, currency: "EUR".into() };
    let other_currency = OrderCreated { user_id: "u-7".into(), amount: 100, currency: "USD".into() };
    for event in [created(101), other_user, other_currency, failed("timeout")] {
        assert!(key.send(event).is_rejected("conflicting-repeat"));
    }
}

#[test]
fn bad_input_is_rejected_and_unknown_types_are_skipped() {
    let mut key = after([]);
    for event in [created(0), created(-1), refund("r-1", 0), refund("r-1", i64::MIN)] {
        assert!(key.send(event).is_rejected("invalid-amount"));
    }
    let fraction = json!({ "orderId": "o-1", "userId": "u-7", "amount": 12.5, "currency": "EUR" });
    assert!(key.send_json("OrderCreated", fraction).is_rejected("invalid-payload"));
    assert!(key.send_json("OrderShipped", json!({})).is_skipped());
    assert!(key.state().is_none());
}

#[test]
fn the_deadline_counts_from_when_the_order_occurred() {
    let mut key = TestKey::new(trade_state).with_settings(json!({ "expire_after": "1h" }));
    key.send_at(key.now() - HALF_HOUR, created(100));
    key.advance(Duration::millis(HALF_HOUR.as_millis() - 1));
    assert_eq!(status(&key), Status::Created);
    key.advance(Duration::millis(1));
    assert_eq!(status(&key), Status::Expired);
}

#[test]
fn a_payment_cancels_the_deadline() {
    assert_eq!(after([created(100)]).timers().len(), 1);
    assert_eq!(after([created(100), PaymentStarted]).timers(), []);
}

#[test]
fn a_payment_from_before_the_deadline_revives_the_order() {
    let mut key = timed_out();
    let deadline = key.now();
    key.advance(HALF_HOUR);
    assert!(key.send(PaymentSucceeded).is_not_yet());
    assert!(key.send_at(deadline, PaymentStarted).is_rejected("illegal-transition"));
    assert!(key.send_at(deadline - Duration::millis(1), PaymentStarted).is_applied());
    assert_eq!(status(&key), Status::Success);
}

#[test]
fn an_imported_order_needs_four_fields() {
    let mut key = after([]);
    key.import(1, json!({ "status": "SUCCESS", "amount": 100, "currency": "EUR", "refunded": 70 }));
    assert!(key.send(created(100)).is_skipped());
    assert!(key.send(refund("r-2", 30)).is_applied());
    let state =
        json!({ "status": "REVERSED", "amount": 100, "currency": "EUR", "refunded": 100, "refunds": { "r-2": 30 } });
    assert_eq!(key.state_json(), Some(state));
}

#[test]
fn each_change_is_emitted_when_there_is_a_topic() {
    let mut key = TestKey::new(trade_state).with_settings(json!({ "changes_topic": "changes" }));
    assert_eq!(key.init(), Ok(vec![(Capability::Emit, "changes".into())]));
    key.on("o-1").send(created(100));
    key.send(created(100));
    key.advance(HALF_HOUR);
    let change = |from, status| json!({ "orderId": "o-1", "from": from, "status": status, "amount": 100, "currency": "EUR", "refunded": 0 });
    let changes: Vec<_> = key.emitted("changes").iter().map(|it| it.payload.clone()).collect();
    assert_eq!(changes, [change(None, "CREATED"), change(Some("CREATED"), "EXPIRED")]);
}
