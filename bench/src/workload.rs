//! What the contenders consume.

use anyhow::ensure;
use clap::ValueEnum;
use onceward_tests::{Broker, OrderMix, Orders};

/// Each workload gets a table of its own in the report.
#[derive(Clone, Copy, ValueEnum)]
pub enum Workload {
    /// Orders of about three events, a few thousand of them under way at once
    Orders,
}

impl Workload {
    pub fn mix(self, events: usize) -> OrderMix {
        match self {
            Self::Orders => OrderMix { seed: 1, events, open: 5_000, duplicates: 0.01 },
        }
    }

    pub fn describe(self, partitions: i32) -> String {
        let OrderMix { open, duplicates, .. } = self.mix(0);
        let what = match self {
            Self::Orders => "A backlog of order events",
        };
        format!("{what}: {partitions} partitions, {open} orders open, {}% duplicates, timers on", duplicates * 100.0)
    }
}

/// A topic that holds a workload whole. Every run reads it from the start.
pub struct Backlog<'a> {
    pub broker: &'a Broker,
    pub topic: String,
    pub partitions: i32,
    /// How many records there are, duplicates included.
    pub records: i64,
    pub orders: Orders,
}

impl<'a> Backlog<'a> {
    pub fn produce(broker: &'a Broker, mix: OrderMix, partitions: i32) -> anyhow::Result<Self> {
        let (topic, orders) = (broker.topic("trade-events", partitions), Orders::generate(mix));
        // The embedded broker serves one record batch per partition and fetch, so their size is not left to chance.
        broker.produce_with(&[("batch.num.messages", "1000"), ("linger.ms", "1000")], &topic, orders.events());

        let records = orders.events().len() as i64;
        let held: i64 = broker.watermarks(&topic).iter().map(|(first, end)| end - first).sum();
        ensure!(held == records, "the broker kept {held} of {records} records: spread them over more --partitions");
        Ok(Self { broker, topic, partitions, records, orders })
    }
}
