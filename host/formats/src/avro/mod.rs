//! Avro's binary encoding, to JSON.

mod schema;

use jiff::tz::Offset;
use onceward_engine::Name;

use self::schema::{Parser, Temporal, Type};
use crate::{
    registry::Sources,
    wire::{Input, Label, Misfit, Output, Result, instant, uuid},
};

pub struct Avro {
    types: Vec<Type>,
    root: usize,
}

impl Avro {
    pub fn compile(sources: &Sources) -> std::result::Result<Self, String> {
        let (mut parser, mut root) = (Parser::default(), 0);
        for text in sources.references.iter().map(|(_, text)| text).chain([&sources.main]) {
            root = parser.parse(&serde_json::from_str(text).map_err(|error| error.to_string())?, "")?;
        }
        Ok(Self { types: parser.types, root })
    }

    /// Returns the record's name. A topic of several event types has a union of them.
    pub fn write(&self, mut input: Input, output: &mut Output) -> Result<Option<Name>> {
        let root = match &self.types[self.root] {
            Type::Union(branches, _) => *choose(branches, &mut input)?,
            _ => self.root,
        };
        self.value(root, &mut input, output, 0)?;
        if !input.0.is_empty() {
            return Err(Misfit::new(format_args!("{} bytes are left over", input.0.len())));
        }
        Ok(if let Type::Record(name, _) = &self.types[root] { Some(name.clone()) } else { None })
    }

    fn value(&self, index: usize, input: &mut Input, output: &mut Output, depth: u32) -> Result {
        output.allows(depth)?;
        match &self.types[index] {
            Type::Null => output.raw("null"),
            Type::Boolean => match input.array()? {
                [byte @ (0 | 1)] => output.value(byte == 1),
                _ => return Err(Misfit::new("a boolean is neither 0 nor 1")),
            },
            Type::Integer => output.value(input.signed()?),
            Type::Float => output.float(f32::from_le_bytes(input.array()?)),
            Type::Double => output.float(f64::from_le_bytes(input.array()?)),
            Type::String => output.string(bytes(input, None)?)?,
            Type::Bytes(size) => output.bytes(bytes(input, *size)?),
            Type::Enum(symbols) => output.raw(choose(symbols, input)?),
            Type::Array(items) => {
                output.raw("[");
                blocks(input, output, |input, output| self.value(*items, input, output, depth + 1))?;
                output.close(b']');
            }
            Type::Map(values) => {
                output.raw("{");
                blocks(input, output, |input, output| {
                    output.string(bytes(input, None)?)?;
                    output.raw(":");
                    self.value(*values, input, output, depth + 1)
                })?;
                output.close(b'}');
            }
            Type::Record(_, fields) => {
                output.raw("{");
                self.fields(fields, input, output, depth)?;
            }
            Type::Union(branches, is_tagged) => {
                let branch = *choose(branches, input)?;
                match &self.types[branch] {
                    Type::Record(name, fields) if *is_tagged => {
                        output.raw("{\"@type\":");
                        output.value(name);
                        output.raw(",");
                        self.fields(fields, input, output, depth)?;
                    }
                    _ => self.value(branch, input, output, depth)?,
                }
            }
            Type::Decimal { size, scale } => output.decimal(bytes(input, *size)?, *scale)?,
            Type::BigDecimal => {
                let mut inner = Input(bytes(input, None)?);
                output.decimal(bytes(&mut inner, None)?, inner.signed()?)?;
            }
            Type::Uuid => output.quoted(uuid(&input.array()?)),
            Type::Temporal(kind, unit) => temporal(*kind, *unit, input.signed()?, output),
        }
        Ok(())
    }

    fn fields(&self, fields: &[(Label, usize)], input: &mut Input, output: &mut Output, depth: u32) -> Result {
        for (label, index) in fields {
            output.raw(&label.json);
            self.value(*index, input, output, depth + 1).map_err(|misfit| misfit.within(&label.name))?;
            output.raw(",");
        }
        output.close(b'}');
        Ok(())
    }
}

fn temporal(kind: Temporal, unit: i64, count: i64, output: &mut Output) {
    // Some write the largest number for "never", which no calendar has.
    let Some(at) = instant(i128::from(count) * i128::from(unit)) else { return output.value(count) };
    match kind {
        Temporal::Instant => output.quoted(at),
        Temporal::Local => output.quoted(Offset::UTC.to_datetime(at)),
        Temporal::Date => output.quoted(Offset::UTC.to_datetime(at).date()),
        Temporal::Time => output.quoted(Offset::UTC.to_datetime(at).time()),
    }
}

fn bytes<'a>(input: &mut Input<'a>, size: Option<usize>) -> Result<&'a [u8]> {
    let size = match size {
        Some(size) => size,
        None => input.signed()?.try_into().map_err(|_| Misfit::new("a length is negative"))?,
    };
    input.take(size)
}

fn choose<'a, T>(choices: &'a [T], input: &mut Input) -> Result<&'a T> {
    let index = input.signed()?;
    let choice = usize::try_from(index).ok().and_then(|index| choices.get(index));
    choice.ok_or_else(|| Misfit::new(format_args!("an enum or a union has no choice {index}")))
}

fn blocks(input: &mut Input, output: &mut Output, element: impl Fn(&mut Input, &mut Output) -> Result) -> Result {
    loop {
        let count = input.signed()?;
        match count {
            0 => return Ok(()),
            // The block's size in bytes follows.
            ..0 => _ = input.signed()?,
            _ => {}
        }
        for _ in 0..count.unsigned_abs() {
            element(input, output)?;
            output.raw(",");
        }
    }
}
