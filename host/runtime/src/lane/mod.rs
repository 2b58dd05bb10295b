//! A lane: the one thread that owns a pipeline's engine and plugin on this host, and the one place that commits.

mod chores;
mod claim;
mod report;

use std::{
    collections::VecDeque,
    sync::{Arc, mpsc},
};

use onceward_engine::{
    Batch, Clock, Clocks, Engine, Failure, Handler, Input, Partition, Policy, RatePolicy, Shelf, Throttle, Time,
};

use crate::{Agenda, Backoff, Calls, Control, Feed, Hindrance, Note, Observer, Store, horizon::Horizon};

pub struct Ports {
    pub store: Box<dyn Store>,
    pub feed: Box<dyn Feed>,
    pub calls: Box<dyn Calls>,
    pub shelf: Option<Arc<dyn Shelf>>,
    pub handler: Box<dyn Handler>,
    pub observer: Box<dyn Observer>,
}

pub struct Settings {
    pub policy: Arc<Policy>,
    pub store_id: String,
    /// With no stored or committed offset, start at this time and not at the earliest event.
    pub start_at: Option<Time>,
    pub rate: Option<RatePolicy>,
    pub control: Control,
    pub seed: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Turn {
    /// Take another turn at this time, or after the next note.
    At(Time),
    Stopped,
    /// The pipeline must be started again, for this reason.
    Broken(String),
}

pub struct Lane {
    engine: Engine,
    ports: Ports,
    /// What the group's Kafka offsets are committed with, to tell this store's from another's.
    signature: String,
    start_at: Option<Time>,
    control: Control,

    /// Events from the feed that rate control has not let through yet, and inputs for the engine's next step.
    fetched: VecDeque<Input>,
    inputs: VecDeque<Input>,
    /// At least this many events of our partitions have yet to be taken.
    backlog: i64,
    /// When the commit that is under way began.
    committing_since: Option<Time>,
    successor: Option<(Box<dyn Handler>, mpsc::Sender<()>)>,
    ending: Option<Turn>,

    /// None until the group has spoken.
    assigned: Option<Arc<[Partition]>>,
    claimed: claim::Claimed,
    must_claim: bool,
    rebalances: u64,
    rebalancing_since: Option<Time>,

    /// A failure that is recovered from as soon as no commit is under way.
    failure: Option<Failure>,
    /// How many there have been since the last commit.
    failures: u32,
    not_before: Time,
    outages: Backoff,
    conflicts: Backoff,
    /// Rises with conflicts and falls with commits.
    contention: u32,

    agenda: Agenda,
    horizon: Horizon,
    throttle: Option<Throttle>,
    schedule: chores::Schedule,
    troubles: report::Troubles,
}

impl Lane {
    /// From here, lanes that keep meeting on the same keys take turns under the pipeline's lock. A few conflicts
    /// reach it, and it then lasts for some dozens of batches.
    const CONTENDED: u32 = 40;
    /// With more events than this unread, a batch fills for up to this many milliseconds.
    const BACKLOG: i64 = 4096;
    const FILL: Time = 250;

    pub fn new(ports: Ports, settings: Settings) -> Self {
        let Settings { policy, store_id, start_at, rate, control, seed } = settings;
        let signature = format!("{}{store_id}:{}", crate::origin::SIGNATURE, policy.pipeline);
        let mut engine = Engine::new(policy, ports.shelf.clone(), seed);
        engine.set_switches(control.paused.is_some(), control.shed.clone());
        Self {
            engine,
            ports,
            signature,
            start_at,
            control,
            fetched: VecDeque::new(),
            inputs: VecDeque::new(),
            backlog: 0,
            committing_since: None,
            successor: None,
            ending: None,
            assigned: None,
            claimed: claim::Claimed::default(),
            must_claim: false,
            rebalances: 0,
            rebalancing_since: None,
            failure: None,
            failures: 0,
            not_before: 0,
            outages: Backoff::new(100, 2000, seed),
            conflicts: Backoff::new(2, 100, seed),
            contention: 0,
            agenda: Agenda::default(),
            horizon: Horizon::default(),
            throttle: rate.map(Throttle::new),
            schedule: chores::Schedule::default(),
            troubles: report::Troubles::default(),
        }
    }

    /// Takes turns by the wall clock until it is told to stop, or breaks.
    pub fn run(mut self, notes: &mpsc::Receiver<Note>) -> Result<(), String> {
        loop {
            let first = match self.turn(crate::now()) {
                Turn::At(time) => notes.recv_timeout(crate::until(time)).ok(),
                Turn::Stopped => return Ok(()),
                Turn::Broken(reason) => return Err(reason),
            };
            first.into_iter().chain(notes.try_iter()).for_each(|note| self.note(note, crate::now()));
        }
    }

    pub fn note(&mut self, note: Note, now: Time) {
        match note {
            Note::Nudge => {}
            Note::Assigned(partitions) => self.assign(partitions, now),
            Note::Sampled(ends) => self.sampled(ends),
            Note::Interrupted { source, offset, cause } => self.claimed.interrupted.push((source, offset, cause)),
            Note::GroupTrouble(trouble) => self.troubles.group = trouble,
            Note::DecoderTrouble(trouble) => self.troubles.set_decoder(trouble),
            Note::Fatal(reason) => _ = self.ending.get_or_insert(Turn::Broken(reason)),
            Note::Stop => self.ending = Some(Turn::Stopped),
            Note::Committed(batch, result) => self.commit_ended(*batch, result, now),
            Note::Reply(reply) => self.inputs.push_front(Input::Reply(reply)),
            Note::Commands => self.agenda.has_commands = true,
            Note::Swap(handler, done) => self.successor = Some((handler, done)),
            Note::Control(control) => {
                self.must_claim |= control.seeks != self.control.seeks;
                if control.erased_at != self.control.erased_at {
                    self.engine.drop_cached();
                    self.ports.store.expect_keys(Vec::new());
                }
                self.schedule.sampled_at = 0;
                self.engine.set_switches(control.paused.is_some(), control.shed.clone());
                self.control = control;
            }
        }
    }

    pub fn turn(&mut self, now: Time) -> Turn {
        let next = self.work(now).unwrap_or_else(|failure| {
            self.fail(failure);
            now
        });
        self.report(now);
        if self.engine.is_settled()
            && let Some(ending) = self.ending.take()
        {
            self.mirror(now);
            return ending;
        }
        Turn::At(next)
    }

    /// Does what can be done now, and returns when there may be more.
    fn work(&mut self, now: Time) -> Result<Time, Failure> {
        let idle = self.keep_watch(now);
        if self.committing_since.is_none()
            && let Some(failure) = self.failure.take()
        {
            self.recover(&failure, now);
        }
        if self.failure.is_some() {
            return Ok(idle);
        }
        self.commit(now);
        if self.ending.is_some() || (self.must_claim && !self.engine.is_settled()) {
            return Ok(idle);
        } else if now < self.not_before {
            return Ok(idle.min(self.not_before));
        } else if self.must_claim {
            self.claim(now)?;
        }

        let next = idle.min(self.do_chores(now)?).min(self.fetch(now));
        let has_work = self.engine.has_work(now) || self.inputs.front().is_some_and(|input| self.engine.takes(input));
        let takes_turns = self.takes_turns();
        if !has_work || self.engine.appetite() == 0 || (takes_turns && !self.engine.is_settled()) {
            // Taking events may have used up the backlog.
            self.commit(now);
            return Ok(Some(self.filling_until()).filter(|until| now < *until).map_or(next, |until| next.min(until)));
        }
        if takes_turns {
            self.ports.store.set_exclusive(true)?;
            self.engine.forget();
        }
        self.engine.step(self.clocks(now), &mut self.inputs, &mut *self.ports.store, &mut *self.ports.handler)?;
        if takes_turns && self.engine.is_settled() {
            self.ports.store.set_exclusive(false)?;
        }
        self.commit(now);
        Ok(now)
    }

    /// Moves events from the feed to the inputs, as far as backpressure and rate control allow.
    fn fetch(&mut self, now: Time) -> Time {
        let wanted = self.engine.reach().saturating_sub(self.inputs.len());
        if wanted == 0 || !self.engine.admits() || self.backpressure().is_some() {
            return Time::MAX;
        }
        if self.fetched.len() < wanted {
            self.ports.feed.take(wanted - self.fetched.len(), &mut self.fetched);
        }
        let allowed = self.throttle.as_mut().map_or(wanted, |throttle| throttle.allowance(now).min(wanted));
        let count = allowed.min(self.fetched.len());
        self.inputs.extend(self.fetched.drain(..count));
        self.backlog -= count as i64;
        self.throttle.iter_mut().for_each(|throttle| throttle.spend(count));
        if allowed < wanted && !self.fetched.is_empty() { now + 10 } else { Time::MAX }
    }

    /// A batch is whatever was done while the last one was committing. Only under a backlog, where no event's latency
    /// matters, does it go on filling: a key is written once for each batch, so large ones cost the store less.
    fn filling_until(&self) -> Time {
        let is_wanted = self.ending.is_some() || self.must_claim || self.successor.is_some();
        let is_held = self.throttle.is_some() || self.takes_turns() || !self.engine.admits();
        let fills = self.backlog > Self::BACKLOG && !is_wanted && !is_held;
        fills.then(|| self.engine.filling_since(self.backlog as usize)).flatten().map_or(0, |since| since + Self::FILL)
    }

    fn takes_turns(&self) -> bool {
        self.contention >= Self::CONTENDED
    }

    fn commit(&mut self, now: Time) {
        if now >= self.filling_until()
            && let Some(batch) = self.engine.seal()
        {
            self.committing_since = Some(now);
            self.ports.store.commit(batch);
        }
        if !self.engine.has_changes()
            && let Some((handler, _done)) = self.successor.take()
        {
            self.ports.handler = handler;
        }
    }

    /// Nothing leaves before this.
    fn commit_ended(&mut self, mut batch: Batch, result: Result<(), Failure>, now: Time) {
        let began = self.committing_since.take().unwrap_or(now);
        if let Err(failure) = result {
            return self.fail(failure);
        }
        self.engine.committed(&batch);
        batch.calls.drain(..).for_each(|call| self.ports.calls.send(call));
        for hint in &batch.hints {
            let earliest = &mut self.agenda.hints[hint.clock as usize];
            *earliest = Some(earliest.map_or(hint.due, |due| due.min(hint.due)));
        }
        self.horizon
            .progressed(batch.progress.iter().map(|advance| (advance.source.partition.clone(), advance.next_offset)));
        // The store gets its next batch before anything slower is done with this one.
        if self.failure.is_none() {
            self.commit(now);
        }
        self.schedule.committed(if self.throttle.is_some() { &batch.records } else { &[] });
        self.ports.observer.committed(&batch, now - began);
        self.engine.recycle(batch);

        self.contention = self.contention.saturating_sub(1);
        self.failures = 0;
        self.outages.succeed();
        self.conflicts.succeed();
        self.troubles.clear();
    }

    fn fail(&mut self, failure: Failure) {
        self.ports.observer.failed(&failure);
        // Of two failures, the one that leaves the store's position in doubt decides the recovery.
        if !matches!(self.failure, Some(Failure::Outage(_) | Failure::Fenced)) {
            self.failure = Some(failure);
        }
    }

    /// The only recovery: drop all that is uncommitted or cached, wait a little, and do the work again.
    fn recover(&mut self, failure: &Failure, now: Time) {
        self.failures += 1;
        if self.failures >= 32 && matches!(failure, Failure::Conflict | Failure::Refused(..)) {
            self.troubles.set(Hindrance::new("contended", format!("batch after batch has failed: {failure}")), now);
        }
        // If this fails too, the lock has gone with its connection.
        _ = self.ports.store.set_exclusive(false);
        self.must_claim |= !self.engine.has_all_inputs();
        self.restart_engine(failure);
        self.not_before = now
            + match failure {
                Failure::Refused(..) => 0,
                Failure::Conflict => {
                    self.contention += 16;
                    if self.contention >= Self::CONTENDED {
                        self.contention = Self::CONTENDED + 64;
                    }
                    self.conflicts.fail()
                }
                Failure::Fenced | Failure::Outage(_) => {
                    self.must_claim = true;
                    let code = if *failure == Failure::Fenced { "fenced" } else { "outage" };
                    self.troubles.set(Hindrance::new(code, failure.to_string()), now);
                    self.outages.fail()
                }
            };
    }

    fn restart_engine(&mut self, failure: &Failure) {
        self.inputs.retain(|input| !matches!(input, Input::Wake(..) | Input::Command(_)));
        self.engine.reset(failure).into_iter().rev().for_each(|input| self.inputs.push_front(input));
        self.schedule.agenda_at = 0;
    }

    fn clocks(&self, now: Time) -> Clocks {
        Clocks { wall: now, caught_up: self.horizon.clock }
    }

    fn hint_due(&self, clock: Clock) -> Time {
        self.agenda.hints[clock as usize].unwrap_or(Time::MAX)
    }
}
