//! The promise, checked against the producers' account and the store's history. It uses none of the engine's logic.

use std::collections::{BTreeMap, BTreeSet};

use onceward_engine::{
    Action, Attempt, BreakerState, Fault, Message, Name, OnExhausted, OnOpen, Outcome, Outgoing, Stream, Time,
};
use serde::Deserialize;

use crate::{
    plugin::{Account, Op, Receipt, account, link},
    workload::{Event, Form},
    world::{MINUTE, SECOND, Sim, Weather, World, db::Commit, host::Host},
};

impl Sim {
    /// Ends all faults, demands that all work then ends too, and checks the promise.
    pub fn finish(&self) {
        self.world().weather = Weather::default();
        self.run_until(30 * MINUTE, "all was done", |world| {
            world.command(|item| (item.life.wait.holds && item.life.wait.until.is_none()).then_some(Action::Discard));
            // Only healthy traffic can tell a breaker that what failed was poison.
            let is_probing = |host: &Host| host.status.breaker == BreakerState::Probing && !host.reading.is_empty();
            if world.hosts.iter().any(|host| host.is_alive && is_probing(host)) {
                world.send_fresh(world.broker.logs.len(), Op::Count);
            }
            world.is_done()
        });
        self.run_until(2 * MINUTE, "the group's offsets were the store's", |world| {
            let mut logs = world.broker.logs.iter().enumerate();
            logs.all(|(number, log)| log.mirrored() == world.db.offset(number))
        });
        self.world().check();
    }

    pub fn drain(&self) {
        self.run_until(MINUTE, "all was consumed", |world| world.lag() == 0);
    }

    /// The most turns that a lane takes in a second of this span, on average.
    pub fn turns_per_second(&self, span: Time) -> u64 {
        let turns = || self.world().hosts.iter().map(|host| host.lane_turns).collect::<Vec<_>>();
        let before = turns();
        self.run(span);
        turns().iter().zip(before).map(|(after, before)| after - before).max().unwrap_or(0) / (span / SECOND) as u64
    }
}

impl World {
    pub fn lag(&self) -> i64 {
        self.broker.logs.iter().enumerate().map(|(number, log)| log.high - self.db.offset(number).unwrap_or(0)).sum()
    }

    pub fn is_done(&self) -> bool {
        self.lag() == 0
            && self.db.outbox.is_empty()
            && self.db.commands.is_empty()
            && self.db.items.values().all(|item| !item.life.wait.is_live())
            && self.db.keys.values().all(|key| key.timers.is_empty())
    }

    pub fn describe(&self) -> String {
        let hosts = self.live_hosts().into_iter().map(|host| {
            let (status, failures) = (&self.hosts[host].status, &self.hosts[host].failures);
            let (reading, count, last) = (self.hosts[host].reading.iter(), failures.len(), failures.last());
            let reading: Vec<_> = reading.map(|(source, next)| (source.id, next)).collect();
            format!("host {host} reads {reading:?}: {:?}; {count} failures, last {last:?}\n", status.hindrance)
        });
        let live = self.db.items.iter().filter(|(_, item)| item.life.wait.is_live()).take(5).map(|(place, item)| {
            format!("{place:?} waits: {:?}, {:?}\n", item.life.wait, self.db.keys[&place.0].wakes)
        });
        let logs = self.broker.logs.iter().enumerate().map(|(number, log)| {
            let (offset, stopped) = (self.db.offset(number), self.db.sources.get(&number).map(|row| &row.stopped));
            format!(
                "partition {number}: at {offset:?} of {}, stopped: {:?}\n",
                log.high,
                stopped.and_then(Option::as_ref)
            )
        });
        let (now, lag, db) = (self.now, self.lag(), &self.db);
        let (hints, commands, unsent) = (db.hints.len(), db.commands.len(), db.outbox.len());
        let lines: String = hosts.chain(logs).chain(live).collect();
        format!("at {now}: lag {lag}, {hints} hints, {commands} commands, {unsent} unsent\n{lines}")
    }

    /// The audit, in the order of the commits.
    pub fn audit(&self) -> impl Iterator<Item = &Attempt> {
        self.db.history.commits.iter().flat_map(|commit| &commit.audit)
    }

    /// What was committed of events that applied and timers that fired, in order.
    pub fn receipts(&self) -> Vec<Receipt> {
        self.committed(Stream::Emits).map(receipt).collect()
    }

    fn committed(&self, stream: Stream) -> impl Iterator<Item = &Outgoing> {
        self.db.history.commits.iter().flat_map(|commit| &commit.outbox).filter(move |row| row.stream == stream)
    }

    pub fn check(&self) {
        let mut model = Model::new(self);
        for (index, commit) in self.db.history.commits.iter().enumerate() {
            model.commit(index, commit);
        }
        model.check_store();
        model.check_fates();
        model.check_order();
        self.check_published();
    }

    fn check_published(&self) {
        let by_key = |messages: &mut dyn Iterator<Item = &Outgoing>| {
            let mut by_key = BTreeMap::<_, Vec<_>>::new();
            messages.for_each(|message| by_key.entry(message.key.clone()).or_default().push(message.body.clone()));
            by_key
        };
        let published = |stream| self.broker.published.iter().filter(move |message| message.stream == stream);
        let due = |stream| self.committed(stream).filter(|message| !self.db.set_aside.contains(message));

        let mut met = BTreeSet::new();
        let mut firsts = published(Stream::Emits).filter(|emit| self.broker.is_transactional || met.insert(&emit.body));
        assert!(by_key(&mut firsts) == by_key(&mut due(Stream::Emits)), "emits were lost, doubled or reordered");
        let ids: BTreeSet<_> = self.committed(Stream::Emits).map(|emit| parse(emit).event_id).collect();
        assert_eq!(ids.len(), self.committed(Stream::Emits).count(), "two emits share an id");

        let mut dead = BTreeSet::new();
        let deaths = self.audit().filter(|attempt| matches!(attempt.outcome, Outcome::Dead | Outcome::Shed));
        let firsts = deaths.filter(|death| dead.insert((death.source, death.offset)) || death.number == 1);
        let letters =
            firsts.filter(|death| death.outcome == Outcome::Dead && death.offset != Message::TIMER_OFFSET).count();
        assert_eq!(self.committed(Stream::DeadLetters).count(), letters, "each dead letter has one copy for the DLQ");
        assert!(due(Stream::DeadLetters).all(|copy| published(Stream::DeadLetters).any(|sent| sent == copy)));
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Emit {
    event_id: String,
    payload: Receipt,
}

fn parse(emit: &Outgoing) -> Emit {
    serde_json::from_slice(emit.body.as_deref().unwrap()).unwrap()
}

pub fn receipt(emit: &Outgoing) -> Receipt {
    parse(emit).payload
}

/// One account book, kept by applying what was committed one event at a time.
struct Model<'a> {
    world: &'a World,
    accounts: BTreeMap<&'a str, Account>,
    minted: i64,
    ledger: Vec<i64>,
    /// The events whose timers are set, and the earliest that each may fire.
    timers: BTreeMap<usize, Time>,
    /// Those whose timers were cancelled, and the attempt on which that happened.
    cancelled: BTreeMap<usize, (Time, u32)>,
    fates: Vec<Fate>,
}

#[derive(Clone, Debug, Default)]
struct Fate {
    /// The commit and the place in it.
    applied: Option<(usize, usize)>,
    /// The first commit in which it finished, or waited in a way that lets later events by.
    gave_way: Option<usize>,
    /// Attempts that ended in a way that the audit shows and the checker accepts, by offset.
    setbacks: BTreeMap<i64, u32>,
    is_skipped: bool,
}

impl<'a> Model<'a> {
    fn new(world: &'a World) -> Self {
        let (accounts, minted, ledger, timers, cancelled) = Default::default();
        Self {
            world,
            accounts,
            minted,
            ledger,
            timers,
            cancelled,
            fates: vec![Fate::default(); world.workload.events.len()],
        }
    }

    fn event_at(&self, source: i64, offset: i64) -> Option<&'a Event> {
        let entry = self.world.broker.logs[source as usize].from(offset).first()?;
        (entry.offset == offset).then(|| &self.world.workload.events[entry.event])
    }

    fn commit(&mut self, index: usize, commit: &Commit) {
        for body in &commit.calls {
            let (number, ..): (usize, u8, u64) = serde_json::from_slice(body).unwrap();
            assert!(self.fates[number].applied.is_none(), "event {number} made a call after it had applied");
        }
        commit.audit.iter().for_each(|attempt| self.attempt(index, attempt));
        for (place, emit) in commit.outbox.iter().filter(|row| row.stream == Stream::Emits).enumerate() {
            let receipt = receipt(emit);
            let event = &self.world.workload.events[receipt.number];
            if receipt.is_timer {
                self.fire(commit, event, receipt.attempt);
            } else {
                let earlier = self.fates[receipt.number].applied.replace((index, place));
                assert!(earlier.is_none(), "it applied twice: {event:?}");
                self.apply(event, &receipt);
            }
            let account = self.accounts.entry(&event.key).or_default();
            (account.count, account.chain) = (account.count + 1, link(account.chain, receipt.number));
            if receipt.is_timer || !matches!(event.payload.op, Op::Transfer(..)) {
                account.balance += 1;
                self.minted += 1;
            }
            assert!(account.balance >= 0, "it overdrew its account: {event:?}");
            assert_eq!(*account, receipt.account, "an update was lost before {event:?}");
        }
    }

    fn attempt(&mut self, index: usize, attempt: &Attempt) {
        let Some(event) = self.event_at(attempt.source, attempt.offset) else { return };
        let (policy, fate) = (self.world.policy(), &mut self.fates[event.payload.number]);
        let fault = attempt.fault.as_deref();
        let is_deserved = match (fault.map(|fault| fault.code.as_str()), &event.payload.op) {
            (None | Some("shed"), _) => true,
            (Some("undecodable"), _) => event.form == Form::Undecodable,
            (Some("no-key"), _) => event.form == Form::Keyless,
            (Some(Fault::ID_CONFLICT), _) => event.has_rival,
            (Some(Fault::TOO_OLD), _) => event.occurred_at < self.world.db.horizon,
            (Some("breaker-open"), _) => policy.breaker.on_open == OnOpen::DeadLetter,
            (Some("retries-exhausted"), _) if fault.is_some_and(|fault| fault.reason.contains("dependency")) => true,
            (Some("retries-exhausted"), Op::Flaky(_))
            | (Some("trap"), Op::Trap(_))
            | (Some("not-yet" | "never-ready" | "inbox-full"), Op::Early)
            | (Some("overdrawn"), Op::Transfer(..))
            | (Some("row-refused"), Op::RefusedRow)
            | (Some("illegal"), Op::Illegal) => true,
            _ => false,
        };
        assert!(is_deserved, "{attempt:?} was not deserved by {event:?}");

        if fault.is_some() || attempt.outcome == Outcome::Applied {
            let setbacks = fate.setbacks.entry(attempt.offset).or_default();
            // A message that is read again after its record has gone starts afresh.
            if attempt.number == 1 && self.world.db.history.pruned.contains(&attempt.id) {
                *setbacks = 0;
            }
            assert_eq!(attempt.number, *setbacks + 1, "an attempt was spent unseen, or given back: {attempt:?}");
            *setbacks += 1;
        }
        let is_retried =
            fault.is_some_and(|fault| ["retries-exhausted", "trap", "breaker-open"].contains(&&*fault.code));
        let gives_way = match attempt.outcome {
            Outcome::Dead => !is_retried || policy.retry.on_exhausted == OnExhausted::Continue,
            outcome => matches!(outcome, Outcome::NotYet | Outcome::Shed | Outcome::Discarded | Outcome::Skipped),
        };
        fate.gave_way = fate.gave_way.or(gives_way.then_some(index));
        fate.is_skipped |= attempt.outcome == Outcome::Skipped;
    }

    fn apply(&mut self, event: &'a Event, receipt: &Receipt) {
        assert!(event.form == Form::Sound && event.payload.at <= Some(receipt.at), "it ran too soon: {event:?}");
        let account = self.accounts.entry(&event.key).or_default();
        match &event.payload.op {
            Op::Open => account.is_open = true,
            Op::Transfer(to, amount) => {
                account.balance -= amount;
                self.accounts.entry(to).or_default().balance += amount;
            }
            Op::Arm(span) => _ = self.timers.insert(receipt.number, receipt.at + span.max(&0)),
            Op::Disarm(other) if self.world.workload.events[*other].key == event.key => {
                self.cancelled.extend(self.timers.remove(other).map(|due| (*other, (due, receipt.attempt))));
            }
            Op::Row => self.ledger.push(receipt.number as i64),
            Op::Flaky(times) | Op::Trap(times) => assert!(receipt.attempt > *times, "a failed attempt took effect"),
            Op::Early => assert!(account.is_open, "a failed attempt took effect"),
            Op::RefusedRow | Op::Illegal | Op::Skip => panic!("it took effect: {event:?}"),
            Op::Count | Op::Call(_) | Op::Disarm(_) => {}
        }
    }

    fn fire(&mut self, commit: &Commit, event: &Event, attempt: u32) {
        // A timer that has come due is an event like any other, and past cancelling. That shows only when it, or
        // the event that would cancel it, has failed and lost its place.
        let number = &event.payload.number;
        let too_late = self.cancelled.remove(number).filter(|(_, cancelled_on)| attempt > 1 || *cancelled_on > 1);
        let due = self.timers.remove(number).or(too_late.map(|(due, _)| due));
        let due = due.unwrap_or_else(|| panic!("a timer fired twice, or after it was cancelled: {event:?}"));
        assert!(commit.at >= due, "a timer fired early: {event:?}");
        for (number, log) in self.world.broker.logs.iter().enumerate() {
            let unread = log.from(commit.consumed.get(&number).copied().unwrap_or(0)).first();
            assert!(unread.is_none_or(|entry| entry.at >= due), "a timer fired ahead of the backlog: {event:?}");
        }
    }

    fn check_store(&self) {
        let db = &self.world.db;
        let stored = |key: &str| account(db.keys.get(&Name::parse(key)).and_then(|key| key.state.as_ref()));
        for (key, account) in &self.accounts {
            assert_eq!(stored(key), *account, "the stored state of {key} is wrong");
        }
        let money: i64 = db.keys.values().map(|key| account(key.state.as_ref()).balance).sum();
        assert_eq!(money, self.minted, "money was not conserved");
        assert_eq!(db.ledger, self.ledger, "the user's table is wrong");
        let dead = db.items.values().filter(|item| item.message.offset == Message::TIMER_OFFSET).count();
        assert!(self.timers.len() <= dead, "timers were lost: {:?}", self.timers);
    }

    /// Each event has applied, or was rightly skipped, or lies where an operator sees it.
    fn check_fates(&self) {
        let items = self.world.db.items.values();
        let visible = items.filter_map(|item| self.event_at(item.message.source.id, item.message.offset));
        let visible: BTreeSet<_> = visible.map(|event| event.payload.number).collect();
        for (event, fate) in self.world.workload.events.iter().zip(&self.fates) {
            let may_be_skipped = event.form == Form::Tombstone || event.payload.op == Op::Skip;
            let is_known = fate.applied.is_some() || visible.contains(&event.payload.number);
            assert!(is_known || (fate.is_skipped && may_be_skipped), "it was lost: {event:?}");
        }
    }

    /// Nothing applies until each earlier event of its key and partition has applied or given way.
    fn check_order(&self) {
        let mut barriers = BTreeMap::<_, (usize, usize)>::new();
        for (event, fate) in self.world.workload.events.iter().zip(&self.fates) {
            if event.form != Form::Sound {
                continue;
            }
            let barrier = barriers.entry((&event.key, event.partition)).or_default();
            assert!(fate.applied.is_none_or(|applied| applied >= *barrier), "it jumped its key's queue: {event:?}");
            let passed = fate.gave_way.map(|commit| (commit, 0)).into_iter().chain(fate.applied).min();
            *barrier = passed.unwrap_or((usize::MAX, 0)).max(*barrier);
        }
    }
}
