//! Running counts and sums. They only rise, so two readings give a rate and a mean.

use std::collections::BTreeMap;

use onceward_runtime::{Histogram, Tally};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    /// Deliveries and attempts, by outcome.
    pub events: BTreeMap<String, u64>,
    /// Time in the plugin, for each run.
    pub processing: Timing,
    /// From the Kafka timestamp to the commit, for applied events.
    pub end_to_end: Timing,
    /// Time of each commit.
    pub commit: Timing,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Timing {
    pub count: u64,
    /// Their sum.
    pub seconds: f64,
}

impl Totals {
    pub fn add(&mut self, more: &Self) {
        for (outcome, count) in &more.events {
            *self.events.entry(outcome.clone()).or_default() += count;
        }
        self.processing.add(more.processing);
        self.end_to_end.add(more.end_to_end);
        self.commit.add(more.commit);
    }
}

impl From<&Tally> for Totals {
    fn from(tally: &Tally) -> Self {
        let events = tally.outcomes().filter(|(_, count)| *count > 0);
        Self {
            events: events.map(|(outcome, count)| (<&str>::from(outcome).into(), count)).collect(),
            processing: Timing::of(&tally.processing_micros, 1e6),
            end_to_end: Timing::of(&tally.end_to_end_millis, 1e3),
            commit: Timing::of(&tally.commit_millis, 1e3),
        }
    }
}

impl Timing {
    fn of(histogram: &Histogram, per_second: f64) -> Self {
        Self { count: histogram.count(), seconds: histogram.sum as f64 / per_second }
    }

    fn add(&mut self, more: Self) {
        self.count += more.count;
        self.seconds += more.seconds;
    }
}
