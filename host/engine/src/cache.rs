//! The keys in memory: those of uncommitted batches, and as many recent ones as the budget allows.

use std::cmp::Reverse;

use foldhash::fast::RandomState;
use indexmap::{
    IndexMap,
    map::raw_entry_v1::{RawEntryApiV1, RawEntryMut},
};

use crate::{
    Clock, Clocks, Key, Name, SourceId, Time,
    inbox::{Inbox, Next},
    prefetch,
};

/// Where an entry lies, until the next eviction. It saves hashing the name again.
pub(crate) type Slot = usize;

#[derive(Default)]
pub(crate) struct Cache {
    /// Side by side in the order that they came, which is much the order that they are used in.
    entries: IndexMap<Name, Entry, RandomState>,
    /// The slot of the entry that was last asked for. One event asks for its key many times.
    last: Slot,
    /// Those that the open batch depends on.
    touched: Vec<Slot>,
    /// The sum of the entries' weights.
    weight: usize,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub key: Key,
    pub inbox: Inbox,
    /// The partition of ours that last led here. Its owner will wake the key.
    pub home: Option<SourceId>,
    /// The last batch that used it.
    pub batch: u64,
    /// Whether that batch changed it, or only relied on it.
    pub changed: bool,
    /// Whether it is in line to be advanced.
    pub queued: bool,
    weight: usize,
}

impl Entry {
    fn new(key: Key) -> Self {
        let inbox = Inbox::stored(key.inbox.clone());
        let mut entry = Self { key, inbox, home: None, batch: 0, changed: false, queued: false, weight: 0 };
        entry.weight = entry.weigh();
        entry
    }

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
        self.slot(name).map(|slot| &self.entries[slot])
    }

    /// For a key that was loaded in this step, or that an uncommitted batch or a queue holds in memory.
    pub fn entry(&mut self, name: &Name) -> &mut Entry {
        let slot = self.find(name);
        &mut self.entries[slot]
    }

    pub fn find(&mut self, name: &Name) -> Slot {
        self.last = self.slot(name).expect("the key was loaded");
        self.last
    }

    /// Makes a key part of the open batch, which has this number. Says too whether it was not yet.
    pub fn touch(&mut self, name: &Name, batch: u64) -> (&mut Entry, bool) {
        let slot = self.find(name);
        let entry = &mut self.entries[slot];
        let is_first = entry.batch != batch;
        if is_first {
            (entry.batch, entry.changed, entry.home) = (batch, false, None);
            self.touched.push(slot);
        }
        (entry, is_first)
    }

    /// Ends the open batch, and returns its keys.
    pub fn seal(&mut self) -> Vec<Slot> {
        std::mem::take(&mut self.touched)
    }

    /// Says which entry will be asked for next.
    pub fn turn_to(&mut self, slot: Slot) {
        self.last = slot;
    }

    pub fn at(&mut self, slot: Slot) -> &mut Entry {
        &mut self.entries[slot]
    }

    pub fn prefetch(&self, slot: Slot) {
        if let Some((name, entry)) = self.entries.get_index(slot) {
            prefetch(name);
            prefetch(entry);
        }
    }

    fn slot(&self, name: &Name) -> Option<Slot> {
        let is_last = self.entries.get_index(self.last).is_some_and(|(last, _)| last == name);
        if is_last { Some(self.last) } else { self.entries.get_index_of(name) }
    }

    /// A key that is not in memory is put in as absent, and added to `missing`.
    pub fn assume_absent(&mut self, name: &Name, missing: &mut Vec<Name>) -> Slot {
        match self.entries.raw_entry_mut_v1().from_key(name) {
            RawEntryMut::Occupied(known) => known.index(),
            RawEntryMut::Vacant(vacant) => {
                let slot = vacant.index();
                self.weight += vacant.insert(name.clone(), Entry::new(Key::default())).1.weight;
                missing.push(name.clone());
                slot
            }
        }
    }

    pub fn insert(&mut self, name: Name, key: Key) {
        let entry = Entry::new(key);
        self.weight += entry.weight;
        self.weight -= self.entries.insert(name, entry).map_or(0, |replaced| replaced.weight);
    }

    /// Changes an entry, and counts it against the budget as it then is.
    pub fn update<T>(&mut self, slot: Slot, change: impl FnOnce(&Name, &mut Entry) -> T) -> T {
        let (name, entry) = self.entries.get_index_mut(slot).expect("slots last until an eviction");
        let result = change(name, entry);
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
    pub fn drop_until(&mut self, dropped: u64) {
        // The others move, so the open batch's slots are made anew.
        let open = self.touched.first().map(|slot| self.entries[*slot].batch);
        self.touched.clear();
        let mut slot = 0;
        self.entries.retain(|_, entry| {
            let is_kept = entry.batch > dropped || entry.queued;
            self.touched.extend((Some(entry.batch) == open).then_some(slot));
            slot += usize::from(is_kept);
            self.weight -= if is_kept { 0 } else { entry.weight };
            is_kept
        });
    }
}
