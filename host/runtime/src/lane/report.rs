//! Says why a lane is not moving.

use onceward_engine::{BreakerState, Throttle, Time};

use super::Lane;
use crate::{Hindrance, Status};

/// A commit that takes longer than this is worth a mention, and a failure that has not come back in this time is over.
const A_WHILE: Time = 3000;

#[derive(Default)]
pub(super) struct Troubles {
    pub broker: Option<String>,
    pub group: Option<String>,
    decoder: Option<String>,
    failure: Option<(Hindrance, Time)>,
}

impl Troubles {
    pub fn set(&mut self, hindrance: Hindrance, now: Time) {
        if self.failure.as_ref().is_none_or(|(known, _)| *known != hindrance) {
            tracing::warn!(code = hindrance.code, "waiting: {}", hindrance.reason);
        }
        self.failure = Some((hindrance, now));
    }

    pub fn set_decoder(&mut self, trouble: Option<String>) {
        match &trouble {
            Some(reason) => tracing::warn!(code = "outage", "waiting: {reason}"),
            None => tracing::info!("moving again"),
        }
        self.decoder = trouble;
    }

    pub fn clear(&mut self) {
        if self.failure.take().is_some() {
            tracing::info!("moving again");
        }
    }

    /// With no traffic there is no commit to show that a failure is over.
    pub fn clear_if_quiet(&mut self, now: Time) {
        if self.failure.as_ref().is_some_and(|(_, at)| now > at + A_WHILE) {
            self.clear();
        }
    }
}

impl Lane {
    pub(super) fn report(&mut self, now: Time) {
        self.ports.observer.status(Status {
            hindrance: self.hindrance(now),
            breaker: self.engine.breaker().0,
            assigned: self.assigned.clone().unwrap_or_default(),
            // Old ends would show a lag that stands still, or falls to nothing, while the topics may be growing.
            ends: if self.troubles.broker.is_some() { Default::default() } else { self.horizon.ends() },
            caught_up_at: self.horizon.clock,
            rate: self.throttle.as_ref().map(Throttle::rate),
            rebalances: self.rebalances,
        });
    }

    /// Why no more events should be taken from the feed just now.
    pub(super) fn backpressure(&self) -> Option<Hindrance> {
        // A probe needs new events, however many old ones are waiting.
        let is_crowded = self.agenda.too_many_waiting && self.engine.breaker().0 != BreakerState::Probing;
        let reason = match self.ports.calls.congested() {
            _ if self.agenda.outbox_full => "the outbox has reached limits.outbox unsent emits".into(),
            _ if is_crowded => "limits.waiting events are waiting for a retry or a call".into(),
            Some(service) => format!("the queue of the service {service:?} is full"),
            None => return None,
        };
        Some(Hindrance::new("backpressure", reason))
    }

    fn hindrance(&self, now: Time) -> Option<Hindrance> {
        let (code, reason) = if let Some(reason) = &self.control.paused {
            ("paused", format!("an operator paused it ({reason}); `onceward resume` lets it go on"))
        } else if let Some(reason) = &self.troubles.broker {
            ("broker-unreachable", reason.clone())
        } else if let Some((hindrance, _)) = &self.troubles.failure {
            return Some(hindrance.clone());
        } else if let Some(reason) = &self.troubles.decoder {
            ("outage", reason.clone())
        } else if let Some(since) = self.committing_since.filter(|since| now > since + A_WHILE) {
            ("store-slow", format!("the store has not answered a commit for {} s", (now - since) / 1000))
        } else if let Some(reason) = &self.troubles.group {
            ("group-trouble", reason.clone())
        } else if self.assigned.is_none() {
            ("joining", "waiting for the consumer group to assign partitions".into())
        } else if self.assigned.as_ref().is_some_and(|assigned| assigned.is_empty()) {
            ("no-partitions", "the consumer group has given this host no partitions".into())
        } else if let (BreakerState::Open | BreakerState::Probing, _) = self.engine.breaker() {
            ("breaker-open", "most keys were failing, so the breaker opened; it probes by itself".into())
        } else if let Some(hindrance) = self.backpressure() {
            return Some(hindrance);
        } else if let Some(partition) = &self.horizon.open_transaction {
            (
                "open-transaction",
                format!("a producer's transaction is open on {partition}; later events and all timers wait for it"),
            )
        } else {
            let throttle = self.throttle.as_ref().filter(|_| !self.fetched.is_empty())?;
            ("rate-limited", format!("rate control allows {:.0} events a second", throttle.rate()))
        };
        Some(Hindrance::new(code, reason))
    }
}
