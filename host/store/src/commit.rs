//! The commit: all that a batch did, in one transaction.
//!
//! Partitions are locked first, then keys, each in one order. Whatever comes after is written under its key's lock,
//! which is what gives a key's outbox rows their order.

use onceward_engine::{Attempt, Batch, Item, ItemWrite, KeyWrite, Record};

use crate::{
    Error, Result,
    codec::{json, pack_headers},
    db::{Cell, Db, cells},
    erasure,
    named::in_index_order,
    parcel, tables,
};

pub(crate) fn write(db: &mut Db, pipeline: i64, batch: &Batch) -> Result<()> {
    fence(db, batch)?;
    keys(db, pipeline, &batch.keys)?;
    records(db, pipeline, &batch.records)?;
    let business_keys = batch.business_keys.iter().map(|(key, digest)| cells![pipeline, key, *digest]);
    db.insert("onceward_business_keys", "pipeline, business_key, digest", business_keys)?;
    items(db, pipeline, &batch.items)?;

    attempts(db, pipeline, &batch.attempts)?;

    let hints = batch.hints.iter().map(|hint| cells![hint.source, hint.clock as i64, hint.due, json(&hint.keys)]);
    db.insert("onceward_hints", "source, clock, due, keys", hints)?;
    delete(db, "onceward_hints", &batch.spent_hints)?;
    unchanged(delete(db, "onceward_commands", &batch.spent_commands)?, batch.spent_commands.len(), "a command")?;

    parcel::add(db, pipeline, &batch.outbox, onceward_runtime::now(), None)?;

    batch.erasures.iter().try_for_each(|erasure| erasure::write(db, pipeline, erasure))?;

    // Last, so that the user's rows are locked for the least time.
    tables::write(db, &batch.rows)
}

pub(crate) fn delete(db: &mut Db, table: &str, ids: &[i64]) -> Result<u64> {
    db.execute_over(
        "id",
        ids.iter().map(|id| cells![*id]),
        &format!("DELETE FROM {table} WHERE id {}", db.within("SELECT id FROM input")),
    )
}

fn fence(db: &mut Db, batch: &Batch) -> Result<()> {
    let oldest = batch.oldest.unwrap_or(i64::MAX);
    let moved = db.execute_over(
        "id, fence, token, next_offset, oldest",
        batch.progress.iter().map(|it| cells![it.source.id, it.fence, batch.token, it.next_offset, oldest]),
        &format!(
            "UPDATE onceward_sources AS s SET token = input.token, next_offset = input.next_offset
             FROM input WHERE s.id {} AND s.token = input.fence
             AND input.oldest >= (SELECT horizon FROM onceward_pipelines p WHERE p.id = s.pipeline)",
            db.equals("input.id")
        ),
    )?;
    unfenced(moved, batch.progress.len())
}

fn keys(db: &mut Db, pipeline: i64, writes: &[KeyWrite]) -> Result<()> {
    const VALUES: &str =
        "version, changes, inbox_start, inbox_end, state_version, wake_wall, wake_caught_up, state, timers";
    fn row(pipeline: i64, KeyWrite { name, key, .. }: &KeyWrite) -> [Cell<'_>; 11] {
        let (state_version, state) = key.state.as_ref().map(|state| (state.version, &*state.json)).unzip();
        let timers = (!key.timers.is_empty()).then(|| json(&key.timers));
        let [wall, caught_up] = key.wakes;
        cells![
            pipeline,
            name,
            key.version,
            key.changes,
            key.inbox.start,
            key.inbox.end,
            state_version,
            wall,
            caught_up,
            state,
            timers
        ]
    }
    let (known, absent): (Vec<_>, Vec<_>) = writes.iter().partition(|write| write.expected.is_some());
    let expected = known.len();
    let updated = db.execute_over(
        &format!("pipeline, key, {VALUES}, expected"),
        in_index_order(known, |write| &write.name)
            .map(|write| join::<12>(row(pipeline, write), cells![write.expected])),
        &format!(
            "UPDATE onceward_keys AS k SET {} FROM input
             WHERE k.pipeline {} AND k.key = input.key AND k.version = input.expected",
            assign(VALUES),
            db.equals("input.pipeline")
        ),
    )?;
    unchanged(updated, expected, "a key")?;
    db.insert(
        "onceward_keys",
        &format!("pipeline, key, {VALUES}"),
        in_index_order(absent, |write| &write.name).map(|write| row(pipeline, write)),
    )
}

fn attempts(db: &mut Db, pipeline: i64, attempts: &[Attempt]) -> Result<()> {
    let rows = attempts.iter().map(|attempt| {
        let Attempt { id, key, source, offset, outcome, deployment, number, at, micros, fault } = attempt;
        let (code, reason) = fault.as_ref().map(|fault| (&*fault.code, &*fault.reason)).unzip();
        cells![
            pipeline,
            id,
            key,
            *source,
            *offset,
            <&str>::from(outcome),
            *deployment,
            *at,
            *micros,
            *number,
            code,
            reason
        ]
    });
    db.insert("onceward_attempts", &format!("{HANDLED}, attempt, code, reason"), rows)
}

/// The columns that records and attempts share.
const HANDLED: &str = "pipeline, event_id, key, source, kafka_offset, status, deployment, processed_at, duration_us";

fn records(db: &mut Db, pipeline: i64, records: &[Record]) -> Result<()> {
    fn row(pipeline: i64, record: &Record) -> [Cell<'_>; 11] {
        let Record { audited, digest, occurred_at, last, .. } = record;
        let Attempt { id, key, source, offset, outcome, deployment, at, micros, .. } = last;
        let (status, micros) = (<&str>::from(outcome), (!audited).then_some(*micros));
        cells![pipeline, id, key, *source, *offset, status, *deployment, *at, micros, *digest, *occurred_at]
    }
    let columns = format!("{HANDLED}, digest, occurred_at");
    let (new, known): (Vec<_>, Vec<_>) = records.iter().partition(|record| record.is_new);
    let new = in_index_order(new, |record| &record.last.id);
    db.insert("onceward_events", &columns, new.map(|record| row(pipeline, record)))?;
    let update = format!(
        "UPDATE onceward_events AS e SET {} FROM input WHERE e.pipeline {} AND e.event_id = input.event_id",
        assign("key, status, deployment, processed_at, duration_us, digest, occurred_at"),
        db.equals("input.pipeline")
    );
    db.execute_over(&columns, known.iter().map(|record| row(pipeline, record)), &update).map(drop)
}

fn items(db: &mut Db, pipeline: i64, writes: &[ItemWrite]) -> Result<()> {
    const STORY: &str =
        "key, seq, event_id, life, live, waits_for, received_at, attempts, standing, code, reason, failed_at";
    fn story(Item { key, seq, event, life, .. }: &Item) -> [Cell<'_>; 12] {
        let live = life.wait.is_live();
        let (standing, failed_at) =
            life.letter.as_ref().map(|letter| (<&str>::from(letter.standing), letter.failed_at)).unzip();
        let (code, reason) = life.fault.as_ref().map(|fault| (&*fault.code, &*fault.reason)).unzip();
        let waits_for = live.then_some(<&str>::from(life.wait.why));
        cells![
            key,
            *seq,
            &event.id,
            json(life),
            live,
            waits_for,
            life.received_at,
            life.attempts,
            standing,
            code,
            reason,
            failed_at
        ]
    }
    let (mut new, mut changed, mut finished) = (Vec::new(), Vec::new(), Vec::new());
    for write in writes {
        match write {
            ItemWrite::Delete(key, seq) => finished.push(cells![pipeline, key, *seq]),
            ItemWrite::Put(item) => match &item.stored {
                Some((key, seq)) => changed.push(join::<15>(story(item), cells![pipeline, key, *seq])),
                None => new.push(item),
            },
        }
    }
    let new = new.into_iter().map(|item| {
        let message = &item.event.message;
        let (key, headers, body) = (message.key.as_deref(), pack_headers(&message.headers), message.body.as_deref());
        join::<19>(
            story(item),
            cells![pipeline, message.source.id, message.offset, message.timestamp, key, headers, body],
        )
    });
    db.insert(
        "onceward_items",
        &format!("{STORY}, pipeline, source, kafka_offset, kafka_time, kafka_key, headers, body"),
        new,
    )?;
    let ours = db.equals("input.pipeline");
    let update = format!(
        "UPDATE onceward_items AS i SET {} FROM input
         WHERE i.pipeline {ours} AND i.key = input.old_key AND i.seq = input.old_seq",
        assign(STORY)
    );
    db.execute_over(&format!("{STORY}, pipeline, old_key, old_seq"), changed, &update)?;
    let ids = db.within(&format!(
        "SELECT i.id FROM input CROSS JOIN onceward_items i
         WHERE i.pipeline {ours} AND i.key = input.key AND i.seq = input.seq"
    ));
    db.execute_over("pipeline, key, seq", finished, &format!("DELETE FROM onceward_items WHERE id {ids}")).map(drop)
}

pub(crate) fn unfenced(met: u64, expected: usize) -> Result<()> {
    (met == expected as u64).ok_or(Error::Fenced)
}

fn unchanged(met: u64, expected: usize, what: &str) -> Result<()> {
    (met == expected as u64).ok_or_else(|| Error::Conflict(format!("{what} had changed")))
}

/// `a = input.a, b = input.b`
fn assign(columns: &str) -> String {
    columns.split(", ").map(|column| format!("{column} = input.{column}")).collect::<Vec<_>>().join(", ")
}

/// One array after another, without an allocation.
fn join<'a, const N: usize>(
    first: impl IntoIterator<Item = Cell<'a>>,
    second: impl IntoIterator<Item = Cell<'a>>,
) -> [Cell<'a>; N] {
    let mut cells = first.into_iter().chain(second);
    std::array::from_fn(|_| cells.next().expect("the lengths add up"))
}
