//! The business rule, as the engine sees it.

use std::sync::Arc;

use crate::{Content, Envelope, Event, Failure, Fault, Scope, State, Time};

pub trait Handler: Send {
    fn plugin(&self) -> &Plugin;

    /// Runs the rule once. All that it asks for or does on the way goes through `scope`. An `Err` is the host's own
    /// trouble, and costs the event nothing.
    fn handle(&mut self, scope: &mut Scope, trigger: Trigger, state: Option<&State>) -> Result<Ran, Failure>;
}

/// What a plugin says of itself, and which deployment of it this is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plugin {
    pub deployment: i64,
    pub name: String,
    pub version: String,
    pub state_version: u32,
    pub schema_versions: Vec<u32>,
    pub has_fallback: bool,
}

impl Plugin {
    /// Why it must not be given this, if it does not read its schema version.
    pub(crate) fn refusal(&self, trigger: Trigger) -> Option<Fault> {
        let Trigger::Event(Envelope { schema_version: version, .. }) = trigger else { return None };
        (!self.schema_versions.contains(version) && !self.has_fallback).then(|| {
            let known = &self.schema_versions;
            let reason = format!("the plugin reads schema versions {known:?}, not {version}; upgrade it, then replay");
            Fault::new("unknown-version", reason)
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Trigger<'a> {
    Event(&'a Envelope),
    Timer { name: &'a str, due: Time },
}

impl<'a> Trigger<'a> {
    pub(crate) fn of(event: &'a Event) -> Self {
        match &event.content {
            Content::Envelope(envelope) => Self::Event(envelope),
            Content::Timer { name, due } => Self::Timer { name, due: *due },
            Content::Tombstone | Content::Invalid(_) => unreachable!("these never reach a handler"),
        }
    }
}

#[derive(Debug)]
pub struct Ran {
    pub returned: Returned,
    pub micros: u32,
}

#[derive(Debug, PartialEq)]
pub enum Returned {
    Applied(StateChange),
    Skipped,
    Retry(String),
    NotYet(String),
    Rejected(Fault),
    /// It trapped, and did so again on a fresh instance.
    Trapped(Fault),
}

#[derive(Debug, PartialEq)]
pub enum StateChange {
    Keep,
    Set(Arc<str>),
    Delete,
}
