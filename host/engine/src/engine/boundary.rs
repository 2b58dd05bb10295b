//! What the engine is given, what it asks of the store, and how that can fail.

use std::{ops::Range, sync::Arc};

use super::Command;
use crate::{Call, Digest, Event, Hint, Index, Item, Key, Name, Reply, Source, SourceId};

#[derive(Clone, Debug)]
pub enum Input {
    Event(Arc<Event>),
    /// The partition has no event below this offset that has not been passed in: the rest are markers or gaps.
    Passed(SourceId, i64),
    /// A stored hint that is due, and its id.
    Wake(i64, Box<Hint>),
    Reply(Box<(Call, Reply)>),
    Command(Box<Command>),
}

impl Input {
    pub(super) fn event(&self) -> Option<&Event> {
        if let Self::Event(event) = self { Some(event) } else { None }
    }
}

/// Bulk reads of what is committed.
pub trait Reader {
    /// Those of the names that the index has.
    fn digests(&mut self, index: Index, names: &[Name]) -> Result<Vec<(Name, Digest)>, Failure>;
    /// Those of the keys that exist.
    fn keys(&mut self, names: &[Name]) -> Result<Vec<(Name, Key)>, Failure>;
    /// For each key, its first `most` live items within those places, in order.
    fn pages(&mut self, wanted: &[(Name, Range<i64>)], most: usize) -> Result<Vec<Item>, Failure>;
    /// These will soon be asked for, in place of any that were expected before, and may be read now. The answers must
    /// not predate a commit that has ended by then.
    fn expect_ids(&mut self, _: Vec<Name>) {}
    fn expect_keys(&mut self, _: Vec<Name>) {}
}

/// Why work has to be done again. None of these costs an event an attempt.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// A key or an id was not as the batch took it to be.
    #[error("another writer got there first")]
    Conflict,
    #[error("the partition was claimed by someone else")]
    Fenced,
    /// The store refused one of the user's rows. The number is how many of [`Batch::rows`] to try next time: with
    /// none, the first is the one at fault.
    #[error("a row was refused: {1}")]
    Refused(usize, String),
    /// The host's own trouble. A commit that ends so may or may not have happened.
    #[error("{0}")]
    Outage(String),
}

/// Where a claimed partition stands.
#[derive(Clone, Debug)]
pub struct Position {
    pub source: Arc<Source>,
    pub token: i64,
    pub next_offset: i64,
}
