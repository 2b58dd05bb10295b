//! An Avro schema as a plan for reading. Only what bears on the bytes is looked at: registries hold many schemas whose
//! defaults or names a strict parser would refuse.

use std::collections::HashMap;

use onceward_engine::Name;
use serde_json::{Map, Value};

use crate::wire::Label;

/// The types within it are given by their index, since a record may hold itself.
pub enum Type {
    Null,
    Boolean,
    Integer,
    Float,
    Double,
    String,
    /// With its size, if that is fixed.
    Bytes(Option<usize>),
    /// Its symbols, as JSON.
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Record(Name, Vec<(Label, usize)>),
    /// And whether it has several records, which then have to say which they are.
    Union(Vec<usize>, bool),
    Decimal {
        size: Option<usize>,
        scale: i64,
    },
    BigDecimal,
    Uuid,
    /// With its unit, in nanoseconds.
    Temporal(Temporal, i64),
}

#[derive(Clone, Copy)]
pub enum Temporal {
    Date,
    Time,
    Instant,
    Local,
}

#[derive(Default)]
pub struct Parser {
    pub types: Vec<Type>,
    names: HashMap<String, usize>,
}

impl Parser {
    /// The types that it names must have been parsed before. Returns its index.
    pub fn parse(&mut self, schema: &Value, namespace: &str) -> Result<usize, String> {
        let parsed = match schema {
            Value::String(name) => match &**name {
                "null" => Type::Null,
                "boolean" => Type::Boolean,
                "int" | "long" => Type::Integer,
                "float" => Type::Float,
                "double" => Type::Double,
                "string" => Type::String,
                "bytes" => Type::Bytes(None),
                _ => {
                    let known = self.names.get(&qualify(name, namespace)).or(self.names.get(name));
                    return known.copied().ok_or_else(|| format!("the type {name} is not defined"));
                }
            },
            Value::Array(branches) => {
                let branches = branches.iter().map(|branch| self.parse(branch, namespace));
                let branches = branches.collect::<Result<Vec<_>, _>>()?;
                let records = branches.iter().filter(|index| matches!(self.types[**index], Type::Record(..))).count();
                Type::Union(branches, records > 1)
            }
            Value::Object(object) => {
                let kind = member(object, "type")?;
                match kind.as_str() {
                    Some("record" | "error" | "enum" | "fixed") => return self.named(object, namespace),
                    Some("array") => Type::Array(self.parse(member(object, "items")?, namespace)?),
                    Some("map") => Type::Map(self.parse(member(object, "values")?, namespace)?),
                    base => match base.and_then(|base| logical(object, base, None)) {
                        Some(logical) => logical,
                        None => return self.parse(kind, namespace),
                    },
                }
            }
            other => return Err(format!("{other} is not a type")),
        };
        self.types.push(parsed);
        Ok(self.types.len() - 1)
    }

    fn named(&mut self, object: &Map<String, Value>, namespace: &str) -> Result<usize, String> {
        let namespace = object.get("namespace").and_then(Value::as_str).unwrap_or(namespace);
        let full_name = qualify(name(object)?, namespace);
        let (namespace, short_name) = full_name.rsplit_once('.').unwrap_or(("", &full_name));
        let (index, short_name) = (self.types.len(), Name::stored(short_name));
        let list = |key| member(object, key)?.as_array().ok_or_else(|| format!("the {key} of {full_name} are no list"));
        self.types.push(Type::Record(short_name.clone(), Vec::new()));
        self.names.insert(full_name.clone(), index);

        self.types[index] = if object["type"] == "enum" {
            Type::Enum(list("symbols")?.iter().map(Value::to_string).collect())
        } else if object["type"] == "fixed" {
            let size = member(object, "size")?.as_u64().ok_or_else(|| format!("the size of {full_name} is no number"));
            let size = Some(size? as usize);
            logical(object, "fixed", size).unwrap_or(Type::Bytes(size))
        } else {
            let fields = list("fields")?.iter().map(|field| {
                let field = field.as_object().ok_or_else(|| format!("a field of {full_name} is no object"))?;
                Ok((Label::new(name(field)?), self.parse(member(field, "type")?, namespace)?))
            });
            Type::Record(short_name, fields.collect::<Result<_, String>>()?)
        };
        Ok(index)
    }
}

/// One that is unknown, or on the wrong type, is ignored, as the specification says.
fn logical(object: &Map<String, Value>, base: &str, size: Option<usize>) -> Option<Type> {
    let logical = object.get("logicalType")?.as_str()?;
    Some(match (logical, base) {
        ("decimal", "bytes" | "fixed") => {
            Type::Decimal { size, scale: object.get("scale").map_or(Some(0), Value::as_i64)? }
        }
        ("big-decimal", "bytes") => Type::BigDecimal,
        ("uuid", "fixed") if size == Some(16) => Type::Uuid,
        ("date", "int") => Type::Temporal(Temporal::Date, 86_400_000_000_000),
        (_, "int" | "long") => {
            let (kind, unit) = logical.rsplit_once('-')?;
            let kinds =
                [("time", Temporal::Time), ("timestamp", Temporal::Instant), ("local-timestamp", Temporal::Local)];
            let units = [("millis", 1_000_000), ("micros", 1_000), ("nanos", 1)];
            Type::Temporal(kinds.iter().find(|it| it.0 == kind)?.1, units.iter().find(|it| it.0 == unit)?.1)
        }
        _ => return None,
    })
}

fn member<'a>(object: &'a Map<String, Value>, key: &str) -> Result<&'a Value, String> {
    object.get(key).ok_or_else(|| format!("a type or a field has no {key}"))
}

fn name(object: &Map<String, Value>) -> Result<&str, String> {
    member(object, "name")?.as_str().ok_or_else(|| "a name is not a string".into())
}

fn qualify(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.into() } else { format!("{namespace}.{name}") }
}
