//! Takes in what another consumer knew: all of it in one transaction, written as a lane writes its batches.

use std::{collections::BTreeMap, mem};

use onceward_engine::{
    Attempt, Batch, Clock, Hint, Index, Key, KeyWrite, Message, NO_DIGEST, Name, Record, SourceId, State, Time, Timer,
    Wakes,
};
use onceward_runtime::now;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Entry, same_timers};
use crate::{
    Actor, Error, PipelineStore, Result, codec, commit,
    db::{Db, Use, cells},
    fresh_token,
    lock::Lock,
    named::{read_digests, read_keys},
    retention::UNFINISHED,
};

/// Roughly how much memory the entries take that are written together.
const CHUNK_BYTES: usize = 6 << 20;
const ENTRY_BYTES: usize = 384;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    pub event_ids: u64,
    pub business_keys: u64,
    pub keys: u64,
    /// Those that the pipeline had already, or that came twice.
    pub known: u64,
}

/// A key's contents, and the number of the line that gave them.
type Given = (u64, Option<State>, Vec<Timer>);

struct Import<'a> {
    db: &'a mut Db,
    pipeline: i64,
    topic: &'a str,
    replace: bool,
    now: Time,
    horizon: Time,
    imported: Imported,
    /// See [`PipelineStore::imported_keys`].
    sum: i64,
    /// What is not written yet.
    records: BTreeMap<Name, (u64, Record)>,
    business_keys: BTreeMap<Name, ()>,
    keys: BTreeMap<Name, Given>,
    bytes: usize,
}

impl PipelineStore {
    /// Each entry comes with the number of its line. An `Err` among them, like a key that has other contents already
    /// and may not be replaced, leaves the store as it was. `topic` is one that the pipeline reads.
    pub fn import(
        &self,
        entries: impl Iterator<Item = Result<(u64, Entry)>>,
        topic: &str,
        replace: bool,
        actor: &Actor,
    ) -> Result<Imported> {
        // No lane commits meanwhile, so what is looked up stays true until it is written.
        self.bulk(Use::Bulk).write_after(&self.lock(Lock::ExclusiveWithin(30)), |db| {
            let sum = self.imported_keys(db)?;
            let (imported, records, business_keys, keys, bytes) = Default::default();
            let (pipeline, now) = (self.id, now());
            let mut import = Import {
                db,
                pipeline,
                topic,
                replace,
                now,
                horizon: 0,
                imported,
                sum,
                records,
                business_keys,
                keys,
                bytes,
            };
            for entry in entries {
                let (line, entry) = entry?;
                import.add(line, entry)?;
            }
            import.flush()?;
            let Import { imported, horizon, sum, .. } = import;

            // As after a seek, every lane is fenced, drops its caches and its guesses, and claims again.
            db.execute("UPDATE onceward_sources SET token = $2 WHERE pipeline = $1", &cells![self.id, fresh_token()])?;
            let is_paused = db.execute(
                "UPDATE onceward_pipelines
                 SET seeks = seeks + 1, imported_keys = $3, horizon = CASE WHEN horizon < $2 THEN $2 ELSE horizon END
                 WHERE id = $1 AND paused IS NOT NULL",
                &cells![self.id, horizon, sum],
            )? == 1;
            if !is_paused {
                return Err(Error::Conflict("the pipeline was resumed during the import".into()));
            }
            self.log(db, actor, "import", json!({ "imported": imported, "replace": replace }))?;
            Ok(imported)
        })
    }

    /// Stands for all the states and timers that imports have written, in whatever order. With none, it is zero.
    pub(super) fn imported_keys(&self, db: &mut Db) -> Result<i64> {
        Ok(db.one::<(i64,)>("SELECT imported_keys FROM onceward_pipelines WHERE id = $1", &cells![self.id])?.0)
    }
}

impl Import<'_> {
    fn add(&mut self, line: u64, entry: Entry) -> Result<()> {
        self.bytes += ENTRY_BYTES;
        let is_repeat = match entry {
            Entry::Horizon(time) => {
                self.horizon = self.horizon.max(time);
                false
            }
            Entry::Handled { id, key, status, occurred_at } => {
                let last = Attempt {
                    id: id.clone(),
                    key: key.unwrap_or_else(|| Name::keyless(0)),
                    source: 0,
                    offset: Message::TIMER_OFFSET,
                    outcome: status,
                    deployment: 0,
                    number: 1,
                    at: self.now * 1000,
                    micros: 0,
                    fault: None,
                };
                // It was not delivered here, so it is kept out of the audit.
                let record = Record { is_new: true, digest: NO_DIGEST, audited: true, occurred_at, sent_at: 0, last };
                self.records.insert(id, (line, record)).is_some()
            }
            Entry::BusinessKey(name) => self.business_keys.insert(name, ()).is_some(),
            Entry::Key { name, state, timers } => {
                if let Some((_, was, had)) = self.keys.get(&name).filter(|_| !self.replace)
                    && !(*was == state && same_timers(had, &timers))
                {
                    return Err(clash(line, &name));
                }
                self.bytes += state.as_ref().map_or(0, |state| state.json.len()) + timers.len() * ENTRY_BYTES;
                self.keys.insert(name, (line, state, timers)).is_some()
            }
        };
        self.imported.known += u64::from(is_repeat);
        if self.bytes >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let (mut records, mut business_keys) = (mem::take(&mut self.records), mem::take(&mut self.business_keys));
        let known = self.take_known(Index::EventIds, &mut records)?;
        self.refuse_unfinished(&known)?;
        self.take_known(Index::BusinessKeys, &mut business_keys)?;
        let keys = self.key_writes()?;
        let batch = Batch {
            records: records.into_values().map(|(_, record)| record).collect(),
            business_keys: business_keys.into_keys().map(|name| (name, NO_DIGEST)).collect(),
            hints: self.hints(&keys)?,
            keys,
            ..Batch::default()
        };
        self.imported.event_ids += batch.records.len() as u64;
        self.imported.business_keys += batch.business_keys.len() as u64;
        self.imported.keys += batch.keys.len() as u64;
        self.bytes = 0;
        commit::write(self.db, self.pipeline, &batch)
    }

    /// Takes out those that the pipeline has already.
    fn take_known<T>(&mut self, index: Index, given: &mut BTreeMap<Name, T>) -> Result<Vec<(Name, T)>> {
        let known = read_digests(self.db, self.pipeline, index, &Vec::from_iter(given.keys().cloned()))?;
        self.imported.known += known.len() as u64;
        Ok(known.iter().filter_map(|(name, _)| given.remove_entry(name)).collect())
    }

    /// An event that has yet to run here would run on top of an imported state that includes it.
    fn refuse_unfinished(&mut self, known: &[(Name, (u64, Record))]) -> Result<()> {
        let query = format!(
            "SELECT input.line, e.event_id, e.status FROM input CROSS JOIN onceward_events e
             WHERE e.pipeline {} AND e.event_id = input.name AND e.status IN {UNFINISHED}",
            self.db.equals("input.pipeline")
        );
        let rows = known.iter().map(|(id, (line, _))| cells![self.pipeline, id, *line as i64]);
        let unfinished: Vec<(i64, String, String)> = self.db.all_over("pipeline, name, line", rows, &query)?;
        let Some((line, id, status)) = unfinished.into_iter().min() else { return Ok(()) };
        let fix =
            if status == "parked" { "resume the pipeline until it is finished" } else { "`onceward dlq resolve` it" };
        Err(Error::Data(format!(
            "line {line}: the event {id:?} is {status} in this pipeline, and could still be applied on top of the \
             imported state; {fix} and import again, or leave out this line if that state does not include it"
        )))
    }

    fn key_writes(&mut self) -> Result<Vec<KeyWrite>> {
        let names = Vec::from_iter(self.keys.keys().cloned());
        let mut stored = BTreeMap::from_iter(read_keys(self.db, self.pipeline, &names)?);
        let mut writes = Vec::with_capacity(names.len());
        for (name, (line, state, timers)) in mem::take(&mut self.keys) {
            let mut key: Key = stored.remove(&name).unwrap_or_default();
            if key.state == state && same_timers(&key.timers, &timers) {
                self.imported.known += 1;
                continue;
            } else if !self.replace && (key.state.is_some() || !key.timers.is_empty()) {
                return Err(clash(line, &name));
            }
            self.sum = self.sum.wrapping_add(digest(&name, state.as_ref(), &timers));
            let expected = key.version.replace(fresh_token());
            key.set_state(state);
            // Events that wait for the state to change are looked at again.
            key.wakes[Clock::Wall as usize] = (!key.inbox.is_empty()).then_some(self.now);
            key.wakes[Clock::CaughtUp as usize] = timers.iter().map(Timer::ripe_at).min();
            key.timers = timers;
            writes.push(KeyWrite { name, expected, key });
        }
        Ok(writes)
    }

    fn hints(&mut self, writes: &[KeyWrite]) -> Result<Vec<Hint>> {
        if writes.iter().all(|write| write.key.wakes == [None, None]) {
            return Ok(Vec::new());
        }
        let (home, mut wakes) = (self.home()?, Wakes::default());
        for KeyWrite { name, key, .. } in writes {
            for (clock, at) in Clock::ALL.into_iter().zip(key.wakes).filter_map(|(clock, at)| Some((clock, at?))) {
                wakes.add(home, clock, at, name);
            }
        }
        Ok(wakes.hints().collect())
    }

    /// An import does not say which partition a key is of. Any lane may wake any key, so the first partition serves.
    fn home(&mut self) -> Result<SourceId> {
        let partition = cells![self.pipeline, self.topic];
        self.db.execute(
            "INSERT INTO onceward_sources (pipeline, topic, kafka_partition, token) VALUES ($1, $2, 0, 1)
             ON CONFLICT DO NOTHING",
            &partition,
        )?;
        let query = "SELECT id FROM onceward_sources WHERE pipeline = $1 AND topic = $2 AND kafka_partition = 0";
        Ok(self.db.one::<(i64,)>(query, &partition)?.0)
    }
}

/// It leaves out what a line need not give: the state's version, and when each timer was set.
fn digest(key: &Name, state: Option<&State>, timers: &[Timer]) -> i64 {
    let timers = BTreeMap::from_iter(timers.iter().map(|timer| (&timer.name, timer.due)));
    let digest = codec::sha256(&codec::json(&(key, state.map(|state| &*state.json), timers)));
    i64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

fn clash(line: u64, key: &Name) -> Error {
    Error::Data(format!(
        "line {line}: the key {key:?} has another state or other timers, in the pipeline or on an earlier line; \
         if this line is to win, pass --replace, or ?replace=true in the API"
    ))
}
