//! Runs a test in a process of its own.

use std::process::Command;
use std::{env, thread};

const MARK: &str = "ONCEWARD_TEST_IS_ALONE";

/// Runs the calling test again by itself, and `body` only there.
#[track_caller]
pub fn alone(body: impl FnOnce()) {
    if is_alone() {
        return body();
    }
    let test = thread::current().name().expect("a test's thread has its name").to_owned();
    let mut again = Command::new(env::current_exe().expect("find the running executable"));
    again.args(["--exact", &test, "--nocapture"]).env(MARK, "1");
    if env::args().any(|argument| argument == "--nocapture") {
        return assert!(again.status().expect("run the test again").success(), "it failed");
    }
    let ran = crate::run(&mut again).ok();
    assert!(ran.contains("ok. 1 passed"), "it did not run:\n{ran}");
}

pub(crate) fn is_alone() -> bool {
    env::var_os(MARK).is_some()
}
