//! What a lane and a relay need of the world. The adapters implement these, and so does the simulation.
//!
//! Every call has a deadline, and every error is worded for an operator.

use std::{collections::VecDeque, sync::Arc};

use onceward_engine::{
    Batch, Call, Clocks, Command, Failure, Hint, Input, Outgoing, Partition, Reader, Source, SourceId, Stream, Time,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One pipeline's part of the store.
pub trait Store: Reader + Send {
    /// Writes a fresh token to each partition's row, which fences whoever had it. Makes the rows that are missing.
    fn claim(&mut self, partitions: &[Partition]) -> Result<Vec<Claim>, Failure>;
    /// The partitions of topics that the pipeline no longer reads, if it falls to the owner of these to see to their
    /// keys' timers, retries and dead letters.
    fn retired(&mut self, assigned: &[Partition]) -> Result<Vec<Partition>, Failure>;
    /// Stores the claims' offsets and origins, if their tokens still hold.
    fn adopt(&mut self, claims: &[Claim]) -> Result<(), Failure>;
    /// Stores why a partition is stopped, or that it is not, if the claim's token still holds.
    fn set_stopped(&mut self, claim: &Claim, why: Option<&Stop>) -> Result<(), Failure>;
    /// Adds an entry by the host to the log of operations.
    fn log(&mut self, action: &str, reason: &str) -> Result<(), Failure>;

    fn agenda(&mut self, sources: &[SourceId]) -> Result<Agenda, Failure>;
    /// A page of these partitions' due hints, with their ids.
    fn hints(&mut self, sources: &[SourceId], clocks: Clocks) -> Result<Vec<(i64, Hint)>, Failure>;
    /// A page of these partitions' commands, each partition's in order.
    fn commands(&mut self, sources: &[SourceId]) -> Result<Vec<Command>, Failure>;
    /// The next offset of every partition of the pipeline, whoever owns it.
    fn progress(&mut self) -> Result<Vec<(Partition, i64)>, Failure>;

    /// Takes the pipeline's lock, so that no other lane commits until our next commit has ended, or gives it up.
    fn set_exclusive(&mut self, exclusive: bool) -> Result<(), Failure>;
    /// Starts the commit and returns. [`Note::Committed`](crate::Note::Committed) always follows.
    fn commit(&mut self, batch: Batch);
}

/// A partition's row in the store.
#[derive(Clone, Debug)]
pub struct Claim {
    pub source: Arc<Source>,
    pub token: i64,
    /// None until the first owner has chosen where to start.
    pub next_offset: Option<i64>,
    /// None for a new row, and after a seek: the owner adopts whatever log it finds.
    pub origin: Option<Origin>,
    pub stopped: Option<Stop>,
}

/// The log that a stored offset is an offset into.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub cluster: Option<String>,
    pub topic: Option<String>,
    /// The group's Kafka offset when this log was adopted. It raises no alarm, whoever wrote it.
    pub mark: Option<Mark>,
}

/// An offset that the group has committed in Kafka.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub offset: i64,
    pub metadata: String,
}

/// Why a partition will not move until an operator seeks it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Stop {
    pub code: String,
    pub reason: String,
}

/// What is waiting in the store.
#[derive(Clone, Copy, Debug, Default)]
pub struct Agenda {
    /// For each [`Clock`](onceward_engine::Clock), the earliest hint of the partitions asked about.
    pub hints: [Option<Time>; 2],
    pub has_commands: bool,
    /// Whether the pipeline is at `limits.waiting`, and whether it is at `limits.outbox`.
    pub too_many_waiting: bool,
    pub outbox_full: bool,
    /// Records of events that occurred before this may have been pruned.
    pub horizon: Time,
}

/// A member of the consumer group. It stays in the group however long nothing is taken from it.
pub trait Feed: Send {
    /// Asks the broker about these partitions, in order. With a time, it also finds the first offset since then.
    /// One that has no leader just now has no log.
    fn inspect(&mut self, partitions: &[Partition], since: Option<Time>) -> Result<Vec<Option<Log>>, String>;
    /// Reads these partitions from these offsets, and no others. Nothing of an earlier read is taken after this.
    fn read(&mut self, starts: Vec<(Arc<Source>, i64)>);
    /// Appends about `most` events, decoded and in each partition's order, and [`Input::Passed`] where a partition
    /// ends in markers or a gap. If it has none, [`Note::Nudge`](crate::Note::Nudge) comes when it has.
    fn take(&mut self, most: usize, inputs: &mut VecDeque<Input>);
    /// Starts to find where all partitions of the pipeline's topics end, new partitions too, and returns.
    /// [`Note::Sampled`](crate::Note::Sampled) always follows.
    fn sample(&mut self);
    /// Starts to commit these next offsets in Kafka, with this metadata, and returns. It may fail unseen.
    fn mirror(&mut self, offsets: Vec<(Partition, i64)>, metadata: &str);
}

/// A partition as the broker has it.
#[derive(Clone, Debug, Default)]
pub struct Log {
    /// The ids of the cluster and the topic, where the broker gives them, and the group's committed offset.
    pub origin: Origin,
    /// The first offset that is still kept.
    pub low: i64,
    /// The high watermark.
    pub high: i64,
    /// The first offset at or after the time asked for, or `high` if there is none.
    pub since: Option<i64>,
}

impl Log {
    /// The messages that are unread: from the store's position, or else the group's, or else the start of the log.
    pub fn lag(&self, stored: Option<i64>) -> i64 {
        let next = stored.or(self.origin.mark.as_ref().map(|mark| mark.offset));
        (self.high - next.unwrap_or(self.low)).max(0)
    }
}

#[derive(Clone, Debug)]
pub struct End {
    pub partition: Partition,
    pub topic_id: Option<String>,
    pub high: i64,
    /// The last stable offset. It is below `high` while a producer's transaction is open.
    pub stable: i64,
}

/// The pipeline's services.
pub trait Calls: Send {
    /// Starts the call unless it is already under way, and returns. [`Note::Reply`](crate::Note::Reply) follows.
    fn send(&mut self, call: Call);
    /// The name of a service whose queue is full.
    fn congested(&self) -> Option<String>;
    /// The mean time of the calls that ended since this was last asked, in microseconds.
    fn latency(&mut self) -> Option<f64>;
}

/// One stream of one pipeline's outbox.
pub trait Outbox: Send {
    fn stream(&self) -> Stream;
    /// The first messages that are not set aside, in the order of their ids. A page is bounded in bytes too.
    fn pending(&mut self, most: usize, except_topics: &[&str]) -> Result<Vec<Pending>, Failure>;
    /// Takes or extends the lease, unless another holder has it beyond `now`.
    fn lease(&mut self, holder: i64, now: Time, until: Time) -> Result<Leased, Failure>;
    /// Numbers the messages with the send that they are about to be part of. Fenced unless `holder` has the lease.
    fn mark(&mut self, ids: &[i64], send: i64, holder: i64) -> Result<(), Failure>;
    fn delete(&mut self, ids: &[i64]) -> Result<(), Failure>;
    /// Deletes the messages that were marked with this send.
    fn delete_send(&mut self, send: i64) -> Result<(), Failure>;
    /// Keeps a message that Kafka refuses for good, where an operator sees it.
    fn set_aside(&mut self, id: i64, reason: &str) -> Result<(), Failure>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leased {
    No,
    /// Nobody else has held it since we last did.
    Still,
    Newly,
}

#[derive(Clone, Debug)]
pub struct Pending {
    pub id: i64,
    pub message: Outgoing,
}

/// A Kafka producer.
pub trait Publisher: Send {
    /// Sends the messages in order, and says what became of each. A message is never `Sent` when an earlier one for
    /// its topic and key is `Failed`. If sending is slow it may stop early, and answer for the first ones alone.
    fn publish_some(&mut self, messages: &[&Outgoing]) -> Vec<Delivery>;
    /// Fences any earlier transactional producer of this pipeline, and returns the last send that was committed.
    fn take_over(&mut self) -> Result<Option<i64>, String>;
    /// Sends all of the messages or none, and commits the send's number with them. `take_over` must come first, and
    /// again after any error: the transaction may have committed all the same.
    fn publish_atomically(&mut self, messages: &[&Outgoing], send: i64) -> Result<(), Aborted>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    Sent,
    /// It would never be taken as it is: it is too large, say.
    Refused(String),
    /// It may be taken later, and may even have been: the broker is away, or the topic is missing.
    Failed(String),
}

#[derive(Clone, Debug)]
pub struct Aborted {
    pub reason: String,
    /// The index of a message that Kafka refuses for good, if that was the cause.
    pub refused: Option<usize>,
}
