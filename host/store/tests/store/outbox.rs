//! The outbox and its leases.

use onceward_engine::{Erasure, Failure, Header, Name, Outgoing, Stream};
use onceward_runtime::{Leased, Outbox, Pending, Store as _};
use onceward_tests::{PATIENCE, Store as Database, Value, wait_until};

use crate::rig::{Rig, operator};

on_both!(
    a_page_is_bounded_in_bytes_whatever_came_before,
    rows_come_in_order_until_deleted,
    messages_that_share_rows_leave_one_by_one,
    an_erasure_takes_its_keys_messages_from_among_others,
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

fn emit(rig: &mut Rig, messages: Vec<Outgoing>) {
    rig.commit_changed(|batch| batch.outbox = messages);
}

fn a_page_is_bounded_in_bytes_whatever_came_before(mut rig: Rig) {
    let message = |n: u8| vec![n; if (50..70).contains(&n) { 1 << 20 } else { 9 }];
    emit(&mut rig, (0..100).map(|n| Outgoing::new("out".into(), None, vec![], Some(message(n).into()))).collect());
    let mut outbox = rig.pipeline.outbox(Stream::Emits);
    let (mut sent, mut bytes) = (Vec::new(), Vec::new());
    while sent.len() < 100 {
        let page = outbox.pending(1000, &[]).unwrap();
        bytes.push(page.iter().map(|row| row.message.body.as_ref().unwrap().len()).sum::<usize>() >> 20);
        sent.extend(page.iter().map(|row| row.message.body.as_ref().unwrap()[0]));
        outbox.delete(&Vec::from_iter(page.iter().map(|row| row.id))).unwrap();
    }
    assert_eq!((sent, bytes), (Vec::from_iter(0..100), vec![8, 8, 4]));
}

/// Against a list that has an entry for each message.
fn messages_that_share_rows_leave_one_by_one(mut rig: Rig) {
    let mut random = fastrand::Rng::with_seed(1);
    let bytes = |random: &mut fastrand::Rng| {
        let length = *random.choice(&[0, 0, 1, 1, 4, 4, 20, 300]).unwrap();
        random.bool().then(|| Vec::from_iter((0..length).map(|_| random.u8(..))))
    };
    let mut message = |n: usize| {
        let headers = bytes(&mut random).map(|name| Header { name, value: bytes(&mut random) });
        let (key, body) = (bytes(&mut random).map(Into::into), bytes(&mut random).map(Into::into));
        let topic = if n % 200 < 197 { "out" } else { "other" };
        let message = Outgoing::new(topic.into(), key, Vec::from_iter(headers), body);
        Outgoing { owner: random.bool().then(|| Name::from_bytes(&[random.u8(..)])), ..message }
    };
    let mut left = Vec::from_iter((0..2000).map(&mut message));
    emit(&mut rig, left.clone());
    assert!(rig.db.count("onceward_outbox") < 100);

    let (mut outbox, mut refused) = (rig.pipeline.outbox(Stream::Emits), Vec::new());
    outbox.lease(1, 0, 1).unwrap();
    let contents = |page: &[Pending]| Vec::from_iter(page.iter().map(|it| it.message.clone()));
    for send in 1.. {
        assert_eq!(rig.pipeline.overview().unwrap().unsent, left.len() as i64);
        let most = random.usize(1..300);
        let page = outbox.pending(most, &[]).unwrap();
        assert!(page.len() <= most && page.is_empty() == left.is_empty());
        assert_eq!(contents(&page), left[..page.len()]);
        if page.is_empty() {
            break;
        }
        let share = random.f32() * 1.5;
        let chosen = Vec::from_iter((0..page.len()).filter(|_| random.f32() < share));
        let ids = Vec::from_iter(chosen.iter().map(|index| page[*index].id));
        match send % 4 {
            0 if ids.len() < 20 => {
                ids.iter().for_each(|id| outbox.set_aside(*id, "no").unwrap());
                refused.extend(chosen.iter().map(|index| left[*index].clone()));
            }
            1 => {
                outbox.mark(&Vec::from_iter(page.iter().map(|it| it.id)), -send, 1).unwrap();
                outbox.mark(&ids, send, 1).unwrap();
                outbox.delete_send(send).unwrap();
                assert!(ids.is_empty() || outbox.mark(&ids[..1], 0, 1) == Err(Failure::Fenced));
            }
            _ => outbox.delete(&ids).unwrap(),
        }
        chosen.into_iter().rev().for_each(|index| _ = left.remove(index));
    }
    assert!(!refused.is_empty());
    rig.pipeline.settle_set_aside(true, None, &operator()).unwrap();
    assert_eq!(contents(&outbox.pending(1000, &[]).unwrap()), refused);
}

fn an_erasure_takes_its_keys_messages_from_among_others(mut rig: Rig) {
    let message = |(n, owner): (usize, &str)| Outgoing {
        owner: Some(Name::parse(owner)),
        ..Outgoing::new(
            if n < 5 { "out" } else { "other" }.into(),
            Some("k".into()),
            vec![],
            Some(n.to_string().into()),
        )
    };
    emit(&mut rig, ["k", "kk", "k", "j", "k", "k"].into_iter().enumerate().map(message).collect());
    let mut outbox = rig.pipeline.outbox(Stream::Emits);
    let first = outbox.pending(1, &[]).unwrap()[0].id;
    outbox.set_aside(first, "no").unwrap();
    rig.commit_changed(|batch| {
        batch.outbox.clear();
        batch.erasures.push(Erasure { id: Name::parse("erasure"), key: Name::parse("k") });
    });
    let left = outbox.pending(9, &[]).unwrap().into_iter().map(|it| it.message);
    assert_eq!(Vec::from_iter(left), [(1, "kk"), (3, "j")].map(message));
    assert!(rig.pipeline.set_aside(0, 9).unwrap().is_empty());
    assert_eq!(rig.db.count("onceward_erasures WHERE found LIKE '%\"outbox\":4%'"), 1);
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
    let first = rig.pipeline.set_aside(0, 1).unwrap().remove(0).id;
    let aside = rig.pipeline.set_aside(first, 10).unwrap();
    assert_eq!((aside.len(), aside[0].key.as_deref(), &*aside[0].reason), (1, Some("e1"), "too large"));

    outbox.delete(&ids[2..]).unwrap();
    assert_eq!(rig.pipeline.settle_set_aside(true, Some(&[first]), &operator()).unwrap(), 1);
    let (retried, causes) = pending(&mut outbox);
    assert_eq!(causes, ["e0"]);
    outbox.set_aside(retried[0], "still too large").unwrap();
    assert_eq!(rig.pipeline.settle_set_aside(true, None, &operator()).unwrap(), 2);
    let (retried, causes) = pending(&mut outbox);
    assert_eq!(causes, ["e0", "e1"]);

    outbox.set_aside(retried[0], "still too large").unwrap();
    assert_eq!(rig.pipeline.settle_set_aside(false, None, &operator()).unwrap(), 1);
    assert_eq!(pending(&mut outbox).1, ["e1"]);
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
