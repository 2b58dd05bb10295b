//! A row of the outbox is a parcel: a run of one commit's messages for one topic. A row for each message would cost
//! the store more than the event that emitted it.
//!
//! Each message has a slot in its parcel, which it keeps as others leave, and its id is made of the two.

use std::collections::BTreeMap;

use bytes::Bytes;
use onceward_engine::{Name, Outgoing, Time};
use onceward_runtime::Pending;

use crate::{
    Result,
    codec::{pack, pack_headers, unpack, unpack_headers},
    commit,
    db::{Db, cells},
};

/// A set of slots is the bits of a positive integer.
const SLOTS: i64 = 63;
/// A parcel of this size still fits one of PostgreSQL's pages, where it is not compressed. A larger message goes alone.
const BYTES: usize = 7800;
const OPEN_AT_ONCE: usize = 512;

/// Selects a [`Row`].
pub(crate) const COLUMNS: &str = "id, slots, topic, owners, messages";
pub(crate) type Row = (i64, i64, String, Vec<u8>, Vec<u8>);

/// Adds the messages to the outbox, in order. With a reason why Kafka refused them, they are set aside.
pub(crate) fn add(db: &mut Db, pipeline: i64, messages: &[Outgoing], at: Time, refused: Option<&str>) -> Result<()> {
    let mut parcels = Vec::new();
    for mut run in messages.chunk_by(|one, next| (one.stream, &one.topic) == (next.stream, &next.topic)) {
        while !run.is_empty() {
            let mut bytes = 0;
            let fitting = run.iter().take(SLOTS as usize).take_while(|message| {
                bytes += size(message);
                bytes <= BYTES
            });
            let parcel;
            (parcel, run) = run.split_at(fitting.count().max(1));
            parcels.push(parcel);
        }
    }
    let rows = parcels.into_iter().map(|parcel| {
        let (count, stream) = (parcel.len() as i64, <&str>::from(parcel[0].stream));
        let (slots, (owners, messages)) = (i64::MAX >> (SLOTS - count), wrap(parcel));
        cells![pipeline, at, slots, count, stream, &*parcel[0].topic, refused, owners, messages]
    });
    db.insert("onceward_outbox", "pipeline, created_at, slots, count, stream, topic, refused, owners, messages", rows)
}

/// The messages, with their ids. A parcel does not tell them their stream.
pub(crate) fn open((id, slots, topic, owners, messages): Row) -> impl Iterator<Item = Pending> {
    let mut parts = unpack(messages.into());
    (0..SLOTS).filter(move |slot| slots & 1 << slot != 0).zip(unpack(owners.into())).map_while(move |(slot, owner)| {
        let (key, headers, body) = (parts.next()?, parts.next()?, parts.next()?);
        let owner = owner.map(|name| Name::stored(&String::from_utf8_lossy(&name)));
        let message = Outgoing { owner, ..Outgoing::new(topic.clone(), key, unpack_headers(headers), body) };
        Some(Pending { id: id * SLOTS + slot, message })
    })
}

/// A message's parcel, and the bit of its slot.
pub(crate) fn locate(id: i64) -> (i64, i64) {
    (id / SLOTS, 1 << (id % SLOTS))
}

/// The slots that these messages have in each parcel.
pub(crate) fn slots_of(ids: &[i64]) -> BTreeMap<i64, i64> {
    let mut parcels = BTreeMap::new();
    ids.iter().copied().map(locate).for_each(|(parcel, slot)| *parcels.entry(parcel).or_default() |= slot);
    parcels
}

/// Deletes the messages in these slots of these parcels.
pub(crate) fn delete(db: &mut Db, chosen: &BTreeMap<i64, i64>) -> Result<()> {
    // Most parcels go whole, and need not be opened.
    let whole = db.within(&format!(
        "SELECT o.id FROM input CROSS JOIN onceward_outbox o WHERE o.id {} AND o.slots & input.slots = o.slots",
        db.equals("input.id")
    ));
    let gone: Vec<(i64,)> = db.all_over(
        "id, slots",
        chosen.iter().map(|(id, slots)| cells![*id, *slots]),
        &format!("DELETE FROM onceward_outbox WHERE id {whole} RETURNING id"),
    )?;
    let mut rest = chosen.clone();
    gone.iter().for_each(|(id,)| _ = rest.remove(id));
    let is_chosen = |it: &Pending| {
        let (parcel, slot) = locate(it.id);
        chosen[&parcel] & slot != 0
    };
    take(db, &Vec::from_iter(rest.into_keys()), is_chosen, drop)
}

/// Takes the chosen messages out of these parcels, and hands each to `taken`.
pub(crate) fn take(
    db: &mut Db,
    parcels: &[i64],
    is_chosen: impl Fn(&Pending) -> bool,
    mut taken: impl FnMut(Outgoing),
) -> Result<()> {
    let ours = db.equals("input.id");
    // The update locks them, so that what another writer takes out meanwhile is not put back.
    let lock = format!(
        "UPDATE onceward_outbox SET slots = slots WHERE id {} RETURNING {COLUMNS}",
        db.within("SELECT id FROM input")
    );
    let update = format!(
        "UPDATE onceward_outbox AS o SET slots = input.slots, count = input.count, owners = input.owners,
         messages = input.messages FROM input WHERE o.id {ours}"
    );
    for ids in parcels.chunks(OPEN_AT_ONCE) {
        let (mut emptied, mut rewrapped) = (Vec::new(), Vec::new());
        for row in db.all_over::<Row, _>("id", ids.iter().map(|id| cells![*id]), &lock)? {
            let id = row.0;
            let (chosen, kept): (Vec<_>, Vec<_>) = open(row).partition(&is_chosen);
            chosen.into_iter().for_each(|it| taken(it.message));
            if kept.is_empty() {
                emptied.push(id);
            } else {
                let (owners, messages) = wrap(kept.iter().map(|it| &it.message));
                let slots: i64 = kept.iter().map(|it| locate(it.id).1).sum();
                rewrapped.push(cells![id, slots, kept.len() as i64, owners, messages]);
            }
        }
        commit::delete(db, "onceward_outbox", &emptied)?;
        db.execute_over("id, slots, count, owners, messages", rewrapped, &update)?;
    }
    Ok(())
}

/// What a parcel's `owners` has for each message of this one's.
pub(crate) fn label(owner: &Name) -> Vec<u8> {
    let mut label = Vec::new();
    pack([Some(owner.as_bytes())], &mut label);
    label
}

/// The owners, which lie apart so that a search for one need not read the messages, and the messages.
fn wrap<'a>(messages: impl IntoIterator<Item = &'a Outgoing> + Clone) -> (Vec<u8>, Vec<u8>) {
    let (mut owners, mut packed) = (Vec::new(), Vec::with_capacity(messages.clone().into_iter().map(size).sum()));
    for Outgoing { owner, key, headers, body, .. } in messages {
        pack([owner.as_deref().map(str::as_bytes)], &mut owners);
        pack([key.as_deref(), pack_headers(headers).as_deref(), body.as_deref()], &mut packed);
    }
    (owners, packed)
}

/// The bytes that [`wrap`] makes of it.
fn size(Outgoing { owner, key, headers, body, .. }: &Outgoing) -> usize {
    let headers = headers.iter().map(|header| 8 + header.name.len() + header.value.as_ref().map_or(0, Vec::len));
    16 + owner.as_deref().map_or(0, str::len) + key.iter().chain(body).map(Bytes::len).chain(headers).sum::<usize>()
}
