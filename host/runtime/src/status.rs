//! What a lane says of itself.

use std::sync::Arc;

use onceward_engine::{Batch, BreakerState, Failure, Partition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::End;

pub trait Observer: Send {
    /// Called only once the batch is in the store. `took` is in milliseconds.
    fn committed(&mut self, batch: &Batch, took: Time);
    fn failed(&mut self, failure: &Failure);
    fn status(&mut self, status: Status);
    /// The partitions that the group changed at this time are being read.
    fn rebalanced(&mut self, _began_at: Time) {}
}

#[derive(Clone, Debug, Default)]
pub struct Status {
    /// Why this lane is not moving at its full pace, if it is not.
    pub hindrance: Option<Hindrance>,
    pub breaker: BreakerState,
    pub assigned: Arc<[Partition]>,
    /// Of all the pipeline's partitions.
    pub ends: Arc<[End]>,
    pub caught_up_at: Time,
    /// Events a second that rate control allows the whole pipeline.
    pub rate: Option<f64>,
    pub rebalances: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Hindrance {
    pub code: String,
    pub reason: String,
}

impl Hindrance {
    pub fn new(code: &str, reason: impl Into<String>) -> Self {
        Self { code: code.into(), reason: reason.into() }
    }
}
