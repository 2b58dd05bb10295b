//! Alerts reach the webhook once for the whole cluster, and are resolved again.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::rig::*;

const SECRET: &str = "hook-secret";

/// A webhook that answers 503 while it is down. It is slow, so that hosts meet at a delivery.
struct Webhook {
    service: Service,
    is_down: Arc<AtomicBool>,
}

impl Webhook {
    fn start() -> Self {
        let is_down = Arc::<AtomicBool>::default();
        let down = is_down.clone();
        let answer = move |_: &Call| (if down.load(Ordering::SeqCst) { 503 } else { 200 }, json!({}));
        Self { service: Service::start(Duration::from_millis(300), answer), is_down }
    }

    fn config(&self, pipeline: &Pipeline, more: &str) -> Config {
        let url = format!("{}/${{SECRET}}", self.service.url());
        pipeline.config(&probe(), more).env("SECRET", SECRET).toml(&format!(
            r#"[alerts]
            webhook = {{ url = "{url}", headers = {{ Authorization = "Bearer ${{SECRET}}" }} }}
            check_every = "100ms"
            resolve_after = "3s""#
        ))
    }

    fn messages(&self, alert: &str) -> Vec<Value> {
        self.service.calls().into_iter().map(|call| call.body).filter(|body| body["alert"] == alert).collect()
    }

    #[track_caller]
    fn wait(&self, alert: &str, status: &str) -> Value {
        let find = || self.messages(alert).into_iter().find(|message| message["status"] == status);
        wait_for(&format!("{alert} to be {status}"), PATIENCE, find)
    }
}

/// Waits until nothing is firing and all has been told, so that no more can come.
fn wait_calm(pipeline: &Pipeline, host: &Host) {
    let metric = |name| pipeline.metric(host, name, "");
    host.wait_until("the alerts to end", || metric("alerts_firing") == 0.0 && metric("alerts_undelivered") == 0.0);
}

#[test]
fn two_hosts_send_one_alert_for_lag_that_lasts_and_one_for_its_end() {
    let (pipeline, webhook) = (Pipeline::new(Store::postgres(), 2), Webhook::start());
    let config = webhook.config(&pipeline, r#"alerts = { lag = 10, lag_for = "2s" }"#);
    let hosts = [Host::start(&config), Host::start(&config)];
    pipeline.feed(counts(10, 10));
    hosts[0].post(&pipeline.route("pause"), json!({})).ok();
    hosts.iter().for_each(|host| _ = pipeline.wait_state(host, "paused"));

    let earliest = from_now(2);
    pipeline.send(counts(50, 10));
    let fired = webhook.wait("lag", "firing");
    assert!(time(&fired["fired_at"]) >= earliest, "it did not wait for lag_for: {fired}");
    assert_has(&fired, json!({"pipeline": pipeline.name, "severity": "page", "resolved_at": null}));
    assert_says(&fired["summary"], &["over 10 for 2s", "paused"]);

    hosts[1].post(&pipeline.route("resume"), json!({})).ok();
    assert_has(&webhook.wait("lag", "resolved"), json!({"key": fired["key"], "fired_at": fired["fired_at"]}));
    wait_calm(&pipeline, &hosts[0]);
    let calls = webhook.service.calls();
    assert_eq!(calls.len(), 2, "{calls:#?}");
    assert_eq!(calls[0].path, format!("/{SECRET}"));
    assert_eq!(calls[0].header("authorization"), format!("Bearer {SECRET}"));
    assert_eq!(calls[0].header("idempotency-key"), fired["id"]);
}

#[test]
fn a_ticket_for_each_code_outlasts_a_failing_webhook_and_a_restart() {
    on_both_stores(|store| {
        let (pipeline, webhook) = (Pipeline::new(store, 1), Webhook::start());
        webhook.is_down.store(true, Ordering::SeqCst);
        let host = Host::start(&webhook.config(&pipeline, r#"alerts = { dead_letters_for = "0s" }"#));
        let hostile = "<!channel> $(x)";
        let reject = |key, code| Event::new("Reject", key, json!({"code": code}));
        pipeline.feed([reject("a", "overdraft"), reject("b", "overdraft"), reject("c", hostile)]);
        host.wait_until("both to be tried", || host.log().matches("trying the webhook again in 1000").count() == 2);

        // They are gone before the webhook has heard of them, and it must still hear both halves, in order.
        host.post(&pipeline.route("dead-letters/discard"), json!({"all": true})).ok();
        pipeline.wait_status(&host, "the discards", |status| status["dead_letters"]["open"] == 0);
        host.kill();
        let refused = webhook.messages("dead-letters");
        webhook.is_down.store(false, Ordering::SeqCst);
        host.restart();
        wait_calm(&pipeline, &host);

        let messages = webhook.messages("dead-letters").split_off(refused.len());
        for code in ["overdraft", hostile] {
            let mut told: Vec<_> = messages.iter().filter(|message| message["subject"] == code).cloned().collect();
            // The killed host's last request may have been read late.
            told.dedup();
            assert_eq!(column(&told, "status"), ["firing", "resolved"]);
            assert!(refused.contains(&told[0]), "a retry is the same message");
            assert_eq!(told[0]["severity"], "ticket");
            assert_eq!(text(&told[0]["next"]).ends_with("--code=overdraft"), code == "overdraft");
            assert_hides(&told[0]["next"], "$(");
            assert_hides(&told[0]["text"], "<!");
        }
        assert_hides(host.log(), SECRET);
    });
}

#[test]
fn a_firing_alert_is_not_sent_again_by_a_host_that_restarts() {
    let (pipeline, webhook) = (Pipeline::new(Store::postgres(), 1), Webhook::start());
    let host = Host::start(&webhook.config(&pipeline, r#"alerts = { oldest_unfinished = "500ms" }"#));
    pipeline.feed([Event::new("NotYet", "a", json!({"count": 1}))]);
    assert_says(&webhook.wait("oldest-unfinished", "firing")["summary"], &["1 not-yet"]);
    host.wait_until("the delivery to be recorded", || pipeline.metric(&host, "alerts_undelivered", "") == 0.0);

    host.restart();
    pipeline.feed([count("a", 1)]);
    wait_calm(&pipeline, &host);
    assert_eq!(column(&webhook.messages("oldest-unfinished"), "status"), ["firing", "resolved"]);
}

#[test]
fn an_open_breaker_pages_and_a_muted_alert_does_not() {
    let (pipeline, webhook) = (Pipeline::new(Store::postgres(), 1), Webhook::start());
    let host = Host::start(&webhook.config(
        &pipeline,
        r#"retry = { attempts = 1000, first_delay = "100ms", max_delay = "100ms", jitter = "0ms" }
        breaker = { open_for = "1s" }
        alerts = { oldest_unfinished = "0s", mute = ["oldest-unfinished"] }"#,
    ));
    pipeline.send((0..40).map(|key| Event::new("Retry", format!("k-{key}"), json!({"times": 1000}))));
    webhook.wait("breaker-open", "firing");
    host.deploy(&pipeline.name, &mended_probe()).ok();
    webhook.wait("breaker-open", "resolved");
    assert_eq!(webhook.messages("oldest-unfinished").len(), 0);
}

#[test]
fn a_stopped_partition_and_a_lost_broker_page() {
    alone(|| {
        let pipeline = Pipeline::embedded(Store::postgres(), 1);
        let webhook = Webhook::start();
        let host = Host::start(&webhook.config(&pipeline, r#"alerts = { stalled_for = "1s" }"#));
        pipeline.feed([count("a", 1)]);
        assert!(host.terminate().success());
        // The embedded broker keeps 5 MiB of a partition.
        let filler = (0..16).map(|_| Event::new("Unheard", "a", json!({"padding": "x".repeat(500_000)})));
        pipeline.broker.produce_with(&[("compression.type", "none")], &pipeline.topic, filler);
        host.restart();
        assert_has(&webhook.wait("partition-stopped", "firing"), json!({"subject": "data-lost"}));
        assert_says(host.cli(&["doctor"]).stderr, &["SECRET is not set"]);
        let doctor = run(onceward().arg("doctor").current_dir(host.folder()).env("SECRET", SECRET));
        assert_says(doctor.stdout, &["fault[partition-stopped]"]);
        host.cli(&["seek", &pipeline.name, "--to", "end"]).ok();
        webhook.wait("partition-stopped", "resolved");
        wait_calm(&pipeline, &host);

        let before = webhook.messages("stalled").len();
        pipeline.broker.down();
        let stalled = wait_for("a stall", PATIENCE, || webhook.messages("stalled").get(before).cloned());
        assert_says(&stalled["summary"], &[pipeline.broker.address()]);
        assert_eq!(webhook.messages("alarm").len(), 0, "a stop is not told twice");
    });
}

#[test]
fn an_automatic_rollback_pages_until_the_next_deploy() {
    let (pipeline, webhook) = (Pipeline::new(Store::sqlite(), 1), Webhook::start());
    let (flawed, mended) = (flawed_probe(), mended_probe());
    let host = Host::start(&webhook.config(&pipeline, ""));
    host.deploy(&pipeline.name, &flawed).ok();
    // The flawed probe panics on -1.
    pipeline.feed([count("a", 1), count("a", -1)]);
    assert_eq!(webhook.wait("auto-rollback", "firing")["severity"], "page");
    host.deploy(&pipeline.name, &mended).ok();
    webhook.wait("auto-rollback", "resolved");
}

#[test]
fn a_pipeline_that_is_removed_has_its_alerts_resolved() {
    let (pipeline, webhook) = (Pipeline::new(Store::postgres(), 1), Webhook::start());
    let host = Host::start(&webhook.config(&pipeline, r#"alerts = { dead_letters_for = "0s" }"#));
    pipeline.feed([Event::new("Reject", "a", json!({"code": "no"}))]);
    webhook.wait("dead-letters", "firing");

    let file = host.folder().join("onceward.toml");
    let config = fs::read_to_string(&file).unwrap();
    let (start, end) = (config.find("[pipelines.").unwrap(), config.find("[alerts]").unwrap());
    fs::write(file, [&config[..start], &config[end..]].concat()).unwrap();
    host.cli(&["apply", "--yes"]).ok();
    webhook.wait("dead-letters", "resolved");
    assert_hides(host.get("/metrics").body, &pipeline.name);
}

#[test]
fn a_bad_setting_is_refused_without_showing_the_webhook() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let refused = |more: &str, alerts: &str| refusal(&pipeline.config(&probe(), more).toml(alerts));
    let said = refused("", &format!("[alerts]\nwebhook.url = 'hooks.internal/{SECRET}'"));
    assert_says(&said, &["url is not valid", "onceward.toml:"]);
    assert_hides(said, SECRET);
    let hasty = "[alerts]\nwebhook.url = 'http://hooks.invalid'\nresolve_after = '1s'";
    assert_says(refused("", hasty), &["3 times check_every"]);
    assert_says(refused("alerts.mute = ['lags']", ""), &["did you mean `lag`"]);
}

#[test]
fn a_dry_run_raises_no_alert() {
    let (live, webhook) = (Pipeline::new(Store::sqlite(), 1), Webhook::start());
    let dry = Pipeline { name: unique("dry"), ..live.clone() };
    let dry_run = dry.table(&probe(), r#"alerts = { lag = 10, lag_for = "1ms" }"#) + "\ndry_run = true";
    let host = Host::start(&webhook.config(&live, r#"alerts = { lag = 10, lag_for = "1s" }"#).toml(&dry_run));
    live.feed(counts(10, 10));
    dry.wait_consumed();
    for pipeline in [&dry, &live] {
        host.post(&pipeline.route("pause"), json!({})).ok();
        pipeline.wait_state(&host, "paused");
    }
    live.send(counts(50, 10));
    dry.wait_status(&host, "the dry run to lag", |status| status["lag"] == 50);
    webhook.wait("lag", "firing");
    assert_eq!(column(&webhook.messages("lag"), "pipeline"), [&*live.name]);
    assert_eq!(live.store.count("onceward_alerts"), 1);
}
