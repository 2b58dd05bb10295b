//! Reads a pipeline's rows in the order of their names, a page at a time, and lays two pipelines side by side.

use std::{cmp::Ordering, iter};

use onceward_engine::{Key, Name, Time};

use crate::{
    PipelineStore, Result, codec,
    db::{Db, cells},
    sweep::successor,
};

const NAMES: usize = 8192;
const KEYS: usize = 2048;
const KEY_BYTES: usize = 4 << 20;

pub(super) type Page<T> = Result<Vec<(Name, T)>>;

pub(super) struct Record {
    pub key: Name,
    pub status: String,
    pub occurred_at: Time,
    pub is_imported: bool,
}

pub(super) fn records(db: &mut Db, pipeline: i64, first: &str) -> Page<Record> {
    let query = format!(
        "SELECT event_id, key, status, occurred_at, source FROM onceward_events
         WHERE pipeline = $1 AND event_id >= $2 ORDER BY event_id LIMIT {NAMES}"
    );
    let rows: Vec<(String, String, _, _, i64)> = db.all(&query, &cells![pipeline, first])?;
    let record = |(id, key, status, occurred_at, source): (String, String, _, _, _)| {
        (Name::stored(&id), Record { key: Name::stored(&key), status, occurred_at, is_imported: source == 0 })
    };
    Ok(rows.into_iter().map(record).collect())
}

pub(super) fn business_keys(db: &mut Db, pipeline: i64, first: &str) -> Page<()> {
    names(db, "business_key", "onceward_business_keys WHERE", pipeline, first)
}

/// The ids of the dead letters that an operator has given up.
pub(super) fn discarded(db: &mut Db, pipeline: i64, first: &str) -> Page<()> {
    names(db, "event_id", "onceward_items WHERE standing = 'discarded' AND", pipeline, first)
}

fn names(db: &mut Db, column: &str, from: &str, pipeline: i64, first: &str) -> Page<()> {
    let query = format!("SELECT {column} FROM {from} pipeline = $1 AND {column} >= $2 ORDER BY {column} LIMIT {NAMES}");
    let rows: Vec<(String,)> = db.all(&query, &cells![pipeline, first])?;
    Ok(rows.iter().map(|(name,)| (Name::stored(name), ())).collect())
}

/// States can be large, so a page also ends at a number of bytes.
pub(super) fn keys(db: &mut Db, pipeline: i64, first: &str) -> Page<Key> {
    let query = format!(
        "SELECT {} FROM onceward_keys k WHERE pipeline = $1 AND key >= $2 AND key <= (
             SELECT max(key) FROM (
                 SELECT key, sum(bytes) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) - bytes AS earlier FROM (
                     SELECT key, COALESCE(octet_length(state), 0) + COALESCE(octet_length(timers), 0) AS bytes
                     FROM onceward_keys WHERE pipeline = $1 AND key >= $2 ORDER BY key LIMIT {KEYS}) sized
             ) summed WHERE earlier < {KEY_BYTES})
         ORDER BY key",
        codec::KEY
    );
    db.all(&query, &cells![pipeline, first])?.into_iter().map(codec::key).collect()
}

/// All the rows from the name `first` on. `read` gives the page that starts at a name.
pub(super) fn all<T>(
    mut first: String,
    mut read: impl FnMut(&str) -> Page<T>,
) -> impl Iterator<Item = Result<(Name, T)>> {
    let mut page = Vec::new().into_iter();
    let next = move || {
        if page.len() == 0 {
            let rows = match read(&first) {
                Ok(rows) => rows,
                Err(error) => return Some(Err(error)),
            };
            first = successor(&rows.last()?.0);
            page = rows.into_iter();
        }
        page.next().map(Ok)
    };
    iter::from_fn(next).fuse()
}

/// A name, and what each of two pipelines has under it.
pub type Pair<T> = (Name, Option<T>, Option<T>);

impl PipelineStore {
    /// Every key that either has, after this one. Both may be moving, and they may be in different stores.
    pub fn keys_beside(&self, other: &Self, after: Option<&Name>) -> impl Iterator<Item = Result<Pair<Key>>> {
        self.beside(other, after.map(|key| successor(key)).unwrap_or_default(), keys)
    }

    pub(super) fn beside<T>(
        &self,
        other: &Self,
        first: String,
        page: fn(&mut Db, i64, &str) -> Page<T>,
    ) -> impl Iterator<Item = Result<Pair<T>>> {
        let [mut ours, mut theirs] = [self.clone(), other.clone()]
            .map(|side| all(first.clone(), move |first| side.pool.read(|db| page(db, side.id, first))).peekable());
        iter::from_fn(move || {
            let order = match (ours.peek(), theirs.peek()) {
                (None, None) => return None,
                (Some(Ok((one, _))), Some(Ok((other, _)))) => one.cmp(other),
                (Some(Err(_)), _) | (_, None) => Ordering::Less,
                (None, _) | (_, Some(Err(_))) => Ordering::Greater,
            };
            Some(match order {
                Ordering::Less => ours.next()?.map(|(name, ours)| (name, Some(ours), None)),
                Ordering::Greater => theirs.next()?.map(|(name, theirs)| (name, None, Some(theirs))),
                Ordering::Equal => {
                    let ((name, ours), (_, theirs)) = ours.next()?.ok().zip(theirs.next()?.ok())?;
                    Ok((name, Some(ours), Some(theirs)))
                }
            })
        })
    }
}
