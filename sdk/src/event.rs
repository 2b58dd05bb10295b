//! What a handler is called with.

use serde::de::DeserializeOwned;

use crate::{Result, json, reject_because};

/// The events and timers of a plugin. Derive it.
#[diagnostic::on_unimplemented(note = "add `#[derive(Event)]` to `{Self}`")]
pub trait Event: Sized + 'static {
    const SCHEMA_VERSIONS: &'static [u32] = &[1];
    /// Wraps an event of any other schema version.
    const FALLBACK: Option<fn(RawEvent) -> Self> = None;

    /// Gives `None` for an unknown event type.
    fn decode(event_type: &str, payload: &[u8]) -> Result<Option<Self>, String>;

    /// The event type and payload, for tests. Gives `None` for a timer and for the fallback.
    #[cfg(not(target_arch = "wasm32"))]
    fn encode(self) -> Option<(&'static str, String)>;

    fn from_timer(name: &str) -> Option<Self>;

    fn timer_name(&self) -> Option<&str>;
}

/// An event as its producer wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawEvent {
    pub event_type: String,
    pub schema_version: u32,
    pub payload: Vec<u8>,
}

impl RawEvent {
    /// Reads the payload as JSON, or rejects the event as `invalid-payload`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        json::parse(&self.payload).or_else(|error| self.invalid(&error))
    }

    pub(crate) fn invalid<T>(&self, error: &str) -> Result<T> {
        reject_because("invalid-payload", format!("the payload of {}: {error}", self.event_type))
    }
}
