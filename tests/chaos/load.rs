//! Steady traffic for the probe, and a model of what it must come to.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use onceward_tests::*;

use crate::rig::{EVENTS, Rig, size};
use crate::verdict;

const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub enum Mix {
    /// Counts, with some retries, early events, timers and duplicates.
    Varied,
    /// Every event asks for a retry until then.
    FailingUntil(Timestamp),
}

#[derive(Default)]
pub struct Model {
    pub keys: BTreeMap<String, Tally>,
    /// How many retries the events ask for, unless that depends on the clock.
    pub retries: Option<usize>,
}

#[derive(Default)]
pub struct Tally {
    /// Each event's `n`, in the order in which they must apply.
    pub counted: Vec<i64>,
    pub timers: usize,
}

pub struct Load<'a> {
    rig: &'a Rig,
    bursts: mpsc::Sender<usize>,
    producer: JoinHandle<Model>,
}

impl Rig {
    /// The usual load. A host must have made the tables.
    pub fn load(&self) -> Load<'_> {
        self.load_of(Mix::Varied, size(300, 2000))
    }

    pub fn load_of(&self, mix: Mix, per_second: usize) -> Load<'_> {
        verdict::watch_progress(self);
        let (broker, (bursts, asked)) = (self.broker.clone(), mpsc::channel());
        let producer = thread::spawn(move || {
            let mut source = Source::new(mix, per_second.max(200));
            let ticks = std::iter::from_fn(|| match asked.recv_timeout(TICK) {
                Ok(burst) => Some(burst),
                Err(RecvTimeoutError::Timeout) => Some((per_second as f64 * TICK.as_secs_f64()) as usize),
                Err(RecvTimeoutError::Disconnected) => None,
            });
            broker.produce(EVENTS, ticks.flat_map(|count| Vec::from_iter((0..count).flat_map(|_| source.draw()))));
            source.model
        });
        Load { rig: self, bursts, producer }
    }
}

impl Load<'_> {
    /// Adds at least this many events at once.
    pub fn burst(&self, count: usize) {
        self.bursts.send(count).expect("the producer runs");
    }

    /// Stops the traffic, waits for all of it to finish, and checks that the outcome is exact.
    pub fn finish(self) {
        drop(self.bursts);
        verdict::check(self.rig, &self.producer.join().expect("the producer ends well"));
    }
}

struct Source {
    mix: Mix,
    keys: usize,
    model: Model,
    /// A sample of what was sent, old enough that a host may since have restarted or lost the partition.
    repeatable: Vec<Event>,
}

impl Source {
    fn new(mix: Mix, keys: usize) -> Self {
        let model = Model { retries: matches!(mix, Mix::Varied).then_some(0), ..Model::default() };
        Self { mix, keys, model, repeatable: Vec::new() }
    }

    fn draw(&mut self) -> Vec<Event> {
        let key = format!("k-{}", fastrand::usize(..self.keys));
        let tally = self.model.keys.entry(key.clone()).or_default();
        let n = fastrand::i64(1..1_000_000);
        let event = |kind, payload| Event::new(kind, &key, payload);
        let mut events = match (self.mix, fastrand::u8(..100)) {
            (Mix::FailingUntil(at), _) => vec![event("RetryUntil", json!({"n": n, "at": at.as_millisecond()}))],
            (_, 0) => {
                let times = fastrand::usize(1..=2);
                self.model.retries = self.model.retries.map(|retries| retries + times);
                vec![event("Retry", json!({"n": n, "times": times}))]
            }
            (_, 1) => {
                // The early event is sent first, and must apply second.
                tally.counted.push(n + 1);
                let early = event("NotYet", json!({"n": n, "count": tally.counted.len()}));
                vec![early, event("Count", json!({"n": n + 1}))]
            }
            (_, 2..=3) => {
                tally.timers += 1;
                let at = Timestamp::now() + SignedDuration::from_millis(fastrand::i64(0..1500));
                vec![event("Arm", json!({"n": n, "name": tally.timers.to_string(), "at": at.as_millisecond()}))]
            }
            _ => vec![event("Count", json!({"n": n}))],
        };
        tally.counted.push(n);

        if fastrand::u8(..50) == 0 {
            self.repeatable.push(events[0].clone());
            events.extend(fastrand::choice(&self.repeatable).cloned());
        }
        events
    }
}
