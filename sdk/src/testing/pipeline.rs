//! Which event runs when, in a test.

use std::collections::BTreeMap;

use super::{
    DeadLetter, Outcome,
    host::{Host, Run},
};
use crate::{
    Result, Stop, Timestamp,
    handler::{Change, Instance, Trigger},
    state::Stored,
    stop::Why,
};

const START_OF_2027: Timestamp = Timestamp(1_798_761_600_000);
/// Turns a timer that sets itself again for the same moment into a failure, where it would hang the test.
const MAX_TIMERS_AT_ONCE: u32 = 100_000;

type Start = Box<dyn Fn(&mut Host, &str) -> Result<Instance, String>>;

pub(super) struct Pipeline {
    pub host: Host,
    pub settings: String,
    pub dead_letters: Vec<DeadLetter>,
    start: Start,
    instance: Option<Instance>,
    /// The unfinished items of all keys, in the order of their arrival.
    inbox: Vec<Item>,
    delivered: u64,
}

pub(super) struct Item {
    key: String,
    trigger: Trigger,
    occurred_at: Timestamp,
    headers: BTreeMap<String, Vec<u8>>,
    number: u64,
    attempts: u32,
    wait: Wait,
}

#[derive(PartialEq)]
enum Wait {
    Over,
    Retry,
    NotYet,
}

impl Item {
    pub fn new(key: &str, trigger: Trigger, occurred_at: Timestamp, headers: BTreeMap<String, Vec<u8>>) -> Self {
        Self { key: key.into(), trigger, occurred_at, headers, number: 0, attempts: 0, wait: Wait::Over }
    }
}

impl Pipeline {
    pub fn new(start: Start, state_version: u32) -> Self {
        let host = Host { now: START_OF_2027, state_version, ..Host::default() };
        Self { host, settings: "{}".into(), dead_letters: vec![], start, instance: None, inbox: vec![], delivered: 0 }
    }

    pub fn init(&mut self) -> Result<(), String> {
        if self.instance.is_none() {
            self.instance = Some((self.start)(&mut self.host, &self.settings)?);
        }
        Ok(())
    }

    pub fn waiting(&self, key: &str) -> usize {
        self.inbox.iter().filter(|item| item.key == key).count()
    }

    pub fn deliver(&mut self, item: Item) -> Outcome {
        self.delivered += 1;
        self.inbox.push(Item { number: self.delivered, ..item });
        let last = self.inbox.len() - 1;
        let outcome = if self.is_ready(last) { self.run(last) } else { Outcome::Behind };
        self.settle();
        outcome
    }

    pub fn import(&mut self, key: &str, state: Stored) {
        self.host.states.insert(key.into(), state);
        self.wake(key);
        self.settle();
    }

    pub fn advance(&mut self, to: Timestamp) {
        let from = std::mem::replace(&mut self.host.now, to);
        self.inbox.iter_mut().filter(|item| item.wait == Wait::Retry).for_each(|item| item.wait = Wait::Over);
        self.settle();

        self.host.now = from;
        let mut at_once = 0;
        while let Some((due_at, timer)) = self.next_timer(to) {
            at_once = if due_at > self.host.now { 0 } else { at_once + 1 };
            assert!(at_once < MAX_TIMERS_AT_ONCE, "timer {:?} keeps being set for a time that has come", timer.1);
            self.host.now = self.host.now.max(due_at);
            self.host.timers.remove(&timer);
            self.deliver(Item::new(&timer.0, Trigger::Timer(timer.1), due_at, BTreeMap::new()));
        }
        self.host.now = to;
    }

    /// A held key's timers stay set, since the event that holds it may yet cancel them.
    fn next_timer(&self, until: Timestamp) -> Option<(Timestamp, (String, String))> {
        let due = self.host.timers.iter().filter(|((key, _), at)| **at <= until && !holds(&self.inbox, key));
        due.map(|(timer, &at)| (at, timer.clone())).min()
    }

    fn is_ready(&self, index: usize) -> bool {
        let item = &self.inbox[index];
        item.wait == Wait::Over && !holds(&self.inbox[..index], &item.key)
    }

    fn settle(&mut self) {
        while let Some(index) = (0..self.inbox.len()).find(|&index| self.is_ready(index)) {
            self.run(index);
        }
    }

    fn wake(&mut self, key: &str) {
        let early = self.inbox.iter_mut().filter(|item| item.key == key && item.wait == Wait::NotYet);
        early.for_each(|item| item.wait = Wait::Over);
    }

    fn run(&mut self, index: usize) -> Outcome {
        let mut item = self.inbox.remove(index);
        item.attempts += 1;
        let (wait, outcome) = match self.attempt(&item) {
            Ok(changed) => {
                changed.iter().for_each(|key| self.wake(key));
                return Outcome::Applied;
            }
            Err(Stop(Why::Skip)) => return Outcome::Skipped,
            Err(Stop(Why::Reject { code, reason })) => {
                self.dead_letters.push(DeadLetter { key: item.key, code: code.clone(), reason: reason.clone() });
                return Outcome::Rejected { code, reason };
            }
            Err(Stop(Why::Retry(reason))) => (Wait::Retry, Outcome::Retry(reason)),
            Err(Stop(Why::NotYet(reason))) => (Wait::NotYet, Outcome::NotYet(reason)),
        };
        self.inbox.insert(index, Item { wait, ..item });
        outcome
    }

    /// Gives the keys whose state changed.
    fn attempt(&mut self, item: &Item) -> Result<Vec<String>> {
        self.init().unwrap_or_else(|refusal| panic!("the plugin refused to start: {refusal}"));
        let (host, instance) = (&mut self.host, self.instance.as_ref().expect("it has just started"));
        host.run = Run {
            key: item.key.clone(),
            event_id: format!("event-{}", item.number),
            headers: item.headers.clone(),
            attempt: item.attempts,
            ..Run::default()
        };
        let state = host.states.get(&item.key).cloned();
        match instance(host, item.trigger.clone(), item.occurred_at, state)? {
            Change::Keep => {}
            Change::Set(json) => host.stage(&item.key, Some(&json)),
            Change::Delete => host.stage(&item.key, None),
        }
        host.commit()
    }
}

fn holds(items: &[Item], key: &str) -> bool {
    items.iter().any(|item| item.key == key && item.wait == Wait::Retry)
}
