//! The `onceward` binary as a command, and the plugins that it builds.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs, process};

use parking_lot::Mutex;
use serde_json::Value;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate lies in the repository")
}

/// Where cargo puts binaries: beside the benchmark, and some folders above the tests.
fn build_folder() -> PathBuf {
    let executable = env::current_exe().expect("find the running executable");
    let folder = executable.ancestors().find(|folder| folder.join("onceward").is_file());
    folder.expect("onceward is not built: run `cargo build --release --workspace`").into()
}

/// The real binary.
pub fn onceward() -> Command {
    built("onceward")
}

/// One of the workspace's binaries, blind to any `ONCEWARD_` variable of whoever runs the tests.
pub fn built(name: &str) -> Command {
    let path = build_folder().join(name);
    assert!(path.is_file(), "{} is not built: run `cargo build --release --workspace`", path.display());
    let mut command = Command::new(path);
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ONCEWARD_")) {
        command.env_remove(name);
    }
    command
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs `command` to its end.
pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

impl Ran {
    /// The output of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.status.success(), "the command ended with {}:\n{}{}", self.status, self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).expect("the output is not JSON")
    }

    /// The complaint of a command that must have failed.
    #[track_caller]
    pub fn failed(self) -> String {
        assert!(!self.status.success(), "the command succeeded:\n{}{}", self.stdout, self.stderr);
        self.stderr
    }
}

/// The component of the plugin in `folder` of the repository, such as `plugins/trade-state`. Built once per process.
pub fn plugin(folder: &str, features: &[&str]) -> PathBuf {
    static BUILT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let components = build_folder().join("test-plugins");
    let name = [&[folder], features].concat().join("+").replace('/', "-");
    // `./x test` has just built these, and in Python or JavaScript even a build with no change takes seconds.
    let ready = env::var_os("ONCEWARD_TEST_BUILT").map(|folder| Path::new(&folder).join(format!("{name}.wasm")));
    if let Some(ready) = ready.filter(|ready| ready.is_file()) {
        return ready;
    }
    let component = components.join(format!("{name}.wasm"));

    let mut built = BUILT.lock();
    if !built.contains(&component) {
        fs::create_dir_all(&components).expect("make a folder for the components");
        let fresh = components.join(format!("fresh-{}.wasm", process::id()));
        let mut build = onceward();
        build.arg("build").arg(repository().join(folder)).arg("--out").arg(&fresh);
        if !features.is_empty() {
            build.args(["--features", &features.join(",")]);
        }
        run(&mut build).ok();
        // Another process's host may be reading the old file.
        fs::rename(fresh, &component).expect("move the component into place");
        built.insert(component.clone());
    }
    component
}
