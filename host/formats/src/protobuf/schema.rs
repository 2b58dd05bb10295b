//! A `.proto` file and its imports as a plan for reading.

use std::collections::HashMap;

use onceward_engine::Name;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::{Protobuf, imports};
use crate::{registry::Sources, wire::Label};

const MAIN: &str = "(the schema)";

pub struct Message {
    pub name: Name,
    pub form: Form,
    /// The messages that are declared in it.
    pub nested: Vec<usize>,
}

pub enum Form {
    /// In the order of their numbers.
    Fields(Vec<Field>),
    Timestamp(MessageDescriptor),
    Decimal,
    /// A rare one with rules of its own, which is left to the library.
    Reflected(MessageDescriptor),
}

pub struct Field {
    pub number: u32,
    pub label: Label,
    pub kind: Type,
    pub count: Count,
    /// Which of its message's `oneof`s it is in, if that has other fields.
    pub oneof: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Count {
    /// If it is not on the wire, it has its type's zero.
    One,
    Optional,
    List,
    Map,
}

pub enum Type {
    Scalar(Kind),
    /// Its values by number, as JSON.
    Enum(Vec<(i32, String)>),
    Message(usize),
}

struct Files(HashMap<String, String>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        GoogleFileResolver::new().open_file(name).or_else(|missing| {
            File::from_source(name, &self.0.get(name).cloned().or_else(|| imports::source(name)).ok_or(missing)?)
        })
    }
}

pub fn compile(sources: &Sources) -> Result<Protobuf, String> {
    let files = sources.references.iter().cloned().chain([(MAIN.into(), sources.main.clone())]);
    let mut compiler = protox::Compiler::with_file_resolver(Files(files.collect()));
    let pool = compiler.open_file(MAIN).map_err(|error| error.to_string())?.descriptor_pool();

    let indexes: HashMap<_, _> = pool.all_messages().map(|message| message.full_name().to_owned()).zip(0..).collect();
    let index = |message: MessageDescriptor| indexes[message.full_name()];
    // A frame counts the messages that the registry's text declares. The entry of a `map<…>` is not one of them.
    let declares_entries = sources.main.contains("map_entry");
    let messages = pool.all_messages().map(|message| Message {
        name: Name::stored(message.name()),
        nested: message.child_messages().filter(|it| declares_entries || !it.is_map_entry()).map(index).collect(),
        form: match message.full_name() {
            "google.protobuf.Timestamp" => Form::Timestamp(message),
            "confluent.type.Decimal" => Form::Decimal,
            name if name.starts_with("google.protobuf.") || message.fields().any(|field| field.is_group()) => {
                Form::Reflected(message)
            }
            _ => {
                let mut fields: Vec<_> = message.fields().map(|it| field(&it, &index)).collect();
                fields.sort_by_key(|field| field.number);
                Form::Fields(fields)
            }
        },
    });
    let main = pool.get_file_by_name(MAIN).expect("it has been compiled");
    Ok(Protobuf { messages: messages.collect(), roots: main.messages().map(index).collect() })
}

fn field(field: &FieldDescriptor, index: &dyn Fn(MessageDescriptor) -> usize) -> Field {
    let (message, oneof) = (field.parent_message(), field.containing_oneof().filter(|it| it.fields().len() > 1));
    Field {
        number: field.number(),
        label: Label::new(field.json_name()),
        kind: match field.kind() {
            Kind::Message(message) => Type::Message(index(message)),
            Kind::Enum(it) => Type::Enum(it.values().map(|it| (it.number(), format!("\"{}\"", it.name()))).collect()),
            scalar => Type::Scalar(scalar),
        },
        count: match field {
            _ if field.is_map() => Count::Map,
            _ if field.is_list() => Count::List,
            _ if field.supports_presence() => Count::Optional,
            _ => Count::One,
        },
        oneof: oneof.and_then(|oneof| message.oneofs().position(|other| other == oneof)),
    }
}
