//! The keys in memory: those of uncommitted batches, and as many recent ones as the budget allows.

use std::{cmp::Reverse, sync::Arc};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::{
    Clock, Clocks, Key, Name, Source, Time,
    inbox::{Inbox, Next},
};

#[derive(Default)]
pub(crate) struct Cache {
    /// Side by side in the order that they came, which is much the order that they are used in.
    entries: IndexMap<Name, Entry, RandomState>,
    /// The position of the entry that was last asked for. One event asks for its key many times.
    last: usize,
    /// The sum of the entries' weights.
    weight: usize,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub key: Key,
    pub inbox: Inbox,
    /// The partition of ours that last led here. Its owner will wake the key.
    pub home: Option<Arc<Source>>,
    /// The last batch that used it.
    pub batch: u64,
    /// Whether that batch changed it, or only relied on it.
    pub changed: bool,
    /// Whether it is in line to be advanced.
    pub queued: bool,
    weight: usize,
}

impl Entry {
    /// When the key next needs attention, on each clock.
    pub fn next_wakes(&self, clocks: Clocks) -> [Option<Time>; 2] {
        let mut wakes = [None; 2];
        let mut wake = |clock: Clock, at: Time| {
            let earliest: &mut Option<Time> = &mut wakes[clock as usize];
            *earliest = Some(earliest.map_or(at, |earlier| earlier.min(at)));
        };
        match self.inbox.next(clocks, self.key.changes) {
            Next::Run(_) | Next::Read => wake(Clock::Wall, clocks.wall),
            next => {
                self.inbox.unheld().filter_map(|item| item.life.wait.until).for_each(|(clock, at)| wake(clock, at));
                if matches!(next, Next::Free) {
                    self.key.timers.iter().for_each(|timer| wake(Clock::CaughtUp, timer.ripe_at()));
                }
            }
        }
        wakes
    }

    fn weigh(&self) -> usize {
        size_of::<Self>() + 2 * size_of::<Name>() + self.key.weight() + self.inbox.weight()
    }
}

impl Cache {
    const BUDGET: usize = 32 << 20;

    pub fn get(&self, name: &Name) -> Option<&Entry> {
        self.position(name).map(|position| &self.entries[position])
    }

    /// For a key that was loaded in this step, or that an uncommitted batch or a queue holds in memory.
    pub fn entry(&mut self, name: &Name) -> &mut Entry {
        self.last = self.position(name).expect("the key was loaded");
        &mut self.entries[self.last]
    }

    fn position(&self, name: &Name) -> Option<usize> {
        let is_last = self.entries.get_index(self.last).is_some_and(|(last, _)| last == name);
        if is_last { Some(self.last) } else { self.entries.get_index_of(name) }
    }

    /// Returns false if the key is in memory already.
    pub fn assume_absent(&mut self, name: &Name) -> bool {
        let is_missing = !self.entries.contains_key(name);
        if is_missing {
            self.insert(name.clone(), Key::default());
        }
        is_missing
    }

    pub fn insert(&mut self, name: Name, key: Key) {
        let inbox = Inbox::stored(key.inbox.clone());
        let mut entry = Entry { key, inbox, home: None, batch: 0, changed: false, queued: false, weight: 0 };
        entry.weight = entry.weigh();
        self.weight += entry.weight;
        self.weight -= self.entries.insert(name, entry).map_or(0, |replaced| replaced.weight);
    }

    /// Changes an entry, and counts it against the budget as it then is.
    pub fn update<T>(&mut self, name: &Name, change: impl FnOnce(&mut Entry) -> T) -> T {
        let entry = self.entries.get_mut(name).expect("the key was loaded");
        let result = change(entry);
        self.weight -= entry.weight;
        entry.weight = entry.weigh();
        self.weight += entry.weight;
        result
    }

    /// Over budget, keeps the more recently used half, and all that is uncommitted or queued.
    pub fn evict(&mut self, committed: u64) {
        if self.weight <= Self::BUDGET {
            return;
        }
        let mut ages: Vec<_> = self.entries.values().map(|entry| (Reverse(entry.batch), entry.weight)).collect();
        ages.sort_unstable_by_key(|(age, _)| *age);
        let mut kept = 0;
        let first_dropped = ages.iter().find(|(_, weight)| {
            kept += weight;
            kept > Self::BUDGET / 2
        });
        self.drop_until(first_dropped.map_or(0, |(age, _)| age.0).min(committed));
    }

    /// Drops those that were last used in this committed batch or before, and are not in line to run.
    pub fn drop_until(&mut self, batch: u64) {
        self.entries.retain(|_, entry| entry.batch > batch || entry.queued);
        self.weight = self.entries.values().map(|entry| entry.weight).sum();
    }
}
