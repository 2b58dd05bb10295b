//! Retention, as the store carries it out: the horizon moves first, and records go some time later.

use std::collections::{BTreeMap, BTreeSet};

use onceward_engine::{Attempt, Fault, Name, Outcome, Time};

use crate::world::World;

impl World {
    /// Prunes again and again for this long, whatever the lanes have in hand.
    pub fn keep_pruning(&mut self, retention: Time, span: Time) {
        let caught_up = self.hosts.iter().map(|host| host.status.caught_up_at).max().unwrap_or(0);
        let horizon = caught_up - retention;
        self.db.horizon = self.db.horizon.max(horizon);
        let (delay, pause) = (self.random.i64(0..50), self.random.i64(100..1500));
        self.after(delay, move |world| world.prune(horizon));
        if span > pause {
            self.after(pause, move |world| world.keep_pruning(retention, span - pause));
        }
    }

    fn prune(&mut self, before: Time) {
        let is_recent_or_contested = |attempt: &&Attempt| {
            attempt.at >= before * 1000 || attempt.fault.as_ref().is_some_and(|fault| fault.code == Fault::ID_CONFLICT)
        };
        let attempts = self.db.history.commits.iter().flat_map(|commit| &commit.audit[..commit.attempts]);
        let kept: BTreeSet<Name> = attempts.filter(is_recent_or_contested).map(|attempt| attempt.id.clone()).collect();
        let pruned = self.db.records.extract_if(.., |id, record| {
            let is_unfinished = matches!(record.last.outcome, Outcome::Parked | Outcome::Dead | Outcome::Shed);
            record.occurred_at < before && !is_unfinished && !kept.contains(id) && !id.starts_with("\\+")
        });
        self.db.history.pruned.extend(pruned.map(|(id, _)| id));
    }

    /// Where the events lie that a careful operator would force: those with one message and an id of their own, that
    /// have not applied.
    pub fn sent_once(&self) -> BTreeSet<(i64, i64)> {
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for (number, log) in self.broker.logs.iter().enumerate() {
            log.entries
                .iter()
                .for_each(|entry| places.entry(entry.event).or_default().push((number as i64, entry.offset)));
        }
        self.receipts().iter().for_each(|receipt| _ = places.remove(&receipt.number));
        places.retain(|number, _| !self.workload.events[*number].has_rival);
        places.into_values().filter(|places| places.len() == 1).flatten().collect()
    }
}
