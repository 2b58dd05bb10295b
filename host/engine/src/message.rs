//! A Kafka message, and the event that was read from it.

use std::{fmt, sync::Arc};

use bytes::Bytes;

use crate::{Digest, Fault, Name, Time};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub topic: Arc<str>,
    pub number: i32,
}

impl Partition {
    /// Whoever has a pipeline's first partition does the work that needs doing once for all of its topics.
    pub fn is_first_of(&self, topics: &[String]) -> bool {
        self.number == 0 && topics.iter().min().is_some_and(|first| **first == *self.topic)
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.number)
    }
}

pub type SourceId = i64;

/// A partition as one pipeline reads it: its row of progress in the store.
#[derive(Debug, PartialEq, Eq)]
pub struct Source {
    pub id: SourceId,
    pub partition: Partition,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub name: Vec<u8>,
    pub value: Option<Vec<u8>>,
}

impl Header {
    pub fn new(name: &str, value: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), value: Some(value.into()) }
    }
}

/// What the producer wrote, byte for byte.
#[derive(Clone, Debug)]
pub struct Message {
    pub source: Arc<Source>,
    pub offset: i64,
    pub timestamp: Time,
    pub key: Option<Bytes>,
    pub headers: Vec<Header>,
    pub body: Option<Bytes>,
}

impl Message {
    /// A timer that fires becomes a message at this offset, so that it waits and fails as any event does.
    pub const TIMER_OFFSET: i64 = -1;

    /// Where it is in Kafka. This is the id of a message that has none of its own.
    pub fn position(&self) -> String {
        format!("{}/{}", self.source.partition, self.offset)
    }

    /// The value of the last header of that name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|header| header.name == name.as_bytes())?.value.as_deref()
    }

    /// Roughly the memory that it takes, with what is read from it.
    pub fn weight(&self) -> usize {
        let headers =
            self.headers.iter().map(|header| 64 + header.name.len() + header.value.as_ref().map_or(0, Vec::len));
        400 + self.key.as_ref().map_or(0, Bytes::len)
            + self.body.as_ref().map_or(0, Bytes::len)
            + headers.sum::<usize>()
    }
}

/// Every message is an event with an id and a key, however little could be read from it.
#[derive(Clone, Debug)]
pub struct Event {
    pub id: Name,
    pub key: Name,
    /// Tells a redelivery from another event under the same id.
    pub digest: Digest,
    pub content: Content,
    pub message: Message,
}

#[derive(Clone, Debug)]
pub enum Content {
    Envelope(Envelope),
    Timer { name: String, due: Time },
    Tombstone,
    Invalid(Fault),
}

#[derive(Clone, Debug)]
pub struct Envelope {
    pub event_type: Name,
    pub schema_version: u32,
    pub occurred_at: Time,
    pub payload: Bytes,
    /// From the pipeline's `idempotency_key`.
    pub business_key: Option<Name>,
    /// The time in the message that the pipeline's `delay` names.
    pub not_before: Option<Time>,
    /// For each of the pipeline's filters, the value of its field.
    pub screened: Vec<Option<String>>,
}

impl Event {
    /// A message that nothing is read from, for the archive. No engine is given one.
    pub fn raw(message: Message) -> Self {
        Self { id: Name::stored(""), key: Name::stored(""), digest: 0, content: Content::Tombstone, message }
    }

    /// The message's weight, and what its payload grew by if that was unpacked.
    pub fn weight(&self) -> usize {
        let (message, payload) = (&self.message, self.envelope().map_or(0, |envelope| envelope.payload.len()));
        message.weight() + payload.saturating_sub(message.body.as_ref().map_or(0, Bytes::len))
    }

    /// A copy with bytes of its own. Fetched messages share a buffer, all of which one waiting event would keep alive.
    pub(crate) fn detached(&self) -> Self {
        let mut copy = self.clone();
        for bytes in [&mut copy.message.key, &mut copy.message.body].into_iter().flatten() {
            *bytes = Bytes::copy_from_slice(bytes);
        }
        if let (Content::Envelope(Envelope { payload, .. }), Some(old), Some(new)) =
            (&mut copy.content, &self.message.body, &copy.message.body)
            && let Some(start) = payload.first().and_then(|first| old.element_offset(first))
        {
            *payload = new.slice(start..start + payload.len());
        }
        copy
    }

    pub fn envelope(&self) -> Option<&Envelope> {
        match &self.content {
            Content::Envelope(envelope) => Some(envelope),
            _ => None,
        }
    }
}
