//! Changes that wait for a second person.

use std::{fs, thread};

use reqwest::Method;

use crate::access::{User, listed};
use crate::rig::*;

const ALL_CHANGES: &str = "[admin.approval]\nchanges = [\"deploy\", \"seek\", \"discard\", \"grants\"]";

fn approve(user: &User, request: &Value) -> Reply {
    user.post(&format!("/v1/approvals/{}/approve", request["id"]), json!({}))
}

#[track_caller]
fn held(reply: Reply) -> Value {
    assert_eq!(reply.status, 202, "{reply:?}");
    reply.json()
}

#[test]
fn a_deploy_waits_for_someone_else_who_could_have_made_it() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let (other, name) = (pipeline.sibling(1), &*pipeline.name);
        let host = Host::start(&pipeline.config(&probe(), "").toml(&other.table(&probe(), "")).toml(ALL_CHANGES));
        let (first, was) = (User::first(&host), host.status(name)["plugin"].clone());
        let [ann, bob] = ["ann", "bob"].map(|who| first.make(who, json!({name: "admin"})));
        let spare = ann.make("spare", json!({name: "admin"}));
        let spares_spare = spare.make("spares-spare", json!({name: "deploy"}));
        let operator = first.make("operator", json!({name: "operate"}));
        let stranger = first.make("stranger", json!({&other.name: "admin"}));

        // Larger than any body but an upload may be: the component ends with a custom section of 4 MiB.
        let mut wasm = [fs::read(probe()).unwrap(), vec![0, 0x80, 0x80, 0x80, 2]].concat();
        wasm.resize(wasm.len() + (4 << 20), 0);
        let deploy = |user: &User| user.send(Method::PUT, &pipeline.route("plugin?reason=a+fix"), wasm.clone());
        assert_problem(&deploy(&first), 403, "no-approver");
        let request = held(deploy(&spare));
        assert_has(&request, json!({"status": "pending", "change": "deploy", "asked_by": "spare", "reason": "a fix"}));

        for same_person in [&spare, &spares_spare, &ann] {
            assert_problem(&approve(same_person, &request), 403, "own-request");
        }
        assert_problem(&approve(&operator, &request), 403, "forbidden");
        assert_problem(&approve(&stranger, &request), 404, "unknown-approval");
        assert!(listed(stranger.get("/v1/approvals"), "id").is_empty());
        assert_eq!(host.status(name)["plugin"], was);

        host.restart();
        assert_says(bob.cli(&["approvals"]).ok(), &["pending", "spare", "a fix"]);
        let mut replies = thread::scope(|scope| {
            [&bob, &first].map(|user| scope.spawn(|| approve(user, &request))).map(|reply| reply.join().unwrap())
        });
        replies.sort_by_key(|reply| reply.status);
        assert_eq!(replies[0].ok()["status"], "done");
        assert_problem(&replies[1], 409, "not-pending");
        assert_has(&host.status(name)["plugin"], json!({"digest": request["body_sha256"], "deployed_by": "spare"}));

        let logged = |field| listed(host.get(&pipeline.route("operations?limit=3")), field);
        assert_eq!(logged("action"), ["deploy", "approval-give", "approval-ask"]);
        assert_eq!(logged("actor"), [json!("spare"), replies[0].json()["decided_by"].clone(), json!("spare")]);
        assert_eq!(pipeline.store.count("onceward_approvals WHERE body IS NOT NULL"), 0);
    });
}

#[test]
fn a_request_can_be_refused_or_fail_or_lapse_and_a_dry_run_needs_nobody() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let (config, name) = (pipeline.config(&probe(), "").toml(ALL_CHANGES), &*pipeline.name);
    let host = Host::start(&config);
    let [ann, bob] = ["ann", "bob"].map(|who| User::first(&host).make(who, json!({"*": "operate"})));
    let viewer = User::first(&host).make("viewer", json!({"*": "view"}));
    let rejected = Event::new("Reject", "k", json!({"code": "no"}));
    pipeline.feed([&rejected]);

    assert_says(ann.cli(&["dlq", "discard", name, "--all", "--dry-run"]).ok(), &["Would discard 1"]);
    assert_says(ann.cli(&["seek", name, "--to", "start", "--dry-run"]).ok(), &["Nothing was moved"]);
    let discard = |query| ann.post(&pipeline.route(&format!("dead-letters/discard{query}")), json!({"all": true}));
    let refused = held(discard("?dry_run=true"));
    assert_eq!(viewer.get(&format!("/v1/approvals/{}", refused["id"])).ok()["body"], Value::Null);
    assert_says(bob.cli(&["approvals", "show", &refused["id"].to_string()]).ok(), &[r#"{"all":true}"#]);
    bob.cli(&["approvals", "refuse", &refused["id"].to_string()]).ok();
    assert_says(assert_problem(&approve(&bob, &refused), 409, "not-pending"), &["refused"]);

    let seek = held(ann.post(&pipeline.route("seek"), json!({"to": 99})));
    assert_says(bob.cli(&["approvals", "approve", &seek["id"].to_string()]).failed(), &["error[bad-seek]"]);
    assert_eq!(pipeline.letters()[0]["status"], "open");

    let asked = ann.cli(&["dlq", "resolve", name, "--all", "--json"]);
    assert_eq!(asked.status.code(), Some(3), "{asked:?}");
    let id = asked.stdout.parse::<Value>().unwrap()["id"].to_string();
    assert_says(asked.stderr, &[&format!("onceward approvals approve {id}")]);
    bob.cli(&["approvals", "approve", &id]).ok();
    pipeline.wait_record(&rejected, "discarded");

    let orphan = held(discard(""));
    host.delete("/v1/tokens/ann").ok();
    assert_problem(&approve(&bob, &orphan), 409, "asker-revoked");

    host.restart_with(&config.toml(r#"expires_after = "0s""#));
    let late = held(bob.post(&pipeline.route("seek"), json!({"to": "start"})));
    assert_says(assert_problem(&approve(&User::first(&host), &late), 409, "not-pending"), &["expired"]);
    assert_eq!(listed(viewer.get("/v1/approvals"), "status"), ["expired", "pending", "done", "failed", "refused"]);
}

#[test]
fn a_replay_waits_only_if_it_corrects() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let host = Host::start(&pipeline.config(&probe(), "").toml(ALL_CHANGES));
    let ann = User::first(&host).make("ann", json!({"*": "operate"}));
    pipeline.feed([Event::new("Reject", "k", json!({"code": "no"}))]);
    let replay = |choice| ann.post(&pipeline.route("dead-letters/replay"), choice);
    let patch = json!({"payload": {"code": "other"}});

    assert_eq!(held(replay(json!({"all": true, "patch": patch})))["change"], "discard");
    held(replay(json!({"ids": [1], "body": "{}"})));
    assert_eq!(replay(json!({"all": true, "patch": patch, "dry_run": true})).status, 200);
    assert_eq!(replay(json!({"all": true})).status, 200);
}

#[test]
fn an_apply_waits_only_if_it_changes_grants_or_deploys() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let folder = Workdir::new("plugin");
    let wasm = folder.path().join("probe.wasm");
    fs::copy(probe(), &wasm).unwrap();
    let host = Host::start(&pipeline.servers().toml(ALL_CHANGES).toml(&pipeline.table(&wasm, "")));
    let [ann, bob] = ["ann", "bob"].map(|who| User::first(&host).make(who, json!({"*": "admin"})));
    let add = |line: &str| {
        let file = host.folder().join("onceward.toml");
        fs::write(&file, fs::read_to_string(&file).unwrap() + line + "\n").unwrap();
    };
    assert_says(ann.cli(&["deploy", &pipeline.name, probe().to_str().unwrap(), "--dry-run"]).ok(), &["Nothing"]);
    add("settings.lenient = true");
    ann.cli(&["apply", "--yes"]).ok();

    add(r#"lists = ["secrets"]"#);
    assert_problem(&ann.post("/v1/apply", json!({})), 400, "bad-request");
    assert_says(ann.cli(&["apply", "--yes"]).failed(), &["awaiting-approval"]);
    let is_waiting = || ann.post("/v1/apply", json!({"dry_run": true})).ok()["changes_grants"] == true;
    assert!(is_waiting());
    bob.cli(&["approvals", "approve", "1"]).ok();
    assert!(!is_waiting());

    let live = || host.status(&pipeline.name)["plugin"].take();
    let was = live();
    for mark in *b"ab" {
        fs::write(&wasm, rebuilt(&probe(), mark)).unwrap();
        assert_says(ann.cli(&["apply", "--yes"]).failed(), &["awaiting-approval"]);
    }
    assert_eq!(bob.get("/v1/approvals/2").ok()["change"], "deploy");
    assert_says(bob.cli(&["approvals", "approve", "2"]).failed(), &["error[config-differs]"]);
    assert_eq!(live(), was);
    bob.cli(&["approvals", "approve", "3"]).ok();
    assert_ne!(live(), was);
}

#[test]
fn an_import_and_a_repair_wait_but_a_check_of_the_file_does_not() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let host = Host::start(&pipeline.config(&probe(), "").toml("[admin.approval]\nchanges = [\"repair\"]"));
    let [ann, bob] = ["ann", "bob"].map(|who| User::first(&host).make(who, json!({&pipeline.name: "operate"})));
    pipeline.feed([count("other", 1)]);
    ann.post(&pipeline.route("pause"), json!({})).ok();

    let line = json!({"key": "k", "state": {"sum": 1}});
    assert_eq!(ann.post(&pipeline.route("import?dry_run=true"), line.clone()).status, 200);
    let import = held(ann.post(&pipeline.route("import"), line));
    let repair = held(ann.send(Method::PUT, &pipeline.route("keys/j?reason=lost"), r#"{"state":{"sum":2}}"#));
    held(ann.post(&pipeline.route("adopt?reason=mend"), json!({"from": "rebuild", "keys": ["k"]})));
    assert_eq!([pipeline.state("k"), pipeline.state("j")], [Value::Null, Value::Null]);
    for request in [import, repair] {
        assert_eq!(approve(&bob, &request).ok()["status"], "done");
    }
    assert_eq!([&pipeline.state("k")["sum"], &pipeline.state("j")["sum"]], [1, 2]);
}
