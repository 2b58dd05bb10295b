//! Rate control: a ceiling for the whole pipeline and, if asked for, a closed loop beneath it.

use serde::Deserialize;

use crate::{Span, Time};

/// Rates are in events a second, for all hosts together.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RatePolicy {
    pub max: u32,
    /// Turns the closed loop on: it aims to clear the lag in this time.
    pub recover_in: Option<Span>,
    /// The loop's lowest rate, where it also starts. A tenth of `max` if not given.
    pub min: Option<u32>,
}

/// What the loop is told, about once a second.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// Of the whole pipeline.
    pub lag: i64,
    /// The mean times of late, in microseconds, of a run of the handler and of a service call.
    pub latencies: [Option<f64>; 2],
}

pub struct Throttle {
    policy: RatePolicy,
    rate: f64,
    /// This host's part of the rate: its share of the partitions.
    share: f64,
    tokens: f64,
    filled_at: Time,
    /// Slow averages of the latencies, against which a rise shows.
    usual: [Option<f64>; 2],
}

impl Throttle {
    const CALM_LAG: i64 = 1000;
    const URGENT_LAG: i64 = 10_000;
    const STEP: f64 = 1.1;
    /// A rise of less than this many microseconds is noise.
    const NOTICEABLE: f64 = 500.0;

    pub fn new(policy: RatePolicy) -> Self {
        let rate = if policy.recover_in.is_some() { policy.floor() } else { policy.max.into() };
        Self { policy, rate, share: 0.0, tokens: 0.0, filled_at: 0, usual: [None; 2] }
    }

    pub fn rate(&self) -> f64 {
        self.rate
    }

    pub fn set_share(&mut self, share: f64) {
        self.share = share;
    }

    /// How many events may be taken now. Unused allowance is kept for a tenth of a second, so there are no bursts.
    pub fn allowance(&mut self, now: Time) -> usize {
        let rate = self.rate * self.share;
        let elapsed = (now - std::mem::replace(&mut self.filled_at, now)).max(0) as f64 / 1000.0;
        self.tokens = (self.tokens + rate * elapsed).min(1.0 + rate / 10.0);
        self.tokens as usize
    }

    pub fn spend(&mut self, events: usize) {
        self.tokens -= events as f64;
    }

    /// One step of the closed loop.
    pub fn adjust(&mut self, load: Load) {
        let Some(recover_in) = self.policy.recover_in else { return };
        let mut strained = false;
        for (usual, latency) in self.usual.iter_mut().zip(load.latencies) {
            let Some(latency) = latency else { continue };
            let usual = usual.get_or_insert(latency);
            strained |= latency > 1.5 * *usual && latency > *usual + Self::NOTICEABLE;
            *usual += (latency - *usual) / 50.0;
        }
        let target = match load.lag {
            _ if strained => 0.0,
            ..Self::CALM_LAG => self.rate,
            Self::CALM_LAG..=Self::URGENT_LAG => load.lag as f64 * 1000.0 / recover_in.0.max(1) as f64,
            _ => f64::INFINITY,
        };
        let stepped = target.clamp(self.rate / Self::STEP, self.rate * Self::STEP);
        self.rate = stepped.clamp(self.policy.floor(), self.policy.max.into());
    }
}

impl RatePolicy {
    fn floor(&self) -> f64 {
        self.min.unwrap_or(self.max / 10).max(1).min(self.max).into()
    }
}
