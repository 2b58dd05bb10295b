//! Reads events that a schema describes: Avro, Protobuf and JSON in Schema Registry framing, and JSON under its topic's
//! schema.

mod avro;
mod json_schema;
mod output;
mod protobuf;
mod registry;

use std::{collections::BTreeMap, fmt};

pub use json_schema::JsonSchema;
use onceward_engine::{Fault, Message, Schemas, Unpacked};
pub use registry::{Get, Registry};

/// All the schemas of one pipeline.
pub struct Catalog {
    pub registry: Option<Registry>,
    pub topics: BTreeMap<String, JsonSchema>,
}

impl Schemas for Catalog {
    fn unpack(&self, message: &Message, limit: usize) -> Result<Option<Unpacked>, String> {
        self.registry.as_ref().map(|registry| registry.unpack(message, limit)).transpose()
    }

    fn check(&self, topic: &str, json: &str) -> Result<(), Fault> {
        self.topics.get(topic).map_or(Ok(()), |schema| schema.check(json))
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("topics", &self.topics.keys()).finish_non_exhaustive()
    }
}
