//! A host that cannot start, or cannot reach a server, says so plainly and gives no secret away.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::rig::*;

const PASSWORD: &str = "hunter2-of-the-tests";
const PROMPTLY: Duration = Duration::from_secs(20);

#[test]
fn a_bad_config_names_its_line_and_the_fix() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let base = |more| pipeline.config(&probe(), more);
    for (config, line, says) in [
        (base("idempotency_keys = []"), "idempotency_keys", "did you mean `idempotency_key`?"),
        (base(r#"limits.time = "soon""#), "limits.time", "soon"),
        (base("retry.attempts = 0"), "retry.attempts", "make it 1 or more"),
        (base(r#"cluster = "defualt""#), "cluster =", r#"set cluster = "default""#),
        (base(r#"group = "${UNSET_IN_TESTS}""#), "group =", "UNSET_IN_TESTS is not set"),
        (base("").kafka("enable.auto.commit", "true"), "enable.auto.commit", "after the store has committed"),
        (base(r#"settings.emit_topic = "audit""#), "[pipelines.", r#"add: emit = ["audit"]"#),
        (base("settings.lenient = 3"), "[pipelines.", "lenient"),
        (pipeline.config(Path::new("absent.wasm"), ""), "[pipelines.", "onceward build"),
        (base(&format!("store.url = \"postgres://u:{PASSWORD}@")), "store.url", "string"),
    ] {
        let line = 1 + config.render(0).lines().position(|text| text.contains(line)).unwrap();
        let said = refusal(&config);
        assert_says(&said, &["error[", &format!("onceward.toml:{line}"), says]);
        assert_hides(said, PASSWORD);
    }
}

#[test]
fn a_store_that_is_unreachable_at_the_start_is_named_without_its_password() {
    let (pipeline, address) = (Pipeline::new(Store::sqlite(), 1), format!("127.0.0.1:{}", free_port()));
    let config = pipeline.config(&probe(), "").store_url(&format!("postgres://onceward:${{SECRET}}@{address}/db"));
    let started = Instant::now();
    let said = refusal(&config.env("SECRET", PASSWORD));
    assert!(started.elapsed() < PROMPTLY);
    assert_says(&said, &["error[store-unreachable]", &address]);
    assert_hides(said, PASSWORD);
}

#[test]
fn a_store_that_goes_away_is_named_without_its_password_and_awaited() {
    let (pipeline, server) = (Pipeline::new(Store::postgres(), 1), Postgres::shared().address());
    let proxy = Proxy::to(server);
    let url = proxy.reroute(pipeline.store.url()).replace('@', &format!(":{PASSWORD}@"));
    let (host, events) = (Host::start(&pipeline.config(&probe(), "").store_url(&url)), counts(20, 2));
    pipeline.feed(&events[..10]);

    proxy.hook(|_, _| Action::Cut);
    pipeline.send(&events[10..]);
    let status = pipeline.wait_state(&host, "store-unreachable");
    assert_says(&status["why"], &[&proxy.address().to_string()]);
    let refused = assert_problem(&host.get(&pipeline.route("dead-letters")), 503, "store-unreachable");
    let summary = host.cli(&["status"]).ok();
    assert!(Vec::from_iter(summary.lines().nth(1).unwrap().split_whitespace()).ends_with(&["-"; 4]), "{summary}");
    assert_hides(host.cli(&["status", &pipeline.name]).ok(), "0 open");
    host.wait_ready();

    proxy.hook(|_, _| Action::Pass);
    pipeline.wait_consumed();
    assert_counted(&pipeline, &events);
    assert_hides(format!("{status} {refused} {}", host.log()), PASSWORD);
}

#[test]
fn an_unreachable_broker_is_named_without_its_password() {
    let (pipeline, address) = (Pipeline::new(Store::sqlite(), 1), format!("127.0.0.1:{}", free_port()));
    let config = pipeline.config(&probe(), "").kafka("bootstrap.servers", &address);
    let config = config.kafka("security.protocol", "sasl_plaintext").kafka("sasl.mechanism", "PLAIN");
    let host = Host::start(&config.kafka("sasl.username", "onceward").kafka("sasl.password", PASSWORD));
    let started = Instant::now();
    let status = pipeline.wait_state(&host, "broker-unreachable");
    assert!(started.elapsed() < PROMPTLY);
    assert_says(&status["why"], &[&address]);
    assert_says(host.log(), &[&address]);

    std::fs::write(host.folder().join("one.jsonl"), count("k", 1).body()).unwrap();
    let complaint = host.cli(&["produce", &pipeline.topic, "one.jsonl"]).failed();
    assert_says(&complaint, &["error[broker-unreachable]", &address]);
    assert_eq!(host.terminate().code(), Some(0));
    assert_hides(format!("{status} {complaint} {}", host.log()), PASSWORD);
}

#[test]
fn lag_is_unknown_while_the_broker_is_away() {
    alone(|| {
        let pipeline = Pipeline::embedded(Store::sqlite(), 1);
        let host = pipeline.start("");
        pipeline.feed([count("k", 1)]);
        pipeline.wait_status(&host, "the lag to show", |status| status["lag"] == 0);
        pipeline.broker.down();
        assert_eq!(pipeline.wait_state(&host, "broker-unreachable")["lag"], Value::Null);
        pipeline.broker.up();
        pipeline.wait_status(&host, "the lag to show again", |status| status["lag"] == 0);
    });
}

#[test]
fn a_second_host_on_a_sqlite_file_is_refused_and_the_first_goes_on() {
    let (pipeline, events) = (Pipeline::new(Store::sqlite(), 1), counts(5, 1));
    let _first = pipeline.start("");
    assert_says(refusal(&pipeline.config(&probe(), "")), &["onceward.db", "PostgreSQL"]);
    pipeline.feed(&events);
    assert_counted(&pipeline, &events);
}
