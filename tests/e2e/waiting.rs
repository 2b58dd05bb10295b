//! Events that wait: for their time, for another event, or for a retry.

use jiff::SignedDuration;

use crate::rig::*;

#[test]
fn draining_a_backlog_expires_nothing_whose_answer_is_in_that_backlog() {
    on_both_stores(|store| {
        let trades = Pipeline::new(store, 2);
        let step = |kind, order: &str| {
            let payload = json!({"orderId": order, "userId": "u", "amount": 100, "currency": "EUR"});
            Event::new(kind, order, payload).at(from_now(-3_600))
        };
        let (early, orphan) = (step("PaymentStarted", "early"), step("PaymentStarted", "orphan"));
        // Both timers are overdue from the moment that they are set.
        let first = [step("OrderCreated", "cancelled"), step("OrderCreated", "unpaid"), early.clone(), orphan.clone()];
        trades.send(first.map(|event| event.record().partition(0)));
        let backlog = (0..1_500).map(|n| step("Unheard", &format!("other-{n}")));
        let answers = [step("OrderCancelled", "cancelled"), step("OrderCreated", "early")];
        trades.send(backlog.chain(answers).map(|event| event.record().partition(1)));

        let slow = "rate.max = 500\nretry.not_yet = [\"100ms\"]";
        let host = Host::start(&trades.config(&plugin("plugins/trade-state", &[]), slow));
        host.wait_until("the unpaid order to expire", || trades.state("unpaid")["status"] == "EXPIRED");
        assert_eq!(trades.position(), 1_506, "a timer fired before the backlog was read");
        trades.wait_record(&orphan, "dead");
        assert_eq!(trades.state("cancelled")["status"], "REVERSED");
        assert_eq!(trades.state("early")["status"], "PROCESSING");
        assert_eq!(column(&trades.letters(), "code"), ["never-ready"]);
    });
}

#[test]
fn timers_and_early_events_outlive_a_kill() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let host = pipeline.start("");
        let arm = |key, seconds| Event::new("Arm", key, json!({"name": "t", "at": from_now(seconds).as_millisecond()}));
        let early = Event::new("NotYet", "early", json!({"count": 2, "n": 9}));
        let (second, third) = (count("early", 1), count("early", 2));
        pipeline.feed([&early, &second, &arm("distant", 3_600), &arm("disarmed", 3_600), &arm("due", 2)]);
        assert_eq!(pipeline.record(&early)["status"], "parked");
        assert_eq!(pipeline.record(&second)["status"], "applied", "an early event does not hold its key");
        pipeline.feed([Event::new("Disarm", "disarmed", json!({"name": "t"}))]);

        host.restart();
        pipeline.feed([&third]);
        pipeline.wait_record(&early, "applied");
        assert_has(&pipeline.state("early"), json!({"count": 3, "last": 9}));
        host.wait_until("the timer to fire", || pipeline.state("due")["fired"] == 1);
        for (key, fired, timers) in [("due", 1, 0), ("distant", 0, 1), ("disarmed", 0, 0)] {
            let key = host.get(&pipeline.route(&format!("keys/{key}"))).ok();
            assert_eq!((number(&key["state"]["fired"]), key["timers"].as_array().unwrap().len()), (fired, timers));
        }
    });
}

#[test]
fn a_delay_is_fixed_or_from_the_message_and_outlives_a_kill() {
    let fixed = Pipeline::new(Store::postgres(), 1);
    let dated = fixed.sibling(1);
    let config = fixed.config(&probe(), r#"delay = "6s""#).toml(&dated.table(&probe(), r#"delay = "/payload/due""#));
    let host = Host::start(&config);
    let due = from_now(6);
    let at = |key, n, due: jiff::Timestamp| Event::new("Count", key, json!({"n": n, "due": due.to_string()}));
    let (plain, soon, behind) = (count("k", 1), at("k", 2, due), count("k", 3));
    let (overdue, distant) = (at("overdue", 4, from_now(-60)), at("distant", 5, from_now(3_600)));
    fixed.feed([&plain]);
    dated.feed([&soon, &behind, &overdue, &distant]);
    assert_eq!(dated.record(&overdue)["status"], "applied");

    host.restart();
    dated.wait_record(&behind, "applied");
    fixed.wait_record(&plain, "applied");
    for record in [fixed.record(&plain), dated.record(&soon)] {
        assert!(time(&record["processed_at"]) > due - SignedDuration::from_millis(2), "too soon for {due}: {record}");
    }
    assert_counted(&fixed, [&plain]);
    assert_counted(&dated, [&soon, &behind, &overdue]);
    assert_eq!(host.status(&dated.name)["waiting"], json!({"delayed": 1}));
}

#[test]
fn a_failing_event_is_retried_then_redriven_and_holds_its_key_meanwhile() {
    let holding = Pipeline::new(Store::postgres(), 1);
    let passing = holding.sibling(1);
    let ladder = QUICK_RETRIES.replace("redrives = []", r#"redrives = ["100ms", "100ms"]"#);
    let onward = QUICK_RETRIES.replace("redrives = []", r#"redrives = [], on_exhausted = "continue""#);
    let host = Host::start(&holding.config(&probe(), &ladder).toml(&passing.table(&probe(), &onward)));
    let failing = |key, times| Event::new("Retry", key, json!({"times": times, "n": 1}));
    let (brief, long, endless) = (failing("brief", 2), failing("long", 4), failing("endless", 99));
    let events = [&brief, &long, &endless, &count("brief", 2), &count("long", 2), &count("endless", 2)];
    holding.feed(events);

    holding.wait_status(&host, "all to settle", |status| status["dead_letters"]["open"] == 1);
    holding.wait_applied(4);
    assert_eq!(holding.audit(&brief), ["retry", "retry", "applied"]);
    assert_eq!(holding.audit(&long), ["retry", "retry", "dead", "dead", "applied"]);
    assert_has(&holding.letters()[0], json!({"event_id": long.id, "status": "resolved"}));
    assert_has(&holding.letters()[1], json!({"code": "retries-exhausted", "attempts": 5, "status": "open"}));
    assert_eq!(host.status(&holding.name)["held_key"]["behind"], 1);
    assert_says(host.cli(&["status"]).ok(), &[r#"the key "endless" is held"#]);
    assert_eq!(holding.state("endless"), Value::Null);

    host.cli(&["dlq", "discard", &holding.name, "--key", "endless"]).ok();
    holding.wait_applied(5);
    assert_counted(&holding, events.into_iter().filter(|event| event.id != endless.id));

    passing.feed([&endless, events[5]]);
    passing.wait_applied(1);
    assert_has(&passing.letters()[0], json!({"event_id": endless.id, "attempts": 3, "status": "open"}));
}

#[test]
fn the_timers_and_dead_letters_of_a_topic_that_is_no_longer_read_are_still_seen_to() {
    let old = Pipeline::new(Store::postgres(), 2);
    let host = old.start("");
    let rejected = Event::new("Reject", "r", json!({"code": "no", "reason": "no"}));
    old.feed([&Event::new("Arm", "k", json!({"name": "t", "at": from_now(4).as_millisecond()})), &rejected]);
    host.terminate();

    let new = Pipeline { topic: old.broker.topic("renamed", 2), ..old.clone() };
    let host = new.start("settings.lenient = true");
    host.post(&new.route("dead-letters/replay"), json!({"all": true})).ok();
    new.wait_record(&rejected, "applied");
    host.wait_until("the timer", || new.state("k")["fired"] == 1);
}
