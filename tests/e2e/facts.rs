//! Lists, the filter and lookups.

use std::fs;

use crate::rig::*;

/// Has the probe run one event on a key of its own, and gives the state that it left.
#[track_caller]
fn ask(pipeline: &Pipeline, kind: &str, payload: Value) -> Value {
    let event = Event::new(kind, unique("key"), payload);
    pipeline.feed([&event]);
    pipeline.wait_record(&event, "applied");
    pipeline.state(&event.key)
}

#[test]
fn a_list_is_in_force_on_the_host_that_was_asked_and_soon_on_another() {
    let near = Pipeline::new(Store::postgres(), 1);
    let far = near.sibling(1);
    let (asked, _other) = (near.start(r#"lists = ["blocked"]"#), far.start(r#"lists = ["blocked"]"#));
    let listed =
        |pipeline, value| ask(pipeline, "Listed", json!({"list": "blocked", "value": value}))["listed"] == true;
    let check = |value, is_listed| {
        assert_eq!(listed(&near, value), is_listed, "{value}");
        wait_until("the other host to follow", PATIENCE, || listed(&far, value) == is_listed);
    };
    check("a/b c", false);
    asked.put("/v1/lists/blocked/entries/a%2Fb%20c", "").ok();
    check("a/b c", true);
    asked.cli(&["lists", "remove", "blocked", "a/b c"]).ok();
    check("a/b c", false);

    asked.put("/v1/lists/blocked", "one\r\ntwo\n").ok();
    check("one", true);
    fs::write(asked.folder().join("list.txt"), "two\nthree\n").unwrap();
    assert_says(asked.cli(&["lists", "replace", "blocked", "list.txt"]).ok(), &["2 values"]);
    check("one", false);
    check("three", true);

    fs::write(asked.folder().join("list.txt"), "\r\n").unwrap();
    assert_says(asked.cli(&["lists", "replace", "blocked", "list.txt"]).failed(), &["no values", "--empty"]);
    asked.delete("/v1/lists/blocked/entries/two").ok();
    asked.cli(&["lists", "add", "blocked", "four"]).ok();
    assert_eq!(asked.cli(&["lists", "show", "blocked"]).ok(), "four\nthree\n");
}

#[test]
fn the_filter_drops_listed_events_and_audits_each() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let host = pipeline.start(r#"filter = [{ field = "/payload/user", list = "test-users" }]"#);
        host.put("/v1/lists/test-users", "tester\n42\n").ok();
        let by = |user| Event::new("Count", "k", json!({"user": user, "n": 1}));
        let (dropped, kept) =
            ([by(json!("tester")), by(json!(42))], [by(json!("alice")), count("k", 2).at(from_now(600))]);
        pipeline.feed(dropped.iter().chain(&kept));
        dropped.iter().for_each(|event| assert_eq!(pipeline.audit(event), ["filtered"]));

        host.delete("/v1/lists/test-users/entries/tester").ok();
        let afterwards = by(json!("tester"));
        pipeline.feed([&dropped[0], &afterwards]);
        assert_counted(&pipeline, kept.iter().chain([&afterwards]));
        assert_eq!(pipeline.metric(&host, "future_dated_events_total", ""), 1.0);
    });
}

#[test]
fn lookups_give_the_same_answers_with_redis_up_flushed_and_down() {
    on_both_stores(|store| {
        let (pipeline, valkey) = (Pipeline::new(store, 1), Valkey::start());
        pipeline.store.query("CREATE TABLE limits (name TEXT, most BIGINT); INSERT INTO limits VALUES ('o''hara', 1)");
        let lookup = r#"lookups.limit = { query = "SELECT most FROM limits WHERE name = $1", local_ttl = "0s" }"#;
        let _host = Host::start(&pipeline.config(&probe(), lookup).toml(&format!("[redis]\nurl = {:?}", valkey.url())));
        let rows = |name, max_age_ms: Option<u32>| {
            ask(&pipeline, "Lookup", json!({"name": "limit", "arguments": [name], "maxAgeMs": max_age_ms}))["rows"]
                .take()
        };
        let set = |most: u32| pipeline.store.query(&format!("UPDATE limits SET most = {most}"));
        assert_eq!(rows("o'hara", None), json!([{"most": 1}]));
        assert_eq!(rows("x' OR '1' = '1", None), json!([]));
        assert_eq!(valkey.keys(), 2);

        set(2);
        assert_eq!(rows("o'hara", None), json!([{"most": 1}]), "Redis has the answer");
        assert_eq!(rows("o'hara", Some(0)), json!([{"most": 2}]), "a call can ask for a fresher one");
        set(3);
        valkey.flush();
        assert_eq!(rows("o'hara", None), json!([{"most": 3}]));
        set(4);
        valkey.kill();
        assert_eq!(rows("o'hara", None), json!([{"most": 4}]));
        assert_eq!(pipeline.select("audit", "status <> 'applied'"), [] as [Value; 0]);
    });
}

#[test]
fn a_crowd_of_events_that_wake_together_each_get_their_answer() {
    const EVENTS: usize = 15_000;
    let pipeline = Pipeline::new(Store::postgres(), 2);
    let host = pipeline.start("lists = ['all']\ndelay = '/payload/at'");
    host.put("/v1/lists/all", (0..EVENTS).map(|number| format!("v-{number}\n")).collect::<String>()).ok();
    let at = from_now(4).as_millisecond();
    let listed = |number| json!({"list": "all", "value": format!("v-{number}"), "at": at});
    pipeline.send((0..EVENTS).map(|number| Event::new("Listed", format!("k-{number}"), listed(number))));
    pipeline.wait_applied(EVENTS);
    pipeline.assert_no_letters();
}
