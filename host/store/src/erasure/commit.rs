//! The part of an erasure that is in the lane's commit, under the key's lock.

use onceward_engine::{Erasure, Name};

use super::{Found, contains, hasher};
use crate::{
    Result, codec,
    db::{Db, cells},
    parcel,
};

const ITS: &str = "pipeline = $1 AND key = $2";

/// It comes after the batch's other writes, and deletes those of the key with the rest.
pub(crate) fn write(db: &mut Db, pipeline: i64, Erasure { id, key }: &Erasure) -> Result<()> {
    let (its, now) = (cells![pipeline, key], onceward_runtime::now());
    let (had_state, timers) =
        db.one(&format!("DELETE FROM onceward_keys WHERE {ITS} RETURNING state IS NOT NULL, timers"), &its)?;
    let timers = codec::parse::<Vec<serde::de::IgnoredAny>>(timers)?.map_or(0, |timers| timers.len() as u64);
    let outbox = outbox(db, pipeline, key)?;
    hints(db, pipeline, key)?;

    let items = db.within(&format!("SELECT id FROM onceward_items WHERE {ITS}"));
    db.execute(&format!("DELETE FROM onceward_commands WHERE item {items}"), &its)?;
    let waiting = db.execute(&format!("DELETE FROM onceward_items WHERE {ITS} AND standing IS NULL"), &its)?;
    let dead_letters = db.execute(&format!("DELETE FROM onceward_items WHERE {ITS}"), &its)?;

    let found = codec::json(&Found { had_state, timers, waiting, dead_letters, outbox, ..Found::default() });
    let row = cells![pipeline, id, key, hasher(db, pipeline)?(key), now, found];
    db.insert("onceward_erasures", "pipeline, id, key, hash, erased_at, found", [row])?;
    let announce = "UPDATE onceward_pipelines SET erased_at = CASE WHEN erased_at < $2 THEN $2 ELSE erased_at + 1 END
                    WHERE id = $1";
    db.execute(announce, &cells![pipeline, now]).map(drop)
}

fn outbox(db: &mut Db, pipeline: i64, key: &Name) -> Result<u64> {
    let (mut deleted, its) = (0, cells![pipeline, parcel::label(key)]);
    // One pass for each of the outbox's indexes, and one more for a message that moves between them meanwhile.
    for refused in ["NOT NULL", "NULL", "NOT NULL"] {
        let rows = format!("onceward_outbox WHERE pipeline = $1 AND refused IS {refused}");
        // A parcel of one may be large, and need not be opened.
        deleted += db.execute(&format!("DELETE FROM {rows} AND owners = $2"), &its)?;
        let shared: Vec<(i64,)> =
            db.all(&format!("SELECT id FROM {rows} AND {}", contains(db, "owners", "$2")), &its)?;
        let shared = Vec::from_iter(shared.into_iter().map(|(id,)| id));
        parcel::take(db, &shared, |it| it.message.owner.as_ref() == Some(key), |_| deleted += 1)?;
    }
    Ok(deleted)
}

fn hints(db: &mut Db, pipeline: i64, key: &Name) -> Result<()> {
    let query = format!(
        "UPDATE onceward_hints SET keys = keys WHERE source {} AND {} RETURNING id, keys",
        db.within("SELECT id FROM onceward_sources WHERE pipeline = $1"),
        contains(db, "keys", "$2")
    );
    for (id, keys) in db.all::<(i64, String)>(&query, &cells![pipeline, codec::json(key)])? {
        let mut keys: Vec<Name> = serde_json::from_str(&keys)?;
        keys.retain(|other| other != key);
        db.execute("UPDATE onceward_hints SET keys = $2 WHERE id = $1", &cells![id, codec::json(&keys)])?;
    }
    Ok(())
}
