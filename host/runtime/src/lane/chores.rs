//! What a lane does by the clock: sample the partitions' ends, mirror offsets, and read what waits in the store.

use std::{collections::BTreeMap, mem};

use onceward_engine::{BreakerState, Clock, Failure, Input, Load, Record, Time};

use super::Lane;
use crate::End;

pub(super) const POLL: Time = 1000;
/// The time between two samples while nothing comes and nothing waits. They are most of what idling costs.
const QUIET_POLL: Time = 4000;
/// The least time between two samples, or two mirrors, when there is a reason to hurry.
const SOON: Time = 100;
/// Offsets are mirrored this often even when they have not moved: Kafka expires them, and a stale owner's commit may
/// land after ours.
const MIRROR_AGAIN: Time = 30_000;

#[derive(Default)]
pub(super) struct Schedule {
    pub agenda_at: Time,
    pub sampled_at: Time,
    /// The stamp of the latest sample, and whether its answer is still awaited.
    stamp: Time,
    is_sampling: bool,
    /// Whether the latest sample found nothing new or unread, and nothing has been committed since.
    is_quiet: bool,
    needs_progress: bool,
    mirrored_at: Time,
    has_moved: bool,
    adjusted_at: Time,
    /// Runs of the handler since rate control last looked, and their time in microseconds.
    handled: (u64, u64),
}

impl Schedule {
    /// With the records, if rate control wants their times.
    pub fn committed(&mut self, records: &[Record]) {
        (self.has_moved, self.is_quiet) = (true, false);
        for record in records.iter().filter(|record| record.last.micros > 0) {
            self.handled = (self.handled.0 + 1, self.handled.1 + u64::from(record.last.micros));
        }
    }
}

impl Lane {
    /// The chores that need no store, and go on through an outage. Returns when they are next due.
    pub(super) fn keep_watch(&mut self, now: Time) -> Time {
        let awaited = self.hint_due(Clock::CaughtUp);
        let hurry =
            if awaited > self.schedule.stamp { awaited.max(self.schedule.sampled_at + SOON) } else { Time::MAX };
        let is_quiet =
            self.schedule.is_quiet && self.engine.admits() && self.engine.is_settled() && self.troubles.group.is_none();
        let every = if is_quiet { QUIET_POLL } else { POLL };
        if !self.schedule.is_sampling && now >= hurry.min(self.schedule.sampled_at + every) {
            self.schedule.stamp = self.engine.uncommitted_since().unwrap_or(now);
            (self.schedule.sampled_at, self.schedule.is_sampling) = (now, true);
            self.ports.feed.sample();
        }
        let mirror_at =
            |schedule: &Schedule| schedule.mirrored_at + if schedule.has_moved { 5 * SOON } else { MIRROR_AGAIN };
        if now >= mirror_at(&self.schedule) {
            self.mirror(now);
        }
        let sample_at =
            if self.schedule.is_sampling { now + POLL } else { hurry.min(self.schedule.sampled_at + every) };
        sample_at.min(mirror_at(&self.schedule))
    }

    pub(super) fn sampled(&mut self, ends: Result<Vec<End>, String>) {
        (self.schedule.is_sampling, self.schedule.is_quiet) = (false, false);
        match ends {
            Ok(ends) => {
                self.troubles.broker = None;
                self.must_claim |= self.claimed.is_outdated(&ends);
                self.schedule.needs_progress = ends.len() != self.claimed.reading.len();
                let share = self.claimed.reading.len() as f64 / ends.len().max(1) as f64;
                self.throttle.iter_mut().for_each(|throttle| throttle.set_share(share));
                let stable: BTreeMap<_, _> = ends.iter().map(|end| (&end.partition, end.stable)).collect();
                let unread = self.claimed.reading.iter().filter_map(|(id, claim)| {
                    Some((stable.get(&claim.source.partition)? - self.engine.next_offset(*id)?).max(0))
                });
                self.backlog = unread.sum::<i64>() - self.inputs.len() as i64;
                let is_same = self.horizon.ends().iter().map(|end| end.high).eq(ends.iter().map(|end| end.high));
                self.horizon.sampled(self.schedule.stamp, ends.into());
                self.schedule.is_quiet = is_same && self.horizon.lag() == 0;
            }
            Err(reason) => {
                if self.troubles.broker.is_none() {
                    tracing::warn!("{reason}");
                }
                self.troubles.broker = Some(reason);
            }
        }
    }

    /// A stopped partition is left out: the group's offset may be the very evidence that stopped it.
    pub(super) fn mirror(&mut self, now: Time) {
        (self.schedule.mirrored_at, self.schedule.has_moved) = (now, false);
        let is_ours =
            |partition| self.assigned.as_ref().is_some_and(|assigned| assigned.binary_search(partition).is_ok());
        let positions = self
            .engine
            .positions()
            .filter(|at| self.claimed.reading.contains_key(&at.source.id) && is_ours(&at.source.partition));
        let offsets: Vec<_> = positions.map(|at| (at.source.partition.clone(), at.next_offset)).collect();
        if !offsets.is_empty() {
            self.ports.feed.mirror(offsets, &self.signature);
        }
    }

    /// The chores that read the store. Returns when they are next due.
    pub(super) fn do_chores(&mut self, now: Time) -> Result<Time, Failure> {
        let sources = |lane: &Self| lane.engine.positions().map(|at| at.source.id).collect::<Vec<_>>();
        if now >= self.schedule.agenda_at {
            let sources = sources(self);
            self.agenda = self.ports.store.agenda(&sources)?;
            self.engine.set_horizon(self.agenda.horizon);
            self.schedule.agenda_at = now + if self.agenda.outbox_full { 2 * SOON } else { POLL };
            if self.engine.is_settled() {
                self.troubles.clear_if_quiet(now);
            }
        }
        if mem::take(&mut self.schedule.needs_progress) {
            // Ours may be moving in the store just now, and are known better here.
            let mut progress = self.ports.store.progress()?;
            progress.retain(|(partition, _)| self.engine.positions().all(|at| at.source.partition != *partition));
            self.horizon.progressed(progress);
        }
        self.stop_interrupted()?;
        self.look_for_leaders(now);
        self.adjust_rate(now);

        // The store offers a hint or a command until the batch that spends it has committed.
        let is_queued = |input: &Input| matches!(input, Input::Wake(..) | Input::Command(_));
        let mut queued = self.inputs.iter().take_while(|input| !matches!(input, Input::Event(_)));
        let mut next = self.schedule.agenda_at;
        if !self.engine.has_spent() && !queued.any(is_queued) {
            let clocks = self.clocks(now);
            if mem::take(&mut self.agenda.has_commands) {
                let sources = sources(self);
                let commands = self.ports.store.commands(&sources)?;
                self.agenda.has_commands = !commands.is_empty();
                commands.into_iter().rev().for_each(|command| self.inputs.push_front(Input::Command(command.into())));
            }
            if self.engine.wants_hints() {
                if Clock::ALL.into_iter().any(|clock| self.hint_due(clock) <= clocks.read(clock)) {
                    let sources = sources(self);
                    let hints = self.ports.store.hints(&sources, clocks)?;
                    if hints.is_empty() {
                        self.agenda = self.ports.store.agenda(&sources)?;
                    }
                    hints.into_iter().rev().for_each(|(id, hint)| self.inputs.push_front(Input::Wake(id, hint.into())));
                }
                next = next.min(self.hint_due(Clock::Wall).max(now + 1));
            }
        }
        // Once the breaker's time is up, the engine has work: it gets its step now, or when the commit ends.
        Ok(match self.engine.breaker() {
            (state, until) if state != BreakerState::Closed && until > now => next.min(until),
            _ => next,
        })
    }

    fn adjust_rate(&mut self, now: Time) {
        let Some(throttle) = self.throttle.as_mut().filter(|_| now >= self.schedule.adjusted_at + POLL) else { return };
        let (runs, micros) = mem::take(&mut self.schedule.handled);
        let handling = (runs > 0).then(|| micros as f64 / runs as f64);
        throttle.adjust(Load { lag: self.horizon.lag(), latencies: [handling, self.ports.calls.latency()] });
        self.schedule.adjusted_at = now;
    }
}
