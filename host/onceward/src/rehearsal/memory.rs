//! The store of a test: what the engine commits, kept in maps.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use onceward_engine::{
    Batch, Clock, Decoder, Digest, Event, Failure, Hint, Index, Item, ItemWrite, Key, Life, Name, Partition, Position,
    Reader, Record, Source, SourceId, State, Time, Timer, rfc3339,
};

use super::{Happened, Pattern, Report, report::raw, script::Seed};

pub struct Memory {
    decoder: Decoder,
    /// A source's id is its index.
    positions: Vec<Position>,
    keys: BTreeMap<Name, Key>,
    records: BTreeMap<Name, Record>,
    business_keys: BTreeMap<Name, Digest>,
    /// Those that wait, by key and place.
    items: BTreeMap<(Name, i64), (Arc<Event>, Life)>,
    /// The code of each event that is dead, and what each unfinished one waits for.
    dead: BTreeMap<Name, String>,
    waiting: BTreeMap<Name, &'static str>,
    hints: BTreeMap<(Time, i64), Hint>,
    last_id: i64,
}

impl Memory {
    pub fn new(decoder: Decoder) -> Self {
        let (positions, keys, records, business_keys, items, dead, waiting, hints) = Default::default();
        Self { decoder, positions, keys, records, business_keys, items, dead, waiting, hints, last_id: 0 }
    }

    /// A partition comes to be when it is first named.
    pub fn position(&mut self, topic: &str, number: i32) -> Position {
        let partition = Partition { topic: topic.into(), number };
        let known = self.positions.iter().position(|position| position.source.partition == partition);
        let index = known.unwrap_or(self.positions.len());
        if known.is_none() {
            let source = Arc::new(Source { id: index as SourceId, partition });
            self.positions.push(Position { source, token: 0, next_offset: 0 });
        }
        self.positions[index].clone()
    }

    pub fn positions(&self) -> Vec<Position> {
        self.positions.clone()
    }

    /// Sets a key's state and timers, and has the engine look at it.
    pub fn seed(&mut self, seed: Seed, state_version: u32, source: SourceId, now: Time) {
        let name = Name::parse(&seed.key);
        self.hint(Hint { source, clock: Clock::Wall, due: now, keys: vec![name.clone()] });
        let key = self.keys.entry(name).or_default();
        let version = seed.version.unwrap_or(state_version);
        key.state = seed.state.map(|json| State { version, json: json.get().into() });
        key.timers = seed.timers.into_iter().map(|(name, due)| Timer { name, due: due.0, set_at: now }).collect();
        (key.version, key.changes, key.wakes) = (Some(-self.last_id), key.changes + 1, [Some(now), None]);
    }

    pub fn take_due(&mut self, by: Time) -> Option<(i64, Hint)> {
        let ((_, id), hint) = self.hints.first_entry().filter(|first| first.key().0 <= by)?.remove_entry();
        Some((id, hint))
    }

    /// Makes the checks that a real store does on what the engine has guessed.
    pub fn commit(&mut self, batch: Batch) -> Result<Batch, Failure> {
        if batch.keys.iter().any(|write| self.keys.get(&write.name).and_then(|key| key.version) != write.expected)
            || batch.records.iter().any(|record| record.is_new && self.records.contains_key(&record.last.id))
            || batch.business_keys.iter().any(|(key, _)| self.business_keys.contains_key(key))
        {
            return Err(Failure::Conflict);
        }
        for advance in &batch.progress {
            self.positions[advance.source.id as usize].next_offset = advance.next_offset;
        }
        self.keys.extend(batch.keys.iter().map(|write| (write.name.clone(), write.key.clone())));
        self.records.extend(batch.records.iter().map(|record| (record.last.id.clone(), record.clone())));
        self.business_keys.extend(batch.business_keys.iter().cloned());
        for write in &batch.items {
            match write {
                ItemWrite::Delete(key, seq) => self.remove(&(key.clone(), *seq)),
                ItemWrite::Put(item) => self.put(item),
            }
        }
        batch.hints.iter().for_each(|hint| self.hint(hint.clone()));
        Ok(batch)
    }

    fn put(&mut self, item: &Item) {
        item.stored.iter().for_each(|place| self.remove(place));
        let Item { event, life, .. } = item;
        if let Some(fault) = life.fault.as_ref().filter(|_| item.is_dead()) {
            self.dead.insert(event.id.clone(), fault.code.clone());
        }
        if life.wait.is_live() {
            self.waiting.insert(event.id.clone(), life.wait.why.into());
            self.items.insert((item.key.clone(), item.seq), (event.clone(), life.clone()));
        }
    }

    fn remove(&mut self, place: &(Name, i64)) {
        if let Some((event, _)) = self.items.remove(place) {
            self.dead.remove(&event.id);
            self.waiting.remove(&event.id);
        }
    }

    fn hint(&mut self, hint: Hint) {
        self.last_id += 1;
        self.hints.insert((hint.due, self.last_id), hint);
    }

    /// With a pattern, it has only what that asks about, so that an expectation costs no more than its own size.
    pub fn report(&self, happened: Happened, pattern: Option<&Pattern>) -> Report {
        fn part<T, U>(
            all: &BTreeMap<Name, T>,
            names: Option<Vec<String>>,
            show: impl Fn(&T) -> Option<U>,
        ) -> BTreeMap<String, U> {
            let names = names.unwrap_or_else(|| all.keys().map(Name::to_string).collect());
            names.into_iter().filter_map(|name| show(all.get(&*name)?).map(|shown| (name, shown))).collect()
        }
        let names = |part| pattern?.names(part);
        let timers = |key: &Key| key.timers.iter().map(|timer| (timer.name.clone(), rfc3339(timer.due))).collect();
        Report {
            happened,
            events: part(&self.records, names("events"), |record| Some(record.last.outcome.into())),
            states: part(&self.keys, names("states"), |key| Some(raw(key.state.as_ref()?.json.as_bytes()))),
            timers: part(&self.keys, names("timers"), |key| (!key.timers.is_empty()).then(|| timers(key))),
            waiting: part(&self.waiting, names("waiting"), |why| Some(*why)),
            dead_letters: part(&self.dead, names("dead_letters"), |code| Some(code.clone())),
            ..Report::default()
        }
    }
}

impl Reader for Memory {
    fn digests(&mut self, index: Index, names: &[Name]) -> Result<Vec<(Name, Digest)>, Failure> {
        let digest = |name| match index {
            Index::EventIds => self.records.get::<Name>(name).map(|record| record.digest),
            Index::BusinessKeys => self.business_keys.get::<Name>(name).copied(),
        };
        Ok(names.iter().filter_map(|name| Some((name.clone(), digest(name)?))).collect())
    }

    fn keys(&mut self, names: &[Name]) -> Result<Vec<(Name, Key)>, Failure> {
        Ok(names.iter().filter_map(|name| Some((name.clone(), self.keys.get(name)?.clone()))).collect())
    }

    fn pages(&mut self, wanted: &[(Name, Range<i64>)], most: usize) -> Result<Vec<Item>, Failure> {
        let items = wanted.iter().flat_map(|(key, places)| {
            self.items.range((key.clone(), places.start)..(key.clone(), places.end)).take(most)
        });
        let items = items.map(|((key, seq), (event, life))| {
            Ok(Item::load(key.clone(), *seq, self.decoder.decode(event.message.clone())?, life.clone()))
        });
        items.collect()
    }
}
