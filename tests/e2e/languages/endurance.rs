//! Many events under the default limits, and a second version.

use super::{Subject, component};
use crate::rig::*;

const ROUNDS: usize = 25;
const KEYS: usize = 2_000;

pub fn one_instance_takes_50000_events_in_flat_memory(language: &str) {
    let it = Subject::start(language, Store::postgres(), "");
    let grown = || {
        let log = it.host.log();
        let last = log.lines().rev().find_map(|line| line.split_once("grown since its start bytes="));
        last.map_or(0, |(_, bytes)| bytes.parse::<u64>().unwrap())
    };
    // In KiB, after each round.
    let (guest, host): (Vec<_>, Vec<_>) = (1..=ROUNDS)
        .map(|round| {
            let payload = json!({"amount": round, "ignored": "x".repeat(200)});
            it.pipeline.feed((0..KEYS).map(|key| Event::new("Add", format!("k-{key}"), payload.clone())));
            (grown() >> 10, it.host.rss() >> 10)
        })
        .unzip();

    let states = it.pipeline.store.states(&it.pipeline.name);
    assert_eq!(states.len(), KEYS);
    assert!(states.values().all(|state| state["total"] == ROUNDS * (ROUNDS + 1) / 2));
    assert_eq!(it.pipeline.select("audit", "status <> 'applied'"), [] as [Value; 0]);
    // The host would hide a leak or a trap by making a fresh instance.
    let runs = states.values().map(|state| number(&state["seen"])).max().unwrap();
    assert!(runs >= (ROUNDS * KEYS) as i64 && !it.host.log().contains("fresh instance"), "{runs} runs");
    let second_half = |sizes: &[u64]| sizes[ROUNDS - 1].saturating_sub(sizes[ROUNDS / 2]);
    assert!(second_half(&guest) < 1 << 10, "the plugin leaks: {guest:?}");
    assert!(second_half(&host) < 24 << 10, "the host leaks: {host:?}");

    let runtimes = || it.host.log().matches("loading a language's runtime").count();
    let loaded = runtimes();
    assert_eq!(loaded > 0, language != "rust");
    it.host.put(&it.pipeline.route("plugin"), rebuilt(&component(language), b'2')).ok();
    assert_eq!(it.apply("Add", "k-0", json!({"amount": 1})), 1, "the new version's first event");
    assert_eq!(runtimes(), loaded, "it shares the runtime of the old one");
}
