//! The keys in memory: those of uncommitted batches, and as many recent ones as the budget allows.

use std::{cmp::Reverse, sync::Arc};

use foldhash::HashMap;

use crate::{
    Clock, Clocks, Key, Name, Source, Time,
    inbox::{Inbox, Next},
};

#[derive(Default)]
pub(crate) struct Cache {
    entries: HashMap<Name, Box<Entry>>,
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

    fn weigh(&self, name: &Name) -> usize {
        let state = self.key.state.as_ref().map_or(0, |state| state.json.len());
        size_of::<Self>() + 96 + name.len() + state + 80 * self.key.timers.len() + self.inbox.weight()
    }
}

impl Cache {
    const BUDGET: usize = 64 << 20;

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(name).map(|entry| &**entry)
    }

    /// For a key that was loaded in this step, or that an uncommitted batch or a queue holds in memory.
    pub fn entry(&mut self, name: &Name) -> &mut Entry {
        self.entries.get_mut(name).expect("the key was loaded")
    }

    pub fn insert(&mut self, name: Name, key: Key) {
        let inbox = Inbox::stored(key.inbox.clone());
        let entry = Entry { key, inbox, home: None, batch: 0, changed: false, queued: false, weight: 0 };
        self.entries.insert(name.clone(), Box::new(entry));
        self.settle(&name, 0);
    }

    /// Lets go of what the store now has, and counts the rest against the budget.
    pub fn settle(&mut self, name: &Name, committed: u64) {
        let entry = self.entries.get_mut(name).expect("the key was loaded");
        entry.inbox.trim(committed);
        self.weight -= entry.weight;
        entry.weight = entry.weigh(name);
        self.weight += entry.weight;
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
        let dropped = first_dropped.map_or(0, |(age, _)| age.0).min(committed);
        self.entries.retain(|_, entry| entry.batch > dropped || entry.queued);
        self.weight = self.entries.values().map(|entry| entry.weight).sum();
    }
}
