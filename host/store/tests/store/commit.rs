//! A commit is whole or not at all, and users see it alike in both stores.

use std::assert_matches;

use onceward_engine::{Failure, Header, Index, Message, Name, Reader, Stream};
use onceward_runtime::{Origin, Outbox, Stop, Store as _};
use onceward_store::Selection;
use onceward_tests::{PATIENCE, Store as Database, Value, json, wait_until};

use crate::rig::{Rig, partition};

on_both!(
    batches_of_every_size_are_stored_whole,
    odd_bytes_come_back_as_they_were,
    a_lost_claim_fails_the_whole_commit,
    a_changed_key_fails_the_whole_commit,
    a_known_id_or_business_key_fails_the_whole_commit,
    a_claim_returns_what_its_last_owner_stored,
    pipelines_do_not_see_each_other,
    what_was_read_ahead_serves_once_and_only_until_a_commit,
);

const VIEWS: [&str; 6] = ["records", "audit", "states", "dead_letters", "progress", "operations"];

/// All that a commit could have changed.
fn contents(rig: &Rig) -> Vec<Vec<Value>> {
    let tables = ["events", "business_keys", "attempts", "keys", "items", "hints", "outbox", "sources"];
    tables.map(|table| rig.db.query(&format!("SELECT * FROM onceward_{table}"))).into()
}

/// Commits events with every kind of effect, which must fail for that reason and leave nothing behind.
fn assert_fails(rig: &mut Rig, mut inputs: Vec<onceward_engine::Input>, rival: impl FnOnce(), why: Failure) {
    for kind in ["Emit", "Timer", "Reject", "Flaky"] {
        let name = format!("{kind}-{}", fastrand::u64(..));
        inputs.push(rig.event(kind, &name, &name));
    }
    let batch = rig.seal(inputs);
    rival();
    let before = contents(rig);
    assert_eq!(rig.commit(batch).1, Err(why));
    assert!(contents(rig) == before);
}

fn batches_of_every_size_are_stored_whole(mut rig: Rig) {
    let mut total = 0;
    for size in [1, 5, 199, 200, 2001] {
        for kind in ["Emit", "Reject", "Timer"] {
            rig.send_many(kind, &format!("{kind}-{size}-"), size);
        }
        rig.forget();
        let again = (0..size).map(|n| rig.event("Count", &format!("again-{size}-{n}"), &format!("Emit-{size}-{n}")));
        let again = again.collect();
        rig.run(again);
        total += size;
        assert_eq!(rig.db.count("onceward_records WHERE status = 'applied'"), 3 * total);
        assert_eq!(rig.db.count("onceward_states WHERE state = '2'"), total);
        assert_eq!(rig.db.count("onceward_dead_letters"), total);
        assert_eq!(rig.pipeline.overview().unwrap().unsent, 2 * total as i64);
        assert_eq!(rig.db.position("p", "events"), 4 * total as i64);
    }
}

fn odd_bytes_come_back_as_they_were(mut rig: Rig) {
    let longest: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(Name::MAX).collect();
    let odd: [&[u8]; 9] =
        [b"\0", b"\xff\xfe", b"\\x00", b"\\-1", b"'\";--", b"{a,\"b\"}\t\n\\N", b"007", "é😀".as_bytes(), &longest];
    // Once in a few rows, and once in enough for a COPY.
    for rounds in [1, 25] {
        let mut sent = Vec::new();
        for (round, bytes) in (0..rounds).flat_map(|round| odd.map(|bytes| (round, bytes))) {
            let id = format!("{:.100}/{rounds}/{round}", String::from_utf8_lossy(bytes));
            let headers = vec![
                Header { name: bytes.into(), value: None },
                Header { name: Vec::new(), value: Some(Vec::new()) },
                Header::new("twice", bytes),
                Header::new("twice", "more"),
            ];
            let message =
                Message { key: Some(bytes.to_vec().into()), headers, ..rig.message("Early", &id, "", json!({})) };
            let body = if round % 2 == 0 { bytes.to_vec() } else { Vec::new() };
            let junk = Message {
                body: Some(body.into()),
                offset: rig.message("", "", "", json!({})).offset,
                ..message.clone()
            };
            sent.push((Name::from_bytes(id.as_bytes()), message, junk));
        }
        rig.run(
            sent.iter()
                .flat_map(|(_, message, junk)| [message, junk])
                .map(|message| rig.input(message.clone()))
                .collect(),
        );

        let ids: Vec<_> = sent.iter().map(|(id, ..)| id.clone()).collect();
        assert_eq!(rig.lane.digests(Index::EventIds, &ids).unwrap().len(), sent.len());
        let items = rig.lane.pages(&odd.map(|bytes| (Name::from_bytes(bytes), 0..i64::MAX)), 100).unwrap();
        let mut outbox = rig.pipeline.outbox(Stream::DeadLetters);
        let copies = outbox.pending(1000, &[]).unwrap();
        for (id, message, junk) in &sent {
            let stored = &items.iter().find(|item| item.event.id == *id).unwrap().event.message;
            assert_eq!((&stored.key, &stored.headers, &stored.body), (&message.key, &message.headers, &message.body));
            let mut copies = copies.iter().map(|copy| &copy.message);
            assert!(
                copies
                    .any(|copy| (&copy.key, &copy.body, &copy.headers[..4])
                        == (&junk.key, &junk.body, &junk.headers[..]))
            );
        }
    }
    let by_key = Selection { key: Some("\\xfffe".into()), ..Selection::default() };
    let letters = rig.pipeline.dead_letters(&by_key, 0, 100).unwrap();
    assert_eq!((letters.len(), letters[0].body.body_base64.as_deref()), (26, Some("//4=")));
}

fn a_lost_claim_fails_the_whole_commit(mut rig: Rig) {
    let mut next = rig.beside("p", &[2]);
    assert_fails(&mut rig, Vec::new(), || next.claim(&[0]), Failure::Fenced);
    assert_eq!(rig.lane.adopt(&rig.claims), Err(Failure::Fenced));
    assert_eq!(rig.lane.set_stopped(&rig.claims[0], None), Err(Failure::Fenced));

    let inputs = rig.reset(&Failure::Fenced);
    rig.claim(&[0]);
    rig.run(inputs);
    assert_eq!(rig.db.count("onceward_records"), 4);
}

fn a_changed_key_fails_the_whole_commit(mut rig: Rig) {
    let mut other = rig.beside("p", &[2]);
    // First the key is taken to be absent, and then to have its old version.
    for round in 1..=2 {
        let ours = rig.event("Count", &format!("ours-{round}"), "shared");
        assert_fails(
            &mut rig,
            vec![ours],
            || other.send(&[("Count", &format!("theirs-{round}"), "shared")]),
            Failure::Conflict,
        );
        let inputs = rig.reset(&Failure::Conflict);
        rig.run(inputs);
        assert_eq!(rig.count("shared"), Some(2 * round));
    }
}

fn a_known_id_or_business_key_fails_the_whole_commit(rig: Rig) {
    let mut other = rig.beside("p", &[2]);
    // The larger batches fail in the middle of a COPY.
    for (size, same_id) in [(1, true), (1, false), (2000, true), (2000, false)] {
        let mut rig = rig.beside("p", &[0]);
        let name = |n| format!("{size}-{same_id}-{n}");
        let inputs = (0..size).map(|n| rig.event("Count", &name(n), &name(n))).collect();
        let id = if same_id { name(0) } else { format!("retried-{size}") };
        let once = if same_id { format!("other-{size}") } else { name(0) };
        let rival = other.message("Count", &id, "theirs", json!({"once": once}));
        assert_fails(&mut rig, inputs, || other.run(vec![other.input(rival)]), Failure::Conflict);
        let inputs = rig.reset(&Failure::Conflict);
        rig.run(inputs);
        assert_eq!(rig.count(&name(0)), None);
        assert_eq!(rig.db.count(&format!("onceward_states WHERE key LIKE '{size}-{same_id}-%'")), size - 1);
    }
}

fn a_claim_returns_what_its_last_owner_stored(mut rig: Rig) {
    assert!(rig.claims.iter().all(|claim| claim.next_offset.is_none() && claim.origin.is_none()));
    let origin = Origin { cluster: Some("c".into()), ..Origin::default() };
    let stop = Stop { code: "data-lost".into(), reason: "gone".into() };
    (rig.claims[1].next_offset, rig.claims[1].origin) = (Some(7), Some(origin.clone()));
    rig.lane.adopt(&rig.claims).unwrap();
    rig.lane.set_stopped(&rig.claims[1], Some(&stop)).unwrap();

    let claim = rig.beside("p", &[5, 1, 0]).claims.remove(1);
    assert_eq!((claim.next_offset, claim.origin, claim.stopped), (Some(7), Some(origin), Some(stop)));
    assert_eq!(rig.lane.progress().unwrap(), [(partition(1), 7)]);
}

fn pipelines_do_not_see_each_other(mut rig: Rig) {
    rig.send(&[("Emit", "e", "k"), ("Reject", "r", "k")]);
    let mut other = rig.beside("q", &[0]);
    assert!(other.lane.digests(Index::EventIds, &[Name::parse("e")]).unwrap().is_empty());
    assert!(other.pipeline.outbox(Stream::Emits).pending(1000, &[]).unwrap().is_empty());
    assert!(other.pipeline.dead_letters(&Selection::default(), 0, 10).unwrap().is_empty());
    other.send(&[("Emit", "e", "k")]);
    rig.send(&[("Count", "c", "k")]);
    assert_eq!((rig.count("k"), rig.db.state("q", "k")), (Some(2), Some(json!(1))));
}

#[test]
fn the_views_give_the_same_rows_in_both_stores() {
    let [postgres, sqlite] = Database::both().map(|db| {
        let mut rig = Rig::on(db);
        rig.send(&[
            ("Count", "c", "a"),
            ("Count", "c", "a"),
            ("Skip", "s", "a"),
            ("Reject", "r", "b"),
            ("Flaky", "f", "c"),
        ]);
        let keyless = Message { key: None, ..rig.message("Count", "n", "", json!({})) };
        rig.run(vec![rig.input(keyless)]);
        let statuses = rig.column("SELECT status FROM onceward_records ORDER BY event_id");
        assert_eq!(statuses, ["applied", "parked", "dead", "dead", "skipped"]);
        assert_eq!(
            rig.column("SELECT status FROM onceward_audit WHERE event_id = 'c' ORDER BY processed_at"),
            ["applied", "duplicate"]
        );
        assert_eq!(rig.column("SELECT key FROM onceward_dead_letters ORDER BY event_id"), [json!(null), json!("b")]);
        assert_eq!(
            rig.db.count("onceward_records WHERE processed_at >= '2027-01-01' AND processed_at < '2027-01-02'"),
            5
        );
        VIEWS.map(|view| {
            let mut rows: Vec<_> =
                rig.db.query(&format!("SELECT * FROM onceward_{view}")).into_iter().map(plain).collect();
            rows.sort_by_key(Value::to_string);
            assert!(!rows.is_empty(), "{view}");
            rows
        })
    });
    assert_eq!(postgres, sqlite);
}

/// The row with its times read as such, but for the one that comes from the real clock.
fn plain(mut row: Value) -> Value {
    for (column, value) in row.as_object_mut().unwrap() {
        if column.ends_with("_at") || column == "at" {
            let time: jiff::Timestamp = value.as_str().unwrap().parse().unwrap();
            *value = json!((column != "at").then(|| time.to_string()));
        }
    }
    row
}

#[test]
fn a_lost_or_read_only_connection_is_an_outage_and_is_replaced() {
    let mut rig = Rig::on(Database::postgres());
    let name = rig.db.url().rsplit('/').next().unwrap().to_owned();
    let cut = |rig: &Rig, read_only: bool| {
        rig.db.query(&format!(
            "SET transaction_read_only = off; ALTER DATABASE {name} SET default_transaction_read_only = {read_only}"
        ));
        rig.db.query(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
                      WHERE datname = current_database() AND application_name LIKE 'onceward pipeline%'",
        );
    };
    let event = rig.event("Count", "e", "k");
    let batch = rig.seal(vec![event]);
    cut(&rig, true);
    let (batch, lost) = rig.commit(batch);
    assert_matches!(lost, Err(Failure::Outage(_)));
    let (batch, read_only) = rig.commit(*batch);
    assert_matches!(read_only, Err(Failure::Outage(why)) if why.contains("read-only"));
    rig.db.query(&format!("SET transaction_read_only = off; ALTER DATABASE {name} RESET ALL"));
    assert_eq!(rig.commit(*batch).1, Ok(()));
}

#[test]
fn the_pipeline_lock_holds_other_commits_back_until_its_own() {
    let mut rig = Rig::on(Database::postgres());
    let mut other = rig.beside("p", &[2]);
    rig.lane.set_exclusive(true).unwrap();
    let theirs = other.event("Count", "theirs", "k");
    let batch = other.seal(vec![theirs]);
    other.lane.commit(batch);
    let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    wait_until("the other commit to wait", PATIENCE, || rig.db.count(waiting) == 1);
    rig.send(&[("Count", "ours", "k")]);
    assert_eq!(other.outcome().1, Err(Failure::Conflict));
}

fn what_was_read_ahead_serves_once_and_only_until_a_commit(mut rig: Rig) {
    let names = ["old", "theirs", "ours"].map(Name::parse);
    // Each event's key is its id.
    let is_known = |rig: &mut Rig, name: &Name| {
        let name = std::slice::from_ref(name);
        [rig.lane.digests(Index::EventIds, name).unwrap().len() == 1, rig.lane.keys(name).unwrap().len() == 1]
    };
    rig.send(&[("Count", "old", "old")]);
    let ours = rig.event("Count", "ours", "ours");
    let batch = rig.seal(vec![ours]);
    rig.lane.expect_ids(names.to_vec());
    rig.lane.expect_keys(names.to_vec());
    assert_eq!(is_known(&mut rig, &names[0]), [true; 2]);

    rig.beside("p", &[2]).send(&[("Count", "theirs", "theirs")]);
    assert_eq!(is_known(&mut rig, &names[1]), [false; 2]);
    assert_eq!(is_known(&mut rig, &names[1]), [true; 2]);

    rig.commit(batch).1.unwrap();
    assert_eq!(is_known(&mut rig, &names[2]), [true; 2]);
}
