//! Turns inputs into batches. One batch is open, and at most one more is on its way to the store.

mod admit;
mod boundary;
mod command;
mod erase;
mod horizon;
mod load;
mod run;
mod seal;
mod write;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    sync::Arc,
};

pub use boundary::{Failure, Input, Position, Reader};
pub use command::{Action, Command, KeyChange, KeyCommand, Task};
use foldhash::HashMap;

use crate::{
    Batch, BreakerState, Clocks, Decoder, Handler, Index, Item, Name, Policy, Scope, Shelf, SourceId, Time,
    breaker::Breaker, cache::Cache, guess::Guess, seen::Seen,
};

pub struct Engine {
    policy: Arc<Policy>,
    decoder: Decoder,
    scope: Scope,
    ids: Seen,
    business_keys: Seen,
    new_keys: Guess,
    breaker: Breaker,
    /// As the store has them, and as they will be once all that has been taken in is committed.
    committed: BTreeMap<SourceId, Position>,
    positions: BTreeMap<SourceId, Position>,
    open: Draft,
    sealed: Option<Draft>,
    /// Empty, for the next batch to start from.
    spare: Batch,
    /// The number of the open batch.
    number: u64,
    /// Keys that may have something to run.
    ready: VecDeque<Name>,
    /// Keys whose run waits for a read. There are none between steps.
    suspended: Vec<Name>,
    /// Keys with something to run, that the breaker or a pause holds back.
    barred: Vec<Name>,
    paused: bool,
    wants: load::Wants,
    /// Event types that an operator has switched off.
    shed: BTreeSet<String>,
    /// Events whose rows the store has refused, and why, until what became of them is committed.
    refused: HashMap<Name, String>,
    /// The most work, and the most events with rows, that the open batch may hold.
    most_work: usize,
    most_rows: usize,
    /// How many inputs one step reads ahead for. It follows the plugin's pace, and the size of what is read.
    stride: usize,
    /// For how many more batches, after a failed one, all inputs are kept.
    wary: u32,
    clocks: Clocks,
    /// Events that occurred before this are too old.
    horizon: Time,
    /// The time that the handler has taken in this step, in microseconds.
    step_micros: u64,
    /// How much this step has read from the store.
    step_bytes: usize,
    deployment: i64,
    last_stamp: i64,
    random: fastrand::Rng,
}

/// A batch in the making, and what is needed to make it again.
#[derive(Default)]
struct Draft {
    batch: Batch,
    inputs: Vec<Input>,
    sources: BTreeSet<SourceId>,
    /// The events that wrote rows, kept when the batch itself has gone to the store.
    writers: Vec<Name>,
    /// Whether some of its events are not among `inputs`.
    has_let_go: bool,
    has_spent: bool,
    started_at: Option<Time>,
    /// Events taken in, and runs of stored items.
    work: usize,
    bytes: usize,
    micros: u64,
}

impl Engine {
    const MOST_WORK: usize = 131_072;
    const MOST_BYTES: usize = 48 << 20;
    /// The user's rows stay locked for the whole commit, and calls queue for a pool, so these batches are smaller.
    const MOST_ROWS: usize = 4096;
    const MOST_CALLS: usize = 512;
    /// So that a slow plugin's work is committed as it goes.
    const MOST_MICROS: u64 = 400_000;
    const STEP_MICROS: u64 = 30_000;
    const STEP_BYTES: usize = 16 << 20;
    /// A batch keeps this many inputs to be done again from. Under a backlog failures are rare, and to let the rest go
    /// while they are still in the processor's cache is worth fetching them again after one.
    const KEPT: usize = 2048;
    const LONGEST_STRIDE: usize = 2048;

    pub fn new(policy: Arc<Policy>, shelf: Option<Arc<dyn Shelf>>, seed: u64) -> Self {
        Self {
            decoder: Decoder(policy.clone()),
            scope: Scope::new(policy.clone(), shelf),
            ids: Seen::new(Index::EventIds),
            business_keys: Seen::new(Index::BusinessKeys),
            new_keys: Guess::default(),
            breaker: Breaker::new(policy.breaker.clone()),
            policy,
            committed: BTreeMap::new(),
            positions: BTreeMap::new(),
            open: Draft::default(),
            sealed: None,
            spare: Batch::default(),
            number: 1,
            ready: VecDeque::new(),
            suspended: Vec::new(),
            barred: Vec::new(),
            paused: false,
            stride: 64,
            wary: 0,
            wants: load::Wants::default(),
            shed: BTreeSet::new(),
            refused: HashMap::default(),
            most_work: Self::LONGEST_STRIDE,
            most_rows: Self::MOST_ROWS,
            clocks: Clocks::default(),
            horizon: 0,
            step_micros: 0,
            step_bytes: 0,
            deployment: 0,
            last_stamp: 0,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Works through the inputs, from the front, into the open batch. What it has no room or time for stays in
    /// `inputs`. After an `Err`, call [`Engine::reset`].
    pub fn step(
        &mut self,
        clocks: Clocks,
        inputs: &mut VecDeque<Input>,
        reader: &mut dyn Reader,
        handler: &mut dyn Handler,
    ) -> Result<(), Failure> {
        (self.clocks, self.deployment) = (clocks, handler.plugin().deployment);
        (self.step_micros, self.step_bytes) = (0, 0);
        if self.breaker.tick(clocks.wall) {
            self.ready.extend(self.barred.drain(..));
        }
        // What is stored and ready goes first, but a key with a long queue leaves half of the step to the others.
        self.drain(self.appetite().div_ceil(2), reader, handler)?;

        let appetite = self.appetite();
        let mut keys = 0;
        let offered = inputs.iter().take_while(|input| {
            let fits = keys < appetite && self.takes(input);
            keys += if let Input::Wake(_, hint) = input { hint.keys.len() } else { 1 };
            fits
        });
        let offered = offered.count();
        let slots = self.load_for(inputs.range(..offered), reader)?;
        self.read_ahead(inputs.range(offered..), reader);
        for (index, slot) in slots.iter().enumerate() {
            if self.room() == 0 || !self.takes(&inputs[0]) {
                break;
            }
            self.look_ahead(inputs, &slots[index..]);
            slot.inspect(|slot| self.scope.keys.turn_to(*slot));
            let input = inputs.pop_front().expect("no more are taken than there were");
            match &input {
                Input::Event(_) | Input::Passed(..) if self.wary == 0 && self.open.inputs.len() >= Self::KEPT => {
                    self.open.has_let_go = true
                }
                Input::Event(event) => {
                    self.open.bytes += event.weight();
                    self.open.inputs.push(input.clone());
                }
                _ => self.open.inputs.push(input.clone()),
            }
            match input {
                Input::Event(event) => self.admit(event, reader, handler)?,
                Input::Passed(source, next_offset) => _ = self.pass(source, next_offset),
                Input::Wake(id, hint) => self.wake(id, &hint),
                Input::Reply(reply) => self.reply(*reply, reader)?,
                Input::Command(command) => self.command(*command, reader)?,
            }
        }
        self.drain(appetite, reader, handler)?;

        if self.step_micros > Self::STEP_MICROS || self.step_bytes > Self::STEP_BYTES {
            self.stride = (self.stride / 2).max(1);
        } else if keys > self.stride || offered == self.stride || !self.ready.is_empty() {
            self.stride = (self.stride * 2).min(Self::LONGEST_STRIDE);
        }
        self.ids.end_step();
        self.business_keys.end_step();
        self.scope.answers.clear();
        if self.has_changes() {
            self.open.started_at.get_or_insert(clocks.wall);
        }
        Ok(())
    }

    /// The sealed batch is in the store.
    pub fn committed(&mut self, batch: &Batch) {
        let sealed = self.sealed.take().expect("a batch was sealed");
        for advance in &batch.progress {
            let position =
                Position { source: advance.source.clone(), token: batch.token, next_offset: advance.next_offset };
            self.committed.insert(advance.source.id, position);
        }
        self.ids.committed();
        self.business_keys.committed();
        if !self.refused.is_empty() {
            let attempts = batch.attempts.iter().chain(batch.records.iter().map(|record| &record.last));
            attempts.for_each(|attempt| _ = self.refused.remove(&attempt.id));
        }
        for write in batch.keys.iter().filter(|write| !write.key.inbox.is_empty()) {
            let slot = self.scope.keys.find(&write.name);
            self.scope.keys.update(slot, |_, entry| entry.inbox.trim(self.number - 1));
        }
        self.wary = self.wary.saturating_sub(1);
        self.scope.keys.evict(self.number - 1);
        self.most_work = self.most_work.max(2 * sealed.work).min(Self::MOST_WORK);
        self.most_rows = self.most_rows.max(2 * batch.rows.len()).min(Self::MOST_ROWS);
    }

    /// Takes a committed batch back for its memory, which is cheaper to use again than to get afresh.
    pub fn recycle(&mut self, batch: Batch) {
        fn emptied<T>(mut used: Vec<T>) -> Vec<T> {
            let is_worth_keeping = used.capacity() <= 4 * used.len();
            used.clear();
            if is_worth_keeping { used } else { Vec::new() }
        }
        self.spare = Batch { records: emptied(batch.records), keys: emptied(batch.keys), ..Batch::default() };
    }

    /// Whether [`Engine::reset`] would return every uncommitted event. If not, read again from the stored positions.
    pub fn has_all_inputs(&self) -> bool {
        !self.open.has_let_go && !self.sealed.as_ref().is_some_and(|sealed| sealed.has_let_go)
    }

    /// Forgets all that is uncommitted, and all that was cached. Returns the inputs that must be passed in again,
    /// in order. Hints and commands are not among them: those are read from the store again.
    pub fn reset(&mut self, why: &Failure) -> Vec<Input> {
        let (sealed, open) = (self.sealed.take().unwrap_or_default(), mem::take(&mut self.open));
        match why {
            // Only when its rows came first is it certain that the refusal did not hang on uncommitted ones.
            Failure::Refused(0, reason) => _ = self.refused.insert(sealed.writers[0].clone(), reason.clone()),
            Failure::Refused(index, _) => self.most_rows = *index,
            // Its size may be why it missed a deadline.
            Failure::Outage(_) if !sealed.writers.is_empty() => self.most_rows = sealed.writers.len().div_ceil(2),
            Failure::Conflict | Failure::Fenced | Failure::Outage(_) => {}
        }
        if *why != Failure::Fenced && sealed.work > 0 {
            (self.most_work, self.wary) = ((sealed.work / 2).max(16), 32);
        }
        self.positions = self.committed.clone();
        self.forget();
        self.scope.answers.clear();
        self.ids.reset();
        self.business_keys.reset();
        self.new_keys.doubt();
        let inputs = sealed.inputs.into_iter().chain(open.inputs);
        inputs.filter(|input| !matches!(input, Input::Wake(..) | Input::Command(_))).collect()
    }

    /// Starts from these partitions, and no others. Nothing may be uncommitted.
    pub fn claim(&mut self, positions: Vec<Position>) {
        self.committed = positions.into_iter().map(|position| (position.source.id, position)).collect();
        self.positions = self.committed.clone();
        self.refused.clear();
    }

    /// Drops the cached keys, for when others are known to be writing them. Those that were in line to run have
    /// hints that bring them back.
    pub fn forget(&mut self) {
        if self.is_settled() {
            self.scope.keys = Cache::default();
            self.ready.clear();
            self.suspended.clear();
            self.barred.clear();
            self.wants = load::Wants::default();
        }
    }

    /// While paused, nothing is handled and no event is taken in.
    pub fn set_switches(&mut self, paused: bool, shed: BTreeSet<String>) {
        (self.paused, self.shed) = (paused, shed);
        self.ready.extend(self.barred.drain(..));
    }

    /// Where the claimed partitions stand in the store.
    pub fn positions(&self) -> impl Iterator<Item = &Position> {
        self.committed.values()
    }

    /// How many inputs the next step would take.
    pub fn appetite(&self) -> usize {
        self.room().min(self.stride)
    }

    /// How many it could use: while it waits for the store, it sends for what the step after will need.
    pub fn reach(&self) -> usize {
        self.appetite() * if self.ids.is_reading() || self.new_keys.is_reading() { 2 } else { 1 }
    }

    fn room(&self) -> usize {
        let Draft { batch, work, bytes, micros, .. } = &self.open;
        let is_full = *bytes >= Self::MOST_BYTES
            || *micros >= Self::MOST_MICROS
            || batch.rows.len() >= self.most_rows
            || batch.calls.len() >= Self::MOST_CALLS;
        if is_full { 0 } else { self.most_work.saturating_sub(*work) }
    }

    /// Whether a step would do something, even with no inputs.
    pub fn has_work(&self, now: Time) -> bool {
        !self.ready.is_empty() || (self.breaker.state != BreakerState::Closed && self.breaker.until <= now)
    }

    /// Whether new events are let in.
    pub fn admits(&self) -> bool {
        !self.paused && self.breaker.admits()
    }

    pub fn takes(&self, input: &Input) -> bool {
        self.admits() || !matches!(input, Input::Event(_))
    }

    fn allows(&self, item: &Item) -> bool {
        // A reply that was kept until the breaker closed would be stale, and would open it again.
        !self.paused && (item.is_under_way() || self.breaker.allows(item.life.attempts == 0))
    }

    /// Whether more keys could be run, if hints named them.
    pub fn wants_hints(&self) -> bool {
        !self.paused && self.barred.is_empty() && self.ready.len() < Self::MOST_WORK
    }

    /// Whether an uncommitted batch has acted on hints or commands, which the store would therefore offer again.
    pub fn has_spent(&self) -> bool {
        self.open.has_spent || self.sealed.as_ref().is_some_and(|sealed| sealed.has_spent)
    }

    /// The breaker's state, and when that next changes.
    pub fn breaker(&self) -> (BreakerState, Time) {
        (self.breaker.state, self.breaker.until)
    }

    /// When the oldest uncommitted work was done.
    pub fn uncommitted_since(&self) -> Option<Time> {
        self.sealed.as_ref().and_then(|sealed| sealed.started_at).or(self.open.started_at)
    }

    /// When the open batch began, if it could take more and nothing but its events waits for its commit. It must be
    /// well below the backlog too: the last commits have no other work beside them, so they had better be short.
    pub fn filling_since(&self, backlog: usize) -> Option<Time> {
        let Draft { batch, started_at, has_spent, work, .. } = &self.open;
        started_at.filter(|_| self.room() > 0 && 4 * *work < backlog && batch.calls.is_empty() && !has_spent)
    }

    /// The offset that is to be taken in next, committed or not.
    pub fn next_offset(&self, source: SourceId) -> Option<i64> {
        self.positions.get(&source).map(|position| position.next_offset)
    }

    pub fn is_settled(&self) -> bool {
        self.sealed.is_none() && !self.has_changes()
    }

    /// Whether the open batch holds anything.
    pub fn has_changes(&self) -> bool {
        !self.open.sources.is_empty()
    }
}
