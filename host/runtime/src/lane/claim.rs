//! Takes the partitions that the group has assigned, and stops those that cannot be trusted.

use std::{collections::BTreeMap, mem};

use onceward_engine::{Failure, Input, Partition, Position, SourceId, Time};

use super::{Lane, chores::POLL};
use crate::{
    Claim, End, Interruption, Stop,
    origin::{self, judge},
};

#[derive(Default)]
pub(super) struct Claimed {
    /// The partitions that are being read.
    pub reading: BTreeMap<SourceId, Claim>,
    /// Those that wait for a leader, and when the broker was last asked about them.
    leaderless: Vec<Partition>,
    asked_at: Time,
    /// Partitions that the feed has given up on, each with the offset where it did.
    pub interrupted: Vec<(SourceId, i64, Interruption)>,
}

impl Claimed {
    /// Whether a topic is no longer the one that was claimed.
    pub fn is_outdated(&self, ends: &[End]) -> bool {
        let read = self.reading.values().filter_map(|claim| Some((&claim.source.partition, claim.origin.as_ref()?)));
        origin::is_any_recreated(read, ends)
    }
}

impl Lane {
    pub(super) fn assign(&mut self, mut partitions: Vec<Partition>, now: Time) {
        partitions.sort();
        if self.assigned.as_deref() != Some(&partitions) {
            tracing::info!(partitions = partitions.len(), "assigned");
            self.assigned = Some(partitions.into());
            self.rebalances += 1;
            self.rebalancing_since.get_or_insert(now);
            self.must_claim = true;
        }
    }

    /// Fences the last owners, and then starts from where the store says. Nothing may be uncommitted.
    pub(super) fn claim(&mut self, now: Time) -> Result<(), Failure> {
        self.restart_engine(&Failure::Fenced);
        self.engine.claim(Vec::new());
        if !mem::take(&mut self.claimed).reading.is_empty() {
            self.ports.feed.read(Vec::new());
        }
        self.fetched.clear();
        self.inputs.retain(|input| matches!(input, Input::Reply(_)));
        self.horizon.restart();

        let partitions = self.assigned.clone().unwrap_or_default();
        let claims = self.ports.store.claim(&partitions)?;
        // Asked after the claim, so that no earlier owner can still move the store past what the broker says.
        let since = self.start_at.filter(|_| claims.iter().any(|claim| claim.next_offset.is_none()));
        let logs = self.ports.feed.inspect(&partitions, since).map_err(Failure::Outage)?;

        let (mut positions, mut reading, mut adopted) = (Vec::new(), BTreeMap::new(), Vec::new());
        for (mut claim, log) in claims.into_iter().zip(logs) {
            let Some(log) = log else {
                self.claimed.leaderless.push(claim.source.partition.clone());
                positions.extend(position(claim));
                continue;
            };
            let ruling = judge(&claim, &log, &self.signature);
            if claim.stopped.as_ref() != ruling.as_ref().err() {
                self.set_stopped(&claim, ruling.as_ref().err())?;
            }
            if let Ok(start) = ruling {
                if let Some(span) = &start.repeats {
                    let (partition, first, last) = (&claim.source.partition, span.start, span.end - 1);
                    let reason = format!(
                        "the store is behind the group, as after a restore: offsets {first} to {last} of {partition} \
                         are handled again, and their emits and calls will repeat"
                    );
                    tracing::error!("{reason}");
                    self.ports.store.log("store-restored", &reason)?;
                }
                if claim.origin.is_none() || start.repeats.is_some() {
                    (claim.next_offset, claim.origin) = (Some(start.offset), Some(log.origin));
                    adopted.push(claim.clone());
                }
                reading.insert(claim.source.id, claim.clone());
            }
            // A stopped partition's keys still have their retries and dead letters seen to.
            positions.extend(position(claim));
        }
        self.ports.store.adopt(&adopted)?;
        let retired = self.ports.store.retired(&partitions)?;
        if !retired.is_empty() {
            positions.extend(self.ports.store.claim(&retired)?.into_iter().filter_map(position));
        }

        self.horizon
            .progressed(positions.iter().map(|position| (position.source.partition.clone(), position.next_offset)));
        self.engine.claim(positions);
        self.ports
            .feed
            .read(reading.values().filter_map(|claim| Some((claim.source.clone(), claim.next_offset?))).collect());
        self.claimed.reading = reading;
        self.must_claim = false;
        self.schedule.sampled_at = 0;
        if let Some(began_at) = self.rebalancing_since.take() {
            self.ports.observer.rebalanced(began_at);
        }
        self.mirror(now);
        Ok(())
    }

    /// A partition's offset cannot be judged without its leader, so it is read only after the next claim.
    pub(super) fn look_for_leaders(&mut self, now: Time) {
        if !self.claimed.leaderless.is_empty() && now >= self.claimed.asked_at + POLL {
            self.claimed.asked_at = now;
            // If this fails, so do the samples, which say why.
            let logs = self.ports.feed.inspect(&self.claimed.leaderless, None).unwrap_or_default();
            self.must_claim |= logs.iter().any(Option::is_some);
        }
    }

    /// Stops the partitions that the feed gave up on, once all that came before the trouble is committed.
    pub(super) fn stop_interrupted(&mut self) -> Result<(), Failure> {
        if self.claimed.interrupted.is_empty() {
            return Ok(());
        }
        if self.fetched.is_empty() {
            self.ports.feed.take(1, &mut self.fetched);
        }
        let is_drained = self.fetched.is_empty() && self.inputs.is_empty() && self.engine.is_settled();
        for (source, offset, cause) in mem::take(&mut self.claimed.interrupted) {
            let position = self.engine.positions().find(|at| at.source.id == source);
            let Some((claim, position)) = self.claimed.reading.get(&source).zip(position) else { continue };
            let claim = Claim { token: position.token, ..claim.clone() };
            if !is_drained && position.next_offset < offset {
                self.claimed.interrupted.push((source, offset, cause));
                continue;
            }
            let inspect = || self.ports.feed.inspect(std::slice::from_ref(&claim.source.partition), None);
            let stop = origin::interrupted(offset, cause, inspect).map_err(Failure::Outage)?;
            self.set_stopped(&claim, Some(&stop))?;
            self.claimed.reading.remove(&source);
        }
        Ok(())
    }

    fn set_stopped(&mut self, claim: &Claim, stop: Option<&Stop>) -> Result<(), Failure> {
        self.ports.store.set_stopped(claim, stop)?;
        let Some(stop) = stop else { return Ok(()) };
        let reason = format!("{} is stopped until `onceward seek`: {}", claim.source.partition, stop.reason);
        tracing::error!(code = stop.code, "{reason}");
        self.ports.store.log("partition-stopped", &reason)
    }
}

fn position(claim: Claim) -> Option<Position> {
    Some(Position { source: claim.source, token: claim.token, next_offset: claim.next_offset? })
}
