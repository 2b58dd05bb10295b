//! Each statement of the lane and the relay reaches its rows through the right index, whatever the planner knew.

use std::{collections::BTreeSet, fs::File};

use onceward_engine::{Action, Index, Name, Reader, Stream};
use onceward_runtime::{Outbox, Store as _};
use onceward_store::Selection;
use onceward_tests::{Postgres, Store as Database, Value, Workdir};
use tracing_subscriber::EnvFilter;

use crate::rig::{Rig, operator};

/// A table, a column, and the index that may be searched when that column is among the conditions.
const WAYS: &[(&str, &str, &str)] = &[
    ("events", "event_id", "pkey"),
    ("business_keys", "business_key", "pkey"),
    ("keys", "key", "pkey"),
    ("items", "seq", "pipeline_key_seq_key"),
    ("items", "id", "pkey"),
    ("items", "waits_for", "waiting"),
    ("hints", "clock", "due"),
    ("hints", "id", "pkey"),
    ("commands", "source", "by_source"),
    ("commands", "id", "pkey"),
    ("outbox", "stream", "unsent"),
    ("outbox", "id", "pkey"),
];

/// Runs every statement that a lane or a relay has.
fn exercise(rig: &mut Rig) {
    let names = [Name::parse("a"), Name::parse("b")];
    rig.lane.adopt(&rig.claims[1..]).unwrap();
    for kind in ["Emit", "Timer", "Flaky", "Reject"] {
        rig.send_many(kind, &format!("new-{kind}"), 2);
    }
    rig.lane.digests(Index::EventIds, &names).unwrap();
    rig.lane.digests(Index::BusinessKeys, &names).unwrap();
    let rejected = Selection { event_id: Some("new-Reject0".into()), ..Selection::default() };
    rig.pipeline.command(Action::Discard, &rejected, &operator()).unwrap();
    rig.lane.agenda(&rig.sources()).unwrap();
    rig.forget();
    rig.now += 10_000;
    rig.attend();

    let mut outbox = rig.pipeline.outbox(Stream::Emits);
    let ids: Vec<_> = outbox.pending(1000, &[]).unwrap().iter().map(|row| row.id).collect();
    outbox.lease(1, 0, 1).unwrap();
    outbox.mark(&ids, 1, 1).unwrap();
    outbox.set_aside(ids[0], "too large").unwrap();
    outbox.delete(&ids).unwrap();
    outbox.delete_send(1).unwrap();
}

/// Fills the tables, for the most part from another pipeline.
fn grow(rig: &mut Rig) {
    let mut other = rig.beside("q", &[0]);
    for kind in ["Emit", "Early", "Reject"] {
        other.send_many(kind, kind, 2000);
        rig.send_many(kind, kind, 500);
    }
    other.pipeline.command(Action::Replay, &Selection::default(), &operator()).unwrap();
}

/// Whether the conditions name that very column.
fn mentions(conditions: &str, column: &str) -> bool {
    conditions.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == column)
}

fn scans<'a>(node: &'a Value, found: &mut Vec<&'a Value>) {
    if node["Relation Name"].is_string() && node["Node Type"] != "ModifyTable" {
        found.push(node);
    }
    node["Plans"].as_array().into_iter().flatten().for_each(|child| scans(child, found));
}

#[test]
fn postgres_uses_its_indexes() {
    let server = Postgres::start();
    for setting in [
        "session_preload_libraries = auto_explain",
        "auto_explain.log_min_duration = 0",
        "auto_explain.log_format = json",
    ] {
        server.execute(&format!("ALTER ROLE onceward SET {setting}"));
    }
    for (tables, is_large, is_analysed) in
        [("new", false, false), ("empty", false, true), ("grown", true, false), ("large", true, true)]
    {
        let mut rig = Rig::on(Database::on(&server));
        if is_large {
            grow(&mut rig);
        }
        if is_analysed {
            rig.db.query("VACUUM ANALYZE");
        }
        let before = server.log().len();
        exercise(&mut rig);

        let (log, mut used) = (server.log(), BTreeSet::new());
        for entry in log[before..].split("plan:\n").skip(1) {
            let explained: Value = serde_json::Deserializer::from_str(entry).into_iter().next().unwrap().unwrap();
            let statement = explained["Query Text"].as_str().unwrap();
            let mut found = Vec::new();
            scans(&explained["Plan"], &mut found);
            for scan in found.into_iter().filter(|_| !is_an_operators(statement)) {
                let ways: Vec<_> =
                    WAYS.iter().filter(|(table, ..)| scan["Relation Name"] == format!("onceward_{table}")).collect();
                let way = ways.iter().find(|(table, column, index)| {
                    scan["Index Name"] == format!("onceward_{table}_{index}")
                        && mentions(scan["Index Cond"].as_str().unwrap_or_default(), column)
                });
                assert!(ways.is_empty() || way.is_some(), "on {tables} tables: {statement}\n{scan:#}");
                used.extend(way.copied());
            }
        }
        assert_eq!(used, WAYS.iter().collect(), "on {tables} tables");
    }
}

fn is_an_operators(statement: &str) -> bool {
    statement.contains("i.standing IN")
}

#[test]
fn sqlite_uses_its_indexes() {
    let folder = Workdir::new("statements");
    let log = folder.path().join("log");
    let mut rig = Rig::on(Database::sqlite());
    let filter = EnvFilter::new("onceward_store=trace");
    tracing_subscriber::fmt().json().with_env_filter(filter).with_writer(File::create(&log).unwrap()).init();
    exercise(&mut rig);
    let entries = folder.log();
    let entries = entries.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let ours = entries.filter(|entry| entry["fields"]["store"] == rig.pipeline.store().location());
    let mut statements: BTreeSet<_> =
        ours.map(|entry| entry["fields"]["statement"].as_str().unwrap().to_owned()).collect();
    statements.retain(|statement| statement.contains("onceward_") && !is_an_operators(statement));
    assert!(statements.len() > 25);

    for is_large in [false, true] {
        if is_large {
            grow(&mut rig);
        }
        for statement in &statements {
            for step in rig.db.query(&format!("EXPLAIN QUERY PLAN {statement}")) {
                let step = step["detail"].as_str().unwrap();
                let is_right = match step.split_once(' ') {
                    Some(("SCAN", what)) => {
                        ["input", "c", "waiting"].contains(&what)
                            || what.contains("CONSTANT ROW")
                            || what.contains("VALUES")
                    }
                    Some(("SEARCH", how)) => {
                        let conditions = how.split_once('(').map_or("", |(_, conditions)| conditions);
                        let columns = WAYS.iter().map(|(_, column, _)| *column).chain(["rowid"]);
                        !how.contains("AUTOMATIC") && columns.into_iter().any(|column| mentions(conditions, column))
                    }
                    _ => !step.contains("TEMP B-TREE") || statement.contains("onceward_commands"),
                };
                assert!(is_right, "{statement}\n{step}");
            }
        }
    }
}
