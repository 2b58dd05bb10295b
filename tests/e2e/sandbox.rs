//! A plugin that goes wild harms only the event in hand.

use crate::rig::*;

#[test]
fn each_kind_of_trap_is_one_dead_letter_that_says_why_and_leaves_no_effect() {
    let pipeline = Pipeline::new(Store::postgres(), 1);
    let counted = pipeline.broker.topic("counted", 1);
    pipeline.dlq_topic();
    let limits = r#"limits = { time = "300ms", memory = "16MiB" }"#;
    let host = pipeline.start(&format!("{QUICK_RETRIES}\n{limits}\n{}", emitting(&counted)));
    let traps = [
        ("Panic", "panic", "bad amount"),
        ("Spin", "time-limit", "limits.time"),
        ("Recurse", "stack-overflow", "recursion"),
        ("Hog", "memory-limit", "limits.memory"),
    ];
    // Together these leak several times the limit, and a fresh instance cures that at no cost.
    let good: Vec<_> = (0..100).map(|n| Event::new("Leak", format!("k-{n}"), json!({"bytes": 500_000}))).collect();
    let bad = traps.map(|(kind, ..)| Event::new(kind, kind, json!({"message": "bad amount"})));
    pipeline.feed(good[..50].iter().chain(&bad).chain(&good[50..]));

    pipeline.wait_status(&host, "the four to die", |status| status["dead_letters"]["open"] == 4);
    for (letter, (kind, code, why)) in pipeline.letters().iter().zip(traps) {
        assert_has(letter, json!({"key": kind, "code": code, "attempts": 3}));
        assert_says(&letter["reason"], &[why]);
    }
    assert_counted(&pipeline, &good);
    assert_eq!(pipeline.select("audit", "key LIKE 'k-%'").len(), good.len(), "no good event spent an attempt");
    assert_eq!(pipeline.published(&host, &counted).len(), good.len());
}

#[test]
fn a_looping_plugin_stalls_neither_another_pipeline_nor_the_api() {
    let looping = Pipeline::new(Store::postgres(), 1);
    let (healthy, events) = (looping.sibling(2), counts(1_000, 9));
    // The loop outlasts the test, so whatever waited for it would never end.
    let host = Host::start(&looping.config(&probe(), r#"limits.time = "1h""#).toml(&healthy.table(&probe(), "")));
    looping.feed([count("k", 1)]);
    looping.send([Event::new("Spin", "k", json!({})), count("other", 2)]);

    for share in events.chunks(100) {
        healthy.feed(paced(share));
        assert_eq!(host.get("/v1/pipelines").ok().as_array().unwrap().len(), 2);
        host.wait_ready();
    }
    host.deploy(&healthy.name, &mended_probe()).ok();
    assert_counted(&healthy, &events);
    assert_eq!(looping.position(), 1, "the plugin is still in its loop");
}
