//! How a pipeline's messages are laid out, and how its emits are.

use std::fmt;

use bytes::Bytes;
use serde::Deserialize;

use crate::{Fault, Message, Name, Pointer};

/// Where each part of an event is. The default is the envelope.
#[derive(Clone, Debug, PartialEq)]
pub struct Format {
    pub layout: Layout,
    pub id: Place,
    pub event_type: Place,
    pub time: Place,
    /// Without one, every event has version 1.
    pub version: Option<Place>,
    /// Without one, the payload is the whole body.
    pub payload: Option<Pointer>,
    /// Of the times that name none.
    pub zone: Option<Zone>,
    pub epoch: Epoch,
    pub emit: EmitForm,
    /// The `source` of the CloudEvents that the pipeline emits.
    pub source: Option<String>,
}

impl Default for Format {
    fn default() -> Self {
        Self::new(Layout::Envelope)
    }
}

impl Format {
    /// A layout that has no id of its own gets the offset, and one that has no type gets the topic.
    pub fn new(layout: Layout) -> Self {
        let member = |name: &str| Pointer::try_from(format!("/{name}")).expect("it starts with a slash");
        let at = |name| Place::Pointer(member(name));
        let (id, event_type, time, version, payload) = match layout {
            Layout::Envelope => {
                (at("eventId"), at("eventType"), at("occurredAt"), Some(at("schemaVersion")), Some(member("payload")))
            }
            Layout::Cloudevents => (Place::SourceAndId, at("type"), at("time"), None, Some(member("data"))),
            Layout::Json | Layout::Raw => (Place::Offset, Place::Topic, Place::Timestamp, None, None),
        };
        let (zone, epoch, emit, source) = Default::default();
        Self { layout, id, event_type, time, version, payload, zone, epoch, emit, source }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    #[default]
    Envelope,
    Json,
    Cloudevents,
    Raw,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EmitForm {
    #[default]
    Envelope,
    CloudeventsBinary,
    CloudeventsStructured,
}

/// The unit of the times that are numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Epoch {
    Seconds,
    #[default]
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Zone(pub(crate) jiff::tz::TimeZone);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(text.trim()).map(Self).map_err(|_| {
            format!("{text:?} is not in this machine's time zones; write \"UTC\", \"+02:00\" or \"Europe/Berlin\"")
        })
    }
}

/// Where in a message a value is.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Place {
    Pointer(Pointer),
    Header(String),
    Key,
    Topic,
    /// The topic, the partition and the offset.
    Offset,
    Timestamp,
    /// The name of the record, message or title that the registry's schema gives the body.
    SchemaName,
    Fixed(String),
    /// What tells one CloudEvent from another.
    SourceAndId,
}

impl Place {
    const NAMED: [Self; 5] = [Self::Key, Self::Topic, Self::Offset, Self::Timestamp, Self::SchemaName];
}

impl TryFrom<String> for Place {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once(':').map(|(kind, rest)| (kind, rest.trim())) {
            _ if text.starts_with('/') => text.try_into().map(Self::Pointer),
            None => text.try_into().map(Self::Pointer),
            Some(("header", name)) if !name.is_empty() => Ok(Self::Header(name.into())),
            Some(("fixed", value)) if !value.is_empty() => Ok(Self::Fixed(value.into())),
            Some(_) => Self::NAMED.into_iter().find(|place| place.to_string() == text).ok_or_else(|| {
                let named = Self::NAMED.map(|place| place.to_string()).join(", ");
                format!("{text:?} is no place in a message; write a JSON pointer, header:NAME, fixed:TEXT, {named}")
            }),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pointer(pointer) => pointer.fmt(f),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Key => f.write_str("kafka:key"),
            Self::Topic => f.write_str("kafka:topic"),
            Self::Offset => f.write_str("kafka:offset"),
            Self::Timestamp => f.write_str("kafka:timestamp"),
            Self::SchemaName => f.write_str("schema:name"),
            Self::Fixed(value) => write!(f, "fixed:{value}"),
            Self::SourceAndId => f.write_str("source and id"),
        }
    }
}

/// The schemas of a pipeline's messages. They may have to be fetched, so they live outside the engine.
pub trait Schemas: fmt::Debug + Send + Sync {
    /// The message's body as JSON, or none if the pipeline has no registry. It gives up soon after `limit` bytes.
    /// An error is an outage, and says nothing about the message.
    fn unpack(&self, message: &Message, limit: usize) -> Result<Option<Unpacked>, String>;
    /// Whether the JSON meets the topic's schema, if the topic has one.
    fn check(&self, topic: &str, json: &str) -> Result<(), Fault>;
}

/// As much as could be read of a body.
#[derive(Debug, Default)]
pub struct Unpacked {
    /// The same message must always give the same text, because digests of it are stored.
    pub json: Bytes,
    pub name: Option<Name>,
    pub fault: Option<Fault>,
}
