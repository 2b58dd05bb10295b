use onceward_sdk::{Value, serde_json::Value as Json};

use super::*;

type Key = TestKey<Activity, Window>;

fn users() -> Key {
    TestKey::new(risk_feature)
        .with_list(BLOCKED_DEVICES, &["stolen"])
        .with_service(CREDIT, |_| Reply::ok(json!({ "score": 500 })))
}

fn visit(user: &str, device: &str) -> Visit {
    Visit { user_id: user.into(), device_id: device.into() }
}

fn view(key: &mut Key, user: &str, device: &str) {
    assert!(key.on(user).send(Activity::Viewed(visit(user, device))).is_applied());
}

fn place(key: &mut Key, at: Timestamp, user: &str, device: &str, amount: i64) -> Json {
    let before = key.emitted(DECISIONS).len();
    let order =
        Activity::OrderPlaced { user_id: user.into(), device_id: device.into(), order_id: "o-1".into(), amount };
    assert!(key.on(user).send_at(at, order).is_applied());
    let [decision] = &key.emitted(DECISIONS)[before..] else { panic!("an order gets one decision") };
    decision.payload.clone()
}

fn summary(payload: &Json) -> String {
    [&payload["decision"], &payload["reasons"][0]].iter().filter_map(|it| it.as_str()).collect::<Vec<_>>().join(" ")
}

fn order(key: &mut Key, user: &str, device: &str) -> String {
    summary(&place(key, key.now(), user, device, 10))
}

#[test]
fn an_ordinary_order_is_approved_with_its_features() {
    let mut key = users();
    view(&mut key, "u", "d");
    let features = json!({
        "views": 1, "clicks": 0, "cartAdds": 0, "payments": 0, "orders": 1, "amountOrdered": 70, "complete": true,
    });
    let now = key.now();
    let decision = json!({ "orderId": "o-1", "decision": "APPROVE", "reasons": [], "features": features });
    assert_eq!(place(&mut key, now, "u", "d", 70), decision);
    assert_eq!(key.emitted(DECISIONS)[0].event_type, "RiskDecision");
    assert_eq!(key.calls(CREDIT)[0].body, br#"{"userId":"u"}"#);
}

#[test]
fn the_first_rule_that_holds_decides() {
    let mut key = users().with_service(CREDIT, |_| Reply::ok(json!({ "score": 499.5 })));
    for _ in 0..5 {
        assert_eq!(order(&mut key, "u", "d"), "REJECT low-score");
    }
    assert_eq!(order(&mut key, "u", "d"), "REVIEW too-many-orders");
    assert_eq!(order(&mut key, "u", "stolen"), "REJECT blocked-device");
    assert_eq!(key.calls(CREDIT).len(), 5);
    key.advance(Duration::minutes(5));
    assert_eq!(order(&mut key, "u", "d"), "REJECT low-score");
}

#[test]
fn no_usable_score_is_a_review() {
    let response = |status, body: &str| Reply::Response { status, body: body.into() };
    for reply in [Reply::Unavailable("timeout".into()), response(404, r#"{"score":900}"#), response(200, "<html>")] {
        let mut key = users().with_service(CREDIT, move |_| reply.clone());
        assert_eq!(order(&mut key, "u", "d"), "REVIEW credit-unavailable");
    }
}

#[test]
fn a_device_carries_its_recent_users() {
    let mut key = users().with_list(BLOCKED_USERS, &["thief"]);
    assert_eq!(order(&mut key, "thief", "own"), "REJECT linked-to-blocked-user");
    view(&mut key, "thief", "shared");
    view(&mut key, "thief", "");
    assert_eq!(order(&mut key, "u", ""), "APPROVE");
    for other in 2..device::MAX_USERS {
        view(&mut key, &format!("u-{other}"), "shared");
    }
    assert_eq!(order(&mut key, "u", "shared"), "REJECT linked-to-blocked-user");
    assert_eq!(order(&mut key, "one-too-many", "shared"), "APPROVE");
    assert!(key.on("device:shared").send(Activity::Paid(visit("device:shared", "d"))).is_rejected("reserved-key"));
}

#[test]
fn a_profile_sets_its_users_limit_and_is_fresh_for_a_large_order() {
    let mut key = users().with_lookup(PROFILE, |arguments, max_age| match arguments {
        [Value::Text(user)] if user == "watched" => {
            json!([{ "max_orders": if max_age == Some(Duration::seconds(5)) { 0 } else { 9 } }])
        }
        [Value::Text(user)] if user == "plain" => json!([{ "max_orders": null }]),
        _ => json!([]),
    });
    let now = key.now();
    assert_eq!(summary(&place(&mut key, now, "watched", "d", 100_000)), "APPROVE");
    assert_eq!(summary(&place(&mut key, now, "watched", "d", 100_001)), "REVIEW too-many-orders");
    assert_eq!([order(&mut key, "plain", "d"), order(&mut key, "new", "d")], ["APPROVE"; 2]);
}

#[test]
fn it_declares_the_grants_that_it_cannot_do_without() {
    let required = [(Capability::Emit, DECISIONS), (Capability::List, BLOCKED_DEVICES), (Capability::Service, CREDIT)];
    assert_eq!(users().init().unwrap(), required.map(|(kind, name)| (kind, name.into())));
}

#[test]
fn an_order_whose_window_is_forgotten_is_a_review() {
    let mut key = users();
    let long_ago = key.now();
    view(&mut key, "u", "d");
    key.advance(Duration::hours(1));
    (0..window::WITNESSES).for_each(|_| view(&mut key, "u", "d"));
    assert_eq!(summary(&place(&mut key, long_ago, "u", "d", 10)), "REVIEW window-unknown");
    assert_eq!(order(&mut key, "u", "d"), "APPROVE");
}

#[test]
fn a_flood_is_capped_and_never_passes_for_exact() {
    let mut key = users();
    let now = key.now();
    let events: Vec<_> = (0..window::MAX_EVENTS as i64).map(|age| json!([now.0 - age, "Viewed", 0])).collect();
    key.on("u").import(1, json!({ "events": events }));
    assert_eq!(order(&mut key, "u", "d"), "APPROVE");
    assert_eq!(order(&mut key, "u", "d"), "REVIEW window-unknown");
    assert_eq!(key.state().unwrap().events.len(), window::MAX_EVENTS);
}

/// The model forgets nothing. Half of the runs are a backlog, where an event from the future is still in the past.
#[test]
fn features_are_exact_through_late_and_future_events() {
    const MINUTE: i64 = 60_000;
    let (mut exact, mut unknown) = (0, 0);
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut key = users();
        let mut clock = key.now().0 - if seed % 2 == 0 { 0 } else { 1_000_000 * MINUTE };
        let mut seen = Vec::new();
        for _ in 0..300 {
            // Whole minutes, so that many events fall on a window's edges.
            let step = rng.i64(0..3) * MINUTE;
            clock += step;
            key.advance(Duration::millis(step.unsigned_abs()));
            let at = match rng.u32(..20) {
                0 => clock + rng.i64(1..1_000) * MINUTE,
                1 => clock - rng.i64(16..100) * MINUTE,
                2..6 => clock - rng.i64(0..=15) * MINUTE,
                _ => clock,
            };
            let kind = rng.usize(..5);
            if let Some(event) = [Activity::Viewed, Activity::Clicked, Activity::AddedToCart, Activity::Paid].get(kind)
            {
                seen.push((at, kind, 0));
                assert!(key.on("u").send_at(Timestamp(at), event(visit("u", "d"))).is_applied());
                continue;
            }
            let amount = rng.i64(1..1_000);
            seen.push((at, kind, amount));
            let decision = place(&mut key, Timestamp(at), "u", "d", amount);
            if decision["features"]["complete"] == false {
                assert!(at < clock - 15 * MINUTE, "seed {seed}: an order within `allow_late` has no window");
                assert_eq!(summary(&decision), "REVIEW window-unknown");
                unknown += 1;
                continue;
            }
            let inside = || seen.iter().filter(|(then, ..)| (0..5 * MINUTE).contains(&(at - then)));
            let count = |kind| inside().filter(|event| event.1 == kind).count();
            let features = json!({
                "views": count(0), "clicks": count(1), "cartAdds": count(2), "payments": count(3), "orders": count(4),
                "amountOrdered": inside().map(|event| event.2).sum::<i64>(), "complete": true,
            });
            assert_eq!(decision["features"], features, "seed {seed}");
            exact += 1;
        }
        assert!(key.state().unwrap().events.len() < 150, "seed {seed}: old events are kept");
    }
    assert!(exact > 1_000 && unknown > 10, "the cases must reach both answers: {exact}, {unknown}");
}
