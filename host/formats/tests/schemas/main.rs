//! Bodies of every shape, sound and broken, by way of a registry that is a function.

mod avro;
mod json_schema;
mod protobuf;
mod registry;

use std::{collections::BTreeMap, sync::Arc};

use onceward_engine::{Message, Partition, Schemas, Source, Unpacked};
use onceward_formats::{Catalog, Registry};
use serde_json::{Value, json};

const LIMIT: usize = 1 << 16;

fn catalog(get: impl Fn(&str) -> Result<(u16, Value), String> + Send + Sync + 'static) -> Catalog {
    let get = move |path: &[&str], _: Option<&str>| {
        get(&path.join("/")).map(|(status, body)| (status, body.to_string().into_bytes()))
    };
    Catalog { registry: Some(Registry::new("http://here", true, Box::new(get))), topics: BTreeMap::new() }
}

/// Every id is this schema, with these as its references.
fn serving(kind: &str, schema: &str, references: &[(&str, &str)]) -> Catalog {
    let named = references.iter().map(|(name, _)| json!({"name": name, "subject": name, "version": 1}));
    let main = json!({"schemaType": kind, "schema": schema, "references": Vec::from_iter(named)});
    let others = references.iter().map(|(name, text)| (format!("subjects/{name}/versions/1"), json!({"schema": text})));
    let others = BTreeMap::from_iter(others);
    catalog(move |path| Ok((200, others.get(path).unwrap_or(&main).clone())))
}

fn message(id: u32, rest: &[u8]) -> Message {
    let source = Arc::new(Source { id: 1, partition: Partition { topic: "in".into(), number: 0 } });
    let body = Some([&[0][..], &id.to_be_bytes(), rest].concat().into());
    Message { source, offset: 0, timestamp: 0, key: None, headers: Vec::new(), body }
}

fn unpack(catalog: &Catalog, rest: &[u8]) -> Unpacked {
    catalog.unpack(&message(1, rest), LIMIT).unwrap().unwrap()
}

#[track_caller]
fn text(catalog: &Catalog, rest: &[u8]) -> String {
    let unpacked = unpack(catalog, rest);
    assert_eq!(unpacked.fault, None);
    String::from_utf8(unpacked.json.into()).unwrap()
}

#[track_caller]
fn assert_fault(catalog: &Catalog, rest: &[u8], code: &str, words: &str) {
    let fault = unpack(catalog, rest).fault.expect("a fault");
    assert!(fault.code == code && fault.reason.contains(words), "{fault:?}");
}

/// The body, with a few bytes changed, added or removed.
fn damage(seed: u64, body: &[u8]) -> Vec<u8> {
    let (mut random, mut body) = (fastrand::Rng::with_seed(seed), body.to_vec());
    for _ in 0..random.usize(1..3) {
        let at = random.usize(..body.len());
        match random.u8(..4) {
            0 => body.insert(at, random.u8(..)),
            1 => _ = body.remove(at),
            _ => body[at] ^= 1 << random.u8(..8),
        }
    }
    body
}
