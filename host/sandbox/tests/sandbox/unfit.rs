use onceward_engine::{Handler, Limits, Size, Span};
use onceward_sandbox::{Sandbox, Unfit};

use crate::{
    component::Component,
    rig::{PROBE, SANDBOX, assert_says, policy},
};

#[track_caller]
fn assert_unfit<T>(result: Result<T, Unfit>, code: &str, part: &str) {
    let unfit = result.err().expect("it was accepted");
    assert_eq!(unfit.code, code, "{unfit}");
    assert_says(&unfit.reason, part);
}

#[test]
fn an_upload_that_is_no_plugin_is_told_why() {
    let wasm = |text: &str| wat::parse_str(text).unwrap();
    let fit = Component::default().wat();
    let cases = [
        (Vec::new(), "not-wasm", "not binary WebAssembly"),
        (fit.clone().into(), "not-wasm", "not binary WebAssembly"),
        (wasm("(module)"), "not-a-component", "`onceward build`"),
        (wasm(&fit)[..200].into(), "invalid-wasm", "does not compile"),
        (wasm("(component)"), "missing-export", "onceward:plugin/handler@0.1.0"),
        (wasm(&fit.replace(r#"(export "handle" (func $handle))"#, "")), "missing-export", "`handle`"),
        (wasm(&fit.replace("wasi:random/random", "acme:dice/random")), "unknown-import", "acme:dice/random@0.2.0"),
    ];
    for (upload, code, part) in cases {
        assert_unfit(SANDBOX.compile(&upload), code, part);
    }
}

#[test]
fn memories_are_counted_through_all_modules() {
    let compile = |nested| {
        let module = |count| format!("(core module {})", "(memory 1)".repeat(count));
        SANDBOX.compile(&wat::parse_str(format!("(component {} (component {}))", module(8), module(nested))).unwrap())
    };
    assert_unfit(compile(8), "missing-export", "handler");
    assert_unfit(compile(9), "invalid-wasm", "has 17 memories, and the limit is 16");
}

#[test]
fn an_export_of_another_type_is_named() {
    let wasm = wat::parse_str(Component::default().wat().replace("due-at", "due")).unwrap();
    assert_unfit(SANDBOX.compile(&wasm).unwrap().describe(), "wrong-export", "`handle`");
}

#[test]
fn a_description_with_a_nul_is_refused() {
    let compiled = Component { name: r"a\00bc", ..Component::default() }.compile();
    assert_unfit(compiled.describe(), "invalid-description", "name");
}

#[test]
fn a_plugin_that_cannot_start_says_why() {
    let start = |settings| PROBE.start(policy(Limits::default()), settings);
    assert_unfit(start(r#"{ "lenient": 3 }"#), "init-refused", "lenient");
    assert_unfit(start(r#"{ "emit_topic": "audit" }"#), "emit-not-granted", r#"emit = ["counts", "audit"]"#);

    let cramped = policy(Limits { memory: Size(1 << 16), ..Limits::default() });
    assert_unfit(PROBE.start(cramped, "{}"), "memory-limit", "raise limits.memory");

    let spinning = Component { init: "(loop br 0)", ..Component::default() }.compile();
    assert_unfit(spinning.start(policy(Limits { time: Span(50), ..Limits::default() }), "{}"), "time-limit", "`init`");
}

#[test]
fn a_fit_plugin_describes_itself() {
    let mut guest = PROBE.start(policy(Limits::default()), "{}").unwrap();
    assert_eq!(guest.plugin(), &PROBE.describe().unwrap());
    guest.set_deployment(7, "1.0.0+9f3a1c2e");
    let plugin = guest.plugin();
    assert_eq!((plugin.deployment, &*plugin.name, &*plugin.version), (7, "probe", "1.0.0+9f3a1c2e"));
}

#[test]
fn compiled_plugins_are_cached_in_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    let wasm = wat::parse_str(Component::default().wat()).unwrap();
    for _ in 0..2 {
        let compiled = Sandbox::new(Some(folder.path())).unwrap().compile(&wasm).unwrap();
        assert_eq!(compiled.describe().unwrap().name, "tiny");
    }
    assert!(folder.path().join("modules").read_dir().unwrap().next().is_some());
}
