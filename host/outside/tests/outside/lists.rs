//! Lists are exact, and a change is in force at once on its host and within a second on the others.

use std::{
    assert_matches,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use onceward_engine::{Answer, Failure, Shelf};
use onceward_store::{Error, Store};
use onceward_tests::{PATIENCE, Postgres, Proxy, Store as Database, Valkey, json, wait_until};

use crate::rig::{Host, listed, operator};

fn on_both(test: impl Fn(&Database, Host)) {
    for db in Database::both() {
        test(&db, Host::new(&Store::open(db.url()).unwrap(), None));
    }
}

/// Waits for the host to say so of the value. It may say otherwise for a second after the change, and no longer.
fn assert_in_force(host: &Host, value: &str, is_listed: bool) {
    let changed = Instant::now();
    wait_until("the change to be in force", PATIENCE, || {
        let (is_due, is_right) = (changed.elapsed() > Duration::from_secs(1), host.has(value) == is_listed);
        assert!(is_right || !is_due, "a second has passed");
        is_right
    });
}

fn wait_for_filter(host: &Host) {
    let is_ruled_out = |n| host.facts.peek(&listed(&format!("stranger-{n}"))).is_some();
    wait_until("the filter to answer", PATIENCE, || (0..10).any(is_ruled_out));
}

#[test]
fn a_change_is_in_force_on_return_and_is_logged() {
    on_both(|db, host| {
        let lists = &host.lists;
        assert!(!host.has("a") && lists.names().unwrap().is_empty());
        for round in 0..20 {
            let value = format!("v{round}");
            assert!(lists.add("blocked", &value, &operator()).unwrap() && host.has(&value));
            assert!(!lists.add("blocked", &value, &operator()).unwrap());
        }
        assert!(lists.remove("blocked", "v3", &operator()).unwrap() && !host.has("v3"));
        assert!(
            !lists.remove("blocked", "v3", &operator()).unwrap() && !lists.remove("typo", "v", &operator()).unwrap()
        );
        lists.add("other", "x", &operator()).unwrap();
        assert!(!host.has("x") && lists.contains("other", "x").unwrap() && !lists.contains("blocked", "v3").unwrap());
        assert_eq!(
            json!(lists.names().unwrap()),
            json!([{"name": "blocked", "entries": 19}, {"name": "other", "entries": 1}])
        );

        assert_eq!(lists.replace("blocked", "new", &operator()).unwrap(), 1);
        assert!(host.has("new") && !host.has("v1"));
        let log = db.query(
            "SELECT action, count(*) AS n FROM onceward_operations WHERE actor = 'ana' AND reason = 'fraud'
             AND detail LIKE '%\"list\":\"blocked\"%' GROUP BY action ORDER BY action",
        );
        let expected = [("list-add", 20), ("list-remove", 1), ("list-replace", 1)];
        assert_eq!(log, expected.map(|(action, n)| json!({"action": action, "n": n})));
    });
}

#[test]
fn text_is_read_as_people_save_it_and_what_cannot_be_a_value_is_refused() {
    on_both(|_, host| {
        let lists = &host.lists;
        let text = "\u{feff}b\r\n\r\n  a b \t\r\n007\né'\\\rB\n\nb";
        assert_eq!(lists.replace("blocked", text, &operator()).unwrap(), 5);
        assert_eq!(lists.entries("blocked", "", 3).unwrap(), ["007", "B", "a b"]);
        assert_eq!(lists.entries("blocked", "a b", 3).unwrap(), ["b", "é'\\"]);

        let long = "x".repeat(1025);
        for value in ["", " a", "a\nb", "a\0", &long] {
            assert_matches!(lists.add("blocked", value, &operator()), Err(Error::Data(_)));
            assert!(!lists.contains("blocked", value).unwrap() && !host.has(value));
        }
        let refusal = lists.replace("blocked", &format!("a\r\n\r\n{long}"), &operator()).unwrap_err();
        assert_eq!(refusal.to_string(), "line 3 has more than 1024 bytes");
        assert!(host.has("007") && !host.has("7"));
        assert_eq!(lists.replace("blocked", "\n", &operator()).unwrap(), 0);
        assert!(!host.has("007"));
    });
}

#[test]
fn another_host_follows_within_a_second() {
    let valkey = Valkey::start();
    for (db, valkey) in [(Database::postgres(), Some(&valkey)), (Database::sqlite(), None)] {
        let store = Store::open(db.url()).unwrap();
        let (asked, other) = (Host::new(&store, valkey), Host::new(&store, valkey));
        for _ in 0..2 {
            asked.lists.add("blocked", "a", &operator()).unwrap();
            assert!(asked.has("a"));
            assert_in_force(&other, "a", true);
            wait_for_filter(&other);
            asked.lists.remove("blocked", "a", &operator()).unwrap();
            assert!(!asked.has("a"));
            assert_in_force(&other, "a", false);
        }
        asked.lists.replace("blocked", "b", &operator()).unwrap();
        assert_in_force(&other, "b", true);
    }
}

#[test]
fn a_value_that_stays_is_listed_through_every_reload() {
    on_both(|_, host| {
        let other = Host::new(&host.store, None);
        let text = |round| (0..30_000).map(|n| format!("{round}-{n}\n")).collect::<String>() + "stays";
        host.lists.replace("blocked", &text(0), &operator()).unwrap();
        assert_in_force(&other, "stays", true);
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                wait_until("the reloads to end", PATIENCE, || {
                    assert!(host.has("stays") && other.has("stays"));
                    is_done.load(Relaxed)
                });
            });
            for round in 1..4 {
                host.lists.replace("blocked", &text(round), &operator()).unwrap();
                host.lists.add("blocked", &format!("late-{round}"), &operator()).unwrap();
                assert_in_force(&other, &format!("late-{round}"), true);
                wait_for_filter(&other);
                assert!(other.has(&format!("late-{round}")) && other.has(&format!("{round}-29999")));
            }
            is_done.store(true, Relaxed);
        });
    });
}

#[test]
fn a_million_entries_take_a_few_mib_and_an_add_does_not_load_them_again() {
    let db = Database::postgres();
    let store = Store::open(db.url()).unwrap();
    let text: String = (0..1_000_000).map(|n| format!("device-{n}\n")).collect();
    assert_eq!(store.lists().replace("blocked", &text, &operator()).unwrap(), 1_000_000);
    let host = Host::new(&store, None);
    assert!((1 << 20..3 << 20).contains(&host.lists.filter_bytes()));

    let questions: Vec<_> = (0..2_000_000).step_by(97).map(|n| (n, listed(&format!("device-{n}")))).collect();
    let (numbers, questions): (Vec<_>, Vec<_>) = questions.into_iter().unzip();
    let expected: Vec<_> = numbers.iter().map(|n| Answer::Listed(*n < 1_000_000)).collect();
    assert!(host.facts.fetch(&questions).unwrap() == expected);
    let strangers = &questions[11_000..];
    let maybes = || strangers.iter().filter(|question| host.facts.peek(question).is_none()).count();
    wait_until("the filter to rule out all but a few", PATIENCE, || maybes() < strangers.len() / 200);

    // No reload could end while the entries are locked.
    store.lists().add("blocked", "one more", &operator()).unwrap();
    let mut holder = db.connect();
    holder.query("BEGIN; LOCK onceward_list_entries").unwrap();
    wait_until("the filter to have the value", PATIENCE, || {
        host.facts.peek(&listed("one more")).is_none() && maybes() < strangers.len() / 200
    });
}

#[test]
fn a_filter_that_may_be_stale_stops_answering() {
    let (db, proxy) = (Database::postgres(), Proxy::to(Postgres::shared().address()));
    let (cut_off, other) = (Store::open(&proxy.reroute(db.url())).unwrap(), Store::open(db.url()).unwrap());
    let host = Host::new(&cut_off, None);
    wait_for_filter(&host);
    proxy.silence();
    other.lists().add("blocked", "a", &operator()).unwrap();
    let changed = Instant::now();
    wait_until("the filter to lapse", PATIENCE, || {
        let (is_due, has_lapsed) =
            (changed.elapsed() > Duration::from_secs(1), host.facts.peek(&listed("a")).is_none());
        assert!(has_lapsed || !is_due, "a second has passed");
        has_lapsed
    });
    assert_matches!(host.ask(listed("a")), Err(Failure::Outage(why)) if why.contains("\"blocked\""));
    proxy.resume();
    wait_for_filter(&host);
    assert!(host.has("a"));
}

#[test]
fn a_restored_backup_that_reuses_versions_is_noticed() {
    let (db, valkey) = (Database::postgres(), Valkey::start());
    let store = Store::open(db.url()).unwrap();
    store.lists().add("blocked", "first", &operator()).unwrap();
    store.lists().add("blocked", "lost", &operator()).unwrap();
    let host = Host::new(&store, Some(&valkey));
    assert!(host.has("lost"));
    // As if the second change had been another one.
    db.query(
        "UPDATE onceward_list_entries SET value = 'instead' WHERE value = 'lost'; UPDATE onceward_lists SET stamp = 7;
         UPDATE onceward_list_changes SET stamp = 7, added = 'instead' WHERE version = 2",
    );
    assert_in_force(&host, "lost", false);
    wait_for_filter(&host);
    assert!(host.has("instead"));
}
