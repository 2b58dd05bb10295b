//! What slows a pipeline on purpose: an operator, rate control and the breaker.

use jiff::Timestamp;

use crate::rig::*;

#[test]
fn a_pause_and_a_shed_hold_across_a_restart() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let (host, name) = (pipeline.start(""), &*pipeline.name);
        let (events, deposit) = (counts(10, 2), Event::new("Deposit", "k-0", json!({"amount": 5, "n": 99})));
        pipeline.feed(&events[..4]);
        host.cli(&["shed", name, "Deposit"]).ok();
        host.cli(&["pause", name, "--reason", "an audit"]).ok();
        pipeline.wait_state(&host, "paused");
        pipeline.send([&deposit].into_iter().chain(&events[4..]));

        host.restart();
        let is_back = |status: &Value| status["rebalances"] != 0 && status["lag"] == 7;
        let status = pipeline.wait_status(&host, "the host to own its partition again", is_back);
        assert_has(&status, json!({"state": "paused", "shed": ["Deposit"]}));
        assert_says(&status["why"], &["an audit"]);
        let unpaused = Timestamp::now();

        host.cli(&["resume", name]).ok();
        pipeline.wait_consumed();
        assert!(time(&pipeline.record(&events[4])["processed_at"]) > unpaused);
        assert_counted(&pipeline, &events);
        assert_eq!(pipeline.record(&deposit)["status"], "shed");

        host.cli(&["shed", name, "--off"]).ok();
        host.cli(&["dlq", "replay", name, "--code", "shed"]).ok();
        pipeline.wait_record(&deposit, "applied");
        assert_counted(&pipeline, events.iter().chain([&deposit]));
        let actions = column(&host.get(&pipeline.route("operations")).ok()["items"].as_array().unwrap()[..], "action");
        assert_eq!(actions, ["replay", "shed", "resume", "pause", "shed", "deploy"]);
    });
}

#[test]
fn a_rate_ceiling_is_never_exceeded() {
    let (pipeline, events) = (Pipeline::new(Store::postgres(), 3), counts(1_200, 20));
    pipeline.send(&events);
    let (started, host) = (Timestamp::now(), pipeline.start("rate.max = 400"));
    host.wait_until("the backlog to drain", || {
        let (position, seconds) = (pipeline.position(), Timestamp::now().duration_since(started).as_secs_f64());
        assert!(position as f64 <= 400.0 * (seconds + 0.1), "{position} events in {seconds} s");
        position == 1_200
    });
    // From the first event to the last, less a tenth of a second's allowance and some slack for a late first step.
    let times: Vec<_> = column(&pipeline.select("records", "true ORDER BY processed_at"), "processed_at");
    assert!(time(&times[1_199]).duration_since(time(&times[0])).as_secs_f64() > 2.5);
    assert_counted(&pipeline, &events);
}

/// Events that all ask for a retry until the plugin is mended.
fn outage(events: usize) -> Vec<Event> {
    (0..events).map(|n| Event::new("Retry", format!("k-{}", n % 100), json!({"times": 999, "n": n}))).collect()
}

#[test]
fn an_outage_opens_the_breaker_leaves_no_dead_letter_and_ends_by_itself() {
    let (pipeline, events, mended) = (Pipeline::new(Store::postgres(), 2), outage(1_500), mended_probe());
    pipeline.send(&events);
    let host = pipeline.start("retry = { attempts = 2, redrives = [] }\nbreaker.open_for = \"200ms\"");
    pipeline.wait_state(&host, "breaker-open");
    assert_ne!(pipeline.metric(&host, "breaker_state", ""), 0.0);
    // Without the breaker, an event would be dead at its second attempt.
    host.wait_until("some probes to fail", || !pipeline.select("audit", "attempt > 1").is_empty());
    pipeline.assert_no_letters();
    assert!(pipeline.position() < 1_500, "consumption has paused");

    host.deploy(&pipeline.name, &mended).ok();
    pipeline.wait_applied(events.len());
    pipeline.wait_state(&host, "running");
    assert_counted(&pipeline, &events);
    pipeline.assert_no_letters();
}

#[test]
fn a_pipeline_that_fails_fast_dead_letters_while_open_and_redrives_afterwards() {
    let (pipeline, events, mended) = (Pipeline::new(Store::postgres(), 1), outage(100), mended_probe());
    let retry = r#"retry = { first_delay = "100ms", jitter = "0ms", redrives = ["3s", "3s", "3s", "3s", "1h"] }"#;
    let host = pipeline.start(&format!("{retry}\nbreaker = {{ open_for = \"3s\", on_open = \"dead-letter\" }}"));
    pipeline.feed(&events);
    let letters = pipeline.letters();
    assert_eq!(letters.len(), 80, "a fifth of the window opens the breaker");
    letters.iter().for_each(|letter| assert_has(letter, json!({"code": "breaker-open", "status": "redriving"})));

    host.deploy(&pipeline.name, &mended).ok();
    pipeline.wait_applied(events.len());
    assert_counted(&pipeline, &events);
    assert_eq!(pipeline.select("dead_letters", "status = 'resolved'").len(), 80);
}
