//! All that a pipeline's config decides about its events, with the defaults.

use std::sync::Arc;

use serde::Deserialize;

use crate::{Fault, Format, Grants, Place, Schemas, Size, Span};

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub pipeline: String,
    /// Stands for the pipeline's name in the idempotency keys of calls.
    pub calls_as: Option<String>,
    /// Where the pipeline stands in the config, such as `onceward.toml:12`, for messages that say what to change.
    pub configured_at: String,
    pub format: Format,
    /// None if the pipeline has no registry, and none of its topics a schema.
    pub schemas: Option<Arc<dyn Schemas>>,
    pub key: Option<Place>,
    pub idempotency_key: Vec<Place>,
    pub delay: Option<Delay>,
    pub filters: Vec<Filter>,
    pub retry: RetryPolicy,
    pub breaker: BreakerPolicy,
    pub limits: Limits,
    pub grants: Grants,
    /// For a test that has no config. No config can set it.
    pub grants_all: bool,
    pub dlq: DlqForm,
    /// Whether anyone wants [`Batch::traced`](crate::Batch::traced).
    pub is_traced: bool,
}

/// Written as a length of time, or as the place of a time in the message.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Delay {
    /// From the message's Kafka timestamp, so that a backlog does not wait twice.
    Fixed(Span),
    Until(Place),
}

impl TryFrom<String> for Delay {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_place = text.starts_with('/') || text.starts_with("header:");
        if is_place { text.try_into().map(Self::Until) } else { text.parse().map(Self::Fixed) }
    }
}

/// Drops the events whose field is in the list.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub field: Place,
    pub list: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetryPolicy {
    /// Tries in all, before the event is dead.
    pub attempts: u32,
    pub first_delay: Span,
    pub max_delay: Span,
    pub jitter: Span,
    /// The waits between a dead letter's automatic redrives.
    pub redrives: Vec<Span>,
    /// The waits between the tries of an event that came too early.
    pub not_yet: Vec<Span>,
    pub on_exhausted: OnExhausted,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        let ladder = [1, 5, 15, 60, 120].map(Span::minutes).to_vec();
        Self {
            attempts: 8,
            first_delay: Span::seconds(1),
            max_delay: Span::seconds(30),
            jitter: Span::seconds(1),
            redrives: ladder.clone(),
            not_yet: ladder,
            on_exhausted: OnExhausted::Hold,
        }
    }
}

/// What a key's later events do when one is dead of retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnExhausted {
    Hold,
    Continue,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BreakerPolicy {
    /// How many distinct keys it looks back over.
    pub window: usize,
    /// The share of those keys that must have failed.
    pub percent: usize,
    pub open_for: Span,
    pub on_open: OnOpen,
}

impl Default for BreakerPolicy {
    fn default() -> Self {
        Self { window: 100, percent: 50, open_for: Span::seconds(30), on_open: OnOpen::Pause }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnOpen {
    Pause,
    /// New events go straight to the dead letters, and are redriven from there.
    DeadLetter,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// For one run of the handler.
    pub time: Span,
    /// For one instance of the plugin.
    pub memory: Size,
    pub event: Size,
    pub state: Size,
    /// Emits, timers, rows, calls and other keys used, in one run.
    pub effects: usize,
    pub effect_bytes: Size,
    /// Consumption pauses while this many items await their own retry or call.
    pub waiting: i64,
    /// Consumption pauses while this many emits are unsent.
    pub outbox: i64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            time: Span::seconds(1),
            memory: Size::mib(128),
            event: Size::mib(4),
            state: Size::mib(1),
            effects: 1000,
            effect_bytes: Size::mib(8),
            waiting: 10_000,
            outbox: 500_000,
        }
    }
}

/// How a dead letter is written to `<topic>-dlq`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DlqForm {
    /// The original key and bytes, with headers as Spring Kafka writes them.
    #[default]
    Headers,
    /// A JSON object that wraps the original body.
    Json,
    Off,
}

impl Policy {
    /// Says that a limit was passed, and which setting raises it.
    pub fn past_limit(&self, code: &str, what: &str, setting: &str) -> Fault {
        Fault::new(code, format!("{what} is over its limit; {}, raise limits.{setting}", self.under()))
    }

    pub(crate) fn under(&self) -> String {
        format!("under [pipelines.{}] ({})", self.pipeline, self.configured_at)
    }
}
