//! The life of one order, for trade-state.

use serde_json::{Value, json};

use super::Traffic;

pub const TOPIC: &str = "trade-events";

pub fn tell(traffic: &mut Traffic) {
    let (order, amount) = (traffic.name("order"), traffic.random.i64(500..50_000));
    let created = |amount: i64| ("OrderCreated", json!({ "userId": "user-7", "amount": amount, "currency": "EUR" }));
    let step = |event_type| (event_type, json!({}));
    let refund =
        |id: &str, amount: i64| ("PaymentRefunded", json!({ "refundId": format!("{order}-{id}"), "amount": amount }));
    let (started, paid) = (step("PaymentStarted"), step("PaymentSucceeded"));

    let (steps, status, refunded) = match traffic.random.u8(..100) {
        0..60 => (vec![created(amount), started, paid], "SUCCESS", 0),
        60..70 => (vec![created(amount), started, ("PaymentFailed", json!({ "reason": "declined" }))], "FAILED", 0),
        70..78 => (vec![created(amount), step("OrderCancelled")], "REVERSED", 0),
        78..86 => {
            (vec![created(amount), started, paid, refund("a", 100), refund("b", amount - 100)], "REVERSED", amount)
        }
        // The refund overtakes its payment, and has to wait for it.
        86..95 => (vec![created(amount), started, refund("a", 200), paid], "SUCCESS", 200),
        // Made an hour ago and never paid, so its timer is due.
        _ => (vec![created(amount)], "EXPIRED", 0),
    };
    let at = onceward_runtime::now() - if status == "EXPIRED" { 3_600_000 } else { 0 };
    let of_order = |mut payload: Value| {
        payload["orderId"] = order.clone().into();
        payload
    };
    steps.into_iter().for_each(|(event_type, payload)| traffic.event(TOPIC, &order, event_type, at, of_order(payload)));
    traffic.expected.orders.insert(order.clone(), (status.into(), refunded));

    let (key, (event_type, payload), code) = match traffic.random.u16(..500) {
        0 => return traffic.poison(TOPIC, Some(&order), "<html>502 Bad Gateway</html>".into(), "undecodable"),
        1 => (None, created(amount), "no-key"),
        2 if status == "SUCCESS" => (Some(&*order), refund("z", amount + 1), "refund-too-large"),
        _ => return,
    };
    let body = traffic.envelope(event_type, at, of_order(payload));
    traffic.poison(TOPIC, key, body, code);
}
