//! Pruning: the horizon, the records that fall behind it, and the state of keys that are finished.

use onceward_engine::{Fault, Time};

use crate::{
    Pace, PipelineStore, Result,
    db::{Db, cells},
    fresh_token,
    lock::Lock,
    sweep::{ATTEMPTS, ITEMS, KEYS, RECORDS},
};

const CONFLICT: &str = Fault::ID_CONFLICT;
/// The statuses of a record whose event still has an item.
pub(crate) const UNFINISHED: &str = "('parked', 'dead', 'shed')";

impl PipelineStore {
    /// Events that occurred before this are too old. It is zero until something may have been pruned.
    pub fn horizon(&self) -> Result<Time> {
        let query = "SELECT horizon FROM onceward_pipelines WHERE id = $1";
        Ok(self.store.watch.read(|db| db.first(query, &cells![self.id]))?.map_or(0, |(horizon,)| horizon))
    }

    /// Moves the horizon on to this time, and then deletes what is finished and older. Returns how many records went.
    pub fn prune(&self, before: Time, pace: Pace) -> Result<u64> {
        if !self.raise_horizon(before)? {
            return Ok(0);
        }
        let before = cells![before];
        // A copy that its producer dated afresh is no older than its delivery, so a record outlasts its last attempt.
        // Those of two events with one id stay for good, or the next delivery of the second could pass as new.
        let records = self.sweep(RECORDS, &before, pace, |db, page| {
            let delete = format!(
                "DELETE FROM onceward_events AS e
                 WHERE e.pipeline = $1 AND e.event_id BETWEEN $2 AND $3
                   AND e.occurred_at < $4 AND e.status NOT IN {UNFINISHED} AND substr(e.event_id, 1, 2) <> '\\+'
                   AND {}",
                none(db, "attempts", "event_id", "e", &format!("o.processed_at >= $4 * 1000 OR o.code = '{CONFLICT}'"))
            );
            db.execute(&delete, page)
        })?;
        self.sweep(ATTEMPTS, &before, pace, |db, page| {
            let delete = format!(
                "DELETE FROM onceward_attempts AS a
                 WHERE a.pipeline = $1 AND a.event_id BETWEEN $2 AND $3 AND a.processed_at < $4 * 1000 AND {}",
                none(db, "events", "event_id", "a", "true")
            );
            db.execute(&delete, page)
        })?;
        self.sweep(ITEMS, &before, pace, |db, page| {
            // Were `standing` named plainly, its index might be searched whole for each page.
            let delete = format!(
                "DELETE FROM onceward_items AS i
                 WHERE i.pipeline = $1 AND i.key BETWEEN $2 AND $3
                   AND COALESCE(i.standing, '') IN ('resolved', 'discarded') AND i.failed_at < $4
                   AND (SELECT 1 FROM onceward_commands c WHERE c.item = i.id) IS NULL AND {}",
                none(db, "attempts", "event_id", "i", "o.processed_at >= $4 * 1000")
            );
            db.execute(&delete, page)
        })?;
        Ok(records)
    }

    /// Every commit shares the pipeline's lock and checks the horizon. So one that took an id to be new under the old
    /// horizon has either ended before this, while the record was there to refuse it, or is fenced.
    ///
    /// A pipeline that has never had a record has forgotten nothing, and gets no horizon.
    fn raise_horizon(&self, to: Time) -> Result<bool> {
        let lock = self.lock(Lock::ExclusiveWithin(2));
        let raise = "UPDATE onceward_pipelines SET horizon = CASE WHEN horizon < $2 THEN $2 ELSE horizon END
                     WHERE id = $1
                       AND (horizon > 0 OR (SELECT 1 FROM onceward_events WHERE pipeline = $1 LIMIT 1) IS NOT NULL)";
        Ok(self.pool.write_after(&lock, |db| db.execute(raise, &cells![self.id, to]))? > 0)
    }

    /// Deletes the state of each key that has nothing pending, that `is_finished`, and that a sweep before
    /// `unchanged_since` saw just as it is. Returns how many.
    ///
    /// A key's row has no time in it, which spares every commit a column. So sweeps note each key's version, and when
    /// they first saw it.
    pub fn expire_states(&self, unchanged_since: Time, is_finished: &dyn Fn(&str) -> bool, pace: Pace) -> Result<u64> {
        const PAGE: &str = "k.pipeline = $1 AND k.key BETWEEN $2 AND $3 AND k.timers IS NULL";
        self.sweep(KEYS, &[], pace, |db, page| {
            let note = format!(
                "INSERT INTO onceward_quiet_keys AS q (pipeline, key, version, since)
                 SELECT k.pipeline, k.key, k.version, $4 FROM onceward_keys k WHERE {PAGE} AND {}
                 ON CONFLICT (pipeline, key) DO UPDATE SET version = excluded.version, since = excluded.since",
                none(db, "quiet_keys", "key", "k", "o.version = k.version")
            );
            db.execute(&note, &[page, &cells![onceward_runtime::now()]].concat())?;

            let overdue = format!(
                "SELECT k.key, k.version, k.state FROM onceward_keys k WHERE {PAGE} AND NOT {} AND {}",
                none(db, "quiet_keys", "key", "k", "o.version = k.version AND o.since < $4"),
                none(db, "items", "key", "k", "o.live = 1 OR o.standing = 'open'")
            );
            let mut keys: Vec<(String, i64, Option<String>)> =
                db.all(&overdue, &[page, &cells![unchanged_since]].concat())?;
            keys.retain(|(.., state)| state.as_deref().is_none_or(is_finished));
            self.expire(db, &keys)
        })
    }

    /// A commit that has read one of these keys then fails its version check, and one that came first keeps it.
    fn expire(&self, db: &mut Db, keys: &[(String, i64, Option<String>)]) -> Result<u64> {
        let ours = format!("k.pipeline {} AND k.key = input.key", db.equals("input.pipeline"));
        let clear = format!(
            "UPDATE onceward_keys AS k SET state = NULL, state_version = NULL, version = input.fresh
             FROM input WHERE {ours} AND k.version = input.version AND k.state IS NOT NULL"
        );
        let fresh = fresh_token();
        let rows = keys.iter().map(|(key, version, _)| cells![self.id, &**key, *version, fresh]);
        let expired = db.execute_over("pipeline, key, version, fresh", rows, &clear)?;

        // A row that is left with nothing goes too, unless old dead letters need it to number the places in its inbox.
        let Some(((first, ..), (last, ..))) = keys.iter().min().zip(keys.iter().max()) else { return Ok(0) };
        let span = cells![self.id, &**first, &**last];
        const SPAN: &str = "k.pipeline = $1 AND k.key BETWEEN $2 AND $3";
        let delete = format!("DELETE FROM onceward_keys AS k WHERE {SPAN} AND {}", is_empty(db));
        db.execute(&delete, &span)?;
        let forget =
            format!("DELETE FROM onceward_quiet_keys AS k WHERE {SPAN} AND {}", none(db, "keys", "key", "k", "true"));
        db.execute(&forget, &span).map(|_| expired)
    }
}

/// Holds for a row of `onceward_keys k` that says no more than its absence would. A statement that has waited for a
/// commit sees the new row but not that commit's items, so the row must also be the one that the statement first saw.
pub(crate) fn is_empty(db: &Db) -> String {
    format!(
        "k.state IS NULL AND k.timers IS NULL AND {} AND NOT {}",
        none(db, "items", "key", "k", "true"),
        none(db, "keys", "key", "k", "o.version = k.version")
    )
}

/// Holds if the table has no row `o` that meets the condition, and has the pipeline and `column` of `row`. As a
/// subquery with a value it is a look-up for each row, and never a join that reads the table whole.
fn none(db: &Db, table: &str, column: &str, row: &str, condition: &str) -> String {
    let ours = db.equals(&format!("{row}.pipeline"));
    format!(
        "((SELECT 1 FROM onceward_{table} o WHERE o.pipeline {ours} AND o.{column} = {row}.{column}
           AND ({condition}) LIMIT 1) IS NULL)"
    )
}
