//! Messages for Kafka: emits, and the copies of dead letters. They wait in the outbox until the commit.

use std::borrow::Cow;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde_json::json;
use strum::IntoStaticStr;

use crate::{
    DlqForm, EmitForm, Fault, Header, Item, Message, Name, Policy, Time, cloudevents,
    json::{self, Document},
    rfc3339,
};

pub const DLQ_SUFFIX: &str = "-dlq";

/// The topic that takes the copies of this one's dead letters.
pub fn dlq_of(topic: &str) -> String {
    format!("{topic}{DLQ_SUFFIX}")
}

/// Each is sent on its own, so that trouble with one does not stop the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Stream {
    Emits,
    DeadLetters,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outgoing {
    pub stream: Stream,
    pub topic: String,
    pub key: Option<Bytes>,
    pub headers: Vec<Header>,
    pub body: Option<Bytes>,
    /// The key whose event gave rise to it, and whose erasure deletes it from the outbox.
    pub owner: Option<Name>,
    /// With none, Kafka gets the time at which it is sent.
    pub timestamp: Option<Time>,
}

/// An event that a handler gives out.
pub(crate) struct Emit<'a> {
    pub id: Name,
    pub event_type: &'a str,
    pub at: Time,
    pub payload: &'a str,
}

impl Outgoing {
    pub fn new(topic: String, key: Option<Bytes>, headers: Vec<Header>, body: Option<Bytes>) -> Self {
        Self { stream: Stream::Emits, topic, key, headers, body, owner: None, timestamp: None }
    }

    pub(crate) fn emit(policy: &Policy, topic: String, key: &Name, emit: &Emit, owner: &Name, cause: &Message) -> Self {
        let (mut headers, body) = match policy.format.emit {
            EmitForm::Envelope => {
                let (event_type, at) = (json!(emit.event_type).to_string(), rfc3339(emit.at));
                let parts = [
                    [r#"{"schemaVersion":1,"eventId":""#, &emit.id],
                    [r#"","eventType":"#, &event_type],
                    [r#","occurredAt":""#, &at],
                    [r#"","payload":"#, emit.payload],
                    ["}", ""],
                ];
                // Unlike `format!`, this allocates once, and no more than it fills.
                (Vec::new(), parts.as_flattened().concat())
            }
            EmitForm::CloudeventsBinary => cloudevents::write_binary(policy, emit),
            EmitForm::CloudeventsStructured => cloudevents::write_structured(policy, emit),
        };
        headers.extend(cause.header("traceparent").map(|parent| Header::new("traceparent", parent)));
        let key = Some(key.to_bytes().into_owned().into());
        Self { owner: Some(owner.clone()), ..Self::new(topic, key, headers, Some(body.into())) }
    }

    /// An emit's event type and payload, whichever form it was written in.
    pub fn emitted(&self) -> Option<(Cow<'_, str>, &str)> {
        let body = str::from_utf8(self.body.as_deref()?).ok()?;
        if let Some(header) = self.headers.iter().find(|header| header.name == b"ce_type") {
            return Some((String::from_utf8_lossy(header.value.as_deref()?), body));
        }
        let mut document = Document::default();
        document.read(body).ok()?;
        let either = |names: [&str; 2]| names.into_iter().find_map(|name| document.member(name).ok()?);
        Some((json::scalar(either(["eventType", "type"])?)?, either(["payload", "data"]).unwrap_or("null")))
    }

    pub(crate) fn dead_letter(policy: &Policy, item: &Item, fault: &Fault, now: Time) -> Option<Self> {
        let message = &item.event.message;
        let partition = &message.source.partition;
        // A dead letter that is fed back and fails again must not grow.
        let is_ours = |header: &Header| header.name.starts_with(b"kafka_dlt-") || header.name.starts_with(b"onceward-");
        let mut headers: Vec<_> = message.headers.iter().filter(|header| !is_ours(header)).cloned().collect();
        let body = match policy.dlq {
            DlqForm::Off => return None,
            _ if message.offset == Message::TIMER_OFFSET => return None,
            DlqForm::Headers => {
                headers.extend([
                    Header::new("kafka_dlt-original-topic", &*partition.topic),
                    Header::new("kafka_dlt-original-partition", partition.number.to_be_bytes()),
                    Header::new("kafka_dlt-original-offset", message.offset.to_be_bytes()),
                    Header::new("kafka_dlt-original-timestamp", message.timestamp.to_be_bytes()),
                    Header::new("kafka_dlt-exception-message", &*fault.reason),
                    Header::new("onceward-pipeline", &*policy.pipeline),
                    Header::new("onceward-code", &*fault.code),
                    Header::new("onceward-attempts", item.life.attempts.to_string()),
                ]);
                message.body.clone()
            }
            DlqForm::Json => {
                let body = message.body.as_deref().unwrap_or_default();
                let (body, encoding) = match str::from_utf8(body) {
                    Ok(text) => (text.to_owned(), "utf-8"),
                    Err(_) => (BASE64_STANDARD.encode(body), "base64"),
                };
                let wrapper = json!({
                    "pipeline": policy.pipeline, "eventId": item.event.id,
                    "topic": partition.topic, "partition": partition.number, "offset": message.offset,
                    "code": fault.code, "reason": fault.reason, "failedAt": rfc3339(now), "attempts": item.life.attempts,
                    "body": body, "bodyEncoding": encoding,
                });
                Some(wrapper.to_string().into())
            }
        };
        let topic = dlq_of(&partition.topic);
        let copy = Self::new(topic, message.key.clone(), headers, body);
        Some(Self { stream: Stream::DeadLetters, owner: Some(item.key.clone()), ..copy })
    }
}
