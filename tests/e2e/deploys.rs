//! Plugins are swapped while the pipeline runs, and only for ones that are fit.

use std::{fs, thread};

use crate::rig::*;

#[test]
fn a_swap_causes_no_rebalance_and_records_name_their_versions() {
    let (pipeline, events) = (Pipeline::new(Store::postgres(), 3), counts(2_000, 13));
    let mended = mended_probe();
    let host = pipeline.start("");
    pipeline.feed(&events[..100]);
    let before = host.status(&pipeline.name);
    thread::scope(|scope| {
        scope.spawn(|| pipeline.send(paced(&events[100..1_900])));
        host.wait_until("the load to flow", || pipeline.position() > 100);
        let deploy = ["deploy", &pipeline.name, mended.to_str().unwrap(), "--reason", "mends the fees"];
        assert_says(host.cli(&deploy).ok(), &["is live"]);
    });
    pipeline.feed(&events[1_900..]);

    let after = host.status(&pipeline.name);
    assert_counted(&pipeline, &events);
    assert_has(&after, json!({"rebalances": before["rebalances"], "restarts": 0}));
    assert_ne!(before["plugin"]["version"], after["plugin"]["version"]);
    assert_eq!(pipeline.record(&events[0])["plugin_version"], before["plugin"]["version"]);
    assert_eq!(pipeline.record(&events[1_999])["plugin_version"], after["plugin"]["version"]);
    assert_eq!(pipeline.select("operations", "action = 'deploy' AND reason = 'mends the fees'").len(), 1);
}

#[test]
fn the_configs_file_is_deployed_only_the_first_time_that_it_is_seen() {
    on_both_stores(|store| {
        let (pipeline, folder) = (Pipeline::new(store, 1), Workdir::new("plugin"));
        let file = folder.path().join("probe.wasm");
        fs::copy(probe(), &file).unwrap();
        let host = Host::start(&pipeline.config(&file, ""));
        let live = || host.status(&pipeline.name)["plugin"].take();
        let configured = live();

        let swapped = host.deploy(&pipeline.name, &mended_probe()).ok();
        host.restart();
        assert_eq!(live(), swapped, "a restart does not undo a swap");

        fs::write(&file, rebuilt(&probe(), b'a')).unwrap();
        host.restart();
        let newest = live();
        assert!(![&configured["digest"], &swapped["digest"]].contains(&&newest["digest"]), "a new file is deployed");

        fs::copy(probe(), &file).unwrap();
        host.restart();
        assert_eq!(live(), newest, "a host with the old file does not fight");

        fs::write(&file, rebuilt(&probe(), b'b')).unwrap();
        host.put(&pipeline.route("plugin?mode=shadow"), fs::read(&file).unwrap()).ok();
        host.restart();
        assert_eq!(live(), newest, "a restart does not promote a shadow");
        host.post(&pipeline.route("rollback"), json!({})).ok();
        host.restart();
        assert_eq!(live(), newest, "nor bring back a candidate that was dropped");

        fs::write(&file, "not a component").unwrap();
        host.restart();
        assert_eq!(host.status(&pipeline.name)["alarms"][0]["code"], "unfit-plugin");
        let event = count("k", 1);
        pipeline.feed([&event]);
        assert_has(&pipeline.record(&event), json!({"status": "applied", "plugin_version": newest["version"]}));
    });
}

#[test]
fn a_version_that_fails_to_load_is_tried_again() {
    let pipeline = Pipeline::new(Store::postgres(), 1);
    let host = pipeline.start("");
    for (mark, query) in [(b'a', "plugin?mode=shadow"), (b'b', "plugin")] {
        let stored = host.put(&pipeline.route(query), rebuilt(&probe(), mark)).ok();
        let set = |wasm: &str| {
            let digest = text(&stored["digest"]);
            pipeline.store.query(&format!("UPDATE onceward_plugins SET wasm = {wasm} WHERE digest = '{digest}'"));
        };
        set("'x'::bytea || wasm");
        host.restart();
        assert_eq!(host.status(&pipeline.name)["alarms"][0]["code"], "unfit-plugin");
        set("substring(wasm FROM 2)");
        pipeline.wait_status(&host, "the alarm to end", |status| status["alarms"] == json!([]));
        host.wait_until("it to start", || host.log().matches(text(&stored["version"])).count() >= 2);
    }
    let event = count("k", 1);
    pipeline.feed([&event]);
    assert_eq!(pipeline.record(&event)["plugin_version"], host.get(&pipeline.route("rollout")).ok()["live"]["version"]);
}

#[test]
fn an_unfit_upload_is_told_why_and_the_live_plugin_goes_on() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let host = pipeline.start("");
    let live = host.status(&pipeline.name)["plugin"].take();
    let fit = fs::read(probe()).unwrap();
    let shipped = |folder| fs::read(plugin(folder, &[])).unwrap();

    for (upload, code, why) in [
        (Vec::new(), "not-wasm", "not binary WebAssembly"),
        (b"<html>Not Found</html>".to_vec(), "not-wasm", "not binary WebAssembly"),
        (b"\0asm\x01\0\0\0".to_vec(), "not-a-component", "onceward build"),
        (b"\0asm\x0d\0\x01\0".to_vec(), "missing-export", "onceward:plugin/handler"),
        (fit[..fit.len() / 2].to_vec(), "invalid-wasm", "does not compile"),
        (shipped("plugins/wallet"), "table-not-granted", r#"add: tables = ["ledger"]"#),
        (shipped("plugins/risk-feature"), "emit-not-granted", r#"add: emit = ["risk-decisions"]"#),
    ] {
        assert_says(assert_problem(&host.put(&pipeline.route("plugin"), upload), 422, code), &[why]);
    }
    assert_eq!(host.put(&pipeline.route("plugin?mdoe=canary"), rebuilt(&probe(), b'a')).status, 400);
    assert_says(host.cli(&["deploy", &pipeline.name, "onceward.toml"]).failed(), &["error[not-wasm]"]);

    let event = count("k", 1);
    pipeline.feed([&event]);
    assert_has(&pipeline.record(&event), json!({"status": "applied", "plugin_version": live["version"]}));
    assert_eq!(pipeline.select("operations", "action = 'deploy'").len(), 1);
}

#[test]
fn a_key_whose_state_is_newer_than_the_plugin_waits_in_sight() {
    let (pipeline, newer) = (Pipeline::new(Store::postgres(), 1), plugin("tests/plugins/probe", &["state2"]));
    let host = Host::start(&pipeline.config(&newer, ""));
    let events = [count("written", 1), count("written", 2), count("fresh", 3)];
    pipeline.feed(&events[..1]);

    host.deploy(&pipeline.name, &probe()).ok();
    pipeline.feed(&events[1..]);
    assert_counted(&pipeline, [&events[0], &events[2]]);
    assert_eq!(host.status(&pipeline.name)["waiting"], json!({"newer-state": 1}));
    assert_says(host.cli(&["state", &pipeline.name, "written"]).ok(), &[&events[1].id, "newer-state"]);

    host.deploy(&pipeline.name, &newer).ok();
    pipeline.wait_record(&events[1], "applied");
    assert_counted(&pipeline, &events);
    pipeline.assert_no_letters();
}
