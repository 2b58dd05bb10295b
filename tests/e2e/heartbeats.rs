//! Any host shows the whole cluster.

use crate::rig::*;

fn hosts(status: &Value) -> &[Value] {
    status["hosts"].as_array().unwrap()
}

#[test]
fn each_host_shows_the_others_until_they_go() {
    let pipeline = Pipeline::new(Store::postgres(), 6);
    let more = format!("services.credit = {{ url = \"http://127.0.0.1:{}\" }}", free_port());
    let [watcher, leaver, victim] = [(); 3].map(|()| pipeline.start(&more));
    pipeline.wait_status(&watcher, "three hosts to share the partitions", |status| {
        column(hosts(status), "partitions") == [2, 2, 2] && column(hosts(status), "state") == ["running"; 3]
    });

    pipeline.feed(with_duplicates(&counts(600, 200)));
    for host in [&watcher, &leaver, &victim] {
        let status = pipeline.wait_status(host, "the cluster's totals", |status| {
            status["totals"]["events"] == json!({"applied": 600, "duplicate": 60})
        });
        assert_eq!(status["totals"]["end_to_end"]["count"], 600);
        assert!(status["totals"]["end_to_end"]["seconds"].as_f64() > Some(0.0));
        let names = column(hosts(&status), "name");
        assert!(status["partitions"].as_array().unwrap().iter().all(|at| names.contains(&at["owner"])), "{status}");
        for one in hosts(&status) {
            assert_has(one, json!({"breaker": "closed", "plugin_version": status["plugin"]["version"]}));
            assert_has(&one["services"][0], json!({"name": "credit", "breaker_open": false}));
        }
    }

    // One that stops says so, and one that dies is left out once it has been silent for a while.
    assert!(leaver.terminate().success());
    assert_eq!(pipeline.store.count("onceward_heartbeats"), 2);
    victim.kill();
    let status = pipeline.wait_status(&watcher, "the dead host to be left out", |status| hosts(status).len() == 1);
    assert_eq!(status["totals"], hosts(&status)[0]["totals"]);
}

#[test]
fn a_host_on_sqlite_beats_too() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let host = pipeline.start("");
    pipeline.feed(counts(5, 5));
    host.wait_until("a heartbeat with the count", || {
        pipeline.store.count(r#"onceward_heartbeats WHERE report LIKE '%"applied":5%'"#) == 1
    });
    assert_eq!(hosts(&host.status(&pipeline.name)).len(), 1);
}
