//! The outbox and its leases.

use onceward_engine::{Failure, Stream};
use onceward_runtime::{Leased, Outbox, Store as _};
use onceward_tests::{PATIENCE, Store as Database, Value, wait_until};

use crate::rig::{Rig, operator};

on_both!(
    a_page_is_bounded_in_bytes_whatever_came_before,
    rows_come_in_order_until_deleted,
    a_lease_has_one_holder,
    a_row_set_aside_waits_for_an_operator
);

/// The rows' ids, and the ids of the events that emitted them.
fn pending(outbox: &mut impl Outbox) -> (Vec<i64>, Vec<Value>) {
    let cause = |body: &[u8]| serde_json::from_slice::<Value>(body).unwrap()["payload"].clone();
    outbox.pending(1000, &[]).unwrap().iter().map(|row| (row.id, cause(row.message.body.as_ref().unwrap()))).unzip()
}

fn rows_come_in_order_until_deleted(mut rig: Rig) {
    rig.send_many("Emit", "e", 700);
    rig.send(&[("Reject", "r", "k")]);
    let mut outbox = rig.pipeline.outbox(Stream::Emits);
    assert!(outbox.pending(1000, &["another", "out"]).unwrap().is_empty());
    let mut sent = Vec::new();
    while sent.len() < 700 {
        let (ids, causes) = pending(&mut outbox);
        assert!(!ids.is_empty());
        outbox.delete(&ids).unwrap();
        sent.extend(causes);
    }
    assert_eq!(sent, (0..700).map(|n| format!("e{n}")).collect::<Vec<_>>());
    assert_eq!(rig.column("SELECT topic FROM onceward_outbox"), ["events-dlq"]);
}

fn a_page_is_bounded_in_bytes_whatever_came_before(mut rig: Rig) {
    rig.send_many("Emit", "e", 100);
    let mut outbox = rig.pipeline.outbox(Stream::Emits);
    let (ids, _) = pending(&mut outbox);
    let megabyte = if rig.db.url().starts_with("sqlite") { "zeroblob(1048576)" } else { "repeat('x', 1048576)::bytea" };
    rig.db.query(&format!("UPDATE onceward_outbox SET body = {megabyte} WHERE id BETWEEN {} AND {}", ids[50], ids[69]));
    let (mut sent, mut bytes) = (Vec::new(), Vec::new());
    while sent.len() < ids.len() {
        let page = outbox.pending(1000, &[]).unwrap();
        bytes.push(page.iter().map(|row| row.message.body.as_ref().unwrap().len()).sum::<usize>() >> 20);
        sent.extend(page.iter().map(|row| row.id));
        outbox.delete(&sent).unwrap();
    }
    assert_eq!((sent, bytes), (ids, vec![8, 8, 4]));
}

fn a_lease_has_one_holder(mut rig: Rig) {
    rig.send_many("Emit", "e", 3);
    let mut outbox = rig.pipeline.outbox(Stream::Emits);
    let (ids, _) = pending(&mut outbox);
    assert_eq!(outbox.lease(1, 0, 10), Ok(Leased::Newly));
    assert_eq!(outbox.lease(1, 5, 20), Ok(Leased::Still));
    assert_eq!(outbox.lease(2, 19, 30), Ok(Leased::No));
    assert_eq!(rig.pipeline.outbox(Stream::DeadLetters).lease(2, 19, 30), Ok(Leased::Newly));
    outbox.mark(&ids[..2], 41, 1).unwrap();

    assert_eq!(outbox.lease(2, 20, 30), Ok(Leased::Newly));
    assert_eq!(outbox.mark(&ids, 42, 1), Err(Failure::Fenced));
    outbox.delete_send(42).unwrap();
    assert_eq!(pending(&mut outbox).0, ids);
    outbox.delete_send(41).unwrap();
    assert_eq!(pending(&mut outbox).0, ids[2..]);
}

fn a_row_set_aside_waits_for_an_operator(mut rig: Rig) {
    rig.send_many("Emit", "e", 3);
    let mut outbox = rig.pipeline.outbox(Stream::Emits);
    let (ids, _) = pending(&mut outbox);
    ids[..2].iter().for_each(|id| outbox.set_aside(*id, "too large").unwrap());
    assert_eq!(pending(&mut outbox).0, ids[2..]);
    let aside = rig.pipeline.set_aside(ids[0], 10).unwrap();
    assert_eq!((aside.len(), aside[0].key.as_deref(), &*aside[0].reason), (1, Some("e1"), "too large"));

    assert_eq!(rig.pipeline.settle_set_aside(true, Some(&ids[..1]), &operator()).unwrap(), 1);
    assert_eq!(rig.pipeline.settle_set_aside(false, None, &operator()).unwrap(), 1);
    assert_eq!(pending(&mut outbox).0, [ids[0], ids[2]]);
}

#[test]
fn a_late_commit_with_a_lower_id_is_not_skipped() {
    let mut rig = Rig::on(Database::postgres());
    let mut other = rig.beside("p", &[2]);
    // The user's rows are written after the outbox's, so a lock on their table holds the commit open there.
    rig.db.query("CREATE TABLE ledger (id TEXT)");
    let mut holder = rig.db.connect();
    holder.query("BEGIN; LOCK ledger").unwrap();
    let inputs = vec![rig.event("Emit", "late", "a"), rig.event("Row", "row", "a")];
    let batch = rig.seal(inputs);
    rig.lane.commit(batch);
    let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'";
    wait_until("the commit to wait", PATIENCE, || rig.db.count(waiting) == 1);

    other.send(&[("Emit", "early", "b")]);
    let mut outbox = rig.pipeline.outbox(Stream::Emits);
    let (early, _) = pending(&mut outbox);
    outbox.delete(&early).unwrap();
    holder.query("COMMIT").unwrap();
    assert_eq!(rig.outcome().1, Ok(()));
    let (late, causes) = pending(&mut outbox);
    assert!(late[0] < early[0]);
    assert_eq!(causes, ["late"]);
}
