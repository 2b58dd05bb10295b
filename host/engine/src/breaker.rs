//! Tells an outage from a few bad events, and stops spending attempts during one.
//!
//! Only an event's first try is evidence. Poison events fail again and again, and would soon be all that a window of
//! every try held.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{BreakerPolicy, OnOpen, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BreakerState {
    #[default]
    Closed,
    Open,
    /// A few events run, and their failures cost them nothing.
    Probing,
    /// The pace doubles every second.
    Recovering,
}

pub(crate) struct Breaker {
    policy: BreakerPolicy,
    pub state: BreakerState,
    /// When the present state, or its present second, ends.
    pub until: Time,
    /// The latest distinct keys, and whether each failed.
    window: VecDeque<(u64, bool)>,
    failed: usize,
    /// How many new events, and how many retries, may still run before `until`.
    intake: usize,
    retries: usize,
    /// The size of the next probe, or the present pace.
    pace: usize,
    /// None until a retry has ended in this probe.
    retry_succeeded: Option<bool>,
}

impl Breaker {
    const PROBE: usize = 10;
    const LARGEST_PROBE: usize = 1000;
    const FULL_PACE: usize = 50_000;
    const ROUND: Time = 1000;

    pub fn new(policy: BreakerPolicy) -> Self {
        let (window, state) = Default::default();
        Self { policy, state, until: 0, window, failed: 0, intake: 0, retries: 0, pace: 0, retry_succeeded: None }
    }

    /// Moves on when a state's time is up. Returns whether it did.
    pub fn tick(&mut self, now: Time) -> bool {
        if self.state == BreakerState::Closed || now < self.until {
            return false;
        }
        match self.state {
            BreakerState::Open => self.ration(BreakerState::Probing, self.pace, Self::PROBE, now),
            // With nothing to go by, the probe stays on offer.
            BreakerState::Probing if self.window.is_empty() && self.retry_succeeded.is_none() => {
                self.ration(BreakerState::Probing, self.pace, Self::PROBE, now);
            }
            // New events decide if there were any. Each probe is larger, to get past a run of poison.
            BreakerState::Probing
                if self.is_failing(1) || (self.window.is_empty() && self.retry_succeeded == Some(false)) =>
            {
                self.open((self.pace * 2).min(Self::LARGEST_PROBE), now);
            }
            BreakerState::Probing => self.ration(BreakerState::Recovering, 200, 200, now),
            _ if self.pace < Self::FULL_PACE => {
                self.ration(BreakerState::Recovering, self.pace * 2, self.pace * 2, now)
            }
            _ => self.state = BreakerState::Closed,
        }
        true
    }

    pub fn admits(&self) -> bool {
        match self.state {
            BreakerState::Closed => true,
            BreakerState::Open => self.policy.on_open == OnOpen::DeadLetter,
            _ => self.intake > 0,
        }
    }

    pub fn admitted(&mut self) {
        self.intake = self.intake.saturating_sub(1);
    }

    pub fn retried(&mut self) {
        self.retries = self.retries.saturating_sub(1);
    }

    pub fn allows(&self, first_try: bool) -> bool {
        match self.state {
            BreakerState::Closed => true,
            BreakerState::Open => first_try && self.policy.on_open == OnOpen::DeadLetter,
            _ => first_try || self.retries > 0,
        }
    }

    /// A rejection is evidence neither way, so another event takes its place in a probe.
    pub fn disregard(&mut self, first_try: bool) {
        self.intake += usize::from(first_try && self.state == BreakerState::Probing);
    }

    pub fn observe(&mut self, key: &str, first_try: bool, failed: bool, now: Time) {
        if self.state == BreakerState::Open {
            return;
        } else if !first_try {
            self.retry_succeeded = self.retry_succeeded.max(Some(!failed));
            return;
        }
        let key = xxh3_64(key.as_bytes());
        // Until a key fails it does not matter which are distinct, and this is done for every event.
        let matters = failed || self.failed > 0;
        let replaced = matters.then(|| self.window.iter().position(|(other, _)| *other == key)).flatten();
        let oldest = (self.window.len() >= self.policy.window).then_some(0);
        if let Some((_, had_failed)) = replaced.or(oldest).and_then(|index| self.window.remove(index)) {
            self.failed -= usize::from(had_failed);
        }
        self.window.push_back((key, failed));
        self.failed += usize::from(failed);
        // A handful of keys cannot tell an outage from poison.
        if failed && self.state != BreakerState::Probing && self.is_failing(self.policy.window.div_ceil(5)) {
            self.open(Self::PROBE, now);
        }
    }

    fn is_failing(&self, least_keys: usize) -> bool {
        self.window.len() >= least_keys && self.failed * 100 >= self.window.len() * self.policy.percent
    }

    fn open(&mut self, probe: usize, now: Time) {
        let until = now + self.policy.open_for.0;
        *self = Self { state: BreakerState::Open, until, pace: probe, ..Self::new(self.policy.clone()) };
    }

    fn ration(&mut self, state: BreakerState, intake: usize, retries: usize, now: Time) {
        (self.state, self.until) = (state, now + Self::ROUND);
        (self.pace, self.intake, self.retries) = (intake, intake, retries);
    }
}
