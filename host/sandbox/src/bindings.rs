//! The WIT's types in Rust, and how they map to the engine's.

use std::sync::Arc;

use onceward_engine::{self as engine, Fault, Returned};
use wasmtime::component::{ComponentType, Lift, Lower};

wasmtime::component::bindgen!({ path: "../../wit", world: "plugin" });

pub use self::{exports::onceward::plugin::handler, onceward::plugin::*};

// What `handle` takes and returns is declared again below. The generated types hold `String`s, which would cost a
// copy of each event and state. Wasmtime checks these against the component like any others.

#[derive(ComponentType, Lower, Clone, Copy)]
#[component(variant)]
pub enum Trigger<'a> {
    #[component(name = "event")]
    Event(Event<'a>),
    #[component(name = "timer")]
    Timer(Timer<'a>),
}

#[derive(ComponentType, Lower, Clone, Copy)]
#[component(record)]
pub struct Event<'a> {
    #[component(name = "event-type")]
    event_type: &'a str,
    #[component(name = "schema-version")]
    schema_version: u32,
    #[component(name = "occurred-at")]
    occurred_at: i64,
    payload: &'a [u8],
}

#[derive(ComponentType, Lower, Clone, Copy)]
#[component(record)]
pub struct Timer<'a> {
    name: &'a str,
    #[component(name = "due-at")]
    due_at: i64,
}

#[derive(ComponentType, Lower, Clone, Copy)]
#[component(record)]
pub struct State<'a> {
    version: u32,
    json: &'a str,
}

#[derive(ComponentType, Lift)]
#[component(variant)]
pub enum Outcome {
    #[component(name = "applied")]
    Applied(StateChange),
    #[component(name = "skipped")]
    Skipped,
    #[component(name = "retry")]
    Retry(String),
    #[component(name = "not-yet")]
    NotYet(String),
    #[component(name = "rejected")]
    Rejected(handler::Rejection),
}

#[derive(ComponentType, Lift)]
#[component(variant)]
pub enum StateChange {
    #[component(name = "keep")]
    Keep,
    #[component(name = "set")]
    Set(Arc<str>),
    #[component(name = "delete")]
    Delete,
}

impl<'a> From<engine::Trigger<'a>> for Trigger<'a> {
    fn from(trigger: engine::Trigger<'a>) -> Self {
        match trigger {
            engine::Trigger::Event(envelope) => Self::Event(Event {
                event_type: &envelope.event_type,
                schema_version: envelope.schema_version,
                occurred_at: envelope.occurred_at,
                payload: &envelope.payload,
            }),
            engine::Trigger::Timer { name, due } => Self::Timer(Timer { name, due_at: due }),
        }
    }
}

impl<'a> From<&'a engine::State> for State<'a> {
    fn from(state: &'a engine::State) -> Self {
        Self { version: state.version, json: &state.json }
    }
}

impl From<Outcome> for Returned {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Applied(StateChange::Keep) => Self::Applied(engine::StateChange::Keep),
            Outcome::Applied(StateChange::Set(json)) => Self::Applied(engine::StateChange::Set(json)),
            Outcome::Applied(StateChange::Delete) => Self::Applied(engine::StateChange::Delete),
            Outcome::Skipped => Self::Skipped,
            Outcome::Retry(reason) => Self::Retry(reason),
            Outcome::NotYet(reason) => Self::NotYet(reason),
            Outcome::Rejected(rejection) => Self::Rejected(Fault::new(&rejection.code, rejection.reason)),
        }
    }
}

impl From<engine::Halt> for types::Halt {
    fn from(halt: engine::Halt) -> Self {
        match halt {
            engine::Halt::Pending => Self::Pending,
            engine::Halt::Refused => Self::Refused,
        }
    }
}

impl From<types::Value> for engine::Value {
    fn from(value: types::Value) -> Self {
        match value {
            types::Value::Null => Self::Null,
            types::Value::Boolean(it) => Self::Boolean(it),
            types::Value::Integer(it) => Self::Integer(it),
            types::Value::Float(it) => Self::Float(it),
            types::Value::Text(it) => Self::Text(it),
        }
    }
}
