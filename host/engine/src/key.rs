//! A key: its state, its timers, and where its inbox lies.

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::Time;

/// A key's row in the store.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Key {
    /// Covers the state, the timers and the inbox, and is never reused. A key with none is not in the store.
    pub version: Option<i64>,
    pub state: Option<State>,
    /// How often the state has changed. "Not yet" items wait for this to move.
    pub changes: i64,
    pub timers: Vec<Timer>,
    /// The places that the inbox's items lie within.
    pub inbox: Range<i64>,
    /// For each [`Clock`](crate::Clock), when a stored hint will wake this key.
    pub wakes: [Option<Time>; 2],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    /// The state version of the plugin that wrote it.
    pub version: u32,
    pub json: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timer {
    pub name: String,
    pub due: Time,
    pub set_at: Time,
}

impl Timer {
    pub const MOST_PER_KEY: usize = 1000;

    /// When it fires, on the caught-up clock. One that was set in the past still waits for what had been produced
    /// by the time that it was set.
    pub fn ripe_at(&self) -> Time {
        self.due.max(self.set_at + 1)
    }
}

impl Key {
    /// Roughly the bytes of its state and timers.
    pub(crate) fn weight(&self) -> usize {
        self.state.as_ref().map_or(0, |state| state.json.len()) + 80 * self.timers.len()
    }

    /// Returns whether that was a change.
    pub fn set_state(&mut self, state: Option<State>) -> bool {
        let changed = self.state != state;
        self.changes += i64::from(changed);
        self.state = state;
        changed
    }
}
