//! Decides when a name may be taken as new without asking the store.
//!
//! A wrong guess is safe: the commit meets a unique index and fails. It costs a batch, though, so guessing starts
//! only after a run of look-ups that it would have got right, and each miss lengthens the run that is asked for.

use std::cell::Cell;

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Name, prefetch, prefetching};

pub(crate) struct Guess {
    recent: Recent,
    /// Names in a row that were not recent and, as far as is known, not in the store.
    run: u64,
    run_needed: u64,
    is_reading: bool,
}

impl Default for Guess {
    fn default() -> Self {
        Self { recent: Recent::default(), run: 0, run_needed: Self::SHORTEST_RUN, is_reading: false }
    }
}

impl Guess {
    const SHORTEST_RUN: u64 = 256;
    const LONGEST_RUN: u64 = 1 << 20;
    /// A miss that a look-up catches asks for a run this many times the one that it ended. The keys that were open at a
    /// restart come back at ever longer intervals, and each would otherwise cost a batch.
    const MARGIN: u64 = 16;
    const MANY: usize = 256;

    /// Reads those of the names that cannot be taken as new, and returns what was found.
    pub fn look_up<T, E>(
        &mut self,
        names: Vec<&Name>,
        read: impl FnOnce(Vec<&Name>) -> Result<Vec<(Name, T)>, E>,
    ) -> Result<Vec<(Name, T)>, E> {
        let trusts = self.run >= self.run_needed;
        let hashes: Vec<_> = names.iter().map(|name| xxh3_64(name.as_bytes())).collect();
        let met = self.recent.meet(&hashes);
        let doubtful = || names.iter().zip(&met).filter(|(_, met)| **met || !trusts);

        let asked: Vec<_> = doubtful().map(|(name, _)| *name).collect();
        self.is_reading = asked.len() >= Self::MANY.max(names.len() / 2);
        let found = if asked.is_empty() { Vec::new() } else { read(asked)? };
        let stored: HashSet<_> = found.iter().map(|(name, _)| name).collect();
        self.run += met.iter().filter(|met| !**met).count() as u64;
        if doubtful().any(|(name, met)| !met && stored.contains(name)) {
            self.run_needed = self.run_needed.max(Self::MARGIN * self.run).min(Self::LONGEST_RUN);
            self.run = 0;
        }
        if self.run > 64 * self.run_needed {
            self.run_needed = (self.run_needed / 2).max(Self::SHORTEST_RUN);
            self.run = self.run_needed;
        }
        Ok(found)
    }

    /// Whether the last look-up was of many names, and had to read most of them.
    pub fn is_reading(&self) -> bool {
        self.is_reading
    }

    /// A commit failed, perhaps for a wrong guess.
    pub fn doubt(&mut self) {
        if self.run >= self.run_needed {
            self.run_needed = (self.run_needed * 4).min(Self::LONGEST_RUN);
        }
        self.run = 0;
    }
}

/// Roughly the last million names. It serves as a Bloom filter would, but takes one memory access for a name, and
/// forgets by itself: a bucket holds eight fingerprints, and a new one pushes the oldest out.
#[derive(Default)]
struct Recent {
    buckets: Vec<[u16; 8]>,
    added: usize,
}

impl Recent {
    const MOST_BUCKETS: usize = 1 << 18;

    /// Remembers the hashes, and says of each whether it had it already.
    fn meet(&mut self, hashes: &[u64]) -> Vec<bool> {
        // It starts small, so that a quiet pipeline stays small. Each bucket's copy serves for its other half.
        self.buckets.resize(self.buckets.len().max(1024), [0; 8]);
        while self.added + hashes.len() > self.buckets.len() && self.buckets.len() < Self::MOST_BUCKETS {
            self.buckets.extend_from_within(..);
        }
        let buckets = Cell::from_mut(&mut self.buckets[..]).as_slice_of_cells();
        let bucket = |hash: u64| &buckets[hash as usize & (buckets.len() - 1)];
        let meet = |&hash: &u64| {
            let (mut fingerprints, fingerprint) = (bucket(hash).get(), ((hash >> 48) as u16).max(1));
            let is_met = fingerprints.iter().fold(false, |is_met, other| is_met | (*other == fingerprint));
            if !is_met {
                fingerprints.copy_within(..7, 1);
                fingerprints[0] = fingerprint;
                bucket(hash).set(fingerprints);
                self.added += 1;
            }
            is_met
        };
        prefetching(hashes.iter(), |hash| prefetch(bucket(*hash))).map(meet).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks up 500 new names, with one that the store has if it is given. Returns how many were read.
    fn step(guess: &mut Guess, number: usize, old: Option<&Name>) -> usize {
        let new = Vec::from_iter((0..500).map(|index| Name::parse(&format!("new-{number}-{index}"))));
        let mut count = 0;
        let found = guess.look_up(new.iter().chain(old).collect(), |names| {
            count = names.len();
            Ok::<_, ()>(Vec::from_iter(old.filter(|old| names.contains(old)).map(|old| (old.clone(), ()))))
        });
        assert_eq!(found.unwrap().len(), usize::from(old.is_some()), "step {number} guessed wrong");
        count
    }

    #[test]
    fn old_names_at_ever_longer_intervals_are_all_found_and_then_guessing_resumes() {
        let mut guess = Guess::default();
        for number in 0..100 {
            let old = [0, 3, 10, 40].contains(&number).then(|| Name::parse(&format!("old-{number}")));
            step(&mut guess, number, old.as_ref());
        }
        assert!((100..1000).any(|number| step(&mut guess, number, None) < 10));
    }
}
