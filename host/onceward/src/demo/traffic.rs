//! Generates the demo's events, and keeps count of what should come of them.

use std::collections::BTreeMap;

use onceward_engine::{Outgoing, Time, rfc3339};
use onceward_kafka::{Cluster, KafkaPublisher};
use onceward_runtime::Delivery;
use serde_json::{Value, json};

use super::{orders, payments, risk};
use crate::problem::{Problem, Result};

pub struct Traffic {
    pub random: fastrand::Rng,
    pub expected: Expected,
    pub sent: usize,
    /// Each story's messages are in order, and the stories are interleaved when they are sent.
    stories: Vec<Vec<Outgoing>>,
    serial: u64,
    publisher: KafkaPublisher,
}

#[derive(Default)]
pub struct Expected {
    /// Each order's status, and how much of it was refunded.
    pub orders: BTreeMap<String, (String, i64)>,
    pub decisions: BTreeMap<String, String>,
    pub transactions: BTreeMap<String, String>,
    /// Events that should be applied, and deliveries that repeat one.
    pub applied: i64,
    pub duplicates: i64,
    /// By code.
    pub dead_letters: BTreeMap<String, i64>,
}

impl Traffic {
    pub fn new(cluster: &Cluster) -> Self {
        let (random, publisher) = (fastrand::Rng::new(), cluster.publisher(None));
        Self { random, expected: Expected::default(), sent: 0, stories: Vec::new(), serial: 0, publisher }
    }

    /// Sends this many orders, and other traffic in proportion.
    pub fn send(&mut self, orders: usize) -> Result<()> {
        let tellers: [(fn(&mut Self), _); 3] =
            [(orders::tell, orders), (risk::tell, orders / 20), (payments::tell, orders / 4)];
        for (tell, stories) in tellers {
            for _ in 0..stories {
                self.stories.push(Vec::new());
                tell(self);
            }
        }
        let mut stories: Vec<_> = self.stories.drain(..).map(Vec::into_iter).collect();
        let mut messages = Vec::new();
        while !stories.is_empty() {
            let index = self.random.usize(..stories.len());
            match stories[index].next() {
                Some(message) => messages.push(message),
                None => drop(stories.swap_remove(index)),
            }
        }
        self.sent += messages.len();
        self.publisher.publish(&messages.iter().collect::<Vec<_>>()).into_iter().try_for_each(|delivery| match delivery
        {
            Delivery::Sent => Ok(()),
            Delivery::Refused(reason) | Delivery::Failed(reason) => Err(Problem::broker(reason)),
        })
    }

    pub fn name(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}-{}", self.serial)
    }

    /// Adds an event that should apply. Now and then it is delivered twice.
    pub fn event(&mut self, topic: &str, key: &str, event_type: &str, at: Time, payload: Value) {
        let body = self.envelope(event_type, at, payload);
        let repeats = i64::from(self.random.u8(..20) == 0);
        (0..=repeats).for_each(|_| self.message(topic, Some(key), body.clone()));
        self.expected.applied += 1;
        self.expected.duplicates += repeats;
    }

    /// Adds a message that should become a dead letter with this code.
    pub fn poison(&mut self, topic: &str, key: Option<&str>, body: String, code: &str) {
        self.message(topic, key, body);
        *self.expected.dead_letters.entry(code.into()).or_default() += 1;
    }

    pub fn envelope(&mut self, event_type: &str, at: Time, payload: Value) -> String {
        let id = self.name("event");
        json!({ "schemaVersion": 1, "eventId": id, "eventType": event_type, "occurredAt": rfc3339(at), "payload": payload }).to_string()
    }

    fn message(&mut self, topic: &str, key: Option<&str>, body: String) {
        let (key, body) = (key.map(|key| key.to_owned().into()), Some(body.into()));
        let story = self.stories.last_mut().expect("a story was begun");
        story.push(Outgoing::new(topic.into(), key, Vec::new(), body));
    }
}
