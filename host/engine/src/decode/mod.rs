//! Reads an event from a message, whether that is fresh, stored or from a file. A message that makes no sense is an
//! event with a fault.
//!
//! Every format takes the same steps. The body becomes JSON, by a registry's schema if it has one, and the pipeline's
//! [`Format`](crate::Format) says where in that, or around it, each part of the event is.

mod reading;
mod time;

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::reading::Reading;
pub use self::time::time;
use crate::{
    Content, Digest, Event, Failure, Fault, Layout, Message, Name, Policy, Source, Time, Timer, Unpacked, cloudevents,
    json::{Document, Repeated},
};

#[derive(Clone)]
pub struct Decoder(pub Arc<Policy>);

/// The body of the message that a timer becomes.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fired {
    event_id: Name,
    timer: String,
    due_at: Time,
    set_at: Time,
}

impl Timer {
    /// The timer that a message with this body stands for. If it fires again, it has the same event id.
    pub fn fired(body: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(body).map(|Fired { timer, due_at, set_at, .. }| Self {
            name: timer,
            due: due_at,
            set_at,
        })
    }
}

/// An event but for its message. It has an id and a key only if those could be read.
type Parts = (Option<Name>, Option<Name>, Content);

impl Decoder {
    /// This fails only with an outage, when the message's schema cannot be fetched.
    pub fn decode(&self, message: Message) -> Result<Event, Failure> {
        self.decode_corrected(message, None)
    }

    /// An operator's correction is read in place of [`Self::body`]. Under its old id the event keeps its old digest, so
    /// a redelivery of the original is still a duplicate.
    pub fn decode_corrected(&self, message: Message, correction: Option<&str>) -> Result<Event, Failure> {
        if message.offset == Message::TIMER_OFFSET {
            return Ok(timer(message));
        }
        let unpacked = self.unpack(&message)?;
        let is_from_registry = unpacked.is_some();
        let original = event(self.read(&message, unpacked.as_ref(), is_from_registry), message);
        let Some(correction) = correction else { return Ok(original) };

        let name = unpacked.and_then(|unpacked| unpacked.name);
        let correction = Unpacked { json: correction.to_owned().into(), name, fault: None };
        let corrected = event(self.read(&original.message, Some(&correction), is_from_registry), original.message);
        Ok(if corrected.id == original.id { Event { digest: original.digest, ..corrected } } else { corrected })
    }

    /// The message's body, as JSON if a registry's schema describes it.
    pub fn body(&self, message: &Message) -> Result<Bytes, Failure> {
        let json = self.unpack(message)?.map(|unpacked| unpacked.json).filter(|json| !json.is_empty());
        Ok(json.or_else(|| message.body.clone()).unwrap_or_default())
    }

    #[inline]
    fn unpack(&self, message: &Message) -> Result<Option<Unpacked>, Failure> {
        // A CloudEvent with no data has nothing to unpack.
        let is_packed = |body: &Bytes| !body.is_empty() || self.0.format.layout != Layout::Cloudevents;
        match &self.0.schemas {
            Some(schemas) if message.body.as_ref().is_some_and(is_packed) => {
                schemas.unpack(message, self.0.limits.event.0).map_err(Failure::Outage)
            }
            _ => Ok(None),
        }
    }

    fn read(&self, message: &Message, unpacked: Option<&Unpacked>, is_from_registry: bool) -> Parts {
        static EMPTY: Bytes = Bytes::new();
        let (policy, layout) = (&*self.0, self.0.format.layout);
        let given = unpacked.map(|unpacked| &unpacked.json).or(message.body.as_ref());
        let (mut body, mut opaque) = (given.unwrap_or(&EMPTY), None);
        let is_too_large = body.len() > policy.limits.event.0;
        let is_binary = layout == Layout::Cloudevents && cloudevents::is_binary(message);
        let (structured, data);
        if is_binary {
            let (json, has_data) = cloudevents::structure(&message.headers, text(body).ok());
            structured = Bytes::from(json);
            (opaque, body) = (Some(body).filter(|body| !has_data && !body.is_empty()), &structured);
        }

        let mut document = Document::default();
        let mut parsed = Ok(());
        if layout == Layout::Raw {
            opaque = Some(body);
        } else {
            parsed = parse(&mut document, body, layout);
        }
        if layout == Layout::Cloudevents {
            data = parsed.and_then(|()| cloudevents::check_version(&document)).and(cloudevents::opaque_data(&document));
            parsed = data.as_ref().map(drop).map_err(Fault::clone);
            opaque = if is_binary { opaque } else { data.as_ref().ok().and_then(Option::as_ref) };
        }

        let schema_name = unpacked.and_then(|unpacked| unpacked.name.as_ref());
        let reading = Reading { policy, message, body, document: &document, opaque, schema_name, is_from_registry };
        let (id, key) = (reading.id(), reading.key());
        let content = if given.is_none() && !is_binary {
            // A tombstone may bear the headers of the event that it deletes.
            return (None, key.ok(), Content::Tombstone);
        } else if is_too_large {
            Err(policy.past_limit("too-large", "the event", "event"))
        } else if let Some(fault) = unpacked.and_then(|unpacked| unpacked.fault.as_ref()) {
            Err(fault.clone())
        } else if let Some(fault) = parsed.as_ref().err().or(id.as_ref().err()) {
            Err(fault.clone())
        } else {
            let checked = policy.schemas.as_ref().map_or(Ok(()), |schemas| {
                let json = if layout == Layout::Raw { text(body).unwrap_or_default() } else { document.text() };
                schemas.check(&message.source.partition.topic, json)
            });
            checked.and_then(|()| reading.envelope()).and_then(|it| key.as_ref().map(|_| it).map_err(Fault::clone))
        };
        (id.ok(), key.ok(), content.map_or_else(Content::Invalid, Content::Envelope))
    }

    /// The event that a timer becomes when it fires.
    pub(crate) fn fire(&self, key: &Name, due: Timer, source: Arc<Source>) -> Event {
        let id = Name::derive(&[key, &due.name, &due.due.to_string(), &due.set_at.to_string()]);
        let fired = Fired {
            event_id: Name::stored(&format!("timer-{id}")),
            timer: due.name,
            due_at: due.due,
            set_at: due.set_at,
        };
        timer(Message {
            source,
            offset: Message::TIMER_OFFSET,
            timestamp: due.due,
            key: Some(key.to_bytes().into_owned().into()),
            headers: Vec::new(),
            body: serde_json::to_vec(&fired).ok().map(Bytes::from),
        })
    }
}

fn timer(message: Message) -> Event {
    let key = message.key.as_deref().map(Name::from_bytes);
    let parts = match serde_json::from_slice::<Fired>(message.body.as_deref().unwrap_or_default()) {
        Ok(fired) => (Some(fired.event_id), key, Content::Timer { name: fired.timer, due: fired.due_at }),
        Err(error) => (None, key, Content::Invalid(Fault::undecodable(error.to_string()))),
    };
    event(parts, message)
}

#[inline]
fn event((id, key, content): Parts, message: Message) -> Event {
    let key = key.unwrap_or_else(|| Name::keyless(message.source.id));
    Event {
        id: id.unwrap_or_else(|| Name::from_bytes(message.position().as_bytes())),
        digest: digest(&key, &content, message.body.as_deref().unwrap_or_default()),
        key,
        content,
        message,
    }
}

#[inline]
fn text(body: &[u8]) -> Result<&str, Fault> {
    if body.first() == Some(&0) {
        let fix = "if it is in Schema Registry framing, set format.registry";
        return Err(Fault::undecodable(format!("the body is not a JSON object, and starts with a zero byte; {fix}")));
    }
    let text = str::from_utf8(body).map_err(|error| Fault::undecodable(format!("the body is not UTF-8 text: {error}")));
    Ok(text?.trim_start_matches('\u{feff}').trim_ascii())
}

#[inline]
fn parse<'a>(document: &mut Document<'a>, body: &'a [u8], layout: Layout) -> Result<(), Fault> {
    let text = text(body)?;
    if text.is_empty() {
        return Err(Fault::undecodable("the body is empty"));
    } else if layout != Layout::Json && !text.starts_with('{') {
        return Err(Fault::undecodable("the body is not a JSON object"));
    }
    document.read(text).map_err(|error| Fault::undecodable(format!("the body is not valid JSON: {error}")))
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

impl From<Repeated<'_>> for Fault {
    fn from(Repeated(name): Repeated) -> Self {
        Self::undecodable(format!("the body has a duplicate field, {name:?}"))
    }
}
