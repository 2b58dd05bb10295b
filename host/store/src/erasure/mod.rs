//! Erasure of a key, in two parts. The lane's commit deletes all that is found by the key. Records and the audit are
//! not indexed by key, so a sweep then blanks it in those, and in what operators have left behind.

mod commit;
mod mentions;

use std::collections::BTreeMap;

pub(crate) use commit::write;
use onceward_engine::{Name, Time, rfc3339};
use onceward_runtime::now;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Actor, KeyJob, Pace, PipelineStore, Result, Store,
    admin::key_commands::audit_id,
    codec,
    db::{Cell, Db, cells},
    retention::{UNFINISHED, is_empty},
    sweep::{ATTEMPTS, RECORDS},
};

/// How many erasures share one sweep.
const MOST_AT_ONCE: usize = 500;
/// The key of what has been erased. The views show it as null, as they do for an event that had none.
const BLANK: &str = r"'\-'";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ErasureReport {
    /// The audit has a row with this as its event id.
    pub id: String,
    /// When the key's state and all that waited for it were deleted.
    pub erased_at: String,
    /// When the key was gone from the records and the audit too. Null while they are being searched.
    pub finished_at: Option<String>,
    #[serde(flatten)]
    pub found: Found,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Found {
    pub had_state: bool,
    pub timers: u64,
    /// Events that were waiting, and were not dead letters.
    pub waiting: u64,
    pub dead_letters: u64,
    /// Messages that had not been sent yet.
    pub outbox: u64,
    /// Records in which the key was blanked.
    pub records: u64,
    /// Where its messages lay, as far as the audit still showed.
    pub offsets: Vec<Offsets>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Offsets {
    pub topic: String,
    pub partition: i64,
    pub first: i64,
    pub last: i64,
}

impl Found {
    fn note(&mut self, topic: &str, partition: i64, offset: i64) {
        match self.offsets.iter_mut().find(|it| it.topic == topic && it.partition == partition) {
            Some(known) => (known.first, known.last) = (known.first.min(offset), known.last.max(offset)),
            None => self.offsets.push(Offsets { topic: topic.into(), partition, first: offset, last: offset }),
        }
    }
}

impl PipelineStore {
    /// How many waiting events and dead letters the key has, counted no further than `most`.
    pub fn items_of(&self, key: &Name, most: i64) -> Result<i64> {
        let query = "SELECT count(*) FROM (SELECT 1 FROM onceward_items WHERE pipeline = $1 AND key = $2 LIMIT $3) i";
        Ok(self.store.pool.read(|db| db.one::<(i64,)>(query, &cells![self.id, key, most]))?.0)
    }

    /// Stores the command, and returns the id that the erasure will have. The log is never told the key.
    pub fn erase(&self, job: &KeyJob, key: &Name, actor: &Actor) -> Result<String> {
        let actor = Actor { reason: actor.reason.as_ref().map(|reason| mentions::hide(reason, key)), ..actor.clone() };
        self.store.pool.write(|db| {
            db.insert(
                "onceward_commands",
                "source, action, job, due, key",
                [cells![job.source, "erase", &*job.id, 0, key]],
            )?;
            self.log(db, &actor, "erase", json!({ "erasure": audit_id(&job.id) }))
        })?;
        Ok(audit_id(&job.id))
    }

    pub fn erasure(&self, id: &str) -> Result<Option<ErasureReport>> {
        let query = "SELECT erased_at, finished_at, found FROM onceward_erasures WHERE pipeline = $1 AND id = $2";
        let row: Option<(i64, Option<i64>, String)> =
            self.store.watch.read(|db| db.first(query, &cells![self.id, id]))?;
        let Some((erased_at, finished_at, found)) = row else { return Ok(None) };
        let (erased_at, finished_at) = (rfc3339(erased_at), finished_at.map(rfc3339));
        Ok(Some(ErasureReport { id: id.into(), erased_at, finished_at, found: serde_json::from_str(&found)? }))
    }

    /// When each of these keys was last erased, if it ever was.
    pub(crate) fn last_erasures<'a>(&self, keys: &'a [Name]) -> Result<BTreeMap<&'a Name, Time>> {
        self.pool.read(|db| {
            let hash = hasher(db, self.id)?;
            let query = format!(
                "SELECT input.place, max(e.erased_at) FROM input CROSS JOIN onceward_erasures e
                 WHERE e.pipeline {} AND e.hash = input.hash GROUP BY input.place",
                db.equals("input.pipeline")
            );
            let rows = keys.iter().zip(0_i64..).map(|(key, place)| cells![self.id, place, hash(key)]);
            let erased: Vec<(i64, Time)> = db.all_over("pipeline, place, hash", rows, &query)?;
            Ok(erased.into_iter().map(|(place, at)| (&keys[place as usize], at)).collect())
        })
    }

    /// Does the second part of every erasure that has had its first. One that is cut short is simply done again.
    /// `main` is the store that has the approvals, which need not be the pipeline's.
    pub fn finish_erasures(&self, main: &Store, pace: Pace) -> Result<()> {
        let query = format!(
            "SELECT id, key FROM onceward_erasures WHERE pipeline = $1 AND key IS NOT NULL LIMIT {MOST_AT_ONCE}"
        );
        loop {
            let unfinished: Vec<(String, String)> = self.pool.read(|db| db.all(&query, &cells![self.id]))?;
            if unfinished.is_empty() {
                return Ok(());
            }
            let keys: Vec<_> = unfinished.iter().map(|(_, key)| Name::stored(key)).collect();
            self.blank(&keys, pace)?;
            mentions::remove(self, main, &keys)?;
            self.pool.write(|db| unfinished.iter().try_for_each(|(id, key)| self.finish_erasure(db, id, key)))?;
        }
    }

    fn blank(&self, keys: &[Name], pace: Pace) -> Result<()> {
        const PAGE: &str = "pipeline = $1 AND event_id BETWEEN $2 AND $3";
        // An unfinished record whose item has been deleted ends here. One that has an item came after the erasure. The
        // id of a rival's record is that of its event, after 19 characters of ours.
        let records = format!(
            "UPDATE onceward_events AS e
             SET key = {BLANK}, status = CASE WHEN status IN {UNFINISHED} THEN 'discarded' ELSE status END
             WHERE {PAGE} AND key = $4 AND (status NOT IN {UNFINISHED} OR (
                 SELECT 1 FROM onceward_items i WHERE i.pipeline = $1 AND i.key = $4
                 AND i.event_id IN (e.event_id, substr(e.event_id, 20)) LIMIT 1) IS NULL)"
        );
        // A reason is the plugin's own text, and may say anything of the event.
        let attempts = format!("UPDATE onceward_attempts SET key = {BLANK}, reason = NULL WHERE {PAGE} AND key = $4");
        let places: Vec<_> = (0..keys.len()).map(|index| format!("${}", index + 4)).collect();
        let keys: Vec<_> = keys.iter().map(Cell::from).collect();

        for (table, update) in [(RECORDS, records), (ATTEMPTS, attempts)] {
            let search = format!("SELECT DISTINCT key FROM {table} WHERE {PAGE} AND key IN ({})", places.join(", "));
            self.sweep(table, &keys, pace, |db, page| {
                for (key,) in db.all::<(String,)>(&search, page)? {
                    let parameters = [&page[..3], &cells![&*key]].concat();
                    let blanked = db.all(&format!("{update} RETURNING source, kafka_offset"), &parameters)?;
                    self.add_to_found(db, &key, if table == RECORDS { blanked.len() } else { 0 }, &blanked)?;
                }
                Ok(0)
            })?;
        }
        Ok(())
    }

    fn add_to_found(&self, db: &mut Db, key: &str, records: usize, messages: &[(i64, i64)]) -> Result<()> {
        let sources: Vec<(i64, String, i64)> =
            db.all("SELECT id, topic, kafka_partition FROM onceward_sources WHERE pipeline = $1", &cells![self.id])?;
        let lock = "UPDATE onceward_erasures SET found = found WHERE pipeline = $1 AND key = $2 RETURNING id, found";
        for (id, found) in db.all::<(String, String)>(lock, &cells![self.id, key])? {
            let mut found: Found = serde_json::from_str(&found)?;
            found.records += records as u64;
            for (source, offset) in messages.iter().filter(|(_, offset)| *offset >= 0) {
                let source = sources.iter().find(|(id, ..)| id == source);
                source.inspect(|(_, topic, partition)| found.note(topic, *partition, *offset));
            }
            let update = "UPDATE onceward_erasures SET found = $3 WHERE pipeline = $1 AND id = $2";
            db.execute(update, &cells![self.id, id, codec::json(&found)])?;
        }
        Ok(())
    }

    fn finish_erasure(&self, db: &mut Db, id: &str, key: &str) -> Result<()> {
        // A hint or a command that a lane already had in hand may have put an empty row back.
        let empty = format!("DELETE FROM onceward_keys AS k WHERE k.pipeline = $1 AND k.key = $2 AND {}", is_empty(db));
        db.execute(&empty, &cells![self.id, key])?;
        db.execute("DELETE FROM onceward_quiet_keys WHERE pipeline = $1 AND key = $2", &cells![self.id, key])?;
        let finish = "UPDATE onceward_erasures SET key = NULL, finished_at = $3 WHERE pipeline = $1 AND id = $2";
        db.execute(finish, &cells![self.id, id, now()]).map(drop)
    }
}

/// Gives what a key is known by once it is erased. No two pipelines give the same.
fn hasher(db: &mut Db, pipeline: i64) -> Result<impl Fn(&Name) -> String + use<>> {
    let (salt,): (i64,) = db.one("SELECT salt FROM onceward_pipelines WHERE id = $1", &cells![pipeline])?;
    Ok(move |key: &Name| hex::encode(codec::sha256(&codec::json(&(salt, key)))))
}

/// Holds if the text, or the bytes, have that part.
fn contains(db: &Db, whole: &str, part: &str) -> String {
    if db.is_postgres() { format!("position({part} IN {whole}) > 0") } else { format!("instr({whole}, {part}) > 0") }
}
