//! All that one transaction writes.

use std::{collections::BTreeMap, sync::Arc};

use strum::{EnumCount, EnumIter, IntoStaticStr};

use crate::{Call, Clock, Digest, Fault, Item, Key, Name, Outgoing, RowWrite, Source, SourceId, Time, Traced};

#[derive(Debug, Default)]
pub struct Batch {
    /// Fresh for each batch: the new token of its partitions, and the new version of the keys that it changes.
    pub token: i64,
    /// In the order of their ids.
    pub progress: Vec<Advance>,
    pub keys: Vec<KeyWrite>,
    pub records: Vec<Record>,
    /// The earliest time of an event that it took to be new. The commit fails as fenced if the horizon is past that.
    pub oldest: Option<Time>,
    pub business_keys: Vec<(Name, Digest)>,
    pub items: Vec<ItemWrite>,
    pub attempts: Vec<Attempt>,
    pub rows: Vec<RowWrites>,
    pub outbox: Vec<Outgoing>,
    pub hints: Vec<Hint>,
    /// The ids of the hints and commands that it acted on.
    pub spent_hints: Vec<i64>,
    pub spent_commands: Vec<i64>,
    /// These come after all the rest.
    pub erasures: Vec<Erasure>,
    /// Not stored: these go out after the commit.
    pub calls: Vec<Call>,
    /// Not stored: how many events were dated well after they arrived.
    pub future_dated: u64,
    /// Not stored: spans are made of these after the commit.
    pub traced: Vec<Traced>,
}

/// The commit fails as fenced unless the partition's token is still `fence`.
#[derive(Debug)]
pub struct Advance {
    pub source: Arc<Source>,
    pub fence: i64,
    pub next_offset: i64,
}

/// The commit fails as a conflict unless the key's version is still `expected`, or it is still absent.
#[derive(Debug)]
pub struct KeyWrite {
    pub name: Name,
    pub expected: Option<i64>,
    pub key: Key,
}

/// The fact that an event id has been met. A new one must pass the unique index, or the commit is a conflict.
#[derive(Clone, Debug)]
pub struct Record {
    pub is_new: bool,
    pub digest: Digest,
    /// Whether its attempts are listed apart. If not, the record stands for its only one in the audit.
    pub audited: bool,
    pub occurred_at: Time,
    /// Not stored: the message's Kafka timestamp.
    pub sent_at: Time,
    pub last: Attempt,
}

/// A row of the audit.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub id: Name,
    pub key: Name,
    pub source: SourceId,
    pub offset: i64,
    pub outcome: Outcome,
    pub deployment: i64,
    pub number: u32,
    /// In microseconds since the epoch, and rising within a lane, so that the audit shows the true order.
    pub at: i64,
    pub micros: u32,
    pub fault: Option<Box<Fault>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr, EnumIter, EnumCount)]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    Applied,
    Skipped,
    Filtered,
    Shed,
    Parked,
    Dead,
    Discarded,
    // The audit alone has the rest.
    Duplicate,
    Retry,
    NotYet,
    /// A timer was handled.
    Fired,
    /// An operator set a key's state, or would have but for a change to the key since they read it.
    Repaired,
    Stale,
    Erased,
}

#[derive(Debug)]
pub enum ItemWrite {
    /// An insert if the item's `stored` is none, else an update of that row.
    Put(Box<Item>),
    Delete(Name, i64),
}

#[derive(Debug)]
pub struct Erasure {
    /// Its id in the audit.
    pub id: Name,
    pub key: Name,
}

/// What one event wrote to the user's tables, in order.
#[derive(Debug)]
pub struct RowWrites {
    pub event: Name,
    pub writes: Vec<(String, RowWrite)>,
}

/// Tells a partition's owner to look at some keys. The keys say whether anything is really due, so a cancelled
/// timer can leave its hint behind.
#[derive(Clone, Debug)]
pub struct Hint {
    pub source: SourceId,
    pub clock: Clock,
    pub due: Time,
    pub keys: Vec<Name>,
}

/// Gathers keys into one hint for each partition, clock and second.
#[derive(Default)]
pub struct Wakes(BTreeMap<(SourceId, Clock, Time), Vec<(Time, Name)>>);

impl Wakes {
    /// So that hints can be read in pages of a known size.
    const MOST_KEYS: usize = 256;

    pub fn add(&mut self, source: SourceId, clock: Clock, at: Time, key: &Name) {
        self.0.entry((source, clock, at / 1000)).or_default().push((at, key.clone()));
    }

    pub fn hints(&self) -> impl Iterator<Item = Hint> {
        self.0.iter().flat_map(|(&(source, clock, _), keys)| {
            keys.chunks(Self::MOST_KEYS).map(move |keys| Hint {
                source,
                clock,
                due: keys.iter().map(|(at, _)| *at).max().unwrap_or_default(),
                keys: keys.iter().map(|(_, key)| key.clone()).collect(),
            })
        })
    }
}
