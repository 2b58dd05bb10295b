//! What the contenders consume.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::mpsc;
use std::thread;

use foldhash::fast::FixedState;
use onceward_tests::{Broker, Event, OrderMix, Orders, Record};
use serde_json::value::RawValue;

use crate::scaled;
use crate::workload::{Kind, Workload};

/// The embedded broker serves one record batch per partition and fetch, so their size is not left to chance.
pub const FULL_BATCHES: &[(&str, &str)] = &[("batch.num.messages", "1000"), ("linger.ms", "1000")];

/// A topic, and the records that are meant for it. It is made once for all rounds of all contenders.
pub struct Backlog<'a> {
    pub broker: &'a Broker,
    pub topic: String,
    pub partitions: i32,
    pub kind: Kind,
    pub orders: Orders,
    /// The records of the workload's history, and those that follow it. Duplicates count.
    pub history: Range<usize>,
    pub rest: Range<usize>,
}

pub fn orders(events: usize) -> Orders {
    Orders::generate(OrderMix { seed: 1, events, open: 5000, duplicates: 0.01 })
}

impl<'a> Backlog<'a> {
    /// The topic is still empty.
    pub fn new(broker: &'a Broker, workload: &Workload, events: usize) -> Self {
        let (kind, partitions, events) = (workload.kind, workload.partitions, scaled(events));
        let old = if workload.history == 0 { 0 } else { scaled(workload.history) };
        let orders = match kind {
            Kind::ColdKeys => Orders::cold(1, old, events),
            Kind::OldDuplicates(share) => orders(old + events).repeating(1, old, share),
            _ => orders(old + events),
        };
        let end = orders.events().len();
        let old = if kind == Kind::Long { end - events } else { old };
        let topic = broker.topic("trade-events", partitions);
        Self { broker, topic, partitions, kind, orders, history: 0..old, rest: old..end }
    }

    /// Sends the next stretch of records. One core makes them while another sends.
    pub fn produce(&self, part: &Range<usize>) {
        const CHUNK: usize = 10_000;
        let (made, chunks) = mpsc::sync_channel(4);
        thread::scope(|scope| {
            scope.spawn(move || {
                let chunk = |start: usize| self.orders.part(start..part.end.min(start + CHUNK));
                let records = |start| Vec::from_iter(chunk(start).map(|event| self.record(event)));
                part.clone().step_by(CHUNK).try_for_each(|start| made.send(records(start)))
            });
            self.broker.produce_with(FULL_BATCHES, &self.topic, chunks.into_iter().flatten());
        });
        assert_eq!(self.held(&self.topic), part.end, "the broker has dropped records: give them more partitions");
    }

    pub fn held(&self, topic: &str) -> usize {
        self.broker.watermarks(topic).iter().map(|(first, end)| (end - first) as usize).sum()
    }

    /// Panics unless the topic has a change for each distinct event, and each order's last is the model's ending.
    pub fn assert_emitted(&self, topic: &str) {
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Emit<'a> {
            event_id: &'a str,
            payload: &'a RawValue,
        }
        let (received, mut ids, mut last) = (self.broker.read(topic), HashSet::new(), HashMap::new());
        for record in &received {
            let emit: Emit = serde_json::from_slice(record.value.as_deref().unwrap_or_default()).expect("an envelope");
            if ids.insert(emit.event_id) {
                last.insert(record.key_text(), emit.payload);
            }
        }
        assert_eq!(ids.len(), self.orders.distinct(), "the emits differ from the model");
        last.into_iter().for_each(|(key, change)| self.orders.assert_ending(key, change.get()));
    }

    fn record(&self, event: Event) -> Record {
        if self.kind != Kind::Uuids {
            return event.into();
        }
        // Drawn from the id that it replaces, so that a duplicate stays one.
        let bits = fastrand::Rng::with_seed(FixedState::default().hash_one(&event.id)).u128(..);
        let hex = format!("{bits:032x}");
        event.id(format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])).into()
    }
}
