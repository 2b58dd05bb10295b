//! Plugins that call HTTP services: risk-feature, and the probe.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::rig::*;

const DECISIONS: &str = "risk-decisions";
const BLOCKED: &str = "device-13";
const MAX_ORDERS: usize = 4;

fn risk_config(pipeline: &Pipeline, credit: &str) -> Config {
    pipeline.broker.create_topic(DECISIONS, 3);
    let more = format!(
        "emit = [{DECISIONS:?}]\nlists = [\"blocked-devices\"]\nsettings.max_orders = {MAX_ORDERS}\n\
         services.credit = {{ {credit} }}"
    );
    pipeline.config(&plugin("plugins/risk-feature", &[]), &more)
}

/// Ten minutes of seeded activity, some of it late. Users are named after the pipeline, since the plugin's topic has
/// a fixed name, and on a real broker it holds other tests' decisions too.
fn activity(pipeline: &Pipeline, events: i64, users: u32) -> Vec<Event> {
    let (mut rng, start) = (fastrand::Rng::with_seed(4), Timestamp::from_second(from_now(-600).as_second()).unwrap());
    let event = |n| {
        let kind = ["Viewed", "Clicked", "AddedToCart", "Paid"].get(rng.usize(..7)).unwrap_or(&"OrderPlaced");
        let (user, device) = (format!("{}-{}", pipeline.name, rng.u32(..users)), format!("device-{}", rng.u32(..30)));
        let payload =
            json!({"userId": user, "deviceId": device, "orderId": format!("o-{n}"), "amount": rng.u32(1..999)});
        // Whole seconds, so that some events lie just on the edge of a window.
        Event::new(kind, user, payload).at(start + SignedDuration::from_secs(n * 600 / events - rng.i64(0..20)))
    };
    (0..events).map(event).collect()
}

fn score(user: &Value) -> u32 {
    if text(user).ends_with('7') { 499 } else { 500 }
}

/// Each user's decisions in order, worked out from the whole history and with none of the plugin's code.
fn model(events: &[Event]) -> BTreeMap<String, Vec<Value>> {
    let mut decisions = BTreeMap::<_, Vec<_>>::new();
    for (index, order) in events.iter().enumerate().filter(|(_, event)| event.kind == "OrderPlaced") {
        let in_window = |event: &&Event| {
            event.key == order.key && (0..300).contains(&order.occurred_at.duration_since(event.occurred_at).as_secs())
        };
        let recent = |kind| events[..=index].iter().filter(in_window).filter(move |event| event.kind == kind);
        let (decision, reasons) = match () {
            () if order.payload["deviceId"] == BLOCKED => ("REJECT", vec!["blocked-device"]),
            () if recent("OrderPlaced").count() > MAX_ORDERS => ("REVIEW", vec!["too-many-orders"]),
            () if score(&order.payload["userId"]) < 500 => ("REJECT", vec!["low-score"]),
            () => ("APPROVE", vec![]),
        };
        let features = json!({
            "views": recent("Viewed").count(), "clicks": recent("Clicked").count(),
            "cartAdds": recent("AddedToCart").count(), "payments": recent("Paid").count(),
            "orders": recent("OrderPlaced").count(), "complete": true,
            "amountOrdered": recent("OrderPlaced").map(|event| number(&event.payload["amount"])).sum::<i64>(),
        });
        decisions.entry(order.key.clone()).or_default().push(
            json!({"orderId": order.payload["orderId"], "decision": decision, "reasons": reasons, "features": features}),
        );
    }
    decisions
}

fn decisions(pipeline: &Pipeline, host: &Host) -> BTreeMap<String, Vec<Value>> {
    let (messages, mut decisions) = (pipeline.published(host, DECISIONS), BTreeMap::<_, Vec<_>>::new());
    for message in distinct(&messages).into_iter().filter(|message| message.key_text().starts_with(&pipeline.name)) {
        decisions.entry(message.key_text().to_owned()).or_default().push(message.json()["payload"].take());
    }
    decisions
}

#[test]
fn risk_decisions_match_a_model_through_a_backlog_duplicates_and_a_kill() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let credit =
            Service::start(Duration::from_millis(30), |call| (200, json!({"score": score(&call.body["userId"])})));
        // The backlog needs many times more calls than the pool and the queue hold.
        let host = Host::start(&risk_config(&pipeline, &format!("url = {:?}, pool = 16, queue = 32", credit.url())));
        host.put(&format!("/v1/lists/blocked-devices/entries/{BLOCKED}"), "").ok();
        let events = activity(&pipeline, 3_000, 200);
        pipeline.send(with_duplicates(&events));
        host.wait_until("calls to be under way", || credit.calls().len() > 300);
        host.kill();
        assert!(pipeline.select("records", "status = 'applied'").len() < events.len(), "the kill came too late");
        host.restart();

        pipeline.wait_applied(events.len());
        let (found, expected) = (decisions(&pipeline, &host), model(&events));
        assert_eq!(found.len(), expected.len());
        expected.iter().for_each(|(user, decisions)| assert_eq!(&found[user], decisions, "the decisions on {user}"));

        let reasons: Vec<_> = expected.values().flatten().map(|decision| decision["reasons"].to_string()).collect();
        assert_eq!(BTreeSet::from_iter(&reasons).len(), 4, "the traffic meets every rule");
        let scored = reasons.iter().filter(|reasons| ["[]", r#"["low-score"]"#].contains(&reasons.as_str())).count();
        let keys: BTreeSet<_> = credit.calls().iter().map(|call| call.header("idempotency-key").to_owned()).collect();
        assert_eq!(keys.len(), scored, "a call that is made again has the same key");
    });
}

#[test]
fn a_dead_service_gives_review_and_no_rebalance() {
    let pipeline = Pipeline::new(Store::postgres(), 1);
    let credit = Service::start(Duration::from_secs(3_600), |_| (200, json!({"score": 900})));
    let host = Host::start(&risk_config(&pipeline, &format!("url = {:?}, timeout = \"500ms\"", credit.url())));
    let rebalances = pipeline.wait_state(&host, "running")["rebalances"].take();
    let events = activity(&pipeline, 1_000, 400);
    pipeline.send(&events);

    pipeline.wait_applied(events.len());
    let found: Vec<_> = decisions(&pipeline, &host).into_values().flatten().collect();
    assert_eq!(found.len(), events.iter().filter(|event| event.kind == "OrderPlaced").count());
    found.iter().for_each(|decision| assert_eq!(decision["decision"], "REVIEW"));
    assert!(credit.calls().len() < found.len() / 2, "the service's breaker spares it most calls");
    assert_has(&host.status(&pipeline.name), json!({"rebalances": rebalances, "breaker": "closed"}));
    pipeline.assert_no_letters();
}

#[test]
fn a_bad_reply_affects_its_call_alone_and_secrets_reach_only_the_service() {
    const SECRET: &str = "a-secret-of-the-tests";
    let pipeline = Pipeline::new(Store::postgres(), 1);
    let service = Service::start(Duration::ZERO, |call| match call.path.trim_start_matches("/api/") {
        "huge" => (200, json!("x".repeat(5_000))),
        status => (status.parse().unwrap_or(400), json!("hello")),
    });
    let grant = format!(
        "[pipelines.{}.services.s]\nurl = \"{}/api?key=${{SECRET}}\"\nmax_reply = \"1KiB\"\n\
         headers.Authorization = \"Bearer ${{SECRET}}\"",
        pipeline.name,
        service.url()
    );
    let host =
        Host::start(&pipeline.config(&probe(), &grant).env("SECRET", SECRET).env("ONCEWARD_LOG", "onceward=trace"));
    let (answered, unavailable) = (["200", "302", "404"], ["401", "403", "408", "429", "503", "huge", "../outside"]);
    let call = |path: &&str| Event::new("Call", *path, json!({"service": "s", "path": path}));
    let ungranted = Event::new("Call", "ungranted", json!({"service": "other"}));
    pipeline.send(unavailable.iter().chain(&answered).map(call).chain([ungranted.clone()]));

    pipeline.wait_applied(answered.len() + unavailable.len());
    for status in answered {
        assert_eq!(
            pipeline.state(status)["reply"],
            json!({"status": status.parse::<u16>().unwrap(), "body": "\"hello\""})
        );
    }
    unavailable.iter().for_each(|path| assert_says(&pipeline.state(path)["reply"]["unavailable"], &["the call to"]));
    pipeline.wait_record(&ungranted, "dead");
    assert_says(text(&pipeline.letters()[0]["reason"]), &[r#"add: services."other" = { url"#]);

    let calls = service.calls();
    assert_eq!(calls.len(), 9, "one for each event, but none outside the granted URL");
    calls.iter().for_each(|call| assert_eq!(call.header("authorization"), format!("Bearer {SECRET}")));
    let stored = ["states", "audit", "dead_letters", "operations"].map(|view| pipeline.select(view, "true"));
    assert_hides(
        format!("{stored:?} {} {} {}", host.status(&pipeline.name), host.get("/metrics").body, host.log()),
        SECRET,
    );
}

#[test]
fn two_calls_with_no_labels_are_two_calls_to_the_service() {
    let (pipeline, bank) = (Pipeline::new(Store::sqlite(), 1), Service::start(Duration::ZERO, |_| (200, json!({}))));
    let _host = pipeline.start(&format!("services.bank.url = {:?}", bank.url()));
    let event = Event::new("CallTwice", "k", json!({"service": "bank"}));
    pipeline.send([&event]);
    pipeline.wait_record(&event, "applied");
    let keys: std::collections::BTreeSet<_> =
        bank.calls().iter().map(|call| call.header("idempotency-key").to_owned()).collect();
    assert_eq!(keys.len(), 2);
}
