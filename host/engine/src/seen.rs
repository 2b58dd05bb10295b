//! Which event ids, or business keys, are taken. The store's unique index has the last word.

use std::{hash::BuildHasher, hint::black_box};

use arrayvec::ArrayVec;
use foldhash::{HashMap, HashSet, fast::RandomState};
use indexmap::{IndexMap, map::RawEntryApiV1};

use crate::{Failure, Name, Reader, guess::Guess, prefetch::prefetch_after};

/// A hash of what an event says.
pub type Digest = i64;

/// The digest of what was imported: nothing is known of its payload, so every event under its name is a duplicate.
pub const NO_DIGEST: Digest = 0;

/// Whether an event with this digest repeats the one that took its id or business key.
pub(crate) fn repeats(digest: Digest, taken: Digest) -> bool {
    taken == digest || taken == NO_DIGEST
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    EventIds,
    BusinessKeys,
}

pub(crate) struct Seen {
    index: Index,
    /// Names in the open batch, in its order.
    open: IndexMap<Name, Digest, RandomState>,
    sealed: IndexMap<Name, Digest, RandomState>,
    /// What the store had of the names that this step looked up.
    stored: HashMap<Name, Digest>,
    /// The names that this step looked up, here or in the store. Any other is taken to be new.
    asked: HashSet<Name>,
    guess: Guess,
}

impl Seen {
    pub fn new(index: Index) -> Self {
        let (open, sealed, stored, asked, guess) = Default::default();
        Self { index, open, sealed, stored, asked, guess }
    }

    /// Prepares `digest` to answer for these names, until the step ends.
    pub fn look_up<'a>(
        &mut self,
        names: impl Iterator<Item = &'a Name>,
        reader: &mut dyn Reader,
    ) -> Result<(), Failure> {
        let is_uncommitted = |name: &Name| self.open.contains_key(name) || self.sealed.contains_key(name);
        let mut ask = |name: &Name| self.asked.insert(name.clone()) && !is_uncommitted(name);
        let mut read = |names: &[Name]| reader.digests(self.index, names);
        let found = match self.index {
            Index::EventIds => self.guess.look_up(names, |name| !ask(name), read)?,
            // Only applying takes a business key. After a wrong guess, a duplicate that called a service or was
            // rejected would never meet the index, so these are not guessed at.
            Index::BusinessKeys => {
                let names: Vec<_> = names.filter(|name| ask(name)).cloned().collect();
                if names.is_empty() { Vec::new() } else { read(&names)? }
            }
        };
        self.stored.extend(found);
        Ok(())
    }

    /// The digest that the name is taken under, if it is.
    pub fn digest(&self, name: &Name) -> Option<Digest> {
        let name = self.asked.get(name)?;
        self.open.get(name).or_else(|| self.sealed.get(name)).or_else(|| self.stored.get(name)).copied()
    }

    pub fn is_stored(&self, name: &Name, digest: Digest) -> bool {
        self.stored.get(name).is_some_and(|taken| repeats(digest, *taken))
    }

    /// Takes the name in the open batch, if it has not already, and returns its position there.
    pub fn take(&mut self, name: &Name, digest: Digest) -> usize {
        prefetch_after(self.open.last().map(|(last, _)| last));
        self.open.insert_full(name.clone(), digest).0
    }

    /// Gets ready to take these names. In a loop this tight the processor waits for several misses at once.
    pub fn expect<'a>(&self, names: impl Iterator<Item = &'a Name>) {
        let hashes: ArrayVec<u64, 32> = names.take(32).map(|name| self.open.hasher().hash_one(name)).collect();
        hashes.into_iter().for_each(|hash| _ = black_box(self.open.raw_entry_v1().index_from_hash(hash, |_| false)));
    }

    pub fn end_step(&mut self) {
        self.asked.clear();
        self.stored.clear();
    }

    pub fn seal(&mut self) {
        std::mem::swap(&mut self.open, &mut self.sealed);
    }

    pub fn committed(&mut self) {
        // Clearing costs as much as the table is large, which a small batch should not pay for a large one.
        let used = self.sealed.len();
        self.sealed.clear();
        if self.sealed.capacity() > 8 * used {
            self.sealed.shrink_to(used);
        }
    }

    pub fn reset(&mut self) {
        self.open.clear();
        self.sealed.clear();
        self.end_step();
        self.guess.doubt();
    }
}
