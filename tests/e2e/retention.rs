//! Records and states are pruned beside live traffic, and what was pruned is never applied again.

use std::thread;

use reqwest::Method;

use crate::rig::*;

#[test]
fn a_refund_that_is_redelivered_after_its_record_was_pruned_is_not_applied_again() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let config = |more| pipeline.config(&plugin("plugins/trade-state", &[]), more);
        let step = |kind, payload: Value| Event::new(kind, "o-1", payload);
        let refund = step("PaymentRefunded", json!({"orderId": "o-1", "refundId": "r-1", "amount": 30}));
        let created = json!({"orderId": "o-1", "userId": "u-7", "amount": 100, "currency": "EUR"});
        let paid = ["PaymentStarted", "PaymentSucceeded"].map(|kind| step(kind, json!({"orderId": "o-1"})));
        pipeline.send([&step("OrderCreated", created), &paid[0], &paid[1], &refund]);
        let host = Host::start(&config("retention = \"1s\""));
        pipeline.wait_consumed();
        host.wait_until("the records to be pruned", || pipeline.select("records", "true").is_empty());
        assert_eq!(pipeline.state("o-1")["refunded"], 30);

        // The horizon outlasts the setting. And the plugin is made to forget the refund's id, which it would skip.
        host.terminate();
        let imported = json!({"status": "SUCCESS", "amount": 100, "currency": "EUR", "refunded": 30});
        pipeline.store.query(&format!("UPDATE onceward_keys SET state = '{imported}'"));
        host.restart_with(&config(""));
        pipeline.feed([&refund, &refund]);
        assert_eq!(pipeline.state("o-1"), imported);
        assert_eq!(pipeline.audit(&refund), ["dead", "duplicate"]);
        assert_has(&pipeline.letters()[0], json!({"code": "too-old", "status": "open"}));

        let replay = |choice| host.post(&pipeline.route("dead-letters/replay"), choice).ok();
        assert_has(&replay(json!({"all": true})), json!({"queued": 0, "need_force": 1}));
        replay(json!({"all": true, "force": true}));
        pipeline.wait_record(&refund, "applied");
        assert_eq!(pipeline.state("o-1")["refunded"], 60);
    });
}

#[test]
fn odd_times_neither_move_the_horizon_nor_get_round_it() {
    let pipeline = Pipeline::new(Store::postgres(), 1);
    let day = 24 * 3600;
    let old = Event::new("Count", "k", json!({"n": 1, "ref": 1})).at(from_now(-40 * day));
    let (recent, future) = (count("k", 2).at(from_now(-20 * day)), count("k", 3).at(from_now(400 * day)));
    // A backlog is handled whatever its age, and so is an event that waited while the horizon passed it.
    let early = Event::new("NotYet", "k", json!({"n": 5, "count": 4})).at(from_now(-50 * day));
    pipeline.send([&old, &recent, &future, &early]);
    let host = pipeline.start("retention = \"30d\"\nidempotency_key = [\"/payload/ref\"]");
    pipeline.wait_consumed();
    host.wait_until("the old record to be pruned", || pipeline.record(&old).is_null());
    let horizon = pipeline.metric(&host, "horizon_timestamp_seconds", "");
    assert!((from_now(-31 * day).as_second()..=from_now(-30 * day).as_second()).contains(&(horizon as i64)));

    let late = count("k", 4).at(from_now(-29 * day));
    pipeline.feed([&recent, &future, &late]);
    assert_counted(&pipeline, [&old, &recent, &future, &late, &early]);

    // One that could not be read is judged by the time that its correction gives it.
    pipeline.feed([Record::new("k", "<no time>")]);
    let ids = json!([pipeline.letters()[0]["id"]]);
    let replay = |choice| host.post(&pipeline.route("dead-letters/replay"), choice).ok();
    replay(json!({"ids": ids, "body": old.body()}));
    host.wait_until("it to be too old", || pipeline.letters()[0]["code"] == "too-old");

    // Force does not overrule its business key.
    replay(json!({"ids": ids, "force": true}));
    pipeline.wait_record(&old, "skipped");
    assert_eq!(pipeline.state("k")["count"], 5);
}

#[test]
fn an_imported_id_is_a_duplicate_or_too_old_and_never_new() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let host = pipeline.start("retention = \"30d\"\nstart_paused = true");
    let [dated, undated] = [1, 2].map(|n| count("k", n).at(from_now(-40 * 24 * 3600)));
    let lines =
        [json!({"event_id": dated.id, "occurred_at": dated.occurred_at.to_string()}), json!({"event_id": undated.id})];
    let import = host.request(Method::POST, &pipeline.route("import")).bearer_auth(TOKEN);
    Reply::to(import.body(lines.map(|line| line.to_string()).join("\n"))).ok();
    host.post(&pipeline.route("resume"), json!({})).ok();
    host.wait_until("the dated record to be pruned", || pipeline.record(&dated).is_null());

    pipeline.feed([&dated, &undated]);
    assert_eq!([pipeline.audit(&dated), pipeline.audit(&undated)], [["dead"], ["duplicate"]]);
    assert_eq!(pipeline.state("k"), Value::Null);
}

#[test]
fn two_hosts_stay_exact_while_pruning_races_with_redeliveries() {
    let pipeline = Pipeline::new(Store::postgres(), 4);
    let config = pipeline.config(&probe(), "retention = \"1s\"\ndlq = \"off\"");
    let hosts = [Host::start(&config), Host::start(&config)];
    let is_shared = |status: &Value| column(status["hosts"].as_array().unwrap(), "partitions") == [2, 2];
    pipeline.wait_status(&hosts[0], "both hosts to have partitions", is_shared);

    // The times span the horizon's next few seconds, so it passes through them as they come again and again.
    let events: Vec<_> = (0..400).map(|n| count(format!("k-{n}"), 1).at(from_now(n % 4))).collect();
    let done = || pipeline.select("dead_letters", "code = 'too-old'").len() >= 100;
    pipeline.feed(&events);
    hosts[0].wait_until("redeliveries to be too old", || {
        // A duplicate keeps its record for another second, so each event is left alone for longer than that.
        for few in events.chunks(10).take_while(|_| !done()) {
            pipeline.send(few);
            thread::sleep(std::time::Duration::from_millis(75));
        }
        done()
    });
    pipeline.wait_consumed();
    let states = pipeline.store.states(&pipeline.name);
    assert!(!states.is_empty() && states.values().all(|state| state["count"] == 1), "{states:?}");
    let letters = column(&pipeline.letters(), "key");
    assert!(events.iter().all(|event| states.contains_key(&event.key) || letters.contains(&json!(event.key))));
}

#[test]
fn a_finished_key_loses_its_state_and_its_ids_go_on_deduplicating() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let finished = "finished = { field = \"/last\", values = [9] }";
    assert_says(refusal(&pipeline.config(&probe(), finished)), &["without `state_lifetime`"]);
    assert_says(refusal(&pipeline.config(&probe(), "retention = \"6ms\"")), &["retention is out of range"]);

    let host = pipeline.start(&format!("state_lifetime = \"1s\"\n{finished}"));
    let events = [count("a-open", 1), count("done", 9)];
    pipeline.feed(&events);
    host.wait_until("the state to go", || pipeline.state("done").is_null());
    pipeline.feed(&events);
    assert_counted(&pipeline, &events[..1]);
    host.wait_until("it to be counted", || pipeline.metric(&host, "pruned_total", r#",what="states""#) == 1.0);
}

#[test]
fn how_long_data_is_kept_needs_approval_and_is_logged_with_what_it_deletes() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let config = |more, archive: &str| {
        pipeline.config(&probe(), more).toml(&format!("[archive]\nurl = 'archive'\nretention = '{archive}'"))
    };
    let host = Host::start(&config("retention = '90d'", "3y"));
    pipeline.feed([count("k", 1)]);
    host.rewrite(&config("retention = '1s'", "3y"));
    assert_eq!(host.cli(&["apply", "--dry-run", "--json"]).json()["changes_grants"], true);
    host.cli(&["apply"]).ok();
    let logged = |action: &str| {
        let query = format!("SELECT detail FROM onceward_operations WHERE action = '{action}' ORDER BY at DESC");
        column(&pipeline.store.query(&query), "detail")
    };
    assert_says(&logged("apply")[0], &["`retention` was 90d, and is now 1s"]);
    host.wait_until("the pruning", || !logged("prune").is_empty());
    assert_has(&text(&logged("prune")[0]).parse().unwrap(), json!({"records": 1, "by": {"retention": "1s"}}));

    host.terminate();
    host.restart_with(&config("", "30d"));
    assert_eq!(logged("archive").len(), 2);
    assert_says(&logged("archive")[0], &["is cut from 1096d to 30d"]);
}
