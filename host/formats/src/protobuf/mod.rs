//! Protobuf, in its JSON mapping: but 64-bit integers stay numbers, zeros are written out, and decimals are strings.
//!
//! `prost-reflect` reads the bytes and writes the well-known types. The rest is written here, since its serializer has
//! maps in a random order, knows no decimals, and follows an `Any` within an `Any` until the stack overflows.

mod imports;
mod metered;
mod schema;

use std::collections::BTreeMap;

use bytes::Bytes;
use num_bigint::BigInt;
use onceward_engine::Name;
use prost_reflect::{DynamicMessage, Kind, MapKey, MessageDescriptor, ReflectMessage, SerializeOptions, Value};

use self::metered::Meter;
pub use self::schema::Protobuf;
use crate::output::{Output, Result};

/// Returns the message's name.
pub fn write(kind: &MessageDescriptor, body: Bytes, output: &mut Output) -> Result<Name> {
    let mut meter = Meter::new(output.limit);
    let message = meter.decode(kind, body)?;
    Writer { output, meter }.message(&message, 0)?;
    Ok(Name::stored(kind.name()))
}

/// How a kind of message is written.
#[derive(PartialEq)]
enum Form {
    Fields,
    Decimal,
    Any,
    /// As its one field. The library would write a NaN in it as null.
    Wrapper,
    WellKnown,
}

impl Form {
    fn of(kind: &MessageDescriptor) -> Self {
        match kind.full_name().strip_prefix("google.protobuf.") {
            Some("Any") => Self::Any,
            Some("Timestamp" | "Duration" | "FieldMask" | "Struct" | "ListValue" | "Value" | "Empty") => {
                Self::WellKnown
            }
            Some(_) if kind.parent_file().name() == "google/protobuf/wrappers.proto" => Self::Wrapper,
            None if kind.full_name() == "confluent.type.Decimal" => Self::Decimal,
            _ => Self::Fields,
        }
    }
}

struct Writer<'o> {
    output: &'o mut Output,
    meter: Meter,
}

impl Writer<'_> {
    fn message(&mut self, message: &DynamicMessage, depth: u32) -> Result {
        self.output.allows(depth)?;
        let kind = message.descriptor();
        let field = |number| message.get_field_by_number(number);
        let odd = || format!("{} lacks its usual fields", kind.full_name());
        match Form::of(&kind) {
            Form::Fields => {
                self.output.raw("{");
                self.fields(message, depth)
            }
            Form::Decimal => match (field(1).as_deref(), field(3).as_deref()) {
                (Some(Value::Bytes(unscaled)), Some(Value::I32(scale))) => {
                    self.output.decimal(&BigInt::from_signed_bytes_be(unscaled), (*scale).into())
                }
                _ => Err(odd()),
            },
            Form::Any => match (field(1).as_deref(), field(2).as_deref()) {
                (Some(Value::String(url)), Some(Value::Bytes(body))) => self.any(&kind, url, body.clone(), depth),
                _ => Err(odd()),
            },
            Form::Wrapper => {
                let only = kind.get_field(1).ok_or_else(odd)?;
                self.value(&message.get_field(&only), &only.kind(), depth)
            }
            Form::WellKnown => {
                let mut json = serde_json::Serializer::new(&mut self.output.json);
                message.serialize_with_options(&mut json, &SerializeOptions::new()).map_err(|error| error.to_string())
            }
        }
    }

    /// Ends an object that has been begun.
    fn fields(&mut self, message: &DynamicMessage, depth: u32) -> Result {
        for field in message.descriptor().fields().filter(|it| !it.supports_presence() || message.has_field(it)) {
            self.output.key(field.json_name());
            let value = self.value(&message.get_field(&field), &field.kind(), depth + 1);
            value.inspect_err(|_| self.output.failed_in(field.json_name()))?;
            self.output.raw(",");
        }
        self.output.close(b'}');
        Ok(())
    }

    fn any(&mut self, any: &MessageDescriptor, url: &str, body: Bytes, depth: u32) -> Result {
        let kind = url.rsplit_once('/').and_then(|(_, name)| any.parent_pool().get_message_by_name(name));
        let kind = kind.ok_or_else(|| format!("an Any holds {url:.200}, which the schema does not import"))?;
        let held = self.meter.decode(&kind, body)?;
        self.output.raw("{\"@type\":");
        self.output.value(url);
        self.output.raw(",");
        if Form::of(&kind) == Form::Fields {
            return self.fields(&held, depth);
        }
        self.output.key("value");
        self.message(&held, depth + 1).map(|()| self.output.raw("}"))
    }

    fn value(&mut self, value: &Value, kind: &Kind, depth: u32) -> Result {
        self.output.allows(depth)?;
        match value {
            Value::Bool(value) => self.output.value(value),
            Value::I32(number) => self.output.value(number),
            Value::I64(number) => self.output.value(number),
            Value::U32(number) => self.output.value(number),
            Value::U64(number) => self.output.value(number),
            Value::F32(number) => self.output.float(*number),
            Value::F64(number) => self.output.float(*number),
            Value::String(text) => self.output.value(text),
            Value::Bytes(bytes) => self.output.bytes(bytes),
            Value::EnumNumber(number) => match kind.as_enum().and_then(|kind| kind.get_value(*number)) {
                Some(known) => self.output.value(known.name()),
                None => self.output.value(number),
            },
            Value::Message(message) => self.message(message, depth)?,
            Value::List(elements) => {
                self.output.raw("[");
                for element in elements {
                    self.value(element, kind, depth)?;
                    self.output.raw(",");
                }
                self.output.close(b']');
            }
            // In the order of its keys. Producers write them in any order, and a retry must give the same digest.
            Value::Map(entries) => {
                let kind = kind.as_message().expect("a map has entries").map_entry_value_field().kind();
                self.output.raw("{");
                for (key, value) in BTreeMap::from_iter(entries) {
                    self.key(key);
                    self.value(value, &kind, depth)?;
                    self.output.raw(",");
                }
                self.output.close(b'}');
            }
        }
        Ok(())
    }

    fn key(&mut self, key: &MapKey) {
        match key {
            MapKey::String(text) => self.output.value(text),
            MapKey::Bool(value) => self.output.quoted(value),
            MapKey::I32(number) => self.output.quoted(number),
            MapKey::I64(number) => self.output.quoted(number),
            MapKey::U32(number) => self.output.quoted(number),
            MapKey::U64(number) => self.output.quoted(number),
        }
        self.output.raw(":");
    }
}
