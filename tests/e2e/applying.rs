//! A running host follows its config file, by `onceward apply` and by SIGHUP.

use std::{fs, thread};

use crate::rig::*;

fn names(host: &Host) -> Vec<Value> {
    column(host.get("/v1/pipelines").ok().as_array().unwrap(), "name")
}

#[test]
fn a_pipeline_is_added_changed_and_removed_with_another_undisturbed() {
    let steady = Pipeline::new(Store::postgres(), 2);
    let (other, out) = (steady.sibling(1), steady.broker.topic("counted", 1));
    let host = steady.start("");
    // Above the steady one, whose lines therefore move.
    let with = |more: &str| steady.servers().toml(&other.table(&probe(), more)).toml(&steady.table(&probe(), ""));
    let (load, events) = (counts(3_000, 11), counts(3, 1));
    steady.feed(&load[..10]);
    let before = host.status(&steady.name);

    thread::scope(|scope| {
        scope.spawn(|| steady.send(paced(&load[10..])));
        host.rewrite(&with(""));
        assert_says(host.cli(&["apply", "--dry-run"]).ok(), &[&format!("add {}", other.name), "Nothing was changed"]);
        assert_eq!((names(&host).len(), other.select("operations", "true").len()), (1, 0));
        assert_says(host.cli(&["apply", "--config", "onceward.toml"]).ok(), &["Changed 1 pipeline"]);
        other.feed(&events[..1]);

        host.rewrite(&with(&emitting(&out)));
        let done = host.cli(&["apply", "--json", "--reason", "audit wants these"]).json();
        assert_has(&done, json!({"changes_grants": true, "one_way": false}));
        assert_has(
            &done["pipelines"][0],
            json!({"action": "restart", "grants": [format!("It may now emit to {out:?}.")]}),
        );
        assert_says(&done["pipelines"][0]["changes"], &["`emit`, `settings`"]);
        other.feed(&events[1..2]);
        assert_eq!(other.published(&host, &out).len(), 1);

        host.rewrite(&steady.config(&probe(), ""));
        host.hang_up();
        host.wait_until("the pipeline to go", || names(&host) == [json!(steady.name)]);
    });
    assert_says(host.cli(&["apply"]).ok(), &["runs that config already"]);
    let metrics = host.get("/metrics").body;
    assert_says(&metrics, &[&steady.name]);
    assert_hides(&metrics, &other.name);
    other.send(&events[2..]);
    steady.wait_consumed();
    assert_counted(&steady, &load);
    assert_has(&host.status(&steady.name), json!({"rebalances": before["rebalances"], "restarts": 0}));
    assert_eq!(host.log().matches(&format!("pipeline=\"{}\" plugin=", steady.name)).count(), 1, "it started once");
    assert_counted(&other, &events[..2]);

    let logged = other.select("operations", "action = 'apply' ORDER BY at");
    assert_eq!(column(&logged, "reason"), [Value::Null, json!("audit wants these"), json!("SIGHUP")]);
    assert_says(&logged[2]["detail"], &["remove", "may no longer emit"]);
    assert_eq!(steady.select("operations", "action = 'apply'").len(), 0);

    host.rewrite(&with(""));
    host.cli(&["apply"]).ok();
    other.wait_consumed();
    assert_counted(&other, &events);
}

#[test]
fn a_bad_config_changes_nothing_and_says_why() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let (fine, elsewhere) = (pipeline.sibling(1), Store::sqlite());
    let host = pipeline.start("");
    pipeline.feed([count("k", 1)]);
    let before = host.status(&pipeline.name);

    // Each comes with a good change, which must not be made either.
    let good = fine.table(&probe(), &format!("store.url = {:?}", elsewhere.url()));
    let with = |more: &str| pipeline.config(&probe(), more).toml(&good);
    for (config, said) in [
        (with("topcs = []"), ["error[bad-config]", "did you mean `topics`"]),
        (with("settings.emit_topic = \"${UNSET}\""), ["error[bad-config]", "UNSET is not set"]),
        (with("settings.emit_topic = \"out\""), ["error[emit-not-granted]", "emit = [\"out\"]"]),
        (with("settings.unknown = 1"), ["error[init-refused]", &pipeline.name]),
        (
            with("services.credit = { url = \"https://127.0.0.1\", ca_file = \"none.pem\" }"),
            ["error[bad-config]", "credit"],
        ),
        (pipeline.config("none.wasm".as_ref(), "").toml(&good), ["error[unreadable-file]", "none.wasm"]),
        (with("").store_url(elsewhere.url()), ["error[needs-restart]", "`store`"]),
    ] {
        host.rewrite(&config);
        assert_says(host.cli(&["apply"]).failed(), &said);
    }
    host.hang_up();
    host.wait_until("the refusal in the log", || host.log().contains("needs-restart"));

    fs::write(host.folder().join("mine.toml"), with("watch = \"1m\"").render(1)).unwrap();
    host.rewrite(&with(""));
    assert_says(host.cli(&["apply", "--config", "mine.toml"]).failed(), &["error[config-differs]", "onceward.toml"]);

    assert_eq!(names(&host), [json!(pipeline.name)]);
    assert_eq!(pipeline.store.count("onceward_operations WHERE action = 'apply'"), 0);
    assert!(!fs::exists(elsewhere.url().trim_start_matches("sqlite://")).unwrap(), "the new store was not opened");
    pipeline.feed([count("k", 2)]);
    assert_has(&host.status(&pipeline.name), json!({"rebalances": before["rebalances"], "plugin": before["plugin"]}));

    host.cli(&["apply"]).ok();
    let moved = Pipeline { store: elsewhere.into(), ..fine };
    moved.feed([count("k", 3)]);
    assert_eq!(moved.state("k")["sum"], 3);
}

#[test]
fn a_new_plugin_file_is_swapped_in_with_no_restart() {
    let (pipeline, newer) = (Pipeline::new(Store::sqlite(), 1), plugin("tests/plugins/probe", &["state2"]));
    let host = pipeline.start("");
    pipeline.feed([count("k", 1)]);
    let before = host.status(&pipeline.name);

    host.rewrite(&pipeline.config(&newer, ""));
    assert_says(host.cli(&["apply"]).failed(), &[&format!("deploy {}", pipeline.name), "one-way", "--yes"]);
    assert_has(&host.cli(&["apply", "--yes", "--json"]).json(), json!({"changes_grants": false, "one_way": true}));
    let after = host.status(&pipeline.name);
    assert_eq!((&after["plugin"]["state_version"], &after["rebalances"]), (&json!(2), &before["rebalances"]));

    host.rewrite(&pipeline.config(&probe(), ""));
    assert_says(host.cli(&["apply", "--dry-run"]).ok(), &["deployed before", "stays live"]);
}

#[test]
fn an_apply_whose_deploy_fails_says_so() {
    let pipeline = Pipeline::new(Store::postgres(), 1);
    let host = pipeline.start("");
    pipeline.store.query("ALTER TABLE onceward_deployments ADD CONSTRAINT closed CHECK (false) NOT VALID");
    host.rewrite(&pipeline.config(&mended_probe(), ""));
    assert_says(host.cli(&["apply"]).failed(), &[&pipeline.name, "applied, but for this"]);
}
