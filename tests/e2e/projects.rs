//! A new user's path, away from the checkout: the package, the tutorial, the templates and `dev`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::rig::*;

/// A user's terminal, in a folder of its own, with one more for a command that keeps running.
struct Terminal {
    home: Workdir,
    folder: PathBuf,
    other: Option<Workdir>,
    port: u16,
    variables: Vec<(&'static str, String)>,
}

impl Terminal {
    /// With a copy of the binary, which has nothing beside it.
    fn new() -> Self {
        let home = Workdir::new("user");
        fs::create_dir(home.path().join("bin")).unwrap();
        fs::copy(onceward().get_program(), home.path().join("bin/onceward")).unwrap();
        let (folder, port) = (home.path().to_owned(), free_port());
        let variables = vec![
            ("PATH", format!("{}/bin:{}", folder.display(), env::var("PATH").unwrap())),
            ("XDG_STATE_HOME", folder.display().to_string()),
            ("TMPDIR", folder.display().to_string()),
            ("ONCEWARD_URL", format!("http://127.0.0.1:{port}")),
            // So that the SDK's libraries are not built again for each project.
            ("CARGO_TARGET_DIR", repository().join("plugins/target").display().to_string()),
        ];
        Self { home, folder, other: None, port, variables }
    }

    fn shell(&self, line: &str) -> Command {
        let mut shell = Command::new("bash");
        shell.args(["-c", &format!("cd \"$0\" && {line}")]).arg(&self.folder).env_remove("CARGO");
        env::vars().filter(|(name, _)| name.starts_with("ONCEWARD_")).for_each(|(name, _)| _ = shell.env_remove(name));
        shell.envs(self.variables.iter().cloned());
        shell
    }

    fn run(&self, line: &str) -> Ran {
        run(&mut self.shell(line))
    }

    /// Ends the last such command first.
    fn start(&mut self, line: &str) {
        self.other = None;
        let mut other = Workdir::new("terminal");
        other.spawn(&mut self.shell(&format!("exec {line}")));
        self.other = Some(other);
    }

    /// With a host running, the command is given time to come to that.
    fn see(&mut self, line: &str, words: &str) {
        let Some(mut other) = self.other.take() else { return assert_says(self.run(line).ok(), &[words]) };
        wait_until(&format!("`{line}` to show {words}"), 2 * PATIENCE, || {
            other.assert_running();
            self.run(line).stdout.contains(words)
        });
        self.other = Some(other);
    }

    fn hear(&mut self, words: &str, times: usize) {
        let other = self.other.as_mut().unwrap();
        wait_until(&format!("{words:?} to be printed"), 2 * PATIENCE, || {
            other.assert_running();
            other.log().matches(words).count() >= times
        });
    }
}

/// Types the `sh` blocks of the page, and holds each line to its comment. `aside` runs just before the page edits the
/// plugin, so the page's next build takes what it leaves.
fn follow_the_tutorial(language: &str, skipped_sections: &[&str], aside: impl FnOnce(&Terminal)) {
    let (mut terminal, broker, mut aside) = (Terminal::new(), Broker::embedded().eager(), Some(aside));
    terminal.folder.push("my cards");
    fs::create_dir(&terminal.folder).unwrap();
    ["card-events", "card-events-dlq", "balances"].into_iter().for_each(|topic| broker.create_topic(topic, 2));
    terminal.variables.push(("ONCEWARD_BROKERS", broker.address().into()));

    let page = fs::read_to_string(repository().join("docs/start.md")).unwrap();
    let sections = page.split("\n## ").filter(|it| !skipped_sections.iter().any(|title| it.starts_with(title)));
    let blocks = sections.flat_map(|section| section.split("```sh\n").skip(1)).flat_map(|it| it.split("```").next());
    let is_ours = |line: &&str| !line.starts_with("onceward new") || line.contains(&format!("--lang {language}"));
    for line in blocks.flat_map(str::lines).filter(is_ours) {
        let (line, comment) = line.split_once("  # ").map_or((line, ""), |(line, comment)| (line.trim(), comment));
        if let Some(aside) = aside.take_if(|_| line.starts_with("sed ")) {
            aside(&terminal);
        }
        if let Some(folder) = line.strip_prefix("cd ") {
            terminal.folder.push(folder);
            // The usual port may be another test's.
            terminal
                .run(&format!("echo -e '[admin]\\nlisten = \"127.0.0.1:{}\"' >> onceward.toml", terminal.port))
                .ok();
        } else if let Some(words) = comment.strip_prefix("shows ") {
            terminal.see(line, words);
        } else if let Some(words) = comment.strip_prefix("fails with ") {
            let ran = terminal.run(line);
            assert_says(&ran.stdout, &[words]);
            ran.failed();
        } else if comment == "keeps running" {
            terminal.start(line);
        } else {
            terminal.run(line).ok();
        }
    }
    assert_says(terminal.run("onceward deployments gift-card").ok(), &["live", "replaced"]);
    assert!(aside.is_none(), "the page no longer edits the plugin");
}

/// Runs the project's own tests, builds a mistake, and leaves the source as an editor on Windows saves it.
fn test_natively_and_slip(terminal: &Terminal, native_tests: &str, source: &str) {
    terminal.run(native_tests).ok();
    let source = terminal.folder.join(source);
    let saved = format!("\u{feff}{}", fs::read_to_string(&source).unwrap().replace('\n', "\r\n"));
    fs::write(&source, saved.clone() + "oops(").unwrap();
    let complaint = terminal.run("onceward build").failed();
    assert_says(&complaint, &["oops(", "did not build"]);
    assert_hides(complaint, "Installing");
    fs::write(&source, saved).unwrap();
}

#[test]
fn the_tutorial_works_in_rust() {
    follow_the_tutorial("rust", &[], |_| ());
}

/// `dev` would build and compile the large component once more, and does nothing by language.
#[test]
fn the_tutorial_works_in_python() {
    follow_the_tutorial("python", &["Work on it"], |it| {
        test_natively_and_slip(it, ".venv/bin/pytest", "src/plugin.py")
    });
}

#[test]
fn the_tutorial_works_in_typescript() {
    follow_the_tutorial("js", &[], |it| test_natively_and_slip(it, "npm test", "src/plugin.ts"));
}

#[test]
fn a_build_names_the_tool_that_is_missing() {
    let terminal = Terminal::new();
    for (language, missing) in [("python", "needs python3 on PATH"), ("js", "needs Node.js on PATH")] {
        terminal.run(&format!("onceward new in-{language} --lang {language}")).ok();
        assert_says(terminal.run(&format!("PATH=$PWD/bin onceward build in-{language}")).failed(), &[missing]);
    }
}

#[test]
fn dev_follows_each_save_and_outlasts_mistakes() {
    let mut terminal = Terminal::new();
    terminal.run("onceward new saved").ok();
    // None of the servers of a config for production is touched, and none of its secrets is needed.
    let servers = "[store]\nurl = \"${UNSET}\"\n[archive]\nurl = \"${UNSET}\"\n";
    // Nor is its pipeline held back. The plugin never calls the service.
    let service = format!("services.credit.url = \"http://127.0.0.1:{}\"", terminal.port);
    let production = format!("start_paused = true\nfollows = \"old\"\n{service}\n{servers}");
    terminal.run(&format!("echo '{production}' >> saved/onceward.toml")).ok();
    terminal.start("onceward dev saved");
    terminal.hear("The service credit will really be called", 1);
    for words in ["outcome g-1 c-1 not-yet", "70 left", "emit    balances c-1", "outcome g-3 c-1 dead: overspent"] {
        terminal.hear(words, 1);
    }

    terminal.run("echo oops >> saved/src/lib.rs").ok();
    terminal.hear("The last good version goes on", 1);
    terminal.run("sed -i '$d; s/card.left - amount/card.left - amount - 1/' saved/src/lib.rs").ok();
    terminal.hear("Swapped in saved 1.0.0", 1);
    terminal
        .run("grep g-3 saved/events.jsonl | sed 's/g-3/g-4/; s/500/9/' > more; cat more >> saved/events.jsonl")
        .ok();
    terminal.hear("Sending 1 event.", 1);
    terminal.hear(r#"state   c-1 {"left":60}"#, 1);

    terminal.run("sed -i s/^emit/emits/ saved/onceward.toml").ok();
    terminal.hear("did you mean `emit`?", 1);
    terminal.run("sed -i /^emits/d saved/onceward.toml").ok();
    terminal.hear("outcome g-2 c-1 dead: emit-not-granted", 1);
}

#[test]
fn each_template_passes_its_own_tests() {
    let terminal = Terminal::new();
    for template in ["trade-state", "risk-feature", "reconcile"] {
        terminal.run(&format!("onceward new my-{template} --template {template}")).ok();
        // One is built from its project. The others have the same source as what is built already.
        let component = if template == "reconcile" {
            terminal.run("onceward build my-reconcile").ok();
            "my-reconcile.wasm".into()
        } else {
            plugin(&format!("plugins/{template}"), &[])
        };
        let test = |files| terminal.run(&format!("onceward test {} my-{template}/{files}", component.display()));
        assert_says(test("tests/*.jsonl").ok(), &["expectations met"]);
        let report = test("events.jsonl --json").json();
        assert!(report["events"].as_object().unwrap().values().all(|status| status == "applied"), "{report}");
        assert_ne!(report["states"], json!({}));
    }
}

#[test]
fn new_refuses_a_bad_name_and_overwrites_nothing() {
    let terminal = Terminal::new();
    terminal.run("mkdir taken; echo mine > taken/README.md").ok();
    assert_says(terminal.run("onceward new taken").failed(), &["exists already"]);
    assert_eq!(terminal.run("cat taken/*").ok(), "mine\n");
    for name in ["'my plugin'", "9lives", "'a\"b'"] {
        assert_says(terminal.run(&format!("onceward new {name}")).failed(), &["cannot name a plugin"]);
    }
    assert_eq!(terminal.run("ls -A").ok(), "bin\ntaken\n");
}

#[test]
fn the_demo_builds_its_plugins_from_the_sources_in_the_binary() {
    let said = Terminal::new().run("onceward demo").ok();
    assert_says(said, &["Swapping the trade plugin", "Checking the result"]);
}

#[test]
fn the_package_runs_with_no_rust() {
    let mut terminal = Terminal::new();
    let mut package = Command::new(repository().join("deploy/package"));
    let tarball = run(package.arg(onceward().get_program()).arg(terminal.home.path())).ok();
    terminal.run(&format!("tar --extract --file {}", tarball.trim())).ok();
    terminal.folder = Path::new(tarball.trim().trim_end_matches(".tar.gz")).into();
    assert_says(terminal.run("cat completions/* LICENSE-*").ok(), &["#compdef onceward", "wasmtime v", "Edenhill"]);

    // No program can be found, and nothing is cached.
    let bare = format!("env -i HOME={} PATH=/nowhere", terminal.home.path().display());
    assert_says(terminal.run(&format!("{bare} ./onceward demo")).ok(), &["Checking the result"]);

    let broker = Broker::embedded().eager();
    terminal.run(&format!("echo -e '[admin]\\nlisten = \"127.0.0.1:{}\"' >> onceward.toml", terminal.port)).ok();
    terminal.start(&format!("{bare} ONCEWARD_TOKEN={TOKEN} ONCEWARD_BROKERS={} ./onceward run", broker.address()));
    terminal.see(&format!("ONCEWARD_TOKEN={TOKEN} ./onceward status"), "risk-feature-builder");
}
