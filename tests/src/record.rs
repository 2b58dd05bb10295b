//! What tests send to Kafka, and what they read back.

use jiff::Timestamp;
use serde_json::{Value, json};

/// A Kafka record of any bytes. The default has neither key nor value.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// Without one, the key picks the partition as it does in Java's producer.
    pub partition: Option<i32>,
    /// Without one, the time of sending.
    pub timestamp: Option<i64>,
}

impl Record {
    pub fn new(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), value: Some(value.into()), ..Self::default() }
    }

    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..Self::default() }
    }

    pub fn keyless(self) -> Self {
        Self { key: None, ..self }
    }

    pub fn header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), Some(value.into())));
        self
    }

    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }
}

/// An event in the default envelope. Sending it twice makes a duplicate.
#[derive(Clone, Debug)]
pub struct Event {
    pub id: String,
    pub kind: String,
    pub key: String,
    pub occurred_at: Timestamp,
    pub schema_version: u32,
    pub payload: Value,
}

impl Event {
    /// An event with a fresh id, which occurs now.
    pub fn new(kind: &str, key: impl Into<String>, payload: Value) -> Self {
        let id = format!("e-{:016x}", fastrand::u64(..));
        Self { id, kind: kind.into(), key: key.into(), occurred_at: Timestamp::now(), schema_version: 1, payload }
    }

    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: id.into(), ..self }
    }

    pub fn at(self, occurred_at: Timestamp) -> Self {
        Self { occurred_at, ..self }
    }

    pub fn schema_version(self, schema_version: u32) -> Self {
        Self { schema_version, ..self }
    }

    /// The envelope, as one line of JSON.
    pub fn body(&self) -> String {
        let Self { occurred_at, schema_version, payload, .. } = self;
        let (id, kind) = (json!(self.id), json!(self.kind));
        let head = format!(r#""schemaVersion":{schema_version},"eventId":{id},"eventType":{kind}"#);
        format!(r#"{{{head},"occurredAt":"{occurred_at:.3}","payload":{payload}}}"#)
    }

    pub fn record(&self) -> Record {
        Record::new(self.key.as_str(), self.body())
    }
}

impl From<&Event> for Record {
    fn from(event: &Event) -> Self {
        event.record()
    }
}

impl From<Event> for Record {
    fn from(event: Event) -> Self {
        event.record()
    }
}

/// A record as it lies in a topic.
#[derive(Clone, Debug)]
pub struct Received {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Received {
    #[track_caller]
    pub fn key_text(&self) -> &str {
        str::from_utf8(self.key.as_deref().expect("the record has no key")).expect("the key is not text")
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(self.value.as_deref().expect("the record has no value")).expect("the value is not JSON")
    }

    /// The value of the last header of that name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|header| header.0 == name)?.1.as_deref()
    }
}
