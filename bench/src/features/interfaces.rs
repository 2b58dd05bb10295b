//! How long an operator waits, when the store is large.

use std::time::{Duration, Instant};

use onceward_tests::{Event, Postgres, json, plugin};

use super::Figures;
use super::rig::{PROBE, Rig, millis};
use crate::report::{grouped, median};
use crate::scaled;

/// Each with something that its output must hold. `NAME` stands for the pipeline.
const COMMANDS: &[(&str, &str)] = &[
    ("status", "NAME"),
    ("status NAME", "NAME"),
    ("trace e-7", "applied"),
    ("state NAME k-7", "count"),
    ("dlq summary NAME", "bad"),
    ("dlq list NAME", "bad"),
    ("dlq list NAME --key k-5", "bad"),
    ("dlq list NAME --event-id e-5", "bad"),
    ("dlq show NAME LETTER", "bad"),
    ("dlq replay NAME --all --dry-run", ""),
    ("dlq jobs NAME", ""),
    ("outbox list NAME", ""),
    ("operations NAME", "resume"),
    ("deployments NAME", "live"),
    ("deploy NAME COMPONENT --dry-run", ""),
    ("seek NAME --to start --dry-run", ""),
    ("pause NAME", "paused"),
    ("resume NAME", "goes on"),
    ("doctor", "store"),
];

/// The console's pages, with the routes below `/v1/pipelines` that each reads.
const PAGES: &[(&str, &[&str])] = &[
    ("overview", &[""]),
    ("pipeline and partitions", &["/NAME"]),
    ("dead letters", &["/NAME/dead-letters/summary", "/NAME/dead-letters?code=bad"]),
    ("one dead letter", &["/NAME/dead-letters/LETTER"]),
    ("deployments", &["/NAME/rollout", "/NAME/deployments"]),
    ("operations", &["/NAME/operations"]),
    ("search", &["/NAME/events/e-7", "/NAME/keys/k-7"]),
];

pub fn on_a_large_store(postgres: &Postgres) -> Figures {
    let (events, rig) = (scaled(600_000), Rig::new(postgres, &[48]).start(1, PROBE, ""));
    rig.drain([&mut (0..events).map(|number| {
        let kind = ["Count", "Count", "Count", "Count", "NotYet", "Reject"][number % 6];
        let payload = json!({"n": 1, "count": 1000, "code": "bad"});
        Event::new(kind, format!("k-{}", number % (events / 2)), payload).id(format!("e-{number}"))
    })]);
    rig.expect(events / 6, "onceward_dead_letters");

    let (host, component) = (&rig.hosts[0], plugin(PROBE, &["v2"]).display().to_string());
    let letter = rig.store.query("SELECT min(id) AS id FROM onceward_dead_letters")[0]["id"].to_string();
    let fill = |text: &str| text.replace("NAME", &rig.name).replace("LETTER", &letter).replace("COMPONENT", &component);
    let size =
        format!("A store of {} records, a sixth of them dead letters and a sixth waiting", grouped(events as f64));
    let mut figures = vec![(size + ": `/metrics`", time(|| assert_eq!(host.get("/metrics").status, 200)))];
    figures.extend(COMMANDS.iter().map(|(command, expected)| {
        let words = Vec::from_iter(command.split(' ').map(fill));
        let took = time(|| {
            let output = host.cli(&Vec::from_iter(words.iter().map(String::as_str))).ok();
            assert!(output.contains(&fill(expected)), "`onceward {command}` printed:\n{output}");
        });
        (format!("On it, `onceward {command}`"), took)
    }));
    figures.extend(PAGES.iter().map(|(page, routes)| {
        let read = |route: &&str| _ = host.get(&fill(&format!("/v1/pipelines{route}"))).ok();
        (format!("On it, the console's reads for: {page}"), time(|| routes.iter().for_each(read)))
    }));
    figures
}

/// The median of three.
fn time(work: impl Fn()) -> String {
    let seconds = median(&[(); 3], |()| {
        let began = Instant::now();
        work();
        Some(began.elapsed().as_secs_f64())
    });
    millis(Duration::from_secs_f64(seconds.expect("there are three")))
}
