//! Which event ids, or business keys, are taken. The store's unique index has the last word.

use foldhash::fast::RandomState;
use indexmap::{
    IndexMap,
    map::raw_entry_v1::{RawEntryApiV1, RawEntryMut},
};

use crate::{Failure, Name, Reader, guess::Guess};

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
    /// The names that the open batch has met. A step puts all of its own in at once: in a loop that tight the
    /// processor waits for several misses together.
    open: IndexMap<Name, Known, RandomState>,
    sealed: IndexMap<Name, Known, RandomState>,
    /// Where the name lies that was last asked for. The next is mostly that or its neighbour, and needs no hashing.
    last: usize,
    /// How many names the open batch has taken.
    taken: u32,
    step: u32,
    guess: Guess,
}

#[derive(Clone, Copy, Default)]
struct Known {
    /// What it is taken under, as far as is known.
    digest: Option<Digest>,
    /// If this batch took it, how many it had taken before. If not, the answer lasts only for its step.
    position: Option<u32>,
    step: u32,
}

impl Seen {
    pub fn new(index: Index) -> Self {
        let (open, sealed, guess) = Default::default();
        Self { index, open, sealed, last: 0, taken: 0, step: 0, guess }
    }

    /// Prepares `digest` to answer for these names, until the step ends.
    pub fn look_up<'a>(
        &mut self,
        names: impl Iterator<Item = &'a Name>,
        reader: &mut dyn Reader,
    ) -> Result<(), Failure> {
        let unknown: Vec<_> = names.filter(|name| self.meet(name)).collect();
        let mut read = |names: Vec<&Name>| {
            let (mut found, mut rest) = (Vec::new(), Vec::new());
            for name in names {
                match self.sealed.get(name) {
                    Some(&Known { digest: Some(digest), position: Some(_), .. }) => found.push((name.clone(), digest)),
                    _ => rest.push(name.clone()),
                }
            }
            if !rest.is_empty() {
                found.append(&mut reader.digests(self.index, &rest)?);
            }
            Ok(found)
        };
        let found = match self.index {
            Index::EventIds => self.guess.look_up(unknown, read)?,
            // Only applying takes a business key. After a wrong guess, a duplicate that called a service or was
            // rejected would never meet the index, so these are not guessed at.
            Index::BusinessKeys => read(unknown)?,
        };
        found.into_iter().for_each(|(name, digest)| self.open[&name].digest = Some(digest));
        Ok(())
    }

    /// Notes the name as free, and returns true, unless there is an answer for it already.
    fn meet(&mut self, name: &Name) -> bool {
        let free = Known { step: self.step, ..Known::default() };
        match self.open.raw_entry_mut_v1().from_key(name) {
            RawEntryMut::Occupied(known) if known.get().position.is_some() || known.get().step == self.step => {
                return false;
            }
            RawEntryMut::Occupied(mut outdated) => _ = outdated.insert(free),
            RawEntryMut::Vacant(vacant) => _ = vacant.insert(name.clone(), free),
        }
        true
    }

    pub fn is_reading(&self) -> bool {
        self.guess.is_reading()
    }

    /// The digest that the name is taken under, if it is.
    pub fn digest(&mut self, name: &Name) -> Option<Digest> {
        self.find(name).and_then(|slot| self.open[slot].digest)
    }

    /// Takes the name in the open batch, if it has not already, and returns how many it had taken before that.
    pub fn take(&mut self, name: &Name, digest: Digest) -> usize {
        let slot = self.find(name).unwrap_or_else(|| self.open.insert_full(name.clone(), Known::default()).0);
        let known = &mut self.open[slot];
        known.digest = Some(digest);
        let position = known.position.get_or_insert_with(|| {
            self.taken += 1;
            self.taken - 1
        });
        *position as usize
    }

    fn find(&mut self, name: &Name) -> Option<usize> {
        let is_at = |slot: &usize| self.open.get_index(*slot).is_some_and(|(other, _)| other == name);
        self.last = [self.last + 1, self.last].into_iter().find(is_at).or_else(|| self.open.get_index_of(name))?;
        Some(self.last)
    }

    pub fn end_step(&mut self) {
        self.step = self.step.wrapping_add(1);
    }

    pub fn seal(&mut self) {
        std::mem::swap(&mut self.open, &mut self.sealed);
        self.taken = 0;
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
        self.taken = 0;
        self.guess.doubt();
    }
}
