use onceward_engine::Limits;
use serde_json::json;

use crate::{
    component::Component,
    rig::{Rig, assert_says, logged},
};

#[test]
fn a_log_names_its_event_and_holds_no_control_character() {
    Rig::probe(Limits::default()).send("a", "Log", json!({ "message": "one\n\u{1b}[2J\u{9b}two" })).run();
    let line = &logged("plugin")[0];
    assert_eq!(line["message"], r"one\n\u{1b}[2J\u{9b}two");
    assert_eq!([&line["pipeline"], &line["version"], &line["event_id"]], ["tally", "1.0.0", "e-0"]);
}

#[test]
fn excess_logs_are_dropped_with_one_notice_for_each_run() {
    let mut rig = Rig::probe(Limits::default());
    rig.send("a", "Log", json!({ "message": "short", "times": 5000 }));
    rig.send("a", "Log", json!({ "message": "x".repeat(100_000), "times": 50 })).run();

    let lines = logged("plugin");
    assert_eq!(lines.len(), (100 + 1) + (8 + 1));
    for notice in [&lines[100], &lines[109]] {
        assert_says(notice["message"].as_str().unwrap(), "dropped");
    }
    assert_eq!(rig.state("a")["count"], 2);
}

#[test]
fn stderr_is_logged_by_the_line() {
    let handle = "(call $print (i32.const 7)) (call $print (i32.const 7))";
    Component { text: r"one\ntwo", handle, ..Component::default() }.run(1);
    let messages: Vec<_> = logged("plugin").iter().map(|line| line["message"].clone()).collect();
    assert_eq!(messages, ["one", "twoone", "two"]);
}
