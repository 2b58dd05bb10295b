//! The store's tables and its commit, with the checks that the real ones make.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use onceward_engine::{
    Action, Attempt, Batch, Digest, Failure, Hint, ItemWrite, Key, Life, Message, Name, Outcome, Outgoing, Record,
    Source, Stream, Time, Value,
};
use onceward_runtime::Claim;

use super::broker::partition;

/// A check that can be switched off, to show that the checker would notice its loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guard {
    Fence,
    Version,
    UniqueIndex,
    Horizon,
}

#[derive(Clone, Default)]
pub struct Db {
    pub id: String,
    pub without: Option<Guard>,
    last_id: i64,
    /// By partition number, which is also the source's id.
    pub sources: BTreeMap<usize, Claim>,
    pub keys: BTreeMap<Name, Key>,
    pub records: BTreeMap<Name, Record>,
    pub horizon: Time,
    pub business_keys: BTreeMap<Name, Digest>,
    pub items: BTreeMap<(Name, i64), StoredItem>,
    pub hints: BTreeMap<i64, Hint>,
    /// Each names an item by its id.
    pub commands: BTreeMap<i64, (i64, Action)>,
    pub outbox: BTreeMap<i64, OutboxRow>,
    pub set_aside: Vec<Outgoing>,
    /// Each stream's holder, and until when.
    pub leases: BTreeMap<Stream, (i64, Time)>,
    /// The host that has the pipeline's lock.
    pub lock: Option<usize>,
    /// The user's table. It refuses negative numbers.
    pub ledger: Vec<i64>,
    pub operations: Vec<(String, String)>,
    pub history: History,
}

#[derive(Clone)]
pub struct StoredItem {
    pub id: i64,
    pub message: Message,
    pub life: Life,
}

#[derive(Clone)]
pub struct OutboxRow {
    pub message: Outgoing,
    pub send: Option<i64>,
}

/// All that was ever committed, for the checker.
#[derive(Clone, Default)]
pub struct History {
    pub commits: Vec<Commit>,
    pub tokens: BTreeSet<i64>,
    /// By idempotency key.
    pub calls: BTreeSet<Name>,
    /// The ids whose records were pruned.
    pub pruned: BTreeSet<Name>,
    /// The furthest that each partition's offset has been.
    pub furthest: BTreeMap<usize, i64>,
}

#[derive(Clone)]
pub struct Commit {
    pub at: Time,
    /// [`History::furthest`] as it was before.
    pub consumed: BTreeMap<usize, i64>,
    pub outbox: Vec<Outgoing>,
    pub audit: Vec<Attempt>,
    /// How many of those, at the front, have rows of their own. Records stand for the rest.
    pub attempts: usize,
    /// The bodies of its requests.
    pub calls: Vec<Vec<u8>>,
}

impl Db {
    pub fn new(id: &str) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    pub fn fresh_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    /// Writes a fresh token to a partition's row, which is made if it is missing.
    pub fn seize(&mut self, number: usize) -> &mut Claim {
        let (token, source) = (-self.fresh_id(), Arc::new(Source { id: number as i64, partition: partition(number) }));
        let blank = Claim { source, token, next_offset: None, origin: None, stopped: None };
        self.sources.entry(number).and_modify(|row| row.token = token).or_insert(blank)
    }

    pub fn fenced(&mut self, source: &Source, token: i64) -> Result<&mut Claim, Failure> {
        let row = self.sources.get_mut(&(source.id as usize));
        row.filter(|row| row.token == token || self.without == Some(Guard::Fence)).ok_or(Failure::Fenced)
    }

    pub fn offset(&self, number: usize) -> Option<i64> {
        self.sources.get(&number)?.next_offset
    }

    pub fn set_offset(&mut self, number: usize, offset: i64) {
        self.sources.get_mut(&number).expect("it was seized").next_offset = Some(offset);
        let furthest = self.history.furthest.entry(number).or_default();
        *furthest = offset.max(*furthest);
    }

    /// `blames_exactly` is whether the store can tell which row it refused, or only which statement.
    pub fn commit(&mut self, batch: &Batch, now: Time, blames_exactly: bool) -> Result<(), Failure> {
        self.check(batch)?;
        let rows = batch.rows.iter().enumerate().flat_map(|(index, rows)| {
            rows.writes.iter().flat_map(|(_, write)| write.cells()).map(move |(_, value)| match value {
                Value::Integer(number) => (index, *number),
                other => panic!("the plugin never writes {other:?}"),
            })
        });
        let rows: Vec<_> = rows.collect();
        if let Some(&(index, _)) = rows.iter().find(|(_, number)| *number < 0) {
            let retry = if blames_exactly { index } else { batch.rows.len() / 2 };
            return Err(Failure::Refused(retry, "a check constraint failed".into()));
        }
        self.ledger.extend(rows.iter().map(|(_, number)| number));
        self.remember(batch, now);
        self.write(batch);
        Ok(())
    }

    fn check(&mut self, batch: &Batch) -> Result<(), Failure> {
        for advance in &batch.progress {
            self.fenced(&advance.source, advance.fence)?;
        }
        if batch.oldest.is_some_and(|oldest| oldest < self.horizon) && self.without != Some(Guard::Horizon) {
            return Err(Failure::Fenced);
        }
        let names: BTreeSet<_> = batch.keys.iter().map(|write| &write.name).collect();
        assert_eq!(names.len(), batch.keys.len(), "a key is written twice");
        let is_stale =
            batch.keys.iter().any(|write| self.keys.get(&write.name).and_then(|key| key.version) != write.expected);
        let is_taken = batch.records.iter().any(|record| record.is_new && self.records.contains_key(&record.last.id))
            || batch.business_keys.iter().any(|(key, _)| self.business_keys.contains_key(key));
        let conflicts = (is_stale && self.without != Some(Guard::Version))
            || (is_taken && self.without != Some(Guard::UniqueIndex))
            || batch.spent_commands.iter().any(|id| !self.commands.contains_key(id));
        if conflicts { Err(Failure::Conflict) } else { Ok(()) }
    }

    fn remember(&mut self, batch: &Batch, at: Time) {
        let clean = batch.records.iter().filter(|record| !record.audited).map(|record| &record.last);
        let clean = clean.filter(|attempt| attempt.outcome != Outcome::Parked);
        self.history.commits.push(Commit {
            at,
            consumed: self.history.furthest.clone(),
            outbox: batch.outbox.clone(),
            audit: batch.attempts.iter().chain(clean).cloned().collect(),
            attempts: batch.attempts.len(),
            calls: batch.calls.iter().map(|call| call.request.body.clone()).collect(),
        });
        assert!(self.history.tokens.insert(batch.token), "a token was used twice");
        self.history.calls.extend(batch.calls.iter().map(|call| call.idempotency_key.clone()));
    }

    fn write(&mut self, batch: &Batch) {
        for advance in &batch.progress {
            let number = advance.source.id as usize;
            assert!(self.offset(number) <= Some(advance.next_offset), "a commit moved stored progress back");
            self.seize(number).token = batch.token;
            self.set_offset(number, advance.next_offset);
        }
        self.keys.extend(batch.keys.iter().map(|write| (write.name.clone(), write.key.clone())));
        for record in &batch.records {
            let earlier = self.records.insert(record.last.id.clone(), record.clone());
            assert!(record.is_new || earlier.is_some(), "the update of record {} met no row", record.last.id);
        }
        self.business_keys.extend(batch.business_keys.iter().cloned());
        for write in &batch.items {
            let (place, item) = match write {
                ItemWrite::Delete(key, seq) => (Some((key.clone(), *seq)), None),
                ItemWrite::Put(item) => (item.stored.clone(), Some(item)),
            };
            let earlier = place.map(|place| {
                assert!(batch.keys.iter().any(|write| write.name == place.0), "an item changed with no lock");
                self.items.remove(&place).unwrap_or_else(|| panic!("the write of item {place:?} met no row"))
            });
            let Some(item) = item else { continue };
            let id = earlier.map_or_else(|| self.fresh_id(), |earlier| earlier.id);
            let life = serde_json::from_str(&serde_json::to_string(&item.life).unwrap()).unwrap();
            let stored = StoredItem { id, message: item.event.message.clone(), life };
            assert!(self.items.insert((item.key.clone(), item.seq), stored).is_none(), "a place was used twice");
        }
        batch.spent_hints.iter().for_each(|id| _ = self.hints.remove(id));
        batch.spent_commands.iter().for_each(|id| _ = self.commands.remove(id));
        for hint in &batch.hints {
            let id = self.fresh_id();
            self.hints.insert(id, hint.clone());
        }
        for message in &batch.outbox {
            let id = self.fresh_id();
            self.outbox.insert(id, OutboxRow { message: message.clone(), send: None });
        }
    }
}
