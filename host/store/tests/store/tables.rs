//! Writes to the user's own tables.

use std::assert_matches;

use onceward_engine::{Batch, Cell, Comparison, Condition, Failure, Name, RowWrite, RowWrites};
use onceward_tests::{Store as Database, Value, json};

use crate::rig::Rig;

on_both!(
    every_kind_of_write_is_made_in_order,
    every_comparison_meets_its_rows,
    a_failed_guard_names_its_event_and_undoes_all,
    a_constraint_kills_its_event_alone,
    a_deferred_constraint_kills_its_event_alone,
    a_missing_table_or_column_is_an_outage_until_mended,
    hostile_names_and_values_stay_what_they_are,
);

fn cells(object: Value) -> Vec<Cell> {
    let cell = |(column, value): (&String, &Value)| (column.clone(), serde_json::from_value(value.clone()).unwrap());
    object.as_object().unwrap().iter().map(cell).collect()
}

fn when(comparison: Comparison, object: Value) -> Vec<Condition> {
    cells(object).into_iter().map(|(column, value)| Condition { column, comparison, value }).collect()
}

fn insert(row: Value) -> RowWrite {
    RowWrite::Insert { row: cells(row) }
}

fn upsert(key: Value, rest: Value) -> RowWrite {
    RowWrite::Upsert { key: cells(key), rest: cells(rest) }
}

fn withdraw(id: &str, amount: i64) -> RowWrite {
    let conditions = [when(Comparison::Equal, json!({"id": id})), when(Comparison::AtLeast, json!({"n": amount}))];
    RowWrite::Update { set: Vec::new(), add: cells(json!({"n": -amount})), conditions: conditions.concat(), expect: 1 }
}

/// Commits the writes, each as an event of its own.
fn write(rig: &mut Rig, table: &str, writes: impl IntoIterator<Item = RowWrite>) -> Result<(), Failure> {
    let event = |write| RowWrites { event: Name::parse("e"), writes: vec![(table.into(), write)] };
    rig.commit(Batch { rows: writes.into_iter().map(event).collect(), ..Batch::default() }).1
}

fn every_kind_of_write_is_made_in_order(mut rig: Rig) {
    rig.db.query(
        "CREATE TABLE t (id TEXT PRIMARY KEY, n BIGINT, x DOUBLE PRECISION, ok BOOLEAN, note TEXT DEFAULT 'none')",
    );
    let set = cells(json!({"note": "set", "ok": false}));
    let writes = [
        insert(json!({"id": "a", "n": i64::MAX, "x": 0.1, "ok": true})),
        insert(json!({"id": "b", "n": "12", "x": 2.5, "ok": null})),
        insert(json!({"id": 7})),
        upsert(json!({"id": "c"}), json!({"n": 1})),
        upsert(json!({"id": "b"}), json!({"n": 20})),
        upsert(json!({"id": "c"}), json!({"n": 2})),
        upsert(json!({"id": "a"}), json!({})),
        withdraw("b", 5),
        RowWrite::Update {
            set,
            add: cells(json!({"n": 1})),
            conditions: when(Comparison::Equal, json!({"id": "c"})),
            expect: 1,
        },
        RowWrite::Delete { conditions: when(Comparison::Equal, json!({"id": "7"})), expect: Some(1) },
        RowWrite::Delete { conditions: when(Comparison::Equal, json!({"id": "nobody"})), expect: None },
    ];
    write(&mut rig, "t", writes).unwrap();
    let expected = [
        json!({"id": "a", "n": i64::MAX, "x": 0.1, "ok": 1, "note": "none"}),
        json!({"id": "b", "n": 15, "x": 2.5, "ok": null, "note": "none"}),
        json!({"id": "c", "n": 3, "x": null, "ok": 0, "note": "set"}),
    ];
    assert_eq!(rig.db.query("SELECT * FROM t ORDER BY id"), expected);
    write(&mut rig, "t", (0..1000).map(|n| upsert(json!({"id": format!("m{}", n % 600)}), json!({"n": n})))).unwrap();
    assert_eq!(rig.db.count("t WHERE id LIKE 'm%' AND n >= 400"), 600);
}

fn every_comparison_meets_its_rows(mut rig: Rig) {
    use Comparison::{AtLeast, AtMost, Equal, Greater, Less, NotEqual};
    rig.db.query(
        "CREATE TABLE t (n INTEGER, seen INTEGER); INSERT INTO t (n) VALUES (1), (2), (10), (11), (12), (13), (NULL)",
    );
    let by_ten = [(Equal, 1), (NotEqual, 5), (Less, 2), (AtMost, 3), (Greater, 3), (AtLeast, 4)]
        .map(|(how, met)| (how, json!(10), met));
    for (comparison, value, expect) in by_ten.into_iter().chain([(Equal, json!(null), 1), (NotEqual, json!(null), 6)]) {
        let (set, conditions) = (cells(json!({"seen": 1})), when(comparison, json!({"n": value})));
        assert_eq!(write(&mut rig, "t", [RowWrite::Update { set, add: Vec::new(), conditions, expect }]), Ok(()));
    }
}

fn a_failed_guard_names_its_event_and_undoes_all(mut rig: Rig) {
    rig.db.query("CREATE TABLE t (id TEXT PRIMARY KEY, n BIGINT); INSERT INTO t VALUES ('a', 10)");
    // The deposit that follows must not hide the overdraft.
    let result = write(&mut rig, "t", [withdraw("a", 6), withdraw("a", 6), withdraw("a", -100)]);
    assert_matches!(result, Err(Failure::Refused(1, why)) if why.contains("met 0 rows, and expected 1"));
    assert_eq!(rig.column("SELECT n FROM t"), [10]);
}

/// Of 300 events that each write a row, the store must refuse `e77`.
fn assert_one_is_refused(rig: &mut Rig) {
    rig.send_many("Row", "e", 300);
    assert_eq!(rig.column("SELECT event_id FROM onceward_dead_letters"), ["e77"]);
    assert_eq!((rig.db.count("ledger"), rig.db.count("onceward_states")), (299, 299));
}

fn a_constraint_kills_its_event_alone(mut rig: Rig) {
    rig.db.query("CREATE TABLE ledger (id TEXT NOT NULL UNIQUE CHECK (id <> 'e77'))");
    assert_one_is_refused(&mut rig);
    for id in [json!("e1"), json!(null)] {
        assert_matches!(write(&mut rig, "ledger", [insert(json!({"id": id}))]), Err(Failure::Refused(0, _)));
    }
}

fn a_deferred_constraint_kills_its_event_alone(mut rig: Rig) {
    let known: Vec<_> = (0..300).filter(|n| *n != 77).map(|n| format!("('e{n}')")).collect();
    rig.db.query(&format!(
        "CREATE TABLE known (id TEXT PRIMARY KEY); INSERT INTO known VALUES {};
         CREATE TABLE ledger (id TEXT REFERENCES known DEFERRABLE INITIALLY DEFERRED)",
        known.join(", ")
    ));
    assert_one_is_refused(&mut rig);
}

fn a_missing_table_or_column_is_an_outage_until_mended(mut rig: Rig) {
    for (missing, mend) in [
        ("no table \"t\"", "CREATE TABLE t (id TEXT)"),
        ("no column \"n\"", "ALTER TABLE t ADD n BIGINT"),
        ("ON CONFLICT", "CREATE UNIQUE INDEX by_id ON t (id)"),
    ] {
        let result = write(&mut rig, "t", [upsert(json!({"id": "a"}), json!({"n": 1}))]);
        assert!(matches!(&result, Err(Failure::Outage(why)) if why.contains(missing)), "{result:?}");
        rig.db.query(mend);
    }
    write(&mut rig, "t", [upsert(json!({"id": "a"}), json!({"n": 1}))]).unwrap();
    rig.db.query("ALTER TABLE t DROP n");
    assert_matches!(write(&mut rig, "t", [withdraw("a", 1)]), Err(Failure::Outage(_)));
}

fn hostile_names_and_values_stay_what_they_are(mut rig: Rig) {
    let (name, value) = ("a\") VALUES (1); DROP TABLE input; -- $1 ?", "'); DROP TABLE input; --\\");
    rig.db.query(&format!(
        "CREATE TABLE input (c0 TEXT UNIQUE, \"select\" TEXT, \"{}\" TEXT)",
        name.replace('"', "\"\"")
    ));
    let conditions = when(Comparison::Equal, json!({name: value, "c0": "k"}));
    let update = RowWrite::Update { set: cells(json!({"select": value})), add: Vec::new(), conditions, expect: 1 };
    write(&mut rig, "input", [insert(json!({"c0": "k"})), upsert(json!({"c0": "k"}), json!({name: value})), update])
        .unwrap();

    let everything =
        RowWrite::Delete { conditions: when(Comparison::NotEqual, json!({"c0\" OR \"1": "x"})), expect: None };
    assert_matches!(write(&mut rig, "input", [everything]), Err(Failure::Outage(_)));
    assert_eq!(rig.db.query("SELECT * FROM input"), [json!({"c0": "k", "select": value, name: value})]);
}

#[test]
fn postgres_converts_values_and_refuses_those_that_do_not_fit() {
    let mut rig = Rig::on(Database::postgres());
    rig.db.query(
        "CREATE SCHEMA books; CREATE DOMAIN code AS VARCHAR(3); CREATE DOMAIN currency AS code CHECK (VALUE <> 'XXX');
         CREATE TYPE side AS ENUM ('debit', 'credit');
         CREATE TABLE books.t (short VARCHAR(3), fixed CHAR(3), currency currency, n INTEGER, sum NUMERIC(20, 2),
                               at TIMESTAMPTZ, doc JSONB, side side)",
    );
    let row = json!({"short": "abc", "fixed": "abc", "currency": "EUR", "n": 1, "sum": "12.5", "side": "debit",
                     "at": "2027-01-01T01:00:00+01:00", "doc": "{\"a\":1}"});
    write(&mut rig, "books.t", [insert(row)]).unwrap();
    assert_eq!(
        rig.db.count("books.t WHERE fixed = 'abc' AND sum = 12.5 AND at = '2027-01-01Z' AND doc->>'a' = '1'"),
        1
    );

    let unfit = [
        json!({"short": "abcd"}),
        json!({"fixed": "abcd"}),
        json!({"currency": "EURO"}),
        json!({"currency": "XXX"}),
        json!({"n": 1.5}),
        json!({"n": 1_i64 << 40}),
        json!({"at": "soon"}),
        json!({"side": "up"}),
        json!({"short": "\0"}),
    ];
    for row in unfit {
        assert!(matches!(write(&mut rig, "books.t", [insert(row.clone())]), Err(Failure::Refused(0, _))), "{row}");
    }
    rig.db.query("ALTER TABLE books.t ALTER n TYPE BIGINT");
    write(&mut rig, "books.t", [insert(json!({"n": 1_i64 << 40}))]).unwrap();
}
