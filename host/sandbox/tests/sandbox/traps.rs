use onceward_engine::{Failure, Limits, Outcome, Size};
use serde_json::json;

use crate::{
    component::Component,
    rig::{PROBE, Rig, assert_says, fresh_instances, logged, policy},
};

#[test]
fn a_panic_parks_its_event_alone_and_gives_its_message() {
    let mut rig = Rig::probe(Limits::default());
    for key in 0..100 {
        let event_type = if key == 40 { "Panic" } else { "Count" };
        rig.send(&key.to_string(), event_type, json!({ "message": "bad amount" }));
    }
    let fault = rig.run().fault();

    assert_eq!(fault.code, "panic");
    assert_says(&fault.reason, "bad amount");
    let attempt = &rig.exceptions[0];
    assert_eq!((&*attempt.id, attempt.outcome, attempt.number), ("e-40", Outcome::Retry, 1));
    assert_eq!(logged("plugin").len(), 2, "it panics once, and once more on a fresh instance");
    assert_eq!((0..100).filter(|key| rig.state(&key.to_string())["count"] == 1).count(), 99);
}

#[test]
fn a_trap_that_a_fresh_instance_cures_counts_toward_nothing() {
    let rig = Component::handling("(if (i32.gt_u (global.get $runs) (i32.const 100)) (then unreachable))").run(1000);
    assert!(rig.exceptions.is_empty(), "{:?}", rig.exceptions);
    assert_eq!(fresh_instances(), 9);
}

#[test]
fn a_rerun_keeps_nothing_of_the_run_that_trapped() {
    // Each run emits and then traps. If the first run's emit were kept, the second's would be one too many.
    let limits = Limits { effects: 1, memory: Size::mib(16), ..Limits::default() };
    let mut rig = Rig::new(&PROBE, limits, r#"{ "emit_topic": "counts" }"#);
    assert_eq!(rig.send("a", "Hog", json!({})).run().fault().code, "memory-limit");
    assert!(rig.outbox.is_empty() && rig.state("a").is_null());
}

#[test]
fn a_trap_after_a_halt_is_not_run_again() {
    let handle = "(call $print (i32.const 3)) (call $post (i32.const 0))";
    let rig = Component { text: "run", handle, ..Component::default() }.run(1);
    assert!(rig.exceptions.is_empty(), "{:?}", rig.exceptions);
    assert_eq!((rig.calls.len(), logged("plugin").len()), (1, 1));
}

#[test]
fn an_abort_gives_the_tail_of_stderr() {
    let text = format!("{}\\nValueError: bad amount", "x".repeat(5000));
    let handle = "(call $print (i32.const 5023)) unreachable";
    let fault = Component { text: &text, handle, ..Component::default() }.run(1).fault();
    assert_eq!(fault.code, "panic");
    assert!(fault.reason.ends_with("x\nValueError: bad amount"), "{}", fault.reason);
}

#[test]
fn any_other_trap_is_named() {
    let fault = Component::handling("(drop (i32.load (i32.const -4)))").run(1).fault();
    assert_eq!(fault.code, "trap");
    assert_says(&fault.reason, "out of bounds memory access");
}

#[test]
fn failing_to_make_an_instance_costs_no_attempt() {
    // Every run needs a fresh instance, and half of those fail to start.
    let init = "(if (i64.lt_s (call $random) (i64.const 0)) (then unreachable))";
    let compiled = Component { init, handle: "unreachable", ..Component::default() }.compile();
    let policy = policy(Limits::default());
    let guest = (0..64).find_map(|_| compiled.start(policy.clone(), "{}").ok()).unwrap();
    let mut rig = Rig::around(guest, policy);
    (0..32).for_each(|key| _ = rig.send(&key.to_string(), "Any", json!({})));

    let Err(Failure::Outage(reason)) = rig.try_run() else { panic!("there was no outage") };
    assert_says(&reason, "trapped in `init`");
}

#[test]
fn a_run_that_waits_for_another_key_is_made_again() {
    let mut rig = Rig::probe(Limits::default());
    rig.send("a", "Deposit", json!({ "amount": 10 })).send("a", "Transfer", json!({ "to": "b", "amount": 3 })).run();
    assert_eq!([&rig.state("a")["balance"], &rig.state("b")["balance"]], [7, 3]);
    assert_eq!(fresh_instances(), 0);
}
