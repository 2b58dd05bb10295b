use std::sync::Arc;

use onceward_engine::{Input, Limits, Policy, Reply};
use serde_json::json;

use crate::{
    component::Component,
    rig::{NOW, Rig, assert_says, policy},
};

fn sleep(nanos: u64) -> String {
    format!("(call $block (call $subscribe (i64.const {nanos})))")
}

#[test]
fn a_sleep_traps() {
    assert!(Component::handling(&sleep(0)).run(1).exceptions.is_empty());
    let fault = Component::handling(&sleep(3_600_000_000_000)).run(1).fault();
    assert_eq!(fault.code, "trap");
    assert_says(&fault.reason, "cannot sleep");
}

#[test]
fn random_differs_between_events_and_a_rerun_finds_its_reply() {
    let post = "(i64.store (i32.const 256) (call $random)) (call $post (i32.const 8))";
    // Each run is either on a fresh instance, or on one that has drawn for another event.
    let mut rig = Component::handling(post).run(2);
    assert_ne!(rig.calls[0].request.body, rig.calls[1].request.body);

    let reply = Reply::Response { status: 200, body: Vec::new() };
    rig.inputs.extend(rig.calls.drain(..).map(|call| Input::Reply((call, reply.clone()).into())));
    rig.run();
    assert!(rig.calls.is_empty() && rig.exceptions.is_empty(), "{:?} {:?}", rig.calls, rig.exceptions);
    assert!(rig.keys.values().all(|key| key.inbox.is_empty()));
}

#[test]
fn the_wall_clock_gives_the_time_of_the_attempt() {
    let rig = Component::handling("(call $now (i32.const 256)) (call $post (i32.const 12))").run(1);
    let (seconds, nanos) = (NOW / 1000, (NOW % 1000) as u32 * 1_000_000);
    assert_eq!(rig.calls[0].request.body, [&seconds.to_le_bytes()[..], &nanos.to_le_bytes()].concat());
}

#[test]
fn a_pipeline_that_calls_as_another_has_other_idempotency_keys() {
    let compiled = Component::handling("(call $post (i32.const 0))").compile();
    let key = |calls_as| {
        let policy = Arc::new(Policy { calls_as, ..Policy::clone(&policy(Limits::default())) });
        let mut rig = Rig::around(compiled.start(policy.clone(), "{}").unwrap(), policy);
        rig.send("a", "Any", json!({})).run().calls.remove(0).idempotency_key
    };
    assert_eq!(key(None), key(None));
    assert_ne!(key(None), key(Some("dev".into())));
}
