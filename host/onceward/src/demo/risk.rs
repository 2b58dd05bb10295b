//! One user's visit, for risk-feature.

use serde_json::json;

use super::{Traffic, credit};

pub const TOPIC: &str = "risk-events";
pub const DECISIONS: &str = "risk-decisions";
pub const BLOCKED_DEVICE: &str = "stolen-phone";

pub fn tell(traffic: &mut Traffic) {
    let (user, now) = (traffic.name("user"), onceward_runtime::now());
    let device = if traffic.random.u8(..20) == 0 { BLOCKED_DEVICE.into() } else { traffic.name("phone") };
    for event_type in ["Viewed", "Clicked", "AddedToCart"] {
        traffic.event(TOPIC, &user, event_type, now, json!({ "userId": user, "deviceId": device }));
    }
    let orders = if traffic.random.u8(..20) == 0 { 7 } else { 1 };
    for nth in 1..=orders {
        let order = traffic.name("order");
        traffic.event(
            TOPIC,
            &user,
            "OrderPlaced",
            now + nth,
            json!({ "userId": user, "deviceId": device, "orderId": order, "amount": 2500 }),
        );
        let decision = match () {
            () if device == BLOCKED_DEVICE => "REJECT",
            () if nth > 5 => "REVIEW",
            () if credit::score(&user) < 500 => "REJECT",
            () => "APPROVE",
        };
        traffic.expected.decisions.insert(order, decision.into());
    }
}
