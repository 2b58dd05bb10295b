//! Dry runs, and mending what a wrong plugin did with what one has rebuilt.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{fs, thread};

use crate::rig::*;

/// Another pipeline on the same topic.
fn beside(live: &Pipeline) -> Pipeline {
    Pipeline { name: unique("rebuild"), ..live.clone() }
}

fn following(live: &Pipeline) -> String {
    format!("dry_run = true\nfollows = {:?}", live.name)
}

fn adopt(host: &Host, live: &Pipeline, dry: &Pipeline, keys: &[&str]) -> Reply {
    host.post(&live.route("adopt?reason=mend"), json!({"from": dry.name, "keys": keys}))
}

#[test]
fn every_key_that_a_wrong_plugin_spoilt_is_mended_under_traffic_by_the_documented_steps() {
    on_both_stores(|store| {
        let live = Pipeline::new(store, 3);
        let (dry, name, out) = (beside(&live), &*live.name, live.broker.topic("counted", 1));
        let grants = emitting(&out) + "\nwatch = \"0s\"";
        let config = live.config(&probe(), &grants);
        let host = Host::start(&config);
        // The wrong plugin adds one too many for each hundredth event, and rejects one whose number is -2.
        let (events, rejected) = (counts(4000, 37), count("rejected", -2));
        live.feed(&events[..1200]);
        let wrong = host.deploy(name, &flawed_probe()).ok();
        live.feed(events[1200..1230].iter());
        let since = from_now(0).to_string();
        live.feed(events[1230..2400].iter().chain([&rejected]));
        host.cli(&["rollback", name]).ok();
        live.feed(&events[2400..2500]);
        let mut spoilt = BTreeSet::from_iter((1299..2400).step_by(100).map(|n| events[n].key.as_str()));
        spoilt.insert("rejected");

        let touched =
            |more: &[&str]| host.cli(&[&["touched", name, "--version", text(&wrong["version"])], more].concat());
        assert_eq!(touched(&[]).ok().lines().count(), 38);
        assert_eq!(touched(&["--until", &since, "--json"]).json().as_array().unwrap().len(), 30);

        host.rewrite(&config.toml(&dry.table(&probe(), &format!("{grants}\n{}", following(&live)))));
        host.cli(&["apply"]).ok();
        dry.wait_consumed();
        let differing = host.cli(&["diff", name, &dry.name, "--keys"]).ok();
        assert_eq!(BTreeSet::from_iter(differing.lines()), spoilt);
        assert_says(host.cli(&["diff", name, &dry.name]).ok(), &["\n  /sum: ", "\n  state: nothing in"]);
        assert_eq!(host.cli(&["diff", name, &dry.name, "--ignore", "/sum", "--keys"]).ok(), "rejected\n");

        // Its dead letter would apply a second time.
        assert_eq!(adopt(&host, &live, &dry, &["rejected"]).ok()["refused"], json!({"rejected": "dead-letter"}));
        host.cli(&["dlq", "resolve", name, "--key", "rejected"]).ok();
        live.wait_record(&rejected, "discarded");

        fs::write(host.folder().join("keys.txt"), touched(&[]).ok()).unwrap();
        let adopt = || host.cli(&["adopt", name, "--from", &dry.name, "--keys", "keys.txt", "--reason", "bad release"]);
        thread::scope(|scope| {
            let sending = scope.spawn(|| live.feed(paced(&events[2500..3900])));
            while !sending.is_finished() {
                adopt();
            }
        });
        // Keys that are never still need a pause, at which the dry run stops too.
        host.cli(&["pause", name]).ok();
        live.wait_state(&host, "paused");
        live.send(&events[3900..]);
        host.wait_until("the dry run to draw level", || dry.position() >= live.position());
        adopt().ok();
        assert_eq!(dry.position(), 3901);
        host.cli(&["resume", name]).ok();

        let events = [&events[..], &[rejected]].concat();
        [&live, &dry].into_iter().for_each(Pipeline::wait_consumed);
        assert_counted(&live, &events);
        for (key, state) in live.store.states(name) {
            let sum: i64 = events.iter().filter(|it| it.key == key).map(|it| number(&it.payload["n"])).sum();
            assert_eq!(state["sum"], sum, "{key}");
        }
        host.cli(&["diff", name, &dry.name, "--timers", "--exit-code"]).ok();
        assert_eq!(live.select("audit", "status = 'repaired'").len(), spoilt.len());
        assert_eq!(distinct(&live.published(&host, &out)).len(), 4000);
    });
}

#[test]
fn a_dry_run_keeps_state_and_has_no_other_effect() {
    let dry = Pipeline::new(Store::sqlite(), 1);
    let (out, dlq, service) =
        (dry.broker.topic("out", 1), dry.dlq_topic(), Service::start(Duration::ZERO, |_| (200, json!({}))));
    dry.store.query("CREATE TABLE ledger (n INTEGER)");
    let grants =
        format!("group = \"real\"\nemit = [{out:?}]\ntables = [\"ledger\"]\nservices.s.url = {:?}", service.url());
    let host = dry.start(&format!("{grants}\ndry_run = true"));
    dry.feed([
        Event::new("Emit", "k", json!({"topic": out})),
        Event::new("Insert", "k", json!({"table": "ledger", "row": {"n": 1}})),
        Event::new("Reject", "k", json!({"code": "no"})),
        Event::new("Call", "k", json!({"service": "s"})),
    ]);
    dry.wait_applied(3);
    assert_says(&dry.state("k")["reply"]["unavailable"], &["a dry run does not call"]);
    assert_has(&host.status(&dry.name), json!({"group": "real.dry-run", "dry_run": true}));
    let effects = [dry.published(&host, &out).len(), dry.broker.read(&dlq).len(), dry.store.count("ledger")];
    assert_eq!((effects, service.calls().len(), dry.letters().len()), ([0; 3], 0, 1));

    host.terminate();
    assert_says(refusal(&dry.config(&probe(), &grants)), &["was a dry run", "another name"]);
    assert_says(refusal(&dry.config(&probe(), "dry_run = true\nfollows = \"nobody\"")), &["cannot follow"]);
}

#[test]
fn a_key_is_not_adopted_if_that_would_lose_or_repeat_an_event() {
    let live = Pipeline::new(Store::postgres(), 1);
    let dry = beside(&live);
    let config = live.config(&flawed_probe(), "");
    let host = Host::start(&config.toml(&dry.table(&probe(), "dry_run = true")));
    let only = |running: &Pipeline, paused: &Pipeline, event: Event| {
        host.cli(&["pause", &paused.name]).ok();
        paused.wait_state(&host, "paused");
        running.feed([event]);
    };
    let level = || {
        for pipeline in [&live, &dry] {
            host.cli(&["resume", &pipeline.name]).ok();
            pipeline.wait_consumed();
        }
    };
    let refused = |keys: &[&str]| adopt(&host, &live, &dry, keys).ok()["refused"].clone();
    live.send(["a", "b", "c"].map(|key| count(key, 1099)));
    live.send([Event::new("Deposit", "payer", json!({"amount": 5}))]);
    level();

    only(&live, &dry, count("a", 1));
    assert_eq!(refused(&["a", "b", "typo"]), json!({"a": "behind", "typo": "unknown-key"}));
    assert_eq!([&live.state("a")["sum"], &live.state("b")["sum"]], [1101, 1099]);
    level();
    only(&dry, &live, count("a", 1));
    assert_eq!(refused(&["a"]), json!({"a": "ahead"}));
    level();
    only(&dry, &live, Event::new("Transfer", "payer", json!({"to": "c", "amount": 5})));
    assert_eq!(refused(&["c"]), json!({"c": "other-keys"}));
    level();
    assert_eq!(adopt(&host, &live, &dry, &["b", "c"]).ok(), json!({"adopted": 1, "same": 1, "refused": {}}));
    assert_has(&live.state("c"), json!({"sum": 1099, "balance": 5}));
    host.delete(&live.route("keys/b?reason=asked")).ok();
    assert_eq!(refused(&["b"]), json!({"b": "erased"}));
    assert_says(host.cli(&["adopt", &live.name, "b", "--from", &dry.name, "--reason", "x"]).stdout, &["(b): erased: "]);

    host.cli(&["pause", &live.name]).ok();
    host.post(&live.route("import"), json!({"event_id": "of-the-old-consumer"})).ok();
    assert_problem(&adopt(&host, &live, &dry, &["a"]), 409, "unknown-history");
    assert_problem(&adopt(&host, &dry, &live, &["a"]), 400, "bad-adoption");
    host.cli(&["adopt", &live.name, "a", "--from", &dry.name, "--trust-history", "--reason", "checked"]).ok();
    assert_eq!(live.state("a")["sum"], 1101);
}

#[test]
fn a_rebuild_takes_from_the_archive_what_kafka_no_longer_has() {
    let live = Pipeline::new(Store::sqlite(), 1);
    let dry = beside(&live);
    let replayed = Pipeline { topic: live.broker.topic("replayed", 1), ..dry.clone() };
    let config = live.config(&flawed_probe(), "");
    let config = config.toml("[archive]\nurl = \"archive\"\nflush_every = \"1s\"");
    let host = Host::start(&config);
    let events = Vec::from_iter([1099, 1, 2, 1199].map(|n| count("k", n)));
    live.feed(&events[..3]);
    let replay = |more: &[&str]| host.cli(&[&["archive", "replay", &live.topic], more].concat());
    host.wait_until("the archive", || replay(&["--dry-run"]).stdout.contains("3 messages"));
    replay(&["--to", &replayed.topic]).ok();
    live.feed(&events[3..]);
    let apply = |dry: &Pipeline| {
        host.rewrite(&config.clone().toml(&dry.table(&probe(), &following(&live))));
        host.cli(&["apply"]).ok();
    };

    apply(&replayed);
    replayed.wait_consumed();
    assert_eq!(adopt(&host, &live, &dry, &["k"]).ok()["refused"], json!({"k": "behind"}));
    // As if Kafka had dropped the first two.
    host.cli(&["pause", &dry.name]).ok();
    apply(&dry);
    host.cli(&["seek", &dry.name, "--partition", "0", "--to", "2"]).ok();
    host.cli(&["resume", &dry.name]).ok();
    dry.wait_consumed();
    assert_eq!(live.state("k")["sum"], 2303);
    assert_eq!(adopt(&host, &live, &dry, &["k"]).ok()["adopted"], 1);
    assert_has(&live.state("k"), json!({"count": 4, "sum": 2301}));
}

#[test]
fn adopting_keeps_imported_states_applied_events_and_erasures() {
    on_both_stores(|store| {
        let live = Pipeline::new(store, 1);
        let dry = beside(&live);
        let config = live.config(&probe(), "settings.lenient = true");
        let host = Host::start(&config.toml(&dry.table(&probe(), "dry_run = true")));
        let rejected = Event::new("Reject", "r", json!({"code": "no"}));
        live.feed([&rejected]);
        dry.wait_consumed();
        let refused = |key: &str| adopt(&host, &live, &dry, &[key]).ok()["refused"][key].take();

        // The live plugin applied what the dry run's rejects.
        assert_eq!(refused("r"), "dead-in-dry-run");
        host.cli(&["dlq", "resolve", &dry.name, "--key", "r"]).ok();
        dry.wait_record(&rejected, "discarded");
        assert_eq!([refused("r"), live.state("r")], [Value::Null, Value::Null]);

        // No record names these keys.
        let import = |pipeline: &Pipeline, keys: [&str; 2]| {
            host.cli(&["pause", &pipeline.name]).ok();
            for key in keys {
                host.post(&pipeline.route("import"), json!({"key": key, "state": {"count": 7}})).ok();
            }
        };
        import(&live, ["old", "zoe"]);
        assert_problem(&adopt(&host, &live, &dry, &["old"]), 409, "unknown-history");
        assert_eq!(live.state("old")["count"], 7);
        import(&dry, ["zoe", "old"]);
        host.delete(&live.route("keys/zoe?reason=asked")).ok();
        assert_eq!([refused("zoe"), live.state("zoe")], [json!("erased"), Value::Null]);
        host.delete(&dry.route("keys/zoe?reason=asked")).ok();
        assert_eq!(refused("zoe"), "unknown-key");
        assert_says(&live.select("operations", "action = 'adopt'")[0]["detail"], &["trust_history"]);
    });
}

#[test]
fn a_dry_run_that_has_left_the_config_is_among_an_erased_keys_copies_until_it_is_dropped() {
    on_both_stores(|store| {
        let live = Pipeline::new(store, 1);
        let (dry, real) = (beside(&live), live.sibling(1));
        let config = live.config(&probe(), "");
        let whole = config.clone().toml(&dry.table(&probe(), "dry_run = true")).toml(&real.table(&probe(), ""));
        let host = Host::start(&whole);
        let armed = Event::new("Arm", "zoe", json!({"name": "t", "at": from_now(3600).as_millisecond()}));
        live.feed([count("k", 1), armed, Event::new("Reject", "zoe", json!({"code": "no"}))]);
        dry.wait_consumed();
        let drop = |name: &str| host.cli(&["drop", name, "--yes", "--reason", "rebuilt"]);
        assert_says(drop(&dry.name).failed(), &["still has"]);

        host.rewrite(&config);
        host.cli(&["apply"]).ok();
        let remains = || host.delete(&live.route("keys/zoe?reason=asked")).ok()["remains"].take();
        assert_says(remains(), &[&dry.name, "onceward drop"]);
        assert_says(drop(&real.name).failed(), &["not a dry run"]);
        drop(&dry.name).ok();
        assert_hides(remains(), &dry.name);
        assert_eq!(crate::erasure::rows_with(&live.store, "zoe"), [] as [String; 0]);
        assert_eq!(column(&dry.select("operations", "action = 'drop'"), "reason"), ["rebuilt"]);
        assert_eq!(live.state("k")["count"], 1);
        assert_says(drop(&dry.name).failed(), &["unknown-pipeline"]);
    });
}

#[test]
fn an_event_that_was_discarded_here_is_not_adopted_and_one_that_was_resolved_is() {
    on_both_stores(|store| {
        let live = Pipeline::new(store, 1);
        let dry = beside(&live);
        let host = Host::start(
            &live.config(&probe(), "").toml(&dry.table(&probe(), "dry_run = true\nsettings.lenient = true")),
        );
        let keys = ["a", "b", "c", "d"];
        let events = keys.map(|key| Event::new("Reject", key, json!({"code": "no"})).id(key));
        live.feed(&events);
        dry.wait_consumed();
        for (event, action) in events.iter().zip(["discard", "resolve", "discard", "resolve"]) {
            host.post(&live.route(&format!("dead-letters/{action}")), json!({"key": event.key})).ok();
            live.wait_record(event, "discarded");
        }
        let refused = json!({"a": "dropped", "c": "dropped"});
        assert_has(&adopt(&host, &live, &dry, &keys).ok(), json!({"adopted": 2, "refused": refused}));
    });
}
