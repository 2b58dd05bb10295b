//! Protobuf's binary encoding, to its JSON mapping: but 64-bit integers stay numbers, and zeros are written out.

mod imports;
mod schema;

use std::collections::BTreeMap;

use onceward_engine::Name;
use prost_reflect::{DynamicMessage, Kind, MessageDescriptor, SerializeOptions};

pub use self::schema::compile;
use self::schema::{Count, Field, Form, Message, Type};
use crate::wire::{Input, Misfit, Output, Result, instant, unzigzag};

pub struct Protobuf {
    messages: Vec<Message>,
    /// Those at the top of the schema's own file.
    roots: Vec<usize>,
}

/// A value as the wire has it.
#[derive(Clone, Copy)]
enum Wire<'a> {
    Varint(u64),
    Fixed64([u8; 8]),
    Fixed32([u8; 4]),
    Bytes(&'a [u8]),
}

/// The values of one message, each with the index of its field.
type Values<'a> = Vec<(usize, Wire<'a>)>;

impl Protobuf {
    /// Reads the end of a frame, which says which of the file's messages the body is.
    pub fn choose(&self, frame: &mut Input) -> Result<usize> {
        let steps = frame.signed()?;
        let (mut choices, mut chosen) = (&self.roots, self.roots.first().filter(|_| steps == 0));
        for _ in 0..steps {
            chosen = usize::try_from(frame.signed()?).ok().and_then(|index| choices.get(index));
            let Some(index) = chosen else { break };
            choices = &self.messages[*index].nested;
        }
        chosen.copied().ok_or_else(|| Misfit::new("its frame names a message that the schema does not have"))
    }

    /// Returns the message's name.
    pub fn write(&self, message: usize, input: Input, output: &mut Output) -> Result<Option<Name>> {
        self.message(message, input.0, output, 0)?;
        Ok(Some(self.messages[message].name.clone()))
    }

    fn message(&self, index: usize, bytes: &[u8], output: &mut Output, depth: u32) -> Result {
        match &self.messages[index].form {
            Form::Fields(fields) => self.fields(fields, bytes, output, depth)?,
            Form::Timestamp(descriptor) => {
                let [seconds, nanos] = numbered(bytes)?.map(integer);
                match instant(i128::from(seconds?) * 1_000_000_000 + i128::from(nanos?)) {
                    Some(at) => output.quoted(at),
                    // The last day of the year 9999 often stands for "never", and lies just past what jiff has.
                    None => reflect(descriptor.clone(), bytes, output)?,
                }
            }
            Form::Decimal => match numbered(bytes)? {
                [Some(Wire::Bytes(unscaled)), _, scale] => output.decimal(unscaled, integer(scale)?)?,
                [None, _, scale] => output.decimal(&[], integer(scale)?)?,
                _ => return Err(mismatch()),
            },
            Form::Reflected(descriptor) => reflect(descriptor.clone(), bytes, output)?,
        }
        Ok(())
    }

    fn fields(&self, fields: &[Field], bytes: &[u8], output: &mut Output, depth: u32) -> Result {
        let values = values(fields, bytes)?;
        let mut rest = &values[..];
        output.raw("{");
        for (index, field) in fields.iter().enumerate() {
            let given;
            (given, rest) = rest.split_at(rest.iter().take_while(|value| value.0 == index).count());
            if !given.is_empty() || field.count != Count::Optional {
                output.raw(&field.label.json);
                self.field(field, given, output, depth + 1).map_err(|misfit| misfit.within(&field.label.name))?;
                output.raw(",");
            }
        }
        output.close(b'}');
        Ok(())
    }

    fn field(&self, field: &Field, given: &[(usize, Wire)], output: &mut Output, depth: u32) -> Result {
        match (field.count, &field.kind) {
            (Count::Map, Type::Message(entry)) => self.map(*entry, given, output, depth),
            (Count::List, kind) => {
                output.raw("[");
                let mut element = |wire| self.value(kind, Some(wire), output, depth).map(|()| output.raw(","));
                for (_, wire) in given {
                    match (wire, wire_type(kind)) {
                        (Wire::Bytes(packed), packing @ (0 | 1 | 5)) => {
                            let mut packed = Input(packed);
                            while !packed.0.is_empty() {
                                element(read(&mut packed, packing)?)?;
                            }
                        }
                        _ => element(*wire)?,
                    }
                }
                output.close(b']');
                Ok(())
            }
            // A message that comes in parts is the merge of them, which is what their bytes say when joined.
            (_, Type::Message(_)) if given.len() > 1 => {
                let parts = given.iter().map(|(_, wire)| delimited(*wire)).collect::<Result<Vec<_>>>()?;
                self.value(&field.kind, Some(Wire::Bytes(&parts.concat())), output, depth)
            }
            (_, kind) => self.value(kind, given.last().map(|value| value.1), output, depth),
        }
    }

    /// In the order of its keys. Producers write them in any order, and a retry must give the same digest.
    fn map(&self, entry: usize, given: &[(usize, Wire)], output: &mut Output, depth: u32) -> Result {
        let Form::Fields(fields) = &self.messages[entry].form else { return Err(mismatch()) };
        let [key_field, value_field] = &fields[..] else { return Err(mismatch()) };
        let mut entries = BTreeMap::new();
        for (_, wire) in given {
            let ([key, value], start) = (numbered(delimited(*wire)?)?, output.json.len());
            self.value(&key_field.kind, key, output, depth)?;
            entries.insert(output.json.split_off(start), value);
        }
        output.raw("{");
        for (key, value) in entries {
            let quote: &[u8] = if key.starts_with(b"\"") { b"" } else { b"\"" };
            output.json.extend([quote, &key, quote, b":"].into_iter().flatten());
            self.value(&value_field.kind, value, output, depth)?;
            output.raw(",");
        }
        output.close(b'}');
        Ok(())
    }

    /// With none on the wire, it writes the type's zero.
    fn value(&self, kind: &Type, wire: Option<Wire>, output: &mut Output, depth: u32) -> Result {
        output.allows(depth)?;
        let wire = wire.map_or_else(|| read(&mut Input(&[0; 8]), wire_type(kind)), Ok)?;
        match (kind, wire) {
            (Type::Message(index), Wire::Bytes(bytes)) => self.message(*index, bytes, output, depth)?,
            (Type::Enum(values), Wire::Varint(number)) => match values.iter().find(|it| it.0 == number as i32) {
                Some((_, name)) => output.raw(name),
                None => output.value(number as i32),
            },
            (Type::Scalar(kind), wire) => match (kind, wire) {
                (Kind::String, Wire::Bytes(bytes)) => output.string(bytes)?,
                (Kind::Bytes, Wire::Bytes(bytes)) => output.bytes(bytes),
                (Kind::Bool, Wire::Varint(number)) => output.value(number != 0),
                (Kind::Int32, Wire::Varint(number)) => output.value(number as i32),
                (Kind::Int64, Wire::Varint(number)) => output.value(number as i64),
                (Kind::Uint32, Wire::Varint(number)) => output.value(number as u32),
                (Kind::Uint64, Wire::Varint(number)) => output.value(number),
                (Kind::Sint32, Wire::Varint(number)) => output.value(unzigzag((number as u32).into())),
                (Kind::Sint64, Wire::Varint(number)) => output.value(unzigzag(number)),
                (Kind::Fixed32, Wire::Fixed32(bytes)) => output.value(u32::from_le_bytes(bytes)),
                (Kind::Sfixed32, Wire::Fixed32(bytes)) => output.value(i32::from_le_bytes(bytes)),
                (Kind::Float, Wire::Fixed32(bytes)) => output.float(f32::from_le_bytes(bytes)),
                (Kind::Fixed64, Wire::Fixed64(bytes)) => output.value(u64::from_le_bytes(bytes)),
                (Kind::Sfixed64, Wire::Fixed64(bytes)) => output.value(i64::from_le_bytes(bytes)),
                (Kind::Double, Wire::Fixed64(bytes)) => output.float(f64::from_le_bytes(bytes)),
                _ => return Err(mismatch()),
            },
            _ => return Err(mismatch()),
        }
        Ok(())
    }
}

/// In the order of the fields. Those that the schema lacks are left out, and so is what a `oneof` later replaced.
fn values<'a>(fields: &[Field], bytes: &'a [u8]) -> Result<Values<'a>> {
    let (mut input, mut values) = (Input(bytes), Values::with_capacity(fields.len().min(bytes.len())));
    // For each `oneof`, the field that it has, and since which value.
    let mut oneofs = BTreeMap::new();
    while !input.0.is_empty() {
        let (number, wire) = tagged(&mut input)?;
        let Ok(index) = fields.binary_search_by_key(&number, |field| field.number.into()) else { continue };
        if let Some(oneof) = fields[index].oneof.filter(|it| oneofs.get(it).is_none_or(|(held, _)| *held != index)) {
            oneofs.insert(oneof, (index, values.len()));
        }
        values.push((index, wire));
    }
    if !oneofs.is_empty() {
        let mut places = 0..;
        values.retain(|(index, _)| places.next() >= fields[*index].oneof.map(|oneof| oneofs[&oneof].1));
    }
    values.sort_by_key(|value| value.0);
    Ok(values)
}

/// The last values of the fields that are numbered 1 to N.
fn numbered<const N: usize>(bytes: &[u8]) -> Result<[Option<Wire<'_>>; N]> {
    let (mut input, mut values) = (Input(bytes), [None; N]);
    while !input.0.is_empty() {
        let (number, wire) = tagged(&mut input)?;
        values.get_mut(number as usize - 1).into_iter().for_each(|value| *value = Some(wire));
    }
    Ok(values)
}

fn tagged<'a>(input: &mut Input<'a>) -> Result<(u64, Wire<'a>)> {
    match input.varint()? {
        ..8 => Err(Misfit::new("a field has the number 0")),
        tag => Ok((tag >> 3, read(input, tag & 7)?)),
    }
}

fn read<'a>(input: &mut Input<'a>, wire_type: u64) -> Result<Wire<'a>> {
    match wire_type {
        0 => input.varint().map(Wire::Varint),
        1 => input.array().map(Wire::Fixed64),
        2 => input.varint().and_then(|length| input.take(length as usize)).map(Wire::Bytes),
        5 => input.array().map(Wire::Fixed32),
        _ => Err(mismatch()),
    }
}

fn wire_type(kind: &Type) -> u64 {
    match kind {
        Type::Scalar(Kind::Fixed64 | Kind::Sfixed64 | Kind::Double) => 1,
        Type::Scalar(Kind::String | Kind::Bytes) | Type::Message(_) => 2,
        Type::Scalar(Kind::Fixed32 | Kind::Sfixed32 | Kind::Float) => 5,
        _ => 0,
    }
}

fn integer(wire: Option<Wire>) -> Result<i64> {
    if let Wire::Varint(number) = wire.unwrap_or(Wire::Varint(0)) { Ok(number as i64) } else { Err(mismatch()) }
}

fn delimited(wire: Wire<'_>) -> Result<&[u8]> {
    if let Wire::Bytes(bytes) = wire { Ok(bytes) } else { Err(mismatch()) }
}

fn mismatch() -> Misfit {
    Misfit::new("a field has another type on the wire")
}

/// By way of a tree, which sorts what the library keeps in hash maps.
fn reflect(descriptor: MessageDescriptor, bytes: &[u8], output: &mut Output) -> Result {
    let message = DynamicMessage::decode(descriptor, bytes).map_err(Misfit::new)?;
    let options = SerializeOptions::new().stringify_64_bit_integers(false).skip_default_fields(false);
    output.value(message.serialize_with_options(serde_json::value::Serializer, &options).map_err(Misfit::new)?);
    Ok(())
}
