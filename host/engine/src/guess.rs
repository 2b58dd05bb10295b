//! Decides when a name may be taken as new without asking the store.
//!
//! A wrong guess is safe: the commit meets a unique index and fails. It costs a batch, though, so guessing starts
//! only after a run of look-ups that it would have got right, and each miss lengthens the run that is asked for.

use std::collections::VecDeque;

use fastbloom::BloomFilter;
use xxhash_rust::xxh3::xxh3_64;

use crate::Name;

pub(crate) struct Guess {
    /// Names met lately, newest filter first.
    recent: VecDeque<BloomFilter>,
    capacity: usize,
    room: usize,
    /// Names in a row that were new to the filters and, as far as is known, to the store.
    run: u64,
    run_needed: u64,
}

impl Default for Guess {
    fn default() -> Self {
        Self { recent: VecDeque::new(), capacity: 0, room: 0, run: 0, run_needed: Self::SHORTEST_RUN }
    }
}

/// What is expected of the store, for one name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hunch {
    /// It is new: do not ask.
    New,
    /// It looks new, but ask.
    Unproven,
    /// It has probably been met before.
    Met,
}

impl Guess {
    const SHORTEST_RUN: u64 = 256;
    const LONGEST_RUN: u64 = 1 << 20;

    /// Also remembers the name.
    fn meet(&mut self, name: &str) -> Hunch {
        let hash = xxh3_64(name.as_bytes());
        if self.room == 0 {
            // Filters start small, so that a quiet pipeline stays small.
            self.capacity = (self.capacity * 8).clamp(1 << 14, 1 << 20);
            self.room = self.capacity;
            self.recent.truncate(2);
            self.recent.push_front(BloomFilter::with_false_pos(0.002).seed(&0).expected_items(self.capacity));
        }
        let in_newest = self.recent[0].insert_hash(hash);
        self.room -= usize::from(!in_newest);
        if in_newest || self.recent.iter().skip(1).any(|filter| filter.contains_hash(hash)) {
            Hunch::Met
        } else if self.run < self.run_needed {
            Hunch::Unproven
        } else {
            self.run += 1;
            if self.run > 64 * self.run_needed {
                self.run_needed = (self.run_needed / 2).max(Self::SHORTEST_RUN);
                self.run = self.run_needed;
            }
            Hunch::New
        }
    }

    /// A commit failed, perhaps for a wrong guess.
    pub fn doubt(&mut self) {
        if self.run >= self.run_needed {
            self.run_needed = (self.run_needed * 4).min(Self::LONGEST_RUN);
        }
        self.run = 0;
    }

    /// Looks up those names that cannot be taken as new, and returns those that the store has.
    pub fn look_up<'a, T, E>(
        &mut self,
        names: impl Iterator<Item = &'a Name>,
        read: impl FnOnce(&[Name]) -> Result<Vec<(Name, T)>, E>,
    ) -> Result<Vec<(Name, T)>, E> {
        let (mut asked, mut unproven) = (Vec::new(), foldhash::HashSet::default());
        for name in names {
            match self.meet(name) {
                Hunch::New => continue,
                Hunch::Unproven => _ = unproven.insert(name),
                Hunch::Met => {}
            }
            asked.push(name.clone());
        }
        let found = if asked.is_empty() { Vec::new() } else { read(&asked)? };
        let surprised = found.iter().any(|(name, _)| unproven.contains(name));
        self.run = if surprised { 0 } else { self.run + unproven.len() as u64 };
        Ok(found)
    }
}
