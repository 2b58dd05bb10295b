//! How a shadow differed from the live version. Each host's findings add up to one report.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Report {
    /// Runs that both versions made.
    pub compared: u64,
    pub differing: u64,
    /// Runs that were not compared, because the shadow had fallen too far behind.
    pub missed: u64,
    pub differences: Differences,
    /// The first few of each kind.
    pub examples: Vec<Example>,
}

/// State and emits are compared only where the outcomes agree. One run may differ in both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Differences {
    pub outcome: u64,
    pub state: u64,
    pub emits: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Aspect {
    Outcome,
    /// All that a run stores: its key's state, other keys, timers and rows.
    State,
    Emits,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Example {
    pub event_id: String,
    pub key: String,
    pub kind: Aspect,
    /// Words for an outcome, and else JSON. A long one is cut, around the place where the two part.
    pub live: String,
    pub candidate: String,
}

impl Report {
    const EXAMPLES_OF_A_KIND: usize = 10;

    /// Counts one run, given how it differed.
    pub fn count(&mut self, differences: Vec<Example>) {
        self.compared += 1;
        self.differing += u64::from(!differences.is_empty());
        for example in differences {
            *match example.kind {
                Aspect::Outcome => &mut self.differences.outcome,
                Aspect::State => &mut self.differences.state,
                Aspect::Emits => &mut self.differences.emits,
            } += 1;
            self.keep(example);
        }
    }

    pub fn add(&mut self, other: Self) {
        self.compared += other.compared;
        self.differing += other.differing;
        self.missed += other.missed;
        self.differences.outcome += other.differences.outcome;
        self.differences.state += other.differences.state;
        self.differences.emits += other.differences.emits;
        other.examples.into_iter().for_each(|example| self.keep(example));
    }

    fn keep(&mut self, example: Example) {
        let alike = || self.examples.iter().filter(|kept| kept.kind == example.kind);
        if alike().count() < Self::EXAMPLES_OF_A_KIND && alike().all(|kept| kept.event_id != example.event_id) {
            self.examples.push(example);
        }
    }
}
