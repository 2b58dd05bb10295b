//! How the engine's values lie in columns.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use onceward_engine::{Decoder, Header, Item, Key, Life, Message, Name, Partition, Source, State};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use crate::{Error, Result};

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our own types have only string keys")
}

pub(crate) fn parse<T: DeserializeOwned>(json: Option<String>) -> Result<Option<T>> {
    Ok(json.as_deref().map(serde_json::from_str).transpose()?)
}

pub(crate) fn sha256(text: &str) -> [u8; 32] {
    Sha256::digest(text).into()
}

/// Each part follows its length in four bytes. A null has the length -1.
pub(crate) fn pack<'a>(parts: impl IntoIterator<Item = Option<&'a [u8]>>, packed: &mut Vec<u8>) {
    for part in parts {
        packed.put_i32(part.map_or(-1, |part| part.len() as i32));
        packed.extend_from_slice(part.unwrap_or_default());
    }
}

pub(crate) fn unpack(mut packed: Bytes) -> impl Iterator<Item = Option<Bytes>> {
    std::iter::from_fn(move || match usize::try_from(packed.try_get_i32().ok()?) {
        Ok(length) => (length <= packed.len()).then(|| Some(packed.split_to(length))),
        Err(_) => Some(None),
    })
}

pub(crate) fn pack_headers(headers: &[Header]) -> Option<Vec<u8>> {
    let mut packed = Vec::new();
    pack(headers.iter().flat_map(|header| [Some(&*header.name), header.value.as_deref()]), &mut packed);
    Some(packed).filter(|packed| !packed.is_empty())
}

pub(crate) fn unpack_headers(packed: Option<Bytes>) -> Vec<Header> {
    let mut parts = unpack(packed.unwrap_or_default()).map(|part| part.map(Vec::from));
    std::iter::from_fn(|| Some(Header { name: parts.next()??, value: parts.next()? })).collect()
}

pub(crate) fn source(id: i64, topic: String, number: i64) -> Arc<Source> {
    Arc::new(Source { id, partition: Partition { topic: topic.into(), number: number as i32 } })
}

/// Selects a [`KeyRow`] from `onceward_keys k`.
pub(crate) const KEY: &str = "k.key, k.version, k.state, k.state_version, k.changes, k.timers, k.inbox_start, \
                              k.inbox_end, k.wake_wall, k.wake_caught_up";

pub(crate) type KeyRow =
    (String, i64, Option<String>, Option<i64>, i64, Option<String>, i64, i64, Option<i64>, Option<i64>);

pub(crate) fn key(row: KeyRow) -> Result<(Name, Key)> {
    let (name, version, state, state_version, changes, timers, start, end, wall, caught_up) = row;
    let key = Key {
        version: Some(version),
        state: state.zip(state_version).map(|(json, version)| State { version: version as u32, json: json.into() }),
        changes,
        timers: parse(timers)?.unwrap_or_default(),
        inbox: start..end,
        wakes: [wall, caught_up],
    };
    Ok((Name::stored(&name), key))
}

/// Selects an [`ItemRow`] from `onceward_items i` and `onceward_sources s`, after two columns of the query's own.
pub(crate) const ITEM: &str = "i.key, i.seq, i.life, s.id, s.topic, s.kafka_partition, \
                               i.kafka_offset, i.kafka_time, i.kafka_key, i.headers, i.body";

type Blob = Option<Vec<u8>>;
pub(crate) type ItemRow = (i64, String, String, i64, String, i64, String, i64, i64, i64, Blob, Blob, Blob);

/// The message is decoded afresh, so a replay sees it as today's config reads it. That may wait for a schema, so a
/// lane gives its connection back first.
pub(crate) fn item(row: ItemRow, decoder: &Decoder) -> Result<Item> {
    corrected_item(row, None, decoder)
}

/// An item's key, its place in the key's order, its life as stored, and its message.
pub(crate) fn parts(row: ItemRow) -> (String, i64, String, Message) {
    let (_, _, key, seq, life, id, topic, number, offset, timestamp, kafka_key, headers, body) = row;
    let message = Message {
        source: source(id, topic, number),
        offset,
        timestamp,
        key: kafka_key.map(Bytes::from),
        headers: unpack_headers(headers.map(Bytes::from)),
        body: body.map(Bytes::from),
    };
    (key, seq, life, message)
}

/// As [`item`], with a correction that is not stored with the item yet.
pub(crate) fn corrected_item(row: ItemRow, correction: Option<&str>, decoder: &Decoder) -> Result<Item> {
    let (key, seq, life, message) = parts(row);
    let mut life: Life = serde_json::from_str(&life)?;
    life.correction = correction.map(Box::from).or(life.correction);
    let event = decoder.decode_corrected(message, life.correction.as_deref());
    let event = event.map_err(|outage| Error::Unavailable(outage.to_string()))?;
    Ok(Item::load(Name::stored(&key), seq, event, life))
}
