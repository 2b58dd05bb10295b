use std::{env, process::Command};

use onceward_engine::{Limits, Size, Span};
use onceward_sandbox::Sandbox;
use serde_json::json;

use crate::{
    component::Component,
    rig::{Rig, assert_says, fresh_instances, policy},
};

fn small() -> Limits {
    Limits { memory: Size::mib(2), ..Limits::default() }
}

#[test]
fn endless_work_traps_and_the_next_event_applies() {
    let cases = [
        ("Spin", "time-limit", "under [pipelines.tally] (onceward.toml:3), raise limits.time"),
        ("Hog", "memory-limit", "raise limits.memory"),
        ("Recurse", "stack-overflow", "recursion"),
    ];
    for (event_type, code, advice) in cases {
        let mut rig = Rig::probe(Limits { time: Span(200), ..small() });
        let fault = rig.send("bad", event_type, json!({})).send("good", "Count", json!({})).run().fault();
        assert_eq!(fault.code, code);
        assert_says(&fault.reason, advice);
        assert_eq!(rig.state("good")["count"], 1);
    }
}

#[test]
fn tables_and_memories_share_one_limit() {
    // Each takes 80 MiB, of 128.
    let memory = "(drop (memory.grow (i32.const 1280)))";
    let table = "(drop (table.grow $table (ref.null func) (i32.const 10485760)))";
    assert!(Component::handling(memory).run(1).exceptions.is_empty());
    assert_eq!(Component::handling(&[memory, table].concat()).run(1).fault().code, "memory-limit");
}

#[test]
fn memory_stays_flat_over_many_events() {
    let mut rig = Rig::probe(small());
    for _ in 0..100 {
        (0..2000).for_each(|_| _ = rig.send("a", "Count", json!({ "n": 1 })));
        rig.run();
    }
    assert_eq!((rig.state("a")["count"].as_u64(), fresh_instances()), (Some(200_000), 0));
}

#[test]
fn a_leaking_instance_is_replaced_before_it_traps() {
    let mut rig = Rig::probe(small());
    (0..10_000).for_each(|key| _ = rig.send(&key.to_string(), "Leak", json!({ "bytes": 1024 })));
    rig.run();
    assert!(rig.exceptions.is_empty(), "{:?}", rig.exceptions);
    assert_eq!(rig.keys.values().filter(|key| key.state.is_some()).count(), 10_000);
    // Instances that ran until they trapped would be about half as many.
    assert!(fresh_instances() > 16, "{}", fresh_instances());
}

#[test]
fn an_instance_finds_nothing_of_the_one_before_it() {
    // Each grows its memory, divides by zero if a byte in the old part or the new is set, sets them all, and aborts.
    let places = [5000, 70_000, 1_000_000];
    let check = places.map(|at| format!("(drop (i32.div_u (i32.const 1) (i32.eqz (i32.load (i32.const {at})))))"));
    let set = places.map(|at| format!("(i32.store (i32.const {at}) (i32.const 7))"));
    let handle = format!("(drop (memory.grow (i32.const 16))) {} {} unreachable", check.concat(), set.concat());
    let rig = Component::handling(&handle).run(10);
    assert_eq!(rig.exceptions.len(), 10);
    rig.exceptions.iter().for_each(|attempt| assert_says(&attempt.fault.as_ref().unwrap().reason, "unreachable"));
}

#[test]
fn a_host_that_is_full_of_plugins_says_so_until_one_goes() {
    let wasm = wat::parse_str(Component::default().wat()).unwrap();
    let compiled = Sandbox::new(None).unwrap().compile(&wasm).unwrap();
    let start = || compiled.start(policy(Limits::default()), "{}");
    let mut guests = Vec::from_iter((0..512).map(|_| start().unwrap()));
    let unfit = start().err().unwrap();
    assert_eq!(unfit.code, "no-instance");
    assert_says(&unfit.reason, "other hosts");
    guests.pop();
    assert!(start().is_ok());
}

#[test]
fn an_oversized_state_or_emit_names_its_limit() {
    let cases = [
        ("Grow", json!({ "bytes": 20 << 20 }), "limits.state"),
        ("Emit", json!({ "topic": "counts", "bytes": 9 << 20 }), "limits.effect_bytes"),
    ];
    for (event_type, payload, setting) in cases {
        let mut rig = Rig::probe(Limits { time: Span::seconds(30), ..Limits::default() });
        assert_says(&rig.send("a", event_type, payload).run().fault().reason, setting);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn too_little_address_space_is_refused_at_the_start() {
    if env::var_os("ONCEWARD_TEST_IS_CRAMPED").is_some() {
        return assert_says(&Sandbox::new(None).err().unwrap(), "ulimit -v");
    }
    let output = Command::new("sh")
        .args(["-c", r#"ulimit -v 2000000 && exec "$0" too_little_address_space"#])
        .arg(env::current_exe().unwrap())
        .env("ONCEWARD_TEST_IS_CRAMPED", "1")
        .output();
    assert_says(&String::from_utf8_lossy(&output.unwrap().stdout), "ok. 1 passed");
}
