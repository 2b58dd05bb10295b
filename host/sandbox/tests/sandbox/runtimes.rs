//! Large components, whose code is compiled apart from their memory.

use onceward_engine::Limits;
use serde_json::json;

use crate::{
    component::Component,
    rig::{Rig, SANDBOX, assert_says, logged},
};

/// Its code is large, and its memory is in another module, as an interpreter's is. It traps with the word that is there.
fn large(word: &str, more: &str) -> String {
    let handle = format!("{} {more} (call $print (i32.const 4)) unreachable", "f64.const 0 drop ".repeat(7_000));
    let memory = r#"(memory (export "memory") 1)"#;
    let wat = Component::handling(&handle).wat();
    wat.replace(memory, &format!(r#"{memory} (data (i32.const 1024) "{word}")"#))
}

fn last_words(wat: &str) -> (Rig, String) {
    let mut rig = Rig::new(&SANDBOX.compile(&wat::parse_str(wat).unwrap()).unwrap(), Limits::default(), "{}");
    rig.send("k", "Any", json!({}));
    rig.run();
    let words = rig.fault().reason;
    (rig, words)
}

fn loaded() -> usize {
    logged("onceward_sandbox::runtimes").len()
}

#[test]
fn versions_share_their_code_while_one_runs_and_never_their_memory() {
    let (first, words) = last_words(&large("pear", ""));
    assert_says(&words, "pear");
    assert_eq!(loaded(), 1);

    let (second, words) = last_words(&large("plum", ""));
    assert_says(&words, "plum");
    assert_eq!(loaded(), 1);

    drop((first, second));
    last_words(&large("lime", ""));
    assert_eq!(loaded(), 2, "code that nothing runs is not kept");
}

#[test]
fn what_cannot_be_taken_apart_is_judged_whole() {
    let typed = large("date", "nop").replacen("(core module $heap", "(core type (func)) (core module $heap", 1);
    assert_says(&last_words(&typed).1, "date");

    let broken = wat::parse_str(large("kiwi", "i32.add")).unwrap();
    for wasm in [&broken[..], &broken[..broken.len() / 2]] {
        assert_eq!(SANDBOX.compile(wasm).err().unwrap().code, "invalid-wasm");
    }
}
