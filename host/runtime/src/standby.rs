//! When a standby host is in its group: from when lag passes a threshold until it has stayed low for a while.

use onceward_engine::{Span, Time};
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StandbyPolicy {
    /// The lag above which it joins.
    pub lag: i64,
    /// It leaves once lag has been under a tenth of that for this long.
    #[serde(default = "default_calm_for")]
    pub calm_for: Span,
}

fn default_calm_for() -> Span {
    Span::minutes(5)
}

pub struct Standby {
    policy: StandbyPolicy,
    needed_until: Option<Time>,
}

impl Standby {
    pub fn new(policy: StandbyPolicy) -> Self {
        Self { policy, needed_until: None }
    }

    pub fn is_needed(&mut self, lag: i64, now: Time) -> bool {
        let threshold = if self.needed_until.is_some() { self.policy.lag / 10 } else { self.policy.lag };
        let renewed = (lag > threshold).then_some(now + self.policy.calm_for.0);
        self.needed_until = renewed.or(self.needed_until.filter(|until| now < *until));
        self.needed_until.is_some()
    }
}
