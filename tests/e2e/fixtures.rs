//! `onceward test`, and the files that `dlq export` makes for it.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use crate::rig::*;

const CONFIG: &str = r#"
    [store]
    url = "${UNSET_IN_TESTS}"
    [archive]
    url = "${UNSET_IN_TESTS}"
    [topics.in]
    archive = "30d"
    [pipelines.probe]
    topics = ["in"]
    plugin = "probe.wasm"
    cluster = "elsewhere"
    key = "/payload/k"
    lists = ["blocked"]
    services.credit = { url = "${UNSET_IN_TESTS}" }
    lookups.profile = { query = "SELECT * FROM profiles WHERE id = $1", url = "${UNSET_IN_TESTS}" }
"#;

struct Project(Workdir);

impl Project {
    fn new(config: &str) -> Self {
        let project = Self(Workdir::new("fixtures"));
        if !config.is_empty() {
            project.write("onceward.toml", config);
        }
        project
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    fn run(&self, component: &Path, more: &[&str]) -> Ran {
        run(onceward().arg("test").arg(component).arg("case.jsonl").args(more).current_dir(self.0.path()))
    }

    fn test(&self, lines: &[impl Display], more: &[&str]) -> Ran {
        self.write("case.jsonl", lines.iter().map(|line| format!("{line}\n")).collect::<String>());
        self.run(&probe(), more)
    }
}

/// Its id starts with its key.
fn event(id: &str, kind: &str, mut payload: Value) -> Value {
    payload["k"] = id.split('-').next().into();
    json!({"eventId": id, "eventType": kind, "occurredAt": "2027-01-02T09:00:00Z", "payload": payload})
}

#[test]
fn fixtures_stand_in_for_state_services_lists_and_lookups() {
    let call = |id, user| event(id, "Call", json!({"service": "credit", "body": {"user": user}}));
    let lines = [
        json!({"$state": {"key": "a", "state": {"sum": 9_007_199_254_740_992_i64}}}),
        event("a-1", "Count", json!({"n": 1})),
        call("b-1", "u-1"),
        json!({"$service": {"name": "credit", "text": "for all"}}),
        json!({"$service": {"name": "credit", "when": {"body": {"user": "u-2"}}, "status": 404, "text": "for one"}}),
        call("c-1", "u-1"),
        call("d-1", "u-2"),
        json!({"$list": {"name": "blocked", "values": ["x"]}}),
        event("e-1", "Listed", json!({"list": "blocked", "value": "x"})),
        json!({"$lookup": {"name": "profile", "arguments": [7], "rows": [{"tier": "gold"}]}}),
        event("f-1", "Lookup", json!({"name": "profile", "arguments": [7]})),
        event("g-1", "Lookup", json!({"name": "profile", "arguments": [8]})),
        event("h-1", "Emit", json!({"topic": "out"})),
        event("i-1", "Log", json!({"message": "hello"})),
        json!({"$message": {"text": "poison"}}),
    ];
    let report = Project::new(CONFIG).test(&lines, &["--json"]).json();
    let states = &report["states"];
    assert_eq!(states["a"]["sum"], 9_007_199_254_740_993_i64);
    assert_says(&states["b"]["reply"], &["no $service step"]);
    assert_says(&states["c"]["reply"], &["200", "for all"]);
    assert_says(&states["d"]["reply"], &["404", "for one"]);
    assert_eq!(states["e"]["listed"], true);
    assert_eq!([&states["f"]["rows"], &states["g"]["rows"]], [&json!([{"tier": "gold"}]), &json!([])]);
    assert_eq!(report["dead_letters"], json!({"h-1": "emit-not-granted", "in/0/9": "undecodable"}));
    assert_eq!(report["logs"], json!([{"event_id": "i-1", "level": "info", "message": "hello"}]));
}

#[test]
fn the_clock_runs_retries_and_timers_at_their_times() {
    let lines = [
        json!({"$clock": "2027-01-02T09:00:00Z"}),
        json!({"$state": {"key": "t", "state": {}, "timers": {"due": "2027-01-02T10:00:00Z"}}}),
        event("a-1", "Retry", json!({"n": 1, "times": 2})),
        event("a-2", "Count", json!({"n": 1})),
        event("b-1", "NotYet", json!({"count": 1})),
        json!({"$expect": {"waiting": {"a-1": "retry", "a-2": "behind", "b-1": "not-yet"}, "states": {"a": null}}}),
        json!({"$advance": "59m"}),
        json!({"$expect": {"states": {"a": {"sum": 2}, "t": {"fired": null}}, "waiting": {"a-1": null}}}),
        json!({"$advance": "1d"}),
        json!({"$expect": {"states": {"t": {"fired": 1}}, "dead_letters": {"b-1": "never-ready"}, "waiting": {}}}),
    ];
    let report = Project::new(CONFIG).test(&lines, &["--json"]).json();
    let outcomes = report["outcomes"].as_array().unwrap();
    let time = |id: &str, outcome: &str| {
        let found = outcomes.iter().find(|it| text(&it["event_id"]).starts_with(id) && it["outcome"] == outcome);
        text(&found.unwrap()["at"]).to_owned()
    };
    assert_eq!(time("a-2", "applied"), "2027-01-02T09:00:03.000Z");
    assert_eq!(time("timer", "fired"), "2027-01-02T10:00:00.000Z");
}

#[test]
fn a_result_that_was_not_expected_fails_and_says_where() {
    let (project, counted) = (Project::new(CONFIG), event("a-1", "Count", json!({"n": 5})));
    let expecting = |pattern| project.test(&[counted.clone(), json!({"$expect": pattern})], &[]);
    assert_says(expecting(json!({"states": {"a": {"sum": 5}}})).ok(), &["1 expectation met"]);
    for (pattern, says) in [
        (json!({"states": {"a": {"sum": 6}}}), "case.jsonl:2: /states/a/sum should be 6, and is 5"),
        (json!({"states": {}}), "/states/a should be null"),
        (json!({"outcomes": []}), "/outcomes should be []"),
    ] {
        let ran = expecting(pattern);
        assert_says(&ran.stdout, &[says]);
        assert_eq!(ran.status.code(), Some(1));
    }

    project.write("expected.json", project.test(&[&counted], &["--json"]).ok());
    project.test(&[&counted], &["--expect", "expected.json"]).ok();
    let ran = project.test(&[counted, event("b-1", "Count", json!({}))], &["--expect", "expected.json"]);
    assert_says(&ran.stdout, &["expected.json: /states/b should be null"]);
    ran.failed();
}

#[test]
fn a_mistyped_step_is_never_taken_for_an_event() {
    let project = Project::new(CONFIG);
    for (line, says) in [
        (r#"{"$expcet":{"states":{}}}"#, "did you mean $expect?"),
        (r#"{"$expect":{"state":{}}}"#, "did you mean \"states\"?"),
        (r#"{"$expect":{}}"#, "expects nothing"),
        (r#"{"$expect":{"states":{}},"x":1}"#, "alone on its line"),
        (r#"{"$state":{"key":"a","stat":{}}}"#, "unknown field `stat`"),
        (r#"{"$clock":"2027-01-02T08:00:00Z"}"#, "cannot go back"),
        (r#"{"$clock":"2027-01-02 10:00"}"#, "with a zone"),
        ("{", "not a JSON object"),
        (r#"{"expect":{"states":{}}}"#, "without its $"),
        (r#"{"$advance":30}"#, "such as \"30m\""),
        (r#"{"$advance":"30m"},"#, "remove that comma"),
        (r#"{"$expect":{"states":{},}}"#, "remove that comma"),
    ] {
        let lines = [event("a-1", "Count", json!({})).to_string(), line.into()];
        assert_says(project.test(&lines, &[]).failed(), &["case.jsonl:2", says]);
    }
    for line in ["", r#"{"$expect":{"dead_letters":{}}}"#] {
        assert_says(project.test(&[line], &[]).failed(), &["case.jsonl", "no events"]);
    }
}

#[test]
fn with_no_config_all_is_granted_and_a_file_from_windows_reads_the_same() {
    let (project, emit) = (Project::new(""), event("a-1", "Emit", json!({"topic": "out"})));
    project.write("case.jsonl", format!("\u{feff}{emit}\r\n\r\n{emit}\r\n"));
    let ran = project.run(&probe(), &["--json"]);
    assert_says(&ran.stderr, &["/payload/k", "--key"]);
    let report = ran.json();
    assert_eq!(column(report["outcomes"].as_array().unwrap(), "outcome"), ["applied", "duplicate"]);
    assert_has(&report["emits"][0], json!({"topic": "out", "key": "a"}));
}

#[test]
fn events_are_read_in_the_pipelines_format() {
    let project = Project::new(&(CONFIG.replace("/payload/k", "header:account") + r#"format = "cloudevents""#));
    let headers = json!({"ce_specversion": "1.0", "ce_id": "1", "ce_source": "/s", "ce_type": "Count", "account": "a"});
    let report = project.test(&[json!({"$message": {"headers": headers, "body": {"n": 3}}})], &["--json"]).json();
    assert_eq!(report["states"]["a"]["sum"], 3, "{report}");
}

/// After some hundreds of new keys, the engine stops asking whether one is stored.
#[test]
fn a_state_is_found_however_late_its_key_comes() {
    let mut lines = Vec::from_iter((0..600).map(|n| event(&format!("k{n}-1"), "Count", json!({"n": 1}))));
    lines.extend([
        json!({"$state": {"key": "z", "state": {"sum": 4}}}),
        event("z-1", "Log", json!({"n": 1, "message": "once"})),
    ]);
    let report = Project::new(CONFIG).test(&lines, &["--json"]).json();
    assert_eq!((&report["states"]["z"]["sum"], report["logs"].as_array().unwrap().len()), (&json!(5), 1));
}

#[test]
fn an_exported_dead_letter_fails_until_the_plugin_is_mended() {
    let (pipeline, project) = (Pipeline::new(Store::sqlite(), 2), Project::new(""));
    let host = pipeline.start("");
    let rejected = Event::new("Reject", "a", json!({"n": 2, "code": "no"}));
    let pretty = format!("{:#}", rejected.body().parse::<Value>().unwrap());
    pipeline.feed([count("a", 40)]);
    pipeline.feed([Record::new("a", &*pretty).header("trace", [0xff, 0]), Record::new("a", [0xff, 0xfe])]);
    let export = |index: usize| {
        let file = host.cli(&["dlq", "export", &pipeline.name, &pipeline.letters()[index]["id"].to_string()]).ok();
        project.write("case.jsonl", &file);
        file.lines().map(|line| line.parse::<Value>().unwrap()["$message"].take()).find(Value::is_object).unwrap()
    };

    assert_has(&export(0), json!({"text": pretty, "key": "a", "headers": {"trace": "\\xff00"}}));
    let ran = project.run(&probe(), &[]);
    assert_says(&ran.stdout, &[&format!("/dead_letters/{} should be null, and is \"no\"", rejected.id)]);
    ran.failed();
    assert_eq!(project.run(&mended_probe(), &["--json"]).json()["states"]["a"]["sum"], 42);

    assert_says(host.cli(&["dlq", "export", &pipeline.name, "g-3"]).failed(), &["ID in `onceward dlq list`"]);
    assert_eq!(export(1)["base64"], "//4=");
    assert_says(project.run(&mended_probe(), &[]).stdout, &["undecodable"]);
}
