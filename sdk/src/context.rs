//! What a handler can ask and do.

use serde::{Serialize, de::DeserializeOwned};

use crate::{Duration, Event, Host, Reply, Request, Result, State, Timestamp, Value, json, retry};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// The event in hand, and the world around it.
///
/// Pass every error from here on with `?`. It may mean that the host is fetching an answer, and will run the handler
/// again from the start.
pub struct Context<'a> {
    pub(crate) host: &'a mut Host,
    pub(crate) occurred_at: Timestamp,
    pub(crate) schema_version: Option<u32>,
}

impl Context<'_> {
    pub fn key(&self) -> String {
        self.host.key()
    }

    pub fn event_id(&self) -> String {
        self.host.event_id()
    }

    /// The event's `occurredAt`, or the time that the timer was set for.
    pub fn occurred_at(&self) -> Timestamp {
        self.occurred_at
    }

    /// A timer has none.
    pub fn schema_version(&self) -> Option<u32> {
        self.schema_version
    }

    /// The last Kafka header of that name.
    pub fn header(&self, name: &str) -> Option<Vec<u8>> {
        self.host.header(name)
    }

    /// When this attempt began. Under a backlog that is long after [`occurred_at`](Self::occurred_at).
    pub fn now(&self) -> Timestamp {
        self.host.now()
    }

    /// Counts from 1.
    pub fn attempt(&self) -> u32 {
        self.host.attempt()
    }

    pub fn log(&mut self, level: Level, message: impl AsRef<str>) {
        self.host.log(level, message.as_ref());
    }

    /// Has the handler called with `timer`, for this key, at that time. Setting it again moves it.
    ///
    /// # Panics
    /// If the variant is not marked `#[event(timer)]`.
    #[track_caller]
    pub fn set_timer(&mut self, timer: impl Event, due_at: Timestamp) {
        self.host.set_timer(timer_name(&timer), due_at);
    }

    /// Does nothing if the timer is not set.
    ///
    /// # Panics
    /// If the variant is not marked `#[event(timer)]`.
    #[track_caller]
    pub fn cancel_timer(&mut self, timer: impl Event) {
        self.host.cancel_timer(timer_name(&timer));
    }

    /// Sends an event to Kafka after the commit, under the key in hand.
    pub fn emit<T: Serialize + ?Sized>(&mut self, topic: &str, event_type: &str, payload: &T) -> Result {
        self.host.emit(topic, None, event_type, &serde_json::to_string(payload)?)
    }

    /// [`emit`](Self::emit), under another key.
    pub fn emit_keyed<T: Serialize + ?Sized>(
        &mut self,
        topic: &str,
        key: &str,
        event_type: &str,
        payload: &T,
    ) -> Result {
        self.host.emit(topic, Some(key), event_type, &serde_json::to_string(payload)?)
    }

    /// The state of another key of this pipeline. The key in hand cannot be named.
    pub fn get<S: State>(&mut self, key: &str) -> Result<Option<S>> {
        self.host.get(key)?.map(|stored| stored.read()).transpose()
    }

    /// Sets another key's state, in the same commit as the key in hand.
    pub fn put<S: State>(&mut self, key: &str, state: &S) -> Result {
        self.host.put(key, Some(&serde_json::to_string(state)?))
    }

    /// Deletes another key's state, in the same commit as the key in hand.
    pub fn delete(&mut self, key: &str) -> Result {
        self.host.put(key, None)
    }

    /// Calls an HTTP service, at least once, under a stable `Idempotency-Key`.
    pub fn call(&mut self, service: &str, request: Request) -> Result<Reply> {
        self.host.call(service, request)
    }

    /// Whether a list that operators keep holds the value.
    pub fn listed(&mut self, list: &str, value: &str) -> Result<bool> {
        self.host.listed(list, value)
    }

    /// The rows of a named query from the config. With `max_age`, no older cached answer is used.
    pub fn lookup<R: DeserializeOwned>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = Value>,
        max_age: Option<Duration>,
    ) -> Result<Vec<R>> {
        let rows = self.host.lookup(name, arguments.into_iter().collect(), max_age)?;
        json::parse_text(&rows).or_else(|error| retry(format!("the rows of lookup {name:?}: {error}")))
    }
}

#[track_caller]
fn timer_name(timer: &impl Event) -> &str {
    timer.timer_name().expect("this variant is not a timer: mark it with #[event(timer)]")
}
