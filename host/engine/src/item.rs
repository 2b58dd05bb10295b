//! An unfinished event, and what it waits for.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use crate::{Clock, Clocks, Digest, Event, Name, Reply, Time};

#[derive(Clone, Debug)]
pub struct Item {
    pub key: Name,
    /// Its place in the key's inbox. A key never uses a number twice.
    pub seq: i64,
    pub event: Arc<Event>,
    pub life: Life,
    /// The key and place under which the store has it, once it has.
    pub stored: Option<(Name, i64)>,
    /// Whether its record has yet to be written for the first time.
    pub(crate) is_unrecorded: bool,
    /// The batch that last changed it.
    pub(crate) batch: u64,
    /// How often this attempt has been suspended.
    pub(crate) reruns: u32,
}

/// What has happened to an item so far. The store keeps it as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Life {
    /// The id that it is recorded under. A timer has no record.
    pub record: Option<Name>,
    pub received_at: Time,
    pub wait: Wait,
    /// Runs that came to a verdict.
    pub attempts: u32,
    /// Failures that count toward the retry limit, then the redrives after it.
    pub failures: u32,
    /// When the handler first said "not yet".
    pub early_since: Option<Time>,
    /// Whether the audit has rows for it. If not, its record stands for its one attempt.
    pub audited: bool,
    /// An operator said to run it though its id or business key is taken.
    pub forced: bool,
    /// The pipeline's horizon when its id was found to be new.
    pub horizon: Time,
    /// What an operator gave to be handled in place of the message's body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correction: Option<Box<str>>,
    /// Why it last failed or waited.
    pub fault: Option<Fault>,
    /// Set once it has been dead, and kept after it finishes.
    pub letter: Option<Letter>,
    /// When the attempt that is waiting for a service began.
    pub began_at: Option<Time>,
    /// The replies that this attempt has had, by request.
    pub replies: Vec<(Digest, Reply)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wait {
    pub why: Why,
    /// With none, only an operator ends the wait.
    pub until: Option<(Clock, Time)>,
    /// The wait also ends once the key's count of state changes is no longer this.
    pub or_change_from: Option<i64>,
    /// Whether the key's later events wait behind it.
    pub holds: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Why {
    /// For the items before it, and nothing else.
    #[default]
    Behind,
    Delayed,
    Retry,
    NotYet,
    Calling,
    /// A newer plugin wrote the state that it needs.
    NewerState,
    Redrive,
    Operator,
}

impl Wait {
    pub(crate) const TURN: Self = Self::holding(Why::Behind, 0);

    pub(crate) const fn holding(why: Why, until: Time) -> Self {
        Self { why, until: Some((Clock::Wall, until)), or_change_from: None, holds: true }
    }

    pub(crate) const fn operator(holds: bool) -> Self {
        Self { why: Why::Operator, until: None, or_change_from: None, holds }
    }

    /// Whether the item is in its key's inbox. One that neither holds nor wakes has no bearing on the key, so it
    /// lies in the store alone until an operator asks for it.
    pub fn is_live(&self) -> bool {
        self.holds || self.until.is_some()
    }

    pub(crate) fn is_over(&self, clocks: Clocks, changes: i64) -> bool {
        self.until.is_some_and(|(clock, until)| until <= clocks.read(clock))
            || self.or_change_from.is_some_and(|seen| seen != changes)
    }
}

/// A stable word to group by, and a reason for a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub code: String,
    pub reason: String,
}

impl Fault {
    pub const ID_CONFLICT: &str = "id-conflict";
    pub const TOO_OLD: &str = "too-old";

    /// Both parts may come from a plugin or a producer, so both are cut to size and made fit to store.
    pub fn new(code: &str, reason: impl AsRef<str>) -> Self {
        let tidy = |text: &str, most| text[..text.floor_char_boundary(most)].replace('\0', "\u{fffd}");
        Self { code: tidy(if code.is_empty() { "rejected" } else { code }, 64), reason: tidy(reason.as_ref(), 2000) }
    }

    #[cold]
    pub fn undecodable(reason: impl AsRef<str>) -> Self {
        Self::new("undecodable", reason)
    }
}

/// What makes an item a dead letter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Letter {
    pub standing: Standing,
    pub failed_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, EnumString, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Standing {
    Redriving,
    Open,
    Resolved,
    Discarded,
}

impl Item {
    pub(crate) fn new(event: Arc<Event>, record: Option<Name>, now: Time) -> Self {
        let life = Life { record, received_at: now, wait: Wait::TURN, ..Life::default() };
        Self { key: event.key.clone(), seq: 0, event, life, stored: None, is_unrecorded: true, batch: 0, reruns: 0 }
    }

    /// An item as the store had it.
    pub fn load(key: Name, seq: i64, event: Event, life: Life) -> Self {
        Self {
            stored: Some((key.clone(), seq)),
            key,
            seq,
            event: Arc::new(event),
            life,
            is_unrecorded: false,
            batch: 0,
            reruns: 0,
        }
    }

    /// What sets this item apart from all others of its pipeline. Ids that it gives out derive from this.
    pub(crate) fn identity(&self) -> &Name {
        self.life.record.as_ref().unwrap_or(&self.event.id)
    }

    /// It will be in its inbox, in the batch, and in the rows that are made from that.
    pub(crate) fn weight_in_batch(&self) -> usize {
        4 * size_of::<Self>() + self.event.weight()
    }

    /// Whether an attempt has begun, and has had an answer to go on with.
    pub(crate) fn is_under_way(&self) -> bool {
        self.reruns > 0 || !self.life.replies.is_empty()
    }

    pub fn is_dead(&self) -> bool {
        self.life.letter.as_ref().is_some_and(|letter| matches!(letter.standing, Standing::Open | Standing::Redriving))
    }
}
