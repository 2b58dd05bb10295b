//! The admin API's token, its errors, and what it says of a pipeline.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use reqwest::Method;

use crate::rig::*;

/// Every route under `/v1`, with `@` for a pipeline.
const ROUTES: &[(Method, &str)] = &[
    (Method::GET, "pipelines"),
    (Method::GET, "pipelines/"),
    (Method::GET, "@"),
    (Method::PUT, "@/plugin"),
    (Method::POST, "@/pause"),
    (Method::POST, "@/resume"),
    (Method::POST, "@/seek"),
    (Method::PUT, "@/shed"),
    (Method::GET, "@/events/e-1"),
    (Method::GET, "@/keys/k-1"),
    (Method::GET, "@/operations"),
    (Method::GET, "@/dead-letters"),
    (Method::POST, "@/dead-letters/replay"),
    (Method::POST, "@/dead-letters/discard"),
    (Method::GET, "@/outbox"),
    (Method::POST, "@/outbox/retry"),
    (Method::POST, "@/outbox/discard"),
    (Method::GET, "lists"),
    (Method::GET, "lists/l"),
    (Method::PUT, "lists/l"),
    (Method::GET, "lists/l/entries/v"),
    (Method::PUT, "lists/l/entries/v"),
    (Method::DELETE, "lists/l/entries/v"),
    (Method::GET, "no-such-route"),
];

#[test]
fn every_route_refuses_a_missing_or_wrong_token() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let host = pipeline.start("");
    let operations = pipeline.store.count("onceward_operations");
    for (method, route) in ROUTES {
        let path = format!("/v1/{}", route.replace('@', &format!("pipelines/{}", pipeline.name)));
        let request = || host.request(method.clone(), &path).body(r#"{"all":true}"#);
        let wrong = ["", &TOKEN[1..], &format!("{TOKEN}x")].map(|token| request().bearer_auth(token));
        for request in wrong.into_iter().chain([request(), request().basic_auth("admin", Some(TOKEN))]) {
            assert_problem(&Reply::to(request), 401, "unauthorized");
        }
    }
    assert_eq!(pipeline.store.count("onceward_operations"), operations);
    for path in ["/healthz", "/readyz", "/metrics"] {
        assert_eq!(Reply::to(host.request(Method::GET, path)).status, 200);
    }
    assert_hides(host.log(), TOKEN);
}

#[test]
fn with_no_token_given_the_host_makes_one_that_the_local_cli_finds() {
    let (pipeline, home) = (Pipeline::new(Store::sqlite(), 1), Workdir::new("home"));
    let config = pipeline.config(&probe(), "").env("ONCEWARD_TOKEN", "");
    let host = Host::start(&config.env("XDG_STATE_HOME", home.path().to_str().unwrap()));

    let file = home.path().join("onceward").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_hides(host.log(), fs::read_to_string(file).unwrap().trim());
    assert_problem(&Reply::to(host.request(Method::GET, "/v1/pipelines").bearer_auth("")), 401, "unauthorized");

    let status = |home| run(onceward().args(["status", "--url", &host.url()]).env("XDG_STATE_HOME", home));
    assert_says(status(home.path().to_owned()).ok(), &[&pipeline.name]);
    assert_says(status(home.path().join("elsewhere")).failed(), &["error[unauthorized]", "ONCEWARD_TOKEN"]);
}

#[test]
fn every_error_is_a_problem_with_a_stable_code() {
    let pipeline = Pipeline::new(Store::sqlite(), 2);
    let host = pipeline.start("");
    let post = |route, body| host.post(&pipeline.route(route), body);
    for (reply, status, code) in [
        (host.get("/v1/pipelines/nobody"), 404, "unknown-pipeline"),
        (host.get("/v1/nothing"), 404, "not-found"),
        (host.get(&pipeline.route("events/e-1")), 404, "unknown-event"),
        (host.get(&pipeline.route("keys/k-1")), 404, "unknown-key"),
        (host.get(&pipeline.route("keys/%00")), 404, "unknown-key"),
        (host.get(&pipeline.route("pause")), 405, "method-not-allowed"),
        (host.get(&pipeline.route("dead-letters?limit=many")), 400, "bad-request"),
        (post("dead-letters/replay", json!({})), 400, "nothing-chosen"),
        (post("dead-letters/discard", json!({"id": [1]})), 400, "bad-request"),
        (post("seek", json!({"to": "yesterday"})), 400, "bad-seek"),
        (post("seek", json!({"to": 0})), 400, "bad-seek"),
        (post("seek", json!({"to": 5, "partition": 0})), 400, "bad-seek"),
        (post("seek", json!({"to": "end", "partition": 9})), 404, "unknown-partition"),
    ] {
        assert_problem(&reply, status, code);
    }
    let response = host.request(Method::GET, "/v1/pipelines").send().unwrap();
    assert_eq!(response.headers()["content-type"], "application/problem+json");
}

#[test]
fn status_and_metrics_count_what_was_committed_and_what_waits() {
    let pipeline = Pipeline::new(Store::postgres(), 1);
    let host = pipeline.start("");
    let (applied, rejected) = (count("a", 1), Event::new("Reject", "b", json!({"code": "no"})));
    let early = Event::new("NotYet", "c", json!({"count": 1}));
    pipeline.feed([&applied, &applied, &rejected, &early]);
    host.post(&pipeline.route("pause"), json!({})).ok();
    pipeline.wait_state(&host, "paused");
    pipeline.send(counts(5, 1));

    let status = pipeline.wait_status(&host, "the lag to show", |status| status["lag"] == 5);
    assert_has(&status, json!({"group": pipeline.name, "breaker": "closed", "waiting": {"not-yet": 1}}));
    assert_has(&status["plugin"], json!({"name": "probe"}));
    assert_has(&status["dead_letters"], json!({"open": 1, "redriving": 0}));
    assert_has(&status["partitions"][0], json!({"next_offset": 4, "end_offset": 9}));
    assert_eq!(host.get("/v1/pipelines").ok()[0]["name"], pipeline.name);

    let metric = |name, more: &str| pipeline.metric(&host, name, more);
    for outcome in ["applied", "duplicate", "dead", "not-yet"] {
        assert_eq!(metric("events_total", &format!(",outcome={outcome:?}")), 1.0, "{outcome}");
    }
    assert_eq!(metric("lag", &format!(r#",topic={:?},partition="0""#, pipeline.topic)), 5.0);
    assert_eq!(metric("processing_seconds_count", ""), 3.0);
    assert_eq!(metric("end_to_end_seconds_count", ""), 1.0);
    assert_eq!(metric("dead_letters_open", ""), 1.0);
    assert_eq!(metric("breaker_state", ""), 0.0);
    assert!(metric("rebalances_total", "") >= 1.0 && metric("oldest_unfinished_seconds", "") > 0.0);
}
