//! A new user's way from `onceward new` to a running host, outside the checkout.

use std::{fs, process::Command};

use crate::rig::*;

/// `missing` is what the build says on a machine with no tools.
fn walk(language: &str, source: &str, native_tests: &[&str], missing: &str) {
    let home = Workdir::new("project");
    let folder = home.path().join("my cards/cards");
    run(onceward().args(["new", "--lang", language]).arg(&folder)).ok();
    let command = |args: &[&str]| {
        let mut command = onceward();
        command.args(args).current_dir(&folder);
        command
    };
    assert_says(run(command(&["build"]).env("PATH", home.path())).failed(), &[missing]);
    assert_says(run(&mut command(&["build"])).ok(), &["Built cards 1.0.0 as cards.wasm"]);
    run(Command::new("env").args(native_tests).current_dir(&folder)).ok();
    run(&mut command(&["test", "cards.wasm", "tests/spending.jsonl"])).ok();

    let pipeline = Pipeline::new(Store::sqlite(), 1);
    pipeline.broker.create_topic("balances", 1);
    let host = Host::start(&pipeline.config(&folder.join("cards.wasm"), "emit = ['balances']"));
    let card = |kind, amount| Event::new(kind, "c-1", json!({"amount": amount}));
    pipeline.feed([card("Spent", 30), card("Issued", 100), card("Spent", 71)]);
    pipeline.wait_applied(2);
    assert_eq!(pipeline.state("c-1"), json!({"left": 70}));

    // As an editor on Windows saves it.
    let (source, save) = (folder.join(source), |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let original = fs::read_to_string(&source).unwrap();
    fs::write(&source, save(original.clone() + "oops(")).unwrap();
    let complaint = run(&mut command(&["build"])).failed();
    assert_says(&complaint, &["oops(", "cards did not build"]);
    assert_hides(complaint, "Installing");

    fs::write(&source, save(original.replace("overspent", "declined"))).unwrap();
    run(&mut command(&["build"])).ok();
    host.cli(&["deploy", &pipeline.name, folder.join("cards.wasm").to_str().unwrap(), "--yes"]).ok();
    pipeline.feed([card("Spent", 71)]);
    assert_eq!(column(&pipeline.letters(), "code"), ["overspent", "declined"]);
}

#[test]
fn a_python_project_builds_tests_and_deploys() {
    walk("python", "src/plugin.py", &[".venv/bin/pytest"], "needs python3 on PATH");
}

#[test]
fn a_typescript_project_builds_tests_and_deploys() {
    walk("js", "src/plugin.ts", &["npm", "test"], "needs Node.js on PATH");
}
