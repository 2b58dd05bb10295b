//! The same plugin in Rust, Python and TypeScript.

use std::fs;
use std::time::{Duration, Instant};

use onceward_tests::{Config, Event, Host, Postgres, Workdir, json, onceward, plugin, repository, run};

use super::Figures;
use super::rig::{Rig, mib, millis, per_second};

const MOST_EVENTS: usize = 200_000;
const KEYS: usize = 5_000;
const TRAPS: usize = 200;
const GRANTS: &str = "emit = ['ended']\nsettings.topic = 'ended'";

pub fn compare(postgres: &Postgres, events: usize) -> Figures {
    let languages = [("Rust", "rust"), ("Python", "python"), ("TypeScript", "js")];
    let figures = languages.into_iter().flat_map(|(name, folder)| {
        let figures = measure(postgres, &format!("tests/plugins/conform-{folder}"), events.min(MOST_EVENTS));
        figures.map(|(what, figure)| (format!("{name}: {what}"), figure))
    });
    figures.collect()
}

fn measure(postgres: &Postgres, folder: &str, events: usize) -> [(&'static str, String); 6] {
    // Each build of an interpreted plugin has another snapshot, so the second is as new to a host as a real change.
    let (first, scratch) = (plugin(folder, &[]), Workdir::new("languages"));
    let second = scratch.path().join("second.wasm");
    run(onceward().arg("build").arg(repository().join(folder)).arg("--out").arg(&second)).ok();
    // A custom section, for the build that is the same.
    let second = [fs::read(second).expect("read the component"), vec![0, 2, 1, b'2']].concat();

    // With a cache of its own, the host gains nothing from what `build` compiled.
    let mut rig = Rig::new(postgres, &[12]);
    rig.broker = rig.broker.eager();
    let config = Config::new(&rig.broker, &rig.store).kafka("fetch.wait.max.ms", "2");
    let config = config.env("XDG_CACHE_HOME", &scratch.path().to_string_lossy());
    let more = format!("{GRANTS}\nretry = {{ attempts = 1, redrives = [] }}\nbreaker.window = {}", 10 * TRAPS);
    let config = config.pipeline(&rig.name, &[&rig.topics[0]], &first, &more);
    let cold = time(|| rig.hosts.push(Host::start(&config)));
    let host = &rig.hosts[0];
    host.terminate();
    let restart = time(|| host.restart());
    host.wait_until("the group", || host.status(&rig.name)["state"] == "running");

    let add = |number| Event::new("Add", format!("k-{}", number % KEYS), json!({"amount": 1}));
    let rate = rig.drain([&mut (0..events).map(add)]);
    let total = "SELECT sum((state::json ->> 'total')::int) AS total FROM onceward_states";
    rig.expect(1, &format!("({total}) sums WHERE total = {events}"));
    let memory = host.peak_rss();

    let hog = |number| Event::new("End", format!("hog-{number}"), json!({"how": "hog"}));
    let traps = rig.drain([&mut (0..TRAPS).map(hog)]);
    rig.expect(TRAPS, "onceward_dead_letters WHERE code = 'memory-limit'");

    let swap = time(|| _ = host.put(&rig.route("plugin"), second).ok());
    [
        ("a backlog, each event adding to its key's state", per_second(rate, "events")),
        ("the host's peak memory", mib(memory)),
        ("an event that traps twice, with its two fresh instances", millis(Duration::from_secs_f64(1.0 / traps))),
        ("a swap to a new build, from upload to live", millis(swap)),
        ("a restart, until the host is ready", millis(restart)),
        ("the first start, with an empty cache", millis(cold)),
    ]
}

fn time(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}
