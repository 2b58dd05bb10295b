//! How a run ends, and how the SDK reads what it is given.

use super::{Subject, component};
use crate::rig::*;

pub fn each_ending_has_its_effects_or_none(language: &str) {
    let it = Subject::start(language, Store::postgres(), "");
    let end = |how: &str| Event::new("End", how, json!({"how": how}));
    assert_eq!(it.apply("End", "apply", json!({"how": "apply"})), 1);
    assert_eq!(it.apply("End", "retry-once", json!({"how": "retry-once"})), 2, "the attempt");

    let (skipped, early) = (end("skip"), end("not-yet"));
    it.pipeline.feed([&skipped, &early]);
    assert_eq!(it.ending(&skipped), "skipped");
    assert_eq!(it.pipeline.record(&early)["status"], "parked");
    it.apply("Add", "not-yet", json!({"amount": 1}));
    assert_eq!(it.ending(&early), "applied");

    assert_has(&it.kill(end("reject")), json!({"code": "asked-to", "reason": "it said so", "attempts": 1}));
    let faults = [("retry", "not now"), ("crash", "bad amount"), ("recurse", "recursion"), ("hog", "limits.memory")];
    for (how, why) in faults.into_iter().chain([("spin", "limits.time")]) {
        let letter = it.kill(end(how));
        assert_says(&letter["reason"], &[why]);
        assert_eq!(letter["attempts"], 3);
    }
    assert_eq!(it.apply("Add", "afterwards", json!({"amount": 1})), 1, "a fresh instance takes over");

    let applied = ["apply", "retry-once", "not-yet"];
    let emitted = it.pipeline.published(&it.host, &it.topic);
    assert_eq!(Vec::from_iter(distinct(&emitted).iter().map(|message| message.json()["payload"].take())), applied);
    for how in applied.into_iter().chain(["skip", "reject", "retry", "crash", "recurse", "hog", "spin"]) {
        let has_state = |key: &str| !it.pipeline.state(key).is_null();
        let effects = [has_state(how), has_state(&format!("{how}-other")), it.timers(how) == ["later"]];
        assert_eq!(effects, [applied.contains(&how); 3], "{how}");
    }
}

pub fn events_states_and_settings_are_read_or_refused_by_name(language: &str) {
    let it = Subject::start(language, Store::postgres(), "");
    let plugin = &it.host.status(&it.pipeline.name)["plugin"];
    assert_has(plugin, json!({"name": "conform", "state_version": 2}));
    assert_says(&plugin["version"], &["1.0.0+"]);

    let (unknown, newer) = (Event::new("add", "k", json!({})), Event::new("Add", "k", json!([1])).schema_version(7));
    it.pipeline.feed([&unknown, &newer]);
    assert_eq!(it.ending(&unknown), "skipped");
    assert_eq!(it.pipeline.state("k")["seen"], json!(["Add", 7, [1]]), "the fallback");
    for payload in [json!({}), json!({"amount": "1"}), json!({"amount": 1.5}), json!({"amount": true})] {
        let letter = it.kill(Event::new("Add", "k", payload));
        assert_eq!(letter["code"], "invalid-payload");
        assert_says(&letter["reason"], &["the payload of Add", "`amount`"]);
    }

    // Longer than the pieces in which JavaScript decodes it.
    it.apply("Add", "large", json!({"amount": 1, "ignored": vec![json!({"text": "é", "price": 1.5}); 1_000]}));

    money_keeps_every_digit(&it);
    states_are_upgraded_and_never_misread(&it);

    let refusal = |settings: &str| {
        let pipeline = it.pipeline.sibling(1);
        refusal(&pipeline.config(&component(language), settings))
    };
    assert_says(refusal("settings = { topic = 'a', topci = 1 }"), &["bad settings", "unknown field `topci`"]);
    assert_says(refusal("settings.topic = ''"), &["the topic is empty"]);
    assert_says(refusal("settings.topic = 'ungranted'"), &[r#"emit = ["ungranted"]"#]);
}

/// Compared as text, since this test's own JSON would round.
fn money_keeps_every_digit(it: &Subject) {
    let rest = r#"[18446744073709551615,-0.00000001,0.10,"1.5 \"é\" 🪙",{"a":123456789012345678901234567890.125}]"#;
    let amounts = [("9007199254740993", "0.30"), ("-9223372036854775808", "12345678901234567890.123456789012345678")];
    for (units, price) in amounts {
        let payload = format!(r#"{{"units":{units},"price":{price},"rest":{rest}}}"#);
        let event = Event::new("Money", "wallet", json!("PAYLOAD"));
        it.pipeline.feed([Record::new("wallet", event.body().replace(r#""PAYLOAD""#, &payload))]);
        assert_eq!(it.ending(&event), "applied");
        let emitted = it.pipeline.published(&it.host, &it.topic).pop().unwrap();
        assert_eq!(emitted.key_text(), "till");
        assert_says(String::from_utf8(emitted.value.unwrap()).unwrap(), &[&payload]);
        let states = it.pipeline.select("states", "key = 'wallet'");
        assert_says(text(&states[0]["state"]), &[&payload]);
    }
    assert_eq!(it.pipeline.state("wallet")["total"], i64::MIN + 9_007_199_254_740_993);
}

fn states_are_upgraded_and_never_misread(it: &Subject) {
    for key in ["old", "broken"] {
        it.apply("Add", key, json!({"amount": 1}));
    }
    // As an earlier version would have left them.
    it.host.terminate();
    let set = |key, version| {
        it.pipeline.store.query(&format!(
            r#"UPDATE onceward_keys SET state = '{{"hundreds":3}}', state_version = {version} WHERE key = '{key}'"#
        ))
    };
    set("old", 1);
    set("broken", 2);
    it.host.restart();

    it.apply("Add", "old", json!({"amount": 5}));
    assert_eq!(it.pipeline.state("old")["total"], 305);
    let letter = it.kill(Event::new("Add", "broken", json!({"amount": 5})));
    assert_says(&letter["reason"], &["the stored state", "missing field `total`"]);
    assert_eq!(it.pipeline.state("broken"), json!({"hundreds": 3}));
}
