//! What a lane is told. It has one mailbox, and waits on nothing else.

use std::{collections::BTreeSet, sync::mpsc};

use onceward_engine::{Batch, Call, Failure, Handler, Partition, Reply, SourceId, Time};

use crate::End;

pub type Mailbox = mpsc::Sender<Note>;

pub enum Note {
    /// All the partitions that the group now gives this member. None, if they were lost.
    Assigned(Vec<Partition>),
    /// There are events to take.
    Nudge,
    /// The ends of all the pipeline's partitions, or why the broker would not say.
    Sampled(Result<Vec<End>, String>),
    /// The feed reads this partition no further. What came before `offset` is still there to take.
    Interrupted {
        source: SourceId,
        offset: i64,
        cause: Interruption,
    },
    /// What keeps this member out of its group, or that nothing does any more.
    GroupTrouble(Option<String>),
    /// What keeps a partition's next message from being decoded, or that nothing does any more.
    DecoderTrouble(Option<String>),
    /// The Kafka client is beyond use, and the pipeline must be started again.
    Fatal(String),

    Committed(Box<Batch>, Result<(), Failure>),
    Reply(Box<(Call, Reply)>),

    Control(Control),
    /// An operator has stored commands.
    Commands,
    /// Takes over between two batches. The sender is dropped once it has.
    Swap(Box<dyn Handler>, mpsc::Sender<()>),
    /// Commit what is in hand, and end.
    Stop,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Interruption {
    /// The broker has no such offset, or its log was truncated below it.
    OutOfRange,
    /// A record batch cannot be read, for this reason.
    Unreadable(String),
}

/// The switches that operators keep in the store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Control {
    /// The operator's reason.
    pub paused: Option<String>,
    pub shed: BTreeSet<String>,
    /// Rises with each seek.
    pub seeks: i64,
    /// When a key was last erased. It rises with each erasure.
    pub erased_at: Time,
}
