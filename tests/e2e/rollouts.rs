//! Shadows, canaries, and rollbacks by hand and by the host.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{fs, thread};

use crate::rig::*;

// Each of these values of `n` makes the flawed probe do one wrong thing.
const PANICS: i64 = -1;
const REJECTS: i64 = -2;
const RETRIES: i64 = -3;
const LACKS_A_GRANT: i64 = -4;
const EMITS_MORE: i64 = -5;
const CALLS: i64 = -6;
const SPINS: i64 = -7;
const READS_A_LIST: i64 = -8;

/// Counts first, so that the probe's chain stays above zero.
fn after_a_count(key: &str, n: i64) -> [Event; 2] {
    [count(key, 1), count(key, n)]
}

fn upload(pipeline: &Pipeline, host: &Host, query: &str) -> Value {
    host.put(&pipeline.route(&format!("plugin?{query}")), fs::read(flawed_probe()).unwrap()).ok()
}

fn wait_rollout(pipeline: &Pipeline, host: &Host, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for(what, PATIENCE, || Some(host.get(&pipeline.route("rollout")).ok()).filter(&holds))
}

fn statuses(pipeline: &Pipeline, host: &Host) -> Vec<Value> {
    column(host.get(&pipeline.route("deployments")).ok()["items"].as_array().unwrap(), "status")
}

/// Two hosts, once each has partitions.
fn two_hosts(pipeline: &Pipeline, more: &str) -> [Host; 2] {
    let hosts = [pipeline.start(more), pipeline.start(more)];
    pipeline.wait_status(&hosts[0], "both hosts to own partitions", |status| {
        let owners = status["partitions"].as_array().unwrap().iter().filter_map(|it| it["owner"].as_str());
        BTreeSet::from_iter(owners).len() == 2
    });
    hosts
}

#[test]
fn a_shadow_exposes_a_plugin_that_is_wrong_once_in_a_hundred_and_has_no_effect() {
    let (pipeline, _) = (Pipeline::new(Store::postgres(), 4), flawed_probe());
    let out = pipeline.broker.topic("counted", 1);
    let hosts = two_hosts(&pipeline, &emitting(&out));
    let live = hosts[0].status(&pipeline.name)["plugin"].take();
    let shadow = upload(&pipeline, &hosts[0], "mode=shadow");
    hosts[1].wait_until("the other host's shadow", || hosts[1].log().contains(text(&shadow["version"])));

    let events: Vec<_> = (2000..4000).map(|n| count(format!("k-{}", n % 37), n)).collect();
    pipeline.feed(&events);
    let rollout = wait_rollout(&pipeline, &hosts[1], "both hosts' reports", |it| number(&it["compared"]) >= 2000);
    assert_has(&rollout, json!({"live": live, "compared": 2000, "differing": 20, "missed": 0}));
    assert_has(&rollout, json!({"differences": {"outcome": 0, "state": 20, "emits": 0}}));
    assert_has(&rollout["candidate"], json!({"deployment": shadow, "mode": "shadow"}));
    let example = &rollout["examples"][0];
    let event = events.iter().find(|event| event.id == example["event_id"]).unwrap();
    let sum = |side: &str| number(&text(&example[side]).parse::<Value>().unwrap()["sum"]);
    assert_eq!((number(&event.payload["n"]) % 100, sum("candidate") - sum("live")), (99, 1));
    let shown = hosts[0].cli(&["deployments", &pipeline.name]).ok();
    assert_says(shown, &["differed in 20 of 2000 runs", &event.id, text(&example["candidate"])]);

    assert_counted(&pipeline, &events);
    let states = pipeline.store.states(&pipeline.name);
    assert_eq!(states.values().map(|state| number(&state["sum"])).sum::<i64>(), (2000..4000).sum::<i64>());
    assert_eq!(distinct(&pipeline.published(&hosts[0], &out)).len(), events.len());
    let audit = pipeline.select("audit", "true");
    assert_eq!(column(&audit, "plugin_version"), vec![live["version"].clone(); events.len()]);

    assert_has(&hosts[1].post(&pipeline.route("rollback"), json!({})).ok(), json!({"id": live["id"]}));
    assert_eq!(statuses(&pipeline, &hosts[0]), ["dropped", "live"]);
}

#[test]
fn a_shadow_gets_the_live_replies_and_neither_calls_nor_holds_anything_up() {
    let (pipeline, credit) = (Pipeline::new(Store::sqlite(), 1), Service::start(Duration::ZERO, |_| (200, json!(7))));
    let grants = format!("emit = [\"extras\"]\nlists = [\"blocked\"]\nservices.credit.url = {:?}", credit.url());
    // A lane that waited for the shadow's loop would outlast the test's patience.
    let host = pipeline.start(&format!("{grants}\nlimits.time = \"1h\""));
    host.put("/v1/lists/blocked/entries/anyone", "").ok();
    upload(&pipeline, &host, "mode=shadow");

    let mut events = vec![Event::new("Call", "caller", json!({"service": "credit", "path": "/score"}))];
    let flaws = [PANICS, REJECTS, EMITS_MORE, CALLS, READS_A_LIST];
    events.extend(flaws.into_iter().flat_map(|n| after_a_count(&format!("k{n}"), n)));
    pipeline.send(&events);
    let rollout = wait_rollout(&pipeline, &host, "the report", |it| it["compared"] == events.len());
    assert_has(&rollout, json!({"differing": 5, "differences": {"outcome": 4, "state": 0, "emits": 1}}));
    let said = column(rollout["examples"].as_array().unwrap(), "candidate");
    assert_says(
        json!(said),
        &["trapped", "rejected (stricter)", "extras", "credit, POST /extra", "rejected (blocked)"],
    );

    events.extend(after_a_count("spins", SPINS).into_iter().chain([count("spins", 2)]));
    pipeline.send(&events[events.len() - 3..]);
    pipeline.wait_applied(events.len());
    host.kill();
    assert_counted(&pipeline, &events);
    assert_eq!(Vec::from_iter(credit.calls().into_iter().map(|call| call.path)), ["/score"]);
    pipeline.assert_no_letters();
}

#[test]
fn a_deploy_that_traps_is_rolled_back_by_itself_with_no_dead_letter_and_an_exact_state() {
    let (pipeline, _) = (Pipeline::new(Store::postgres(), 4), flawed_probe());
    let hosts = two_hosts(&pipeline, "");
    let live = hosts[0].status(&pipeline.name)["plugin"].take();
    let bad = upload(&pipeline, &hosts[0], "");
    pipeline.wait_status(&hosts[1], "the swap to spread", |status| status["plugin"] == bad);
    let mut events = counts(200, 40);
    pipeline.feed(&events);

    // On every partition, so that both hosts decide at once.
    events.extend((0..40).map(|key| count(format!("k-{key}"), PANICS)));
    events.extend(counts(600, 40));
    pipeline.feed(&events[200..]);
    for host in &hosts {
        // A status reads the store and then the host, and the rollback may come in between.
        pipeline.wait_status(host, "the rollback and its alarm", |status| {
            status["plugin"] == live && status["alarms"][0]["code"] == "auto-rollback"
        });
    }
    assert_says(hosts[0].cli(&["status", &pipeline.name]).ok(), &["auto-rollback: "]);
    assert_counted(&pipeline, &events);
    pipeline.assert_no_letters();
    assert_eq!(pipeline.select("audit", "(status <> 'applied' OR attempt > 1)"), [] as [Value; 0]);
    assert_eq!(pipeline.record(&events[199])["plugin_version"], bad["version"]);
    events[200..240].iter().for_each(|event| assert_eq!(pipeline.record(event)["plugin_version"], live["version"]));
    let logged = pipeline.select("operations", "action = 'auto-rollback'");
    assert_eq!(logged.len(), 1, "{logged:?}");
    assert_says(&logged[0]["reason"], &[text(&bad["version"]), "a flaw"]);
    assert_says(hosts[0].cli(&["rollback", &pipeline.name]).failed(), &["error[already-rolled-back]", "--to"]);
    assert_eq!(statuses(&pipeline, &hosts[1]), ["rolled-back", "live"]);

    hosts[0].put(&pipeline.route("plugin"), rebuilt(&probe(), b'a')).ok();
    assert_eq!(hosts[1].status(&pipeline.name)["alarms"], json!([]));
}

#[test]
fn only_a_failure_that_is_the_candidates_own_rolls_it_back() {
    let (pipeline, credit) = (Pipeline::new(Store::sqlite(), 1), Service::start(Duration::ZERO, |_| (503, json!(0))));
    let host = pipeline.start(&format!("{QUICK_RETRIES}\nservices.credit.url = {:?}", credit.url()));
    let live = host.status(&pipeline.name)["plugin"].take();
    let candidate = upload(&pipeline, &host, "");

    let blameless = [
        (count("stricter", REJECTS), "stricter"),
        (count("its-new-service-is-down", CALLS), "retries-exhausted"),
        (Event::new("Retry", "both-retry", json!({"times": 99})), "retries-exhausted"),
        (Event::new("Panic", "both-trap", json!({"message": "poison"})), "panic"),
    ];
    for (event, code) in &blameless {
        pipeline.send([event]);
        pipeline.wait_record(event, "dead");
        assert_eq!(pipeline.letters().last().unwrap()["code"], *code);
    }
    let next = count("next", 1);
    pipeline.feed([&next]);
    assert_eq!(pipeline.record(&next)["plugin_version"], candidate["version"]);

    // The incumbent has to wait for a call of its own before it can stand in.
    let calling = Event::new("Call", "calling", json!({"service": "credit", "n": PANICS}));
    for event in [calling, count("retries", RETRIES), count("ungranted", LACKS_A_GRANT)] {
        pipeline.send([&event]);
        pipeline.wait_record(&event, "applied");
        assert_has(&pipeline.record(&event), json!({"plugin_version": live["version"]}));
        assert_eq!(pipeline.audit(&event), ["applied"]);
        pipeline.wait_status(&host, "the rollback", |status| status["plugin"] == live);
        upload(&pipeline, &host, "");
    }
}

#[test]
fn a_canary_has_a_stable_share_of_keys_until_it_is_promoted_or_fails() {
    on_both_stores(|store| {
        let (pipeline, file) = (Pipeline::new(store, 2), flawed_probe());
        let host = pipeline.start("");
        let (name, file) = (&*pipeline.name, file.to_str().unwrap());
        // The keys whose events the candidate handled, after checking that no key met both versions.
        let share = |candidate: &Value| {
            let events = counts(400, 200);
            pipeline.feed(&events);
            let ids = BTreeSet::from_iter(events.iter().map(|event| &*event.id));
            let records = pipeline.select("records", &format!("plugin_version = '{}'", text(&candidate["version"])));
            let keys: Vec<_> = records.iter().filter(|record| ids.contains(text(&record["event_id"]))).collect();
            let distinct = BTreeSet::from_iter(keys.iter().map(|record| text(&record["key"]).to_owned()));
            assert_eq!(keys.len(), 2 * distinct.len());
            distinct
        };
        let canary = host.cli(&["deploy", name, file, "--canary", "10", "--json"]).json();
        let few = share(&canary);
        assert!((10..=30).contains(&few.len()), "{few:?}");
        host.restart();
        assert_eq!(share(&canary), few);
        assert_eq!(upload(&pipeline, &host, "mode=canary&percent=50"), canary);
        let half = share(&canary);
        assert!(half.is_superset(&few) && (80..=120).contains(&half.len()), "{half:?}");

        let logs = Event::new("Log", few.first().unwrap(), json!({"message": "who am I"}));
        let trap = count(few.first().unwrap(), PANICS);
        pipeline.feed([&logs, &trap]);
        assert_says(host.log().lines().find(|line| line.contains("who am I")).unwrap(), &[text(&canary["version"])]);
        wait_rollout(&pipeline, &host, "the rollback", |rollout| rollout["candidate"].is_null());
        assert_eq!(pipeline.record(&trap)["status"], "applied");
        assert_says(host.cli(&["promote", name]).failed(), &["error[no-candidate]"]);

        let again = upload(&pipeline, &host, "mode=canary");
        assert_says(host.cli(&["promote", name]).ok(), &[text(&again["version"]), "is live"]);
        assert_eq!(share(&again).len(), 200);
        assert_has(&host.get(&pipeline.route("rollout")).ok()["candidate"], json!({"mode": "watch", "percent": 100}));
        assert_eq!(statuses(&pipeline, &host), ["live", "rolled-back", "replaced"]);
    });
}

#[test]
fn a_watch_ends_and_rollbacks_walk_back_through_history() {
    let (pipeline, _) = (Pipeline::new(Store::sqlite(), 1), flawed_probe());
    let host = pipeline.start(&format!("{QUICK_RETRIES}\nwatch = \"200ms\""));
    let rollback = |query: &str| host.post(&pipeline.route(&format!("rollback?{query}")), json!({}));
    let first = host.status(&pipeline.name)["plugin"].take();
    assert_problem(&rollback(""), 409, "no-earlier-version");
    let shadow = upload(&pipeline, &host, "mode=shadow");
    let second = host.put(&pipeline.route("plugin"), rebuilt(&probe(), b'a')).ok();
    let third = upload(&pipeline, &host, "");

    wait_rollout(&pipeline, &host, "the watch to end", |rollout| rollout["candidate"].is_null());
    // Resuming returns once this host has followed the store.
    host.post(&pipeline.route("resume"), json!({})).ok();
    let trap = count("k", PANICS);
    pipeline.send([&trap]);
    pipeline.wait_record(&trap, "dead");

    assert_says(host.cli(&["rollback", &pipeline.name]).ok(), &[text(&second["version"]), "is live"]);
    assert_eq!(rollback("").ok(), first);
    assert_eq!(statuses(&pipeline, &host), ["rolled-back", "rolled-back", "dropped", "live"]);
    assert_problem(&rollback(&format!("to={}", shadow["id"])), 409, "no-earlier-version");
    assert_problem(&rollback("to=999"), 404, "unknown-deployment");
    assert_problem(&rollback(&format!("to={}", third["id"])), 409, "not-a-rollback");
    for mark in *b"bc" {
        host.put(&pipeline.route("plugin"), rebuilt(&probe(), mark)).ok();
    }
    assert_eq!(rollback(&format!("to={}", first["id"])).ok(), first);
    host.restart();
    assert_eq!(host.status(&pipeline.name)["plugin"], first);
}

#[test]
fn a_step_that_raises_the_state_version_needs_a_yes_and_has_no_way_back() {
    let (pipeline, newer) = (Pipeline::new(Store::sqlite(), 1), plugin("tests/plugins/probe", &["state2"]));
    let host = pipeline.start("");
    let deploy = |more: &[&str]| host.cli(&[&["deploy", &pipeline.name, newer.to_str().unwrap()], more].concat());
    let events = counts(300, 3);
    pipeline.feed(&events[..3]);

    let preview = deploy(&["--dry-run", "--json"]).json();
    assert_has(&preview, json!({"one_way": true, "live": host.status(&pipeline.name)["plugin"]}));
    assert_says(deploy(&[]).failed(), &["rises from 1 to 2", "error[not-confirmed]", "--yes"]);
    assert_says(deploy(&["--canary", "5", "--yes"]).failed(), &["error[one-way]"]);
    for query in ["percent=5", "mode=shadow&percent=5", "mode=canary&percent=0", "mode=canary&percent=101"] {
        assert_eq!(host.put(&pipeline.route(&format!("plugin?{query}")), fs::read(&newer).unwrap()).status, 400);
    }
    assert_eq!(statuses(&pipeline, &host), ["live"]);

    assert_says(deploy(&["--shadow"]).ok(), &["is a shadow"]);
    assert_says(host.cli(&["promote", &pipeline.name]).failed(), &["one-way", "error[not-confirmed]"]);
    thread::scope(|scope| {
        scope.spawn(|| pipeline.send(paced(&events[3..297])));
        host.cli(&["promote", &pipeline.name, "--yes"]).ok();
    });
    pipeline.feed(&events[297..]);
    assert_counted(&pipeline, &events);
    assert_eq!(column(&pipeline.select("states", "true"), "state_version"), [2, 2, 2]);
    assert!(host.get(&pipeline.route("rollout")).ok()["candidate"].is_null(), "it is not watched");
    assert_says(host.cli(&["rollback", &pipeline.name]).failed(), &["error[one-way]"]);

    let previous = host.deploy(&pipeline.name, &probe()).ok()["previous"].to_string();
    assert_says(host.cli(&["rollback", &pipeline.name, "--to", &previous]).failed(), &["error[not-a-rollback]"]);
    let undone = host.cli(&["rollback", &pipeline.name, "--json"]).json();
    assert_eq!(undone["state_version"], 2, "a slip to an older plugin can be taken back");
}
