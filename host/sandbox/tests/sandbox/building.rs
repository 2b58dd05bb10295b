use std::{fs, thread};

use onceward_build::build;

use crate::rig::{SANDBOX, assert_says, probe_source};

#[test]
fn builds_at_once_each_get_their_own_features() {
    let describe = |features: &[&str]| SANDBOX.compile(&build(&probe_source(), features).unwrap())?.describe();
    thread::scope(|scope| {
        let plain = scope.spawn(|| describe(&[]));
        let newer = scope.spawn(|| describe(&["state2"]));
        assert_eq!([plain, newer].map(|build| build.join().unwrap().unwrap().state_version), [1, 2]);
    });
}

#[test]
fn a_folder_that_is_no_plugin_is_told_why() {
    let folder = tempfile::tempdir().unwrap();
    let write = |file, text: &str| fs::write(folder.path().join(file), text).unwrap();
    let error = || format!("{:#}", build(folder.path(), &[]).unwrap_err());
    assert_says(&error(), "has no Cargo.toml");

    write("Cargo.toml", "[workspace]\n");
    assert_says(&error(), "is a workspace");

    let manifest = "[workspace]\n[package]\nname = 'rule'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n";
    write("Cargo.toml", manifest);
    write("lib.rs", "compile_error!(\"this error is part of a test\");");
    assert_says(&error(), r#"add: crate-type = ["cdylib"]"#);

    write("Cargo.toml", &format!("{manifest}crate-type = ['cdylib']\n"));
    assert_says(&error(), "rule did not compile");
}
