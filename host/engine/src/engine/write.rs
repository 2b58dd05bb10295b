//! Writes what became of an item into the open batch.

use std::mem;

use super::Engine;
use crate::{
    Attempt, BreakerState, Item, ItemWrite, Name, Outcome, Outgoing, Record, SourceId, TraceParent, Traced,
    cache::Entry,
    decide::{CROWD, Moment, Verdict, decide},
    prefetch::prefetch_after,
};

impl Engine {
    /// Makes the open batch depend on a key, and so be fenced by the partition that led to it.
    pub(super) fn touch(&mut self, key: &Name, home: SourceId, changes: bool) -> &mut Entry {
        let (entry, is_first) = self.scope.keys.touch(key, self.number);
        if is_first {
            self.open.bytes += size_of::<Entry>() + entry.key.weight();
        }
        if entry.home.replace(home) != Some(home) {
            self.open.sources.insert(home);
        }
        entry.changed |= changes;
        entry
    }

    /// Puts an item into the inbox of its key, which the open batch has touched.
    pub(super) fn keep(&mut self, mut item: Item) {
        if item.batch == 0 && item.stored.is_none() {
            item.event = item.event.detached().into();
        }
        if item.is_unrecorded {
            self.record(&mut item, Outcome::Parked, 0);
        }
        if mem::replace(&mut item.batch, self.number) != self.number {
            self.open.bytes += item.weight_in_batch();
        }
        self.scope.keys.entry(&item.key).inbox.put(item);
    }

    /// Acts on a verdict. `ran` is how long the handler took, if it was asked.
    pub(super) fn settle(&mut self, mut item: Item, verdict: Verdict, ran: Option<u32>) {
        let now = self.clocks.wall;
        let probing = matches!(self.breaker.state, BreakerState::Open | BreakerState::Probing);
        let is_attempt = !matches!(verdict, Verdict::Delayed(_) | Verdict::Calling | Verdict::NewerState(_));
        if is_attempt && ran.is_some() {
            let first_try = item.life.attempts == 0;
            match verdict {
                Verdict::Rejected(_) => self.breaker.disregard(first_try),
                _ => self.breaker.observe(&item.key, first_try, matches!(verdict, Verdict::Failed(_)), now),
            }
        }
        if verdict != Verdict::Calling {
            (item.life.began_at, item.reruns) = (None, 0);
            item.life.replies.clear();
        }
        item.life.attempts += u32::from(is_attempt && verdict != Verdict::Finished(Outcome::Discarded));

        let was_dead = item.life.letter.is_some();
        let entry = self.scope.keys.entry(&item.key);
        let crowded = entry.inbox.unheld().nth(CROWD - 1).is_some_and(|other| !other.life.wait.holds);
        let moment =
            Moment { clocks: self.clocks, changes: entry.key.changes, crowded, probing, chance: self.random.f64() };
        let outcome = decide(&self.policy.retry, &mut item.life, verdict, &moment);

        if outcome != Outcome::Parked {
            // A clean first try is the usual case, and costs one row: its record.
            let is_clean = matches!(outcome, Outcome::Applied | Outcome::Skipped) && item.life.record.is_some();
            item.life.audited |= !is_clean;
            let micros = ran.unwrap_or(0);
            if item.life.audited {
                self.audit(&item, outcome, micros);
            }
            self.trace(&item, outcome, micros);
            let status = match outcome {
                Outcome::Retry | Outcome::NotYet if was_dead => Outcome::Dead,
                Outcome::Retry | Outcome::NotYet => Outcome::Parked,
                Outcome::Duplicate => Outcome::Skipped,
                outcome => outcome,
            };
            self.record(&mut item, status, micros);
        }
        if let (Outcome::Dead, false, Some(fault)) = (outcome, was_dead, &item.life.fault) {
            self.open.batch.outbox.extend(Outgoing::dead_letter(&self.policy, &item, fault, now));
        }

        if item.life.wait.is_live() {
            self.keep(item);
        } else if item.life.letter.is_some() {
            self.open.bytes += item.weight_in_batch();
            self.open.batch.items.push(ItemWrite::Put(item.into()));
        } else if let Some((key, seq)) = item.stored {
            self.open.batch.items.push(ItemWrite::Delete(key, seq));
        }
    }

    /// Sets the item's record, if it has one. A batch writes each record once, as it last stood.
    pub(super) fn record(&mut self, item: &mut Item, status: Outcome, micros: u32) {
        let is_new = mem::take(&mut item.is_unrecorded);
        let Some(id) = &item.life.record else { return };
        let event = &item.event;
        let record = Record {
            is_new,
            digest: event.digest,
            audited: item.life.audited,
            occurred_at: event.envelope().map_or(item.life.received_at, |envelope| envelope.occurred_at),
            sent_at: event.message.timestamp,
            last: self.attempt(item, id, status, micros),
        };
        let records = &mut self.open.batch.records;
        match records.get_mut(self.ids.take(id, event.digest)) {
            Some(earlier) => *earlier = Record { is_new: earlier.is_new, ..record },
            None => records.push(record),
        }
        prefetch_after(records.last());
    }

    pub(super) fn audit(&mut self, item: &Item, outcome: Outcome, micros: u32) {
        let attempt = self.attempt_with_fault(item, outcome, micros);
        self.open.batch.attempts.push(attempt);
    }

    pub(super) fn trace(&mut self, item: &Item, outcome: Outcome, micros: u32) {
        let message = &item.event.message;
        if self.policy.is_traced
            && let Some(parent) = message.header("traceparent").and_then(TraceParent::sampled)
        {
            let attempt = self.attempt_with_fault(item, outcome, micros);
            self.open.batch.traced.push(Traced { parent, source: message.source.clone(), attempt });
        }
    }

    fn attempt_with_fault(&mut self, item: &Item, outcome: Outcome, micros: u32) -> Attempt {
        let mut attempt = self.attempt(item, &item.event.id, outcome, micros);
        if matches!(outcome, Outcome::Retry | Outcome::NotYet | Outcome::Dead | Outcome::Shed) {
            attempt.fault = item.life.fault.clone().map(Box::new);
        }
        attempt
    }

    fn attempt(&mut self, item: &Item, id: &Name, outcome: Outcome, micros: u32) -> Attempt {
        Attempt {
            id: id.clone(),
            key: item.key.clone(),
            source: item.event.message.source.id,
            offset: item.event.message.offset,
            outcome,
            deployment: self.deployment,
            number: item.life.attempts.max(1),
            at: self.stamp(),
            micros,
            fault: None,
        }
    }

    /// The time of an attempt, in microseconds. Each is later than the last, so that the audit keeps their order.
    pub(super) fn stamp(&mut self) -> i64 {
        self.last_stamp = (self.last_stamp + 1).max(self.clocks.wall * 1000);
        self.last_stamp
    }
}
