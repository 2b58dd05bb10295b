//! Avro, as JSON. `apache-avro` reads the bytes, and each value is written out as it comes, so a body that claims a
//! billion elements costs no more than its limit of JSON.

mod schema;

use std::{cell::Cell, fmt, sync::Arc};

use apache_avro::{
    Schema,
    error::Details,
    schema::{RecordSchema, ResolvedSchema, UuidSchema},
    serde::{bigdecimal, bytes},
};
use jiff::{Timestamp, tz::Offset};
use num_bigint::BigInt;
use onceward_engine::Name;
use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor,
};

pub use self::schema::Avro;
use crate::output::{Output, Result, uuid};

thread_local! {
    /// What [`Body`] works with. The library's reader takes a type and no seed, so this cannot be passed to it.
    static JOB: Cell<Option<(Arc<Avro>, Output)>> = const { Cell::new(None) };
}

impl Avro {
    /// Returns the record's name. A topic of several event types has a union of them.
    pub fn write(self: &Arc<Self>, mut body: &[u8], output: Output) -> (Result<Option<Name>>, Output) {
        JOB.set(Some((self.clone(), output)));
        let name = match self.borrow_reader().read_deser(&mut body).map_err(apache_avro::Error::into_details) {
            Ok(Body(name)) if body.is_empty() => Ok(name),
            Ok(_) => Err(format!("{} bytes are left over", body.len())),
            Err(Details::ReadBytes(_) | Details::ReadVariableIntegerBytes(_)) => Err("it ends too soon".into()),
            Err(Details::DeserializeValue(why)) => Err(why),
            Err(other) => Err(other.to_string()),
        };
        (name, JOB.take().expect("it is always put back").1)
    }
}

/// A body that has been written out, and its record's name.
struct Body(Option<Name>);

impl<'de> Deserialize<'de> for Body {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Read<Self, D::Error> {
        let (avro, mut output) = JOB.take().expect("it is set before each body");
        let (named, schema) = (avro.borrow_named(), *avro.borrow_root());
        let record = Writer { named, schema, output: &mut output, depth: 0, is_tagged: false }.deserialize(from);
        let name = record.map(|record| Self(record.map(|record| Name::stored(record.name.name()))));
        JOB.set(Some((avro, output)));
        name
    }
}

type Read<T, E> = std::result::Result<T, E>;

/// Writes one value, and gives its schema if it is a record. Serde alone would not tell a time from a number.
struct Writer<'s, 'o> {
    named: &'s ResolvedSchema<'s>,
    schema: &'s Schema,
    output: &'o mut Output,
    depth: u32,
    /// Whether it is one of several records in a union, and so has to say which.
    is_tagged: bool,
}

impl<'s> Writer<'s, '_> {
    fn inner(&mut self, schema: &'s Schema) -> Writer<'s, '_> {
        Writer { named: self.named, schema, output: self.output, depth: self.depth + 1, is_tagged: false }
    }

    fn resolve(&self, schema: &'s Schema) -> &'s Schema {
        if let Schema::Ref { name } = schema { self.named.get_names().get(name).unwrap_or(&schema) } else { schema }
    }
}

impl<'de, 's> DeserializeSeed<'de> for Writer<'s, '_> {
    type Value = Option<&'s RecordSchema>;

    fn deserialize<D: Deserializer<'de>>(mut self, from: D) -> Read<Self::Value, D::Error> {
        self.output.allows(self.depth).map_err(Error::custom)?;
        self.schema = self.resolve(self.schema);
        let output = &mut *self.output;
        match self.schema {
            Schema::Array(_) => return from.deserialize_seq(self),
            Schema::Map(_) | Schema::Record(_) => return from.deserialize_map(self),
            Schema::Enum(_) | Schema::Union(_) => return from.deserialize_enum("", &[], self),
            Schema::Ref { name } => return Err(Error::custom(format_args!("the type {name} is not defined"))),
            Schema::Null => output.raw("null"),
            Schema::Boolean => output.value(bool::deserialize(from)?),
            Schema::Int => output.value(i32::deserialize(from)?),
            Schema::Long => output.value(i64::deserialize(from)?),
            Schema::Float => output.float(f32::deserialize(from)?),
            Schema::Double => output.float(f64::deserialize(from)?),
            Schema::String | Schema::Uuid(UuidSchema::String) => output.value(String::deserialize(from)?),
            Schema::Bytes | Schema::Fixed(_) | Schema::Duration(_) | Schema::Uuid(UuidSchema::Bytes) => {
                output.bytes(&bytes::deserialize(from)?);
            }
            Schema::Uuid(UuidSchema::Fixed(_)) => {
                output.quoted(uuid(&bytes::deserialize(from)?.try_into().expect("the parser has checked its size")));
            }
            Schema::Decimal(decimal) => {
                let number = BigInt::from_signed_bytes_be(&bytes::deserialize(from)?);
                output.decimal(&number, decimal.scale.try_into().unwrap_or(i64::MAX)).map_err(Error::custom)?;
            }
            Schema::BigDecimal => {
                let (number, scale) = bigdecimal::deserialize(from)?.into_bigint_and_exponent();
                output.decimal(&number, scale).map_err(Error::custom)?;
            }
            Schema::Date => time(output, i32::deserialize(from)?.into(), DAY, |at| local(at).date()),
            Schema::TimeMillis => time(output, i32::deserialize(from)?.into(), MILLI, |at| local(at).time()),
            Schema::TimeMicros => time(output, i64::deserialize(from)?, MICRO, |at| local(at).time()),
            Schema::TimestampMillis => time(output, i64::deserialize(from)?, MILLI, |at| at),
            Schema::TimestampMicros => time(output, i64::deserialize(from)?, MICRO, |at| at),
            Schema::TimestampNanos => time(output, i64::deserialize(from)?, 1, |at| at),
            Schema::LocalTimestampMillis => time(output, i64::deserialize(from)?, MILLI, local),
            Schema::LocalTimestampMicros => time(output, i64::deserialize(from)?, MICRO, local),
            Schema::LocalTimestampNanos => time(output, i64::deserialize(from)?, 1, local),
        }
        Ok(None)
    }
}

impl<'de, 's> Visitor<'de> for Writer<'s, '_> {
    type Value = Option<&'s RecordSchema>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("what the schema has")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Read<Self::Value, A::Error> {
        let Schema::Array(array) = self.schema else { unreachable!("only an array is read as a sequence") };
        self.output.raw("[");
        while elements.next_element_seed(self.inner(&array.items))?.is_some() {
            self.output.raw(",");
        }
        self.output.close(b']');
        Ok(None)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Read<Self::Value, A::Error> {
        self.output.raw("{");
        let record = match self.schema {
            Schema::Record(record) => {
                if self.is_tagged {
                    self.output.key("@type");
                    self.output.value(record.name.name());
                    self.output.raw(",");
                }
                for field in &record.fields {
                    members.next_key_seed(Identifier(self.output))?;
                    self.output.raw(":");
                    let value = members.next_value_seed(self.inner(&field.schema));
                    value.inspect_err(|_| self.output.failed_in(&field.name))?;
                    self.output.raw(",");
                }
                Some(record)
            }
            // In the order of its keys. Producers write them in any order, and a retry must give the same digest.
            Schema::Map(map) => {
                let (start, mut entries) = (self.output.json.len(), Vec::new());
                while let Some(key) = members.next_key::<String>()? {
                    let from = self.output.json.len() - start;
                    self.output.key(&key);
                    members.next_value_seed(self.inner(&map.types))?;
                    self.output.raw(",");
                    entries.push((key, from..self.output.json.len() - start));
                }
                entries.sort_by(|a, b| a.0.cmp(&b.0));
                let written = self.output.json.split_off(start);
                entries.into_iter().for_each(|(_, entry)| self.output.json.extend_from_slice(&written[entry]));
                None
            }
            _ => unreachable!("only a record or a map is read as a map"),
        };
        self.output.close(b'}');
        Ok(record)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, choice: A) -> Read<Self::Value, A::Error> {
        let (index, value) = choice.variant_seed(Identifier(self.output))?;
        let (Schema::Union(union), Some(index)) = (self.schema, index) else {
            return value.unit_variant().map(|()| None);
        };
        let schema = self.resolve(&union.variants()[index]);
        let is_record = |schema: &&'s Schema| matches!(self.resolve(schema), Schema::Record(_));
        let is_tagged =
            self.depth > 0 && is_record(&schema) && union.variants().iter().filter(is_record).nth(1).is_some();
        value.newtype_variant_seed(Writer { schema, is_tagged, ..self })
    }
}

/// A field's name or an enum's symbol, which it writes, or the index of a union's branch, which it gives.
struct Identifier<'o>(&'o mut Output);

impl<'de> DeserializeSeed<'de> for Identifier<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Read<Self::Value, D::Error> {
        from.deserialize_identifier(self)
    }
}

impl Visitor<'_> for Identifier<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a name or an index")
    }

    fn visit_str<E>(self, name: &str) -> Read<Self::Value, E> {
        self.0.value(name);
        Ok(None)
    }

    fn visit_u64<E>(self, index: u64) -> Read<Self::Value, E> {
        Ok(Some(index as usize))
    }
}

const MICRO: i128 = 1000;
const MILLI: i128 = 1000 * MICRO;
const DAY: i128 = 86_400_000 * MILLI;

/// `unit` is in nanoseconds.
fn time<T: fmt::Display>(output: &mut Output, count: i64, unit: i128, form: impl Fn(Timestamp) -> T) {
    match Timestamp::from_nanosecond(i128::from(count) * unit) {
        Ok(at) => output.quoted(form(at)),
        // Some write the largest number for "never", which no calendar has.
        Err(_) => output.value(count),
    }
}

fn local(at: Timestamp) -> jiff::civil::DateTime {
    Offset::UTC.to_datetime(at)
}
