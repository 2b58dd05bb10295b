//! The registry of topics, and the rules on who may use which.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::access::User;
use crate::controller::{Controller, Topic};
use crate::rig::*;

/// Runs `onceward topics ARGS` on a config with this text.
fn topics(config: &str, args: &[&str]) -> Ran {
    let folder = Workdir::new("topics");
    fs::write(folder.path().join("onceward.toml"), config).unwrap();
    run(onceward().arg("topics").args(args).current_dir(folder.path()))
}

fn on(controller: &Controller, tables: &str) -> String {
    format!("kafka.default.'bootstrap.servers' = '{}'\n{tables}", controller.address)
}

fn topic(partitions: i32, replicas: i16, configs: &[(&str, &str)]) -> Topic {
    Topic { partitions, replicas, configs: configs.iter().map(|&(name, value)| (name.into(), value.into())).collect() }
}

#[test]
fn the_examples_topics_are_created_with_their_dlqs_once() {
    let controller = Controller::start();
    let example = |args: &[&str]| {
        let variables =
            ["INSTANCE_ID", "DB_PASSWORD", "ALERT_WEBHOOK", "CREDIT_URL"].map(|it| (it, "http://127.0.0.1"));
        let mut command = onceward();
        command.arg("topics").args(args).arg("--config").arg(repository().join("deploy/onceward.toml"));
        run(command.envs(variables).env("KAFKA_BROKERS", controller.address.to_string()))
    };
    let listed = example(&["--json"]).json();
    let kept = |name| listed.as_array().unwrap().iter().find(|it| it["topic"] == name).unwrap();
    assert_has(kept("trade-events"), json!({"retention": "7d", "archive": "1096d", "read_by": ["trade-order-state"]}));
    assert_has(kept("risk-events"), json!({"retention": "3d", "archive": "366d"}));
    assert_has(kept("ledger-entries"), json!({"retention": "30d", "archive": "1096d"}));

    assert_says(
        example(&["plan"]).ok(),
        &["create trade-events: 12 partitions, retention 7d", "create trade-events-dlq"],
    );
    assert_says(example(&["plan", "--check"]).failed(), &["topics-drift", "9 differences"]);
    assert!(controller.topics.lock().is_empty());
    assert_says(example(&["apply"]).ok(), &["Made 9 changes"]);
    let made = controller.topics.lock().clone();
    assert_eq!(made["risk-events"], topic(12, 1, &[("retention.ms", "259200000")]));
    assert_eq!(made["risk-events-dlq"], made["risk-events"]);
    assert!(made.contains_key("risk-decisions") && !made.contains_key("risk-decisions-dlq"));
    assert_says(example(&["plan", "--check"]).ok(), &["every topic as the config does"]);
    assert_says(example(&["apply"]).ok(), &["Made 0 changes"]);
}

#[test]
fn apply_widens_with_consent_and_takes_nothing_away() {
    let controller = Controller::start();
    let compacted = |retention| [("cleanup.policy", "compact"), ("retention.ms", retention)];
    let before =
        [("narrow", topic(2, 3, &compacted("1000"))), ("wide", topic(8, 1, &[])), ("stranger", topic(1, 1, &[]))];
    controller.topics.lock().extend(before.clone().map(|(name, topic)| (name.into(), topic)));
    let config = on(
        &controller,
        "topics.narrow = { partitions = 6, replicas = 3, retention = 'forever', dlq = false }
         topics.wide = { partitions = 4, replicas = 3, retention = '1d', dlq = false }",
    );
    let plan = topics(&config, &["plan", "--json"]).json();
    assert_eq!(column(plan["drift"].as_array().unwrap(), "action"), ["grow", "lengthen", "leave", "leave", "leave"]);
    assert_says(topics(&config, &["apply"]).failed(), &["from 2 partitions to 6", "breaks key order", "--yes"]);
    assert_eq!(controller.topics.lock()["narrow"], before[0].1);

    assert_says(topics(&config, &["apply", "--yes"]).ok(), &["Made 2 changes, and left 3 differences"]);
    let after = controller.topics.lock().clone();
    assert_eq!(after["narrow"], topic(6, 3, &compacted("-1")));
    assert_eq!([&after["wide"], &after["stranger"]], [&before[1].1, &before[2].1]);
    assert_says(topics(&config, &["plan"]).ok(), &["cannot remove", "7d, not 1d", "retention.ms=86400000"]);
}

#[test]
fn the_brokers_refusals_are_passed_on() {
    let controller = Controller::start();
    let said = topics(&on(&controller, "topics.a = {}\ntopics.b.replicas = 5"), &["apply"]).failed();
    assert_says(said, &["Waiting for the broker", "cannot create topic b", "only 3 brokers", "made 2 changes before"]);
    let said = topics(&on(&controller, "topics.forbidden = {}"), &["plan"]).failed();
    assert_says(said, &["cannot look up topic forbidden", "authorization failed"]);
}

const CLUSTER: &str = "kafka.default.'bootstrap.servers' = '127.0.0.1:9092'";
const ORDERS: &str = "pipelines.orders = { topics = ['trade-events'], plugin = 'p.wasm', emit = ['trade-changes'] }";

#[test]
fn a_config_that_is_unsound_is_refused_with_its_fix() {
    let keys = "credentials = { access_key_id = 'id', secret_access_key = 'hush-hush' }";
    for (line, words) in [
        ("topics.t.retention = '3 months'", "\"7d\""),
        ("topics.t.retention = 7", "with its unit"),
        ("topics.t.partitions = 0", "from 1"),
        ("topics.t.partitons = 1", "did you mean `partitions`"),
        ("topics.t.cluster = 'defualt'", "set cluster = \"default\""),
        ("topics.t.archive = '3y'", "add a table [archive]"),
        ("archive = { url = 'a', retention = '3m' }", "under a day"),
        ("archive.url = 'gs://bucket'", "neither a folder nor a bucket"),
        ("archive = { url = 's3://b', endpoint = 'http://127.0.0.1:1' }", "a bucket needs credentials"),
        ("archive = { url = 's3://b', credentials = { access_key_id = 'hush-hush' } }", "secret_access_key"),
        (&format!("archive = {{ url = 's3://b', endpoint = 'http://me:hush-hush@127.0.0.1', {keys} }}"), "`endpoint`"),
        (&format!("archive = {{ url = 's3://b', {} }}", keys.replace("'id'", "''")), "`access_key_id` is empty"),
        (&format!("archive = {{ url = 'bucket/prefix', {keys} }}"), "this is a folder"),
        ("archive = { url = 'a', group = 'orders' }", "a consumer group of its own"),
        ("access.orders.read = ['trade-*']", "no wildcard"),
        ("access.orders.read = ['']", "not the start"),
        ("access.other.read = ['trade-']", "lets the group orders read \"trade-events\""),
        ("access.orders = { read = ['trade-'], emit = ['risk-'] }", "emit = [\"risk-\", \"trade-changes\"]"),
        ("access.orders = { read = ['t'], emit = ['t'] }\narchive.url = 'a'", "lets the group onceward-archive read"),
    ] {
        let said = topics(&format!("{CLUSTER}\n{ORDERS}\n{line}"), &[]).failed();
        assert_says(&said, &["bad-config", "onceward.toml:", words]);
        assert_hides(said, "hush-hush");
    }
}

#[test]
fn a_dry_run_needs_no_right_to_emit_and_what_it_reads_is_not_archived() {
    let dry_run = ORDERS.replace("plugin", "dry_run = true, plugin");
    let config = format!("{CLUSTER}\n{dry_run}\narchive.url = 'a'\naccess.'orders.dry-run'.read = ['trade-']");
    assert_eq!(column(topics(&config, &["--json"]).json().as_array().unwrap(), "archive"), [Value::Null, Value::Null]);
    assert_hides(topics(&config, &["acls", "--principal", "ow"]).ok(), "Write");
}

#[test]
fn acls_match_the_rules_and_stay_text_in_a_shell() {
    let orders = ORDERS.replace("plugin", "emit_mode = 'transactional', plugin");
    let config = format!("{CLUSTER}\n{orders}\narchive.url = 'a'");
    assert_says(topics(&config, &["acls"]).failed(), &["no-principal", "--principal"]);

    let folder = Workdir::new("acls");
    let tool = folder.path().join("kafka-acls.sh");
    fs::write(&tool, "#!/bin/sh\necho \"$5|$7|${8#--}|$9|${11}|${12}\"\n").unwrap();
    fs::set_permissions(&tool, fs::Permissions::from_mode(0o755)).unwrap();
    let granted = |config: &str| {
        let script = topics(config, &["acls", "--principal", "User:ow"]).ok();
        let said = run(Command::new("/bin/sh").args(["-ec", &script, "sh", "more"]).env("PATH", folder.path())).ok();
        Vec::from_iter(said.lines().map(|line| line.strip_suffix("|more").unwrap().to_owned()))
    };
    let of_any_config = [
        "User:ow|Read|group|onceward-archive|literal",
        "User:ow|Read|group|orders|literal",
        "User:ow|Read|group|orders-relay-|prefixed",
    ];
    let relay = "User:ow|Write|transactional-id|orders-relay-|prefixed";
    let dlq = "User:ow|Write|topic|trade-events-dlq|literal";
    let in_use = ["User:ow|Read|topic|trade-events|literal", "User:ow|Write|topic|trade-changes|literal", dlq, relay];
    assert_eq!(granted(&config), [&of_any_config[..], &in_use].concat());

    let rules = r#"access.orders = { read = ['trade-'], emit = ['trade-c'] }
                   access.onceward-archive.read = ['trade-']
                   access."it's $(here)" = { read = ['risk-'], principal = "User:CN=a b" }"#;
    let elsewhere = ["User:CN=a b|Read|group|it's $(here)|literal", "User:CN=a b|Read|topic|risk-|prefixed"];
    let allowed = ["User:ow|Read|topic|trade-|prefixed", "User:ow|Write|topic|trade-c|prefixed", dlq, relay];
    assert_eq!(granted(&format!("{config}\n{rules}")), [&elsewhere[..], &of_any_config, &allowed].concat());
}

#[test]
fn access_rules_hold_at_start_and_at_apply_and_their_changes_are_approved_and_logged() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let config = |more: &str, rule: &str| {
            let rules = format!("[admin.approval]\nchanges = ['grants']\n[access.{}]\n{rule}", pipeline.name);
            pipeline.config(&probe(), more).toml(&rules)
        };
        assert_says(refusal(&config("", "read = ['other-']")), &["no access rule", &pipeline.topic]);

        let host = Host::start(&config("", "read = ['events-']"));
        let log = || pipeline.store.query("SELECT * FROM onceward_operations WHERE action = 'access' ORDER BY at");
        assert_says(&log()[0], &["Access rules begin", "events-"]);
        let [ann, bob] = ["ann", "bob"].map(|who| User::first(&host).make(who, json!({"*": "admin"})));
        host.rewrite(&config("emit = ['payouts']", "read = ['events-']"));
        assert_says(ann.cli(&["apply", "--yes"]).failed(), &["no access rule", "emit to \"payouts\""]);

        host.rewrite(&config("", "read = ['events-']\nemit = ['pay']"));
        assert_says(
            ann.cli(&["apply", "--yes", "--reason", "payouts"]).failed(),
            &["may now emit to", "awaiting-approval"],
        );
        assert_eq!(log().len(), 1);
        bob.cli(&["approvals", "approve", "1"]).ok();
        assert_has(&log()[1], json!({"actor": "ann", "reason": "payouts"}));

        host.restart();
        assert_eq!(log().len(), 2);
        host.restart_with(&pipeline.config(&probe(), ""));
        assert_says(&log()[2], &["Access rules end"]);
    });
}
