//! Reads an event from a message. This cannot fail: a message that makes no sense is an event with a fault.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    Content, Delay, Digest, Envelope, Event, Fault, Message, Name, Pointer, Policy, Source, Time, Timer, json,
    units::LAST_TIME,
};

#[derive(Clone)]
pub struct Decoder(pub Arc<Policy>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields<'a> {
    #[serde(borrow)]
    event_id: Option<&'a RawValue>,
    event_type: Option<&'a RawValue>,
    schema_version: Option<&'a RawValue>,
    occurred_at: Option<&'a RawValue>,
    payload: Option<&'a RawValue>,
}

/// The body of the message that a timer becomes.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fired {
    event_id: Name,
    timer: String,
    due_at: Time,
}

impl Decoder {
    pub fn decode(&self, message: Message) -> Event {
        let body = message.body.as_deref().unwrap_or_default();
        let parsed = parse(body);
        let key = self.key(&message, parsed.as_ref().ok().map(|(text, _)| *text));
        let id = parsed.as_ref().map_err(Fault::clone).and_then(|(_, fields)| event_id(fields));

        let content = match (&message.body, &parsed) {
            (None, _) => Ok(Content::Tombstone),
            _ if message.offset == Message::TIMER_OFFSET => serde_json::from_slice::<Fired>(body)
                .map(|fired| Content::Timer { name: fired.timer, due: fired.due_at })
                .map_err(|error| undecodable(error.to_string())),
            _ if body.len() > self.0.limits.event.0 => Err(self.0.past_limit("too-large", "the event", "event")),
            (_, Err(fault)) => Err(fault.clone()),
            (Some(body), Ok((text, fields))) => id.as_ref().map_err(Fault::clone).and_then(|_| {
                let envelope = self.envelope(body, text, fields)?;
                key.as_ref().map_err(Fault::clone)?;
                Ok(Content::Envelope(envelope))
            }),
        };

        let source = &message.source;
        let (key, content) =
            (key.unwrap_or_else(|_| Name::keyless(source.id)), content.unwrap_or_else(Content::Invalid));
        Event {
            id: id.unwrap_or_else(|_| Name::from_bytes(format!("{}/{}", source.partition, message.offset).as_bytes())),
            digest: digest(&key, &content, body),
            key,
            content,
            message,
        }
    }

    fn key(&self, message: &Message, text: Option<&str>) -> Result<Name, Fault> {
        let pointer = self.0.key.as_ref().filter(|_| message.offset != Message::TIMER_OFFSET);
        let found = pointer.and_then(|pointer| pointer.text(text?));
        let key = match pointer {
            Some(pointer) => found.as_deref().map(str::as_bytes).ok_or_else(|| {
                Fault::new("no-key", format!("the event has no string or number at {pointer}, the pipeline's `key`"))
            }),
            None => message.key.as_deref().ok_or_else(|| {
                let fix = "have the producer set one, or set `key` to a JSON pointer such as \"/payload/orderId\"";
                Fault::new("no-key", format!("the message has no Kafka key; {fix}"))
            }),
        };
        bounded("key", key?)
    }

    fn envelope(&self, body: &Bytes, text: &str, fields: &Fields) -> Result<Envelope, Fault> {
        let event_type = required("eventType", fields.event_type)?;
        let schema_version = match fields.schema_version {
            None => 1,
            some => required("schemaVersion", some)?
                .parse()
                .map_err(|_| undecodable("schemaVersion is not a whole number".into()))?,
        };
        let not_before = match &self.0.delay {
            Some(Delay::Until(pointer)) => pointer.text(text).map(|at| time(&pointer.to_string(), &at)).transpose()?,
            _ => None,
        };
        Ok(Envelope {
            schema_version,
            occurred_at: time("occurredAt", &required("occurredAt", fields.occurred_at)?)?,
            payload: fields.payload.map_or(Bytes::from_static(b"{}"), |json| body.slice_ref(json.get().as_bytes())),
            business_key: business_key(&self.0.idempotency_key, &event_type, text),
            not_before,
            screened: self.0.filters.iter().map(|filter| filter.field.text(text).map(Cow::into_owned)).collect(),
            event_type: Name::stored(&event_type),
        })
    }

    /// The event that a timer becomes when it fires.
    pub(crate) fn fire(&self, key: &Name, timer: Timer, source: Arc<Source>) -> Event {
        let id = Name::derive(&[key, &timer.name, &timer.due.to_string(), &timer.set_at.to_string()]);
        let fired = Fired { event_id: Name::stored(&format!("timer-{id}")), timer: timer.name, due_at: timer.due };
        self.decode(Message {
            source,
            offset: Message::TIMER_OFFSET,
            timestamp: timer.due,
            key: Some(key.to_bytes().into_owned().into()),
            headers: Vec::new(),
            body: serde_json::to_vec(&fired).ok().map(Bytes::from),
        })
    }
}

fn parse(body: &[u8]) -> Result<(&str, Fields<'_>), Fault> {
    let text = str::from_utf8(body).map_err(|error| undecodable(format!("the body is not UTF-8 text: {error}")))?;
    let text = text.trim_start_matches('\u{feff}').trim_ascii_start();
    if !text.starts_with('{') {
        return Err(undecodable(format!(
            "the body is {}",
            if text.is_empty() { "empty" } else { "not a JSON object" }
        )));
    }
    let fields =
        serde_json::from_str(text).map_err(|error| undecodable(format!("the body is not valid JSON: {error}")))?;
    Ok((text, fields))
}

fn event_id(fields: &Fields) -> Result<Name, Fault> {
    bounded("id", required("eventId", fields.event_id)?.as_bytes())
}

fn required<'a>(name: &str, field: Option<&'a RawValue>) -> Result<Cow<'a, str>, Fault> {
    let field = field.ok_or_else(|| undecodable(format!("the envelope has no {name}")))?;
    let text = json::scalar(field.get()).filter(|text| !text.is_empty());
    text.ok_or_else(|| undecodable(format!("{name} must be a string that is not empty, or a number")))
}

fn bounded(what: &str, bytes: &[u8]) -> Result<Name, Fault> {
    if bytes.len() > Name::MAX {
        let reason = format!("the event's {what} has {} bytes, and the limit is {}", bytes.len(), Name::MAX);
        return Err(Fault::new(&format!("{what}-too-long"), reason));
    }
    Ok(Name::from_bytes(bytes))
}

/// Reads RFC 3339 or epoch milliseconds. `name` says whose time it is.
pub fn time(name: &str, text: &str) -> Result<Time, Fault> {
    match text.parse().or_else(|_| text.parse().map(jiff::Timestamp::as_millisecond)) {
        // As seconds these are the years 2001 to 2286, and as milliseconds the spring of 1970.
        Ok(1_000_000_000..10_000_000_000) if text.parse::<Time>().is_ok() => {
            Err(undecodable(format!("{name} {text} looks like epoch seconds; send milliseconds, or an RFC 3339 time")))
        }
        Ok(time @ 0..=LAST_TIME) => Ok(time),
        Ok(_) => Err(undecodable(format!("{name} {text:?} is not between the years 1970 and 9998"))),
        Err(_) if text.parse::<jiff::civil::DateTime>().is_ok() => {
            Err(undecodable(format!("{name} {text:?} has no time zone; end it with Z or an offset")))
        }
        Err(_) => Err(undecodable(format!("{name} {text:?} is neither an RFC 3339 time nor epoch milliseconds"))),
    }
}

/// Covers what the event says and not when it was sent: a producer that retries may stamp a new time. All of a message
/// that could not be read counts, so that one which its producer has mended is never dropped as its duplicate.
fn digest(key: &Name, content: &Content, body: &[u8]) -> Digest {
    let (parts, version) = match content {
        Content::Envelope(envelope) => ([envelope.event_type.as_bytes(), &envelope.payload], envelope.schema_version),
        _ => ([&[][..], body], 0),
    };
    let digest =
        parts.into_iter().chain([key.as_bytes()]).fold(version.into(), |seed, part| xxh3_64_with_seed(part, seed));
    digest as Digest
}

/// An event that lacks one of the fields has no business key: a topic's event types rarely share them all.
fn business_key(pointers: &[Pointer], event_type: &str, text: &str) -> Option<Name> {
    if pointers.is_empty() {
        return None;
    }
    let values =
        pointers.iter().map(|pointer| pointer.find(text).map(|json| json::scalar(json).unwrap_or(json.into())));
    let values: Vec<_> = values.collect::<Option<_>>()?;
    let parts: Vec<_> = [event_type].into_iter().chain(values.iter().map(|value| &**value)).collect();
    Some(Name::derive(&parts))
}

fn undecodable(reason: String) -> Fault {
    Fault::new("undecodable", reason)
}
