use onceward_engine::{Input, Reply};

use crate::{
    component::Component,
    rig::{NOW, assert_says},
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
