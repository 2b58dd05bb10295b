//! Metrics, logs and spans, and the files in `deploy/` that rest on them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Duration;

use crate::rig::*;

const TRACE: &str = "0123456789abcdef0123456789abcdef";

fn read(file: &str) -> String {
    fs::read_to_string(repository().join(file)).unwrap()
}

/// The words that name one of our metrics.
fn metrics_in(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c));
    words.filter(|word| word.starts_with("onceward_")).map(String::from).collect()
}

fn traced(event: &Event, span: usize, flags: &str) -> Record {
    event.record().header("traceparent", format!("00-{TRACE}-{span:016x}-{flags}"))
}

#[test]
fn metrics_count_the_work_and_are_those_that_the_rules_the_dashboard_and_the_manual_name() {
    let (pipeline, service) =
        (Pipeline::new(Store::postgres(), 1), Service::start(Duration::ZERO, |_| (200, json!({}))));
    let url = service.url();
    let host = Host::start(&pipeline.config(
        &probe(),
        &format!(
            r#"{QUICK_RETRIES}
            rate.max = 100000
            lists = ["blocked"]
            services.credit.url = "{url}"
            lookups.one = {{ query = "SELECT 1 AS n", local_ttl = "1h" }}
            [traces]
            url = "{url}""#
        ),
    ));
    let event = |kind, payload| Event::new(kind, "a", payload);
    let hostile = "quote\" brace} line\n";
    pipeline.feed([
        event("Reject", json!({"code": hostile})),
        event("Lookup", json!({"name": "one"})),
        event("Listed", json!({"list": "blocked", "value": "x"})),
        event("Call", json!({"service": "credit"})),
        event("Retry", json!({"times": 2})),
        event("Lookup", json!({"name": "one"})),
    ]);
    let metric = |name, more: &str| pipeline.metric(&host, name, more);
    host.wait_until("all to be applied", || metric("events_total", r#",outcome="applied""#) == 5.0);

    assert_eq!(metric("events_total", r#",outcome="retry""#), 2.0);
    assert_eq!(metric("service_calls_total", r#",service="credit",result="answered""#), 1.0);
    assert_eq!(metric("lookup_answers_total", r#",lookup="one",tier="database""#), 1.0);
    assert!(metric("lookup_answers_total", r#",lookup="one",tier="local""#) >= 1.0);
    assert!(metric("list_answers_total", r#",tier="local""#) >= 1.0);
    assert_eq!(metric("dead_letters_by_code", &format!(",code={hostile:?}")), 1.0);
    assert_eq!(metric("outbox_messages_total", ""), 1.0);
    assert_eq!(metric("end_to_end_seconds_count", ""), 5.0);
    for timed in ["poll_seconds_count", "processing_seconds_sum", "commit_seconds_count", "rebalance_seconds_count"] {
        assert!(metric(timed, "") > 0.0, "{timed}");
    }
    let within = |bound| {
        host.metric(&format!("onceward_end_to_end_seconds_bucket{{le={bound:?},pipeline={:?}}}", pipeline.name))
    };
    assert!(within("0.008") < 5.0, "two retries take 60 ms");
    assert_eq!([within("4194.304"), within("+Inf")], [5.0, 5.0]);

    let (mut families, mut series) = (BTreeSet::new(), BTreeSet::new());
    let page = host.get("/metrics").body;
    for (name, kind) in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' ')) {
        let name = if kind == "counter" { format!("{name}_total") } else { name.into() };
        series.insert(if kind == "histogram" { format!("{name}_bucket") } else { name.clone() });
        families.insert(name);
    }
    for file in ["deploy/prometheus/rules.yaml", "deploy/grafana/dashboard.json"] {
        let named = metrics_in(&read(file));
        assert!(named.len() > 5 && named.is_subset(&series), "{file}: {:?}", named.difference(&series));
    }
    read("deploy/grafana/dashboard.json").parse::<Value>().expect("the dashboard is JSON");
    let manual = read("docs/monitoring.md");
    let rows = manual.lines().filter(|line| line.starts_with("| `onceward_")).collect::<String>();
    assert_eq!(metrics_in(&rows), families);
}

#[test]
fn a_scrape_without_the_store_says_so_and_reports_no_false_zeros() {
    let (pipeline, proxy) = (Pipeline::new(Store::postgres(), 1), Proxy::to(Postgres::shared().address()));
    let host = Host::start(&pipeline.config(&probe(), "").store_via(&proxy));
    assert_says(host.get("/metrics").body, &["onceward_dead_letters_open{"]);
    proxy.hook(|_, _| Action::Cut);
    let page = host.get("/metrics").body;
    assert_says(&page, &["cause=\"store-unreachable\"} 1", "onceward_events_total{"]);
    assert_hides(page, "onceward_dead_letters_open");
}

#[test]
fn every_line_of_a_json_log_is_an_object_and_so_is_a_refusal_to_start() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let host = Host::start(&pipeline.config(&probe(), "").env("ONCEWARD_LOG_FORMAT", "json"));
    let event = Event::new("Log", "a", json!({"message": "said \"so\""}));
    pipeline.feed([&event]);
    assert!(host.terminate().success());
    let lines: Vec<Value> = host.log().lines().map(|line| line.parse().expect(line)).collect();
    let line = |message| lines.iter().find(|line| line["message"] == message).expect(message);
    assert_has(line("assigned"), json!({"level": "info", "pipeline": pipeline.name, "partitions": 1}));
    assert_has(line("said \"so\""), json!({"target": "plugin", "pipeline": pipeline.name, "event_id": event.id}));
    assert!(time(&line("assigned")["time"]) <= from_now(0));

    let refusal = run(onceward().args(["run", "--log-format", "json", "--config"]).arg(host.folder().join("none")));
    assert_has(&refusal.failed().parse().unwrap(), json!({"level": "error", "code": "unreadable-file"}));
}

#[test]
fn each_committed_attempt_at_a_sampled_event_is_a_span() {
    let (pipeline, collector) =
        (Pipeline::new(Store::sqlite(), 1), Service::start(Duration::ZERO, |_| (200, json!({}))));
    let host = pipeline.start(&format!("{QUICK_RETRIES}\n[traces]\nurl = \"{}/v1/traces\"", collector.url()));
    let applied = count("a", 1);
    pipeline.feed([
        traced(&applied, 1, "01"),
        traced(&applied, 2, "01"),
        traced(&Event::new("Retry", "b", json!({"times": 1})), 3, "01"),
        traced(&Event::new("Reject", "c", json!({"code": "overdraft"})), 4, "01"),
        traced(&count("not-sampled", 1), 5, "00"),
        count("malformed", 1).record().header("traceparent", [0xff; 55]),
    ]);
    pipeline.wait_applied(4);
    assert!(host.terminate().success(), "a host that stops sends its last spans");

    let mut found = Vec::new();
    for call in collector.calls() {
        assert_eq!((&*call.path, call.header("content-type")), ("/v1/traces", "application/json"));
        for span in call.body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap() {
            assert_has(span, json!({"traceId": TRACE, "kind": 5, "name": format!("process {}", pipeline.topic)}));
            assert!(text(&span["startTimeUnixNano"]) <= text(&span["endTimeUnixNano"]));
            let pairs = span["attributes"].as_array().unwrap().iter();
            let attributes: BTreeMap<_, _> = pairs.map(|it| (text(&it["key"]), &it["value"]["stringValue"])).collect();
            assert_eq!(*attributes["messaging.consumer.group.name"], pipeline.name);
            let parent = text(&span["parentSpanId"]).trim_start_matches('0').to_owned();
            assert_eq!(*attributes["messaging.message.id"] == applied.id, ["1", "2"].contains(&&*parent));
            let error = attributes.get("error.type").map_or("-", |error| text(error));
            found.push(format!("{parent} {} {error} {}", text(attributes["onceward.outcome"]), span["status"]["code"]));
        }
    }
    found.sort();
    assert_eq!(found, ["1 applied - 0", "2 duplicate - 0", "3 applied - 0", "3 retry retry 2", "4 dead overdraft 2"]);
}

#[test]
fn an_emit_carries_its_causes_traceparent() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let out = pipeline.broker.topic("counted", 1);
    let host = pipeline.start(&emitting(&out));
    pipeline.feed([traced(&count("a", 1), 7, "01")]);
    let parent = format!("00-{TRACE}-0000000000000007-01");
    assert_eq!(pipeline.published(&host, &out)[0].header("traceparent"), Some(parent.as_bytes()));
}

#[test]
fn a_collector_that_hangs_costs_spans_and_no_events() {
    let (pipeline, collector) = (Pipeline::new(Store::sqlite(), 2), Service::start(PATIENCE * 9, |_| (200, json!({}))));
    let host = pipeline.start(&format!("[traces]\nurl = \"{}\"\ntimeout = \"1h\"", collector.url()));
    let events = counts(10_000, 100);
    pipeline.feed(events.iter().map(|event| traced(event, 1, "01")));
    assert_counted(&pipeline, &events);
    // One queue's worth may be stuck on its way, and another in the queue.
    host.wait_until("the rest to be dropped", || {
        pipeline.metric(&host, "spans_total", r#",result="dropped""#) >= 10_000.0 - 2.0 * 4096.0
    });
}
