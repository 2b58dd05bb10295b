//! Native tests of a handler: no Wasm, broker or store.

mod host;
mod pipeline;
mod table;

use std::{collections::BTreeMap, marker::PhantomData};

pub(crate) use host::Host;
use pipeline::{Item, Pipeline};
use serde::Serialize;
use serde_json::Value as Json;

use crate::{
    Capability, Duration, Event, Handler, Level, RawEvent, Reply, Request, State, Timestamp, Value,
    handler::{self, Trigger},
    json::encode,
    state::Stored,
};

/// What became of an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Applied,
    Skipped,
    Retry(String),
    NotYet(String),
    Rejected {
        code: String,
        reason: String,
    },
    /// It has not run, because an earlier event of its key awaits a retry.
    Behind,
}

impl Outcome {
    pub fn is_applied(&self) -> bool {
        matches!(self, Self::Applied)
    }

    pub fn is_skipped(&self) -> bool {
        matches!(self, Self::Skipped)
    }

    pub fn is_retry(&self) -> bool {
        matches!(self, Self::Retry(_))
    }

    pub fn is_not_yet(&self) -> bool {
        matches!(self, Self::NotYet(_))
    }

    pub fn is_rejected(&self, with: &str) -> bool {
        matches!(self, Self::Rejected { code, .. } if code == with)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Emitted {
    pub key: String,
    pub event_type: String,
    pub payload: Json,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetter {
    pub key: String,
    pub code: String,
    pub reason: String,
}

/// Runs a handler as the host does, for one key or, with [`on`](Self::on), for several.
///
/// Events and states pass through JSON, and only an applied event leaves effects. A not-yet event runs again when
/// its key's state changes. A retry holds its key, and runs again at each [`advance`](Self::advance); neither is
/// ever given up. The clock starts at 2027-01-01T00:00:00Z. Every topic is granted; a service, list, lookup or
/// table is granted by giving it a fake.
pub struct TestKey<E, S> {
    pipeline: Pipeline,
    key: String,
    /// Of the next event.
    headers: BTreeMap<String, Vec<u8>>,
    types: PhantomData<(E, S)>,
}

/// Setting up.
impl<E: Event, S: State> TestKey<E, S> {
    /// Starts on the key `"key"`.
    pub fn new<A>(handler: impl Handler<A, Event = E, State = S>) -> Self {
        let start = Box::new(move |host: &mut Host, settings: &str| handler::start(handler, host, settings));
        Self { pipeline: Pipeline::new(start, S::VERSION), key: "key".into(), headers: [].into(), types: PhantomData }
    }

    /// The pipeline's settings, as in `json!({ "expire_after": "1h" })`.
    pub fn with_settings(mut self, settings: Json) -> Self {
        self.pipeline.settings = settings.to_string();
        self
    }

    pub fn with_service(mut self, name: &str, answer: impl FnMut(&Request) -> Reply + 'static) -> Self {
        self.pipeline.host.services.insert(name.into(), Box::new(answer));
        self
    }

    pub fn with_list(mut self, name: &str, values: &[&str]) -> Self {
        self.pipeline.host.lists.insert(name.into(), values.iter().map(|&it| it.into()).collect());
        self
    }

    /// `answer` is given the arguments and the `max_age`, and returns the rows as a JSON array of objects.
    pub fn with_lookup(mut self, name: &str, answer: impl FnMut(&[Value], Option<Duration>) -> Json + 'static) -> Self {
        self.pipeline.host.lookups.insert(name.into(), Box::new(answer));
        self
    }

    /// An empty table, with a unique index on `primary_key` unless that is empty. It has no other constraint.
    pub fn with_table(mut self, name: &str, primary_key: &[&str]) -> Self {
        self.pipeline.host.tables.insert(name.into(), table::Table::new(primary_key));
        self
    }

    /// Starts the plugin, which the first event does otherwise. Gives the grants that it requires, or its refusal.
    pub fn init(&mut self) -> Result<Vec<(Capability, String)>, String> {
        self.pipeline.init()?;
        Ok(self.pipeline.host.required.clone())
    }
}

/// Acting.
impl<E: Event, S: State> TestKey<E, S> {
    /// Turns to another key, for this call and all later ones.
    pub fn on(&mut self, key: &str) -> &mut Self {
        self.key = key.into();
        self
    }

    /// Gives the next event a Kafka header.
    pub fn header(&mut self, name: &str, value: impl Into<Vec<u8>>) -> &mut Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Sends an event that occurs now, in the last of the plugin's schema versions.
    #[track_caller]
    pub fn send(&mut self, event: E) -> Outcome {
        self.send_at(self.now(), event)
    }

    /// Sends an event with this `occurredAt`. The clock does not move.
    #[track_caller]
    pub fn send_at(&mut self, occurred_at: Timestamp, event: E) -> Outcome {
        let (event_type, payload) =
            event.encode().expect("a timer fires through `advance`, and the fallback is reached through `send_raw`");
        self.deliver(occurred_at, raw::<E>(event_type, payload))
    }

    /// Sends a payload as a producer would write it.
    pub fn send_json(&mut self, event_type: &str, payload: Json) -> Outcome {
        self.send_raw(raw::<E>(event_type, payload.to_string()))
    }

    /// Sends any bytes, in any schema version.
    pub fn send_raw(&mut self, event: RawEvent) -> Outcome {
        self.deliver(self.now(), event)
    }

    /// Moves the clock. Each retry runs once more, and then timers fire, each at its time.
    pub fn advance(&mut self, by: Duration) {
        self.pipeline.advance(self.now() + by);
    }

    /// Stores a state, as an import or another version of the plugin would have.
    pub fn import(&mut self, version: u32, state: impl Serialize) {
        self.pipeline.import(&self.key, Stored { version, json: encode(&state) });
    }

    fn deliver(&mut self, occurred_at: Timestamp, event: RawEvent) -> Outcome {
        let headers = std::mem::take(&mut self.headers);
        self.pipeline.deliver(Item::new(&self.key, Trigger::Event(event), occurred_at, headers))
    }
}

/// Looking.
impl<E: Event, S: State> TestKey<E, S> {
    pub fn now(&self) -> Timestamp {
        self.pipeline.host.now
    }

    #[track_caller]
    pub fn state(&self) -> Option<S> {
        let stored = self.pipeline.host.states.get(&self.key)?;
        Some(stored.read().expect("the key holds a state of another type"))
    }

    /// The state as operators see it.
    pub fn state_json(&self) -> Option<Json> {
        let stored = self.pipeline.host.states.get(&self.key)?;
        Some(serde_json::from_str(&stored.json).expect("states are JSON"))
    }

    /// The names and times of the key's timers.
    pub fn timers(&self) -> Vec<(&str, Timestamp)> {
        let timers = self.pipeline.host.timers.iter();
        timers.filter(|((key, _), _)| *key == self.key).map(|((_, name), &at)| (name.as_str(), at)).collect()
    }

    /// How many of the key's events are unfinished.
    pub fn waiting(&self) -> usize {
        self.pipeline.waiting(&self.key)
    }

    /// From all keys, in order.
    pub fn emitted(&self, topic: &str) -> &[Emitted] {
        self.pipeline.host.emitted.get(topic).map_or(&[], Vec::as_slice)
    }

    /// From all keys, including the events that were rejected after a wait.
    pub fn dead_letters(&self) -> &[DeadLetter] {
        &self.pipeline.dead_letters
    }

    /// From all runs, applied or not.
    pub fn logs(&self) -> &[(Level, String)] {
        &self.pipeline.host.logs
    }

    /// The requests that a service was sent, in order.
    pub fn calls(&self, service: &str) -> &[Request] {
        self.pipeline.host.calls.get(service).map_or(&[], Vec::as_slice)
    }

    /// A table's rows, as JSON objects, in the order of their insertion.
    #[track_caller]
    pub fn rows(&self, table: &str) -> Vec<Json> {
        self.pipeline.host.tables.get(table).expect("the test has no such table: add `with_table`").json()
    }
}

fn raw<E: Event>(event_type: &str, payload: String) -> RawEvent {
    let schema_version = *E::SCHEMA_VERSIONS.last().expect("the plugin reads no schema version: use `send_raw`");
    RawEvent { event_type: event_type.into(), schema_version, payload: payload.into_bytes() }
}
