//! One message while it is being read: the values at its places, and the event that they make.

use std::borrow::Cow;

use bytes::Bytes;

use super::time::read as read_time;
use crate::{
    Delay, Envelope, Fault, Layout, Message, Name, Place, Policy, Time, cloudevents,
    json::{self, Document},
    units::LAST_TIME,
};

pub(super) struct Reading<'a> {
    pub policy: &'a Policy,
    pub message: &'a Message,
    /// The bytes that `document` is in.
    pub body: &'a Bytes,
    pub document: &'a Document<'a>,
    /// The payload, where that is not in the document.
    pub opaque: Option<&'a Bytes>,
    pub schema_name: Option<&'a Name>,
    pub is_from_registry: bool,
}

impl<'a> Reading<'a> {
    pub fn id(&self) -> Result<Name, Fault> {
        let place = &self.policy.format.id;
        let id = self.bytes(place)?.filter(|id| !id.is_empty());
        bounded("id", &id.ok_or_else(|| self.lacks("id", place))?)
    }

    pub fn key(&self) -> Result<Name, Fault> {
        let place = self.policy.key.as_ref().unwrap_or(&Place::Key);
        let key = self.bytes(place)?.filter(|key| !self.is_unset(place, key));
        let key = key.ok_or_else(|| match &self.policy.key {
            Some(place) => {
                Fault::new("no-key", format!("the event has no string or number at {place}, the pipeline's `key`"))
            }
            None => {
                let fix = "have the producer set one, or set `key` to a JSON pointer such as \"/payload/orderId\"";
                Fault::new("no-key", format!("the message has no Kafka key; {fix}"))
            }
        });
        bounded("key", &key?)
    }

    pub fn envelope(&self) -> Result<Envelope, Fault> {
        let Policy { format, delay, filters, .. } = self.policy;
        let event_type = self.text(&format.event_type)?.filter(|text| !text.is_empty());
        let event_type = event_type.ok_or_else(|| self.lacks("type", &format.event_type))?;
        let occurred_at = match self.time(&format.time)? {
            Some(time) => time,
            None if format.layout == Layout::Cloudevents => self.sent_at(),
            None => return Err(self.lacks("time", &format.time)),
        };
        let screened = filters.iter().map(|filter| Ok(self.text(&filter.field)?.map(Cow::into_owned)));
        Ok(Envelope {
            schema_version: format.version.as_ref().map_or(Ok(1), |place| self.version(place))?,
            occurred_at,
            payload: self.payload()?,
            business_key: self.business_key(&event_type)?,
            not_before: if let Some(Delay::Until(place)) = delay { self.time(place)? } else { None },
            screened: if filters.is_empty() { Vec::new() } else { screened.collect::<Result<_, Fault>>()? },
            event_type: Name::stored(&event_type),
        })
    }

    fn version(&self, place: &Place) -> Result<u32, Fault> {
        let Some(text) = self.value(place)? else { return Ok(1) };
        // Some write "1.0" or "v1".
        let digits = text.trim_suffix(".0");
        let version = digits.trim_prefix(['v', 'V']).parse();
        version.map_err(|_| Fault::undecodable(format!("the schema version at {place} is not a whole number")))
    }

    fn time(&self, place: &Place) -> Result<Option<Time>, Fault> {
        if matches!(place, Place::Timestamp) {
            return Ok(Some(self.sent_at()));
        }
        self.value(place)?.map(|text| read_time(place, &text, Some(self.policy))).transpose()
    }

    fn sent_at(&self) -> Time {
        self.message.timestamp.clamp(0, LAST_TIME)
    }

    fn payload(&self) -> Result<Bytes, Fault> {
        let json = match (&self.policy.format.payload, self.opaque) {
            (_, Some(opaque)) => return Ok(opaque.clone()),
            (Some(pointer), None) => self.document.find(pointer)?,
            (None, None) => Some(self.document.text()),
        };
        Ok(json.map_or(Bytes::from_static(b"{}"), |json| self.body.slice_ref(json.as_bytes())))
    }

    /// An event that lacks one of the fields has no business key: a topic's event types rarely share them all.
    fn business_key(&self, event_type: &str) -> Result<Option<Name>, Fault> {
        let places = &self.policy.idempotency_key;
        if places.is_empty() {
            return Ok(None);
        }
        let value = |place| Ok(self.value(place)?.filter(|value| !self.is_unset(place, value.as_bytes())));
        let values: Option<Vec<_>> = places.iter().map(value).collect::<Result<_, Fault>>()?;
        Ok(values.map(|values| Name::business_key(event_type, &values)))
    }

    /// Protobuf cannot tell an empty string from none, and unrelated events must not share that as a key.
    #[inline]
    fn is_unset(&self, place: &Place, value: &[u8]) -> bool {
        value.is_empty() && self.is_from_registry && matches!(place, Place::Pointer(_))
    }

    fn lacks(&self, what: &str, place: &Place) -> Fault {
        let name = place.to_string();
        let name = name.trim_prefix('/');
        Fault::undecodable(match self.value(place) {
            Ok(Some(_)) => format!("{name} must be a string that is not empty, or a number"),
            _ => format!("the message has no {name}; format.{what} is \"{place}\""),
        })
    }

    /// The string or number at a place, or else the JSON there.
    #[inline]
    fn value(&self, place: &'a Place) -> Result<Option<Cow<'a, str>>, Fault> {
        let Place::Pointer(pointer) = place else { return self.text(place) };
        Ok(self.document.find(pointer)?.map(|json| json::scalar(json).unwrap_or(json.into())))
    }

    /// The string or number at a place. Bytes that are no text are spelled as keys are.
    #[inline]
    fn text(&self, place: &'a Place) -> Result<Option<Cow<'a, str>>, Fault> {
        let message = self.message;
        Ok(match place {
            Place::Pointer(pointer) => self.document.find(pointer)?.and_then(json::scalar),
            Place::Header(name) => message.header(name).map(spell),
            Place::Key => message.key.as_deref().map(spell),
            Place::Topic => Some(Cow::Borrowed(&*message.source.partition.topic)),
            Place::Offset => Some(message.position().into()),
            Place::Timestamp => Some(message.timestamp.to_string().into()),
            Place::SchemaName => self.schema_name.map(|name| Cow::Borrowed(&**name)),
            Place::Fixed(text) => Some(text.into()),
            Place::SourceAndId => Some(cloudevents::identity(self.document)?.into()),
        })
    }

    #[inline]
    fn bytes(&self, place: &'a Place) -> Result<Option<Cow<'a, [u8]>>, Fault> {
        Ok(match place {
            Place::Header(name) => self.message.header(name).map(Cow::Borrowed),
            Place::Key => self.message.key.as_deref().map(Cow::Borrowed),
            _ => self.text(place)?.map(|text| match text {
                Cow::Borrowed(text) => Cow::Borrowed(text.as_bytes()),
                Cow::Owned(text) => Cow::Owned(text.into_bytes()),
            }),
        })
    }
}

fn spell(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| Name::from_bytes(bytes).to_string().into(), Cow::Borrowed)
}

#[inline]
fn bounded(what: &str, bytes: &[u8]) -> Result<Name, Fault> {
    if bytes.len() > Name::MAX {
        let reason = format!("the event's {what} has {} bytes, and the limit is {}", bytes.len(), Name::MAX);
        return Err(Fault::new(&format!("{what}-too-long"), reason));
    }
    Ok(Name::from_bytes(bytes))
}
