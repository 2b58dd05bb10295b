//! Setting a key's state by hand.

use std::thread;

use crate::rig::*;

fn put(host: &Host, pipeline: &Pipeline, key: &str, body: Value) -> Reply {
    host.put(&pipeline.route(&format!("keys/{key}?reason=ticket")), body.to_string())
}

#[test]
fn a_state_is_set_only_at_the_version_that_was_read_and_with_a_reason() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 2);
        let host = pipeline.start("");
        let early = Event::new("NotYet", "k", json!({"count": 10, "n": 5}));
        pipeline.feed([&count("k", 1)]);
        let old = host.get(&pipeline.route("keys/k")).ok();
        pipeline.feed([&early]);

        let mut read = host.get(&pipeline.route("keys/k")).ok();
        read["state"] = json!({"count": 10, "sum": 100});
        assert_problem(&host.put(&pipeline.route("keys/k"), read.to_string()), 400, "no-reason");
        for (body, status, code) in [
            (json!({"version": read["version"], "state": read}), 400, "bad-repair"),
            (old, 409, "key-changed"),
            (json!({"state": {}}), 409, "key-changed"),
            (json!({"version": read["version"]}), 400, "bad-request"),
            (json!({"version": "latest", "state": {}}), 400, "bad-repair"),
            (json!({"version": read["version"], "state": "{\"count\":1}"}), 400, "bad-repair"),
        ] {
            assert_problem(&put(&host, &pipeline, "k", body), status, code);
        }
        assert_eq!(pipeline.state("k")["sum"], 1);

        // The event that waited for another state runs on the new one, which the lane's cache must therefore have.
        put(&host, &pipeline, "k", read).ok();
        pipeline.wait_record(&early, "applied");
        assert_has(&pipeline.state("k"), json!({"count": 11, "sum": 105}));
        assert_eq!(column(&pipeline.select("operations", "action = 'repair'"), "reason"), ["ticket"]);
        let logged: Value = text(&pipeline.select("operations", "action = 'repair'")[0]["detail"]).parse().unwrap();
        assert_eq!(["version", "old_sha256", "new_sha256"].map(|field| text(&logged[field]).len()), [16, 64, 64]);
        assert_ne!(logged["old_sha256"], logged["new_sha256"]);
        assert_eq!(column(&pipeline.select("audit", "status = 'repaired'"), "key"), ["k"]);

        host.post(&pipeline.route("pause"), json!({})).ok();
        let timers = json!([{"name": "t", "due_at": from_now(-1).to_string()}]).to_string();
        let repair = ["repair", &pipeline.name, "new", "--reason", "lost", "--state", r#"{"sum":7}"#];
        host.cli(&[&repair[..], &["--timers", &timers]].concat()).ok();
        assert_says(host.cli(&repair).failed(), &["error[key-changed]", "no version was given", " \"new\"`"]);
        std::fs::write(host.folder().join("st.json"), "{}").unwrap();
        assert_says(host.cli(&[&repair[..6], &["st.json"]].concat()).failed(), &["@st.json"]);
        host.post(&pipeline.route("resume"), json!({})).ok();
        host.wait_until("the timer", || pipeline.state("new")["fired"] == 1);

        let version = host.get(&pipeline.route("keys/new")).ok()["version"].clone();
        put(&host, &pipeline, "new", json!({"version": version, "state": null})).ok();
        assert_eq!(pipeline.state("new"), Value::Null);
    });
}

#[test]
fn a_repair_that_races_with_events_loses_none_of_them() {
    let pipeline = Pipeline::new(Store::postgres(), 1);
    let host = pipeline.start("");
    pipeline.feed([count("k", 1)]);
    let mut repairs = 0;
    let mut add_a_coin = || {
        let mut key = host.get(&pipeline.route("keys/k")).ok();
        key["state"]["balance"] = (number(&key["state"]["balance"]) + 1).into();
        match put(&host, &pipeline, "k", key) {
            reply if reply.status == 200 => repairs += 1,
            reply => _ = assert_problem(&reply, 409, "key-changed"),
        }
    };
    let events = Vec::from_iter((0..2000).map(|_| count("k", 1)));
    thread::scope(|scope| {
        let sending = scope.spawn(|| pipeline.feed(paced(&events)));
        while !sending.is_finished() {
            add_a_coin();
        }
    });
    add_a_coin();
    assert!(repairs > 0);
    assert_has(&pipeline.state("k"), json!({"sum": 2001, "balance": repairs}));
}
