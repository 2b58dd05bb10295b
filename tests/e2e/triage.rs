//! Working through dead letters: finding, correcting and settling them, in bulk.

use std::fs;

use crate::access::listed;
use crate::rig::*;

fn reject(key: &str, code: &str) -> Event {
    Event::new("Reject", key, json!({"code": code, "reason": format!("because of {code}")}))
}

fn ids(pipeline: &Pipeline) -> Vec<String> {
    pipeline.letters().iter().map(|letter| letter["id"].to_string()).collect()
}

#[test]
fn dead_letters_are_grouped_filtered_and_shown_whole() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let (host, name) = (pipeline.start(r#"dlq = "off""#), &*pipeline.name);
        let long = format!("x{}", "é".repeat(5000));
        pipeline.feed([reject("a", "fraud"), reject("b", "fraud"), reject("c", "fraud")]);
        let between = from_now(0).round(jiff::Unit::Millisecond).unwrap() + jiff::SignedDuration::from_millis(1);
        wait_until("the clock to move", PATIENCE, || from_now(0) > between);
        pipeline.feed([Record::new("d", &*long).header("trace", *b"\xff"), Record::new("e", "")]);

        let groups = host.cli(&["dlq", "summary", name, "--json"]).json();
        assert_has(&groups[0], json!({"code": "fraud", "status": "open", "count": 3}));
        assert_has(&groups[1], json!({"code": "undecodable", "count": 2}));
        assert_eq!(groups[0]["example_reason"], "because of fraud");
        assert!(time(&groups[0]["last_failed_at"]) < between && between <= time(&groups[1]["first_failed_at"]));

        let keys = |query: String| listed(host.get(&pipeline.route(&format!("dead-letters?{query}"))), "key");
        assert_eq!(keys(format!("since={between}")), ["d", "e"]);
        assert_eq!(keys(format!("until={between}&topic={}", pipeline.topic)), ["a", "b", "c"]);
        assert!(keys("topic=another".into()).is_empty());
        assert_says(host.cli(&["dlq", "summary", name, "--since", "1h"]).ok(), &["fraud", "undecodable"]);
        assert_says(host.cli(&["dlq", "summary", name, "--until", "1h"]).ok(), &["No dead letters"]);
        assert_problem(&host.get(&pipeline.route("dead-letters?since=noon")), 400, "bad-time");

        let page = host.get(&pipeline.route("dead-letters?code=undecodable")).ok();
        assert_has(&page["items"][0], json!({"body": long[..4095], "body_cut": true, "body_bytes": long.len()}));
        assert_has(&page["items"][1], json!({"body": "", "body_cut": false}));
        let whole = host.cli(&["dlq", "show", name, &ids(&pipeline)[3], "--json"]).json();
        assert_has(&whole, json!({"body": long, "body_cut": false, "headers": [{"name": "trace", "value": r"\xff"}]}));
        assert_problem(&host.get(&pipeline.route("dead-letters/999")), 404, "unknown-dead-letter");
    });
}

#[test]
fn a_corrected_event_takes_effect_once_and_its_original_is_kept() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let (host, name) = (pipeline.start(r#"dlq = "off""#), &*pipeline.name);
        let wrong = ["a", "b"].map(|key| Event::new("Count", key, json!({"n": "five", "keep": 1})));
        let big = r#""keep":123456789012345678901234567890.10"#;
        let sent = wrong.each_ref().map(|event| Record::new(&*event.key, event.body().replace(r#""keep":1"#, big)));
        let (rebuilt, known) = (count("c", 7), count("d", 9));
        let junk = [Record::new("c", "cut sho"), Record::new("d", "also cut")];
        pipeline.feed(sent.iter().chain(&junk).cloned().chain([known.record()]));
        let (ids, originals) = (ids(&pipeline), column(&pipeline.letters(), "body"));

        let replay = |choice| host.post(&pipeline.route("dead-letters/replay"), choice);
        let five = json!({"payload": {"n": 5}});
        for (choice, why) in [
            (json!({"all": true, "patch": five}), "not JSON"),
            (json!({"all": true, "patch": five, "dry_run": true}), "not JSON"),
            (json!({"key": "a", "patch": {"eventId": "fresh"}}), "must keep its event id"),
            (json!({"key": "a", "patch": {"eventType": null}}), "no eventType"),
        ] {
            assert_says(assert_problem(&replay(choice), 400, "bad-value"), &[why, "nothing was queued"]);
        }
        assert_problem(&replay(json!({"all": true, "body": "{}"})), 400, "bad-correction");
        assert_eq!(pipeline.select("operations", "action = 'replay'").len(), 0);

        host.cli(&["dlq", "replay", name, "--code", "invalid-payload", "--patch", &five.to_string()]).ok();
        for (id, event) in ids[2..].iter().zip([&rebuilt, &known]) {
            fs::write(host.folder().join("event.json"), event.body()).unwrap();
            host.cli(&["dlq", "replay", name, id, "--body", "event.json"]).ok();
        }
        pipeline.wait_applied(4);
        host.restart();
        pipeline.feed(sent.into_iter().chain([rebuilt.record()]));

        assert_counted(&pipeline, &[count("a", 5), count("b", 5), rebuilt, known]);
        assert_eq!(pipeline.audit(&wrong[0]), ["dead", "applied", "duplicate"]);
        assert_eq!(column(&pipeline.letters(), "status"), ["resolved"; 4]);
        assert_eq!(column(&pipeline.letters(), "body"), originals);
        assert_says(host.cli(&["dlq", "show", name, &ids[0]]).ok(), &["five", &format!(r#"{{{big},"n":5}}"#)]);
    });
}

#[test]
fn correcting_or_resolving_a_letter_that_holds_its_key_frees_the_key() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let (host, name) = (pipeline.start(QUICK_RETRIES), &*pipeline.name);
        let [mended, settled] = ["a", "b"].map(|key| Event::new("Retry", key, json!({"times": 99, "n": 1})));
        let behind = [count("a", 2), count("b", 2)];
        pipeline.feed([&mended, &settled].into_iter().chain(&behind));
        [&mended, &settled].into_iter().for_each(|event| pipeline.wait_record(event, "dead"));

        assert_says(host.cli(&["dlq", "resolve", name, "--all", "--dry-run"]).ok(), &["Would resolve 2"]);
        host.cli(&["dlq", "replay", name, "--key", "a", "--patch", r#"{"payload":{"times":0}}"#]).ok();
        host.cli(&["dlq", "resolve", name, "--key", "b", "--reason", "paid by hand"]).ok();
        pipeline.wait_applied(3);
        pipeline.feed([&mended, &settled]);
        assert_counted(&pipeline, [&mended].into_iter().chain(&behind));
        assert_eq!(column(&pipeline.letters(), "status"), ["resolved"; 2]);
        assert_eq!(pipeline.record(&settled)["status"], "discarded");
        assert_eq!(column(&pipeline.select("operations", "action = 'resolve'"), "reason"), ["paid by hand"]);
    });
}

#[test]
fn a_job_keeps_to_its_rate_across_a_restart_and_can_be_cancelled() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let (host, name) = (pipeline.start(r#"dlq = "off""#), &*pipeline.name);
        pipeline.feed((0..1010).map(|n| reject("k", if n < 10 { "few" } else { "many" })));

        let began = from_now(0);
        let paced = host.cli(&["dlq", "discard", name, "--code", "few", "--rate", "5"]);
        assert_says(&paced.stderr, &["Done", "1000 open"]);
        let done = pipeline.select("records", "status = 'discarded' ORDER BY kafka_offset");
        assert_eq!(done.len(), 10);
        assert!(time(&done[9]["processed_at"]).duration_since(began).as_millis() >= 1790);

        let slow = host.cli(&["dlq", "discard", name, "--all", "--rate", "1", "--no-wait", "--json"]).json();
        host.restart();
        assert_says(host.cli(&["dlq", "jobs", name]).ok(), &[text(&slow["job"]), "discard"]);
        let dropped = host.cli(&["dlq", "cancel", name, text(&slow["job"]), "--json"]).json();
        assert_eq!(dropped["count"], pipeline.select("dead_letters", "status = 'open'").len());
        assert_says(host.cli(&["dlq", "jobs", name]).ok(), &["No jobs"]);
        assert_eq!(
            host.cli(&["dlq", "replay", name, "--all", "--dry-run", "--json"]).json()["queued"],
            dropped["count"]
        );
    });
}

#[test]
fn any_key_id_or_value_can_be_reached_and_stays_text() {
    const HOSTILE: &str = "<b>\u{1b}[2J\u{9b}31m\u{202e}\u{7f}\r";
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let (host, name) = (pipeline.start(""), &*pipeline.name);
    let odd = ["", ".", "..", "a/../b", "/a//", "a%2Fb?c#d", "a\tb\n", "ab", HOSTILE];
    let id = |key: &str| if key.is_empty() { "of-the-empty-key" } else { key }.to_owned();
    pipeline.feed(odd.map(|key| count(key, 1).id(id(key))));
    for key in odd {
        assert_eq!(host.cli(&["state", name, key, "--json"]).json()["key"], key);
        assert_eq!(host.cli(&["trace", &id(key), "--json"]).json()[name]["key"], key);
    }
    let values = ["..", r"\x2e", "a/b"];
    values.iter().for_each(|value| _ = host.cli(&["lists", "add", "l", value]).ok());
    assert_eq!(host.get("/v1/lists/l").ok()["items"], json!(values));

    let rejected = Event::new("Reject", HOSTILE, json!({"code": HOSTILE, "reason": HOSTILE}));
    pipeline.feed([rejected.record().header(HOSTILE, HOSTILE), Record::new(HOSTILE, HOSTILE)]);
    let (ids, acts) = (ids(&pipeline), |c: char| HOSTILE.contains(c) && !c.is_ascii_graphic());
    for command in [&["summary", name][..], &["list", name], &["show", name, &ids[0]], &["show", name, &ids[1]]] {
        for format in [&[][..], &["--json"]] {
            let said = host.cli(&[&["dlq"], command, format].concat()).ok();
            assert!(said.contains("<b>") && !said.contains(acts), "{said:?}");
        }
    }
    assert_eq!(host.cli(&["dlq", "show", name, &ids[1], "--json"]).json()["body"], HOSTILE);
}
