//! Messages for Kafka: emits, and the copies of dead letters. They wait in the outbox until the commit.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde_json::json;
use strum::IntoStaticStr;

use crate::{DlqForm, Fault, Header, Item, Message, Name, Policy, Time, rfc3339};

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
}

impl Outgoing {
    pub(crate) fn emit(
        topic: String,
        key: &Name,
        id: &Name,
        event_type: &str,
        payload: &str,
        at: Time,
        cause: &Message,
    ) -> Self {
        let (event_type, at) = (json!(event_type), rfc3339(at));
        let body = format!(
            r#"{{"schemaVersion":1,"eventId":"{id}","eventType":{event_type},"occurredAt":"{at}","payload":{payload}}}"#
        );
        let headers =
            cause.header("traceparent").map(|parent| Header::new("traceparent", parent)).into_iter().collect();
        let key = Some(key.to_bytes().into_owned().into());
        Self { stream: Stream::Emits, topic, key, headers, body: Some(body.into()) }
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
        let topic = format!("{}-dlq", partition.topic);
        Some(Self { stream: Stream::DeadLetters, topic, key: message.key.clone(), headers, body })
    }
}
