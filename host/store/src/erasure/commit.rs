//! The part of an erasure that is in the lane's commit, under the key's lock.

use onceward_engine::{Erasure, Name};

use super::{Found, contains};
use crate::{
    Result, codec,
    db::{Db, cells},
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
    db.insert("onceward_erasures", "pipeline, id, key, erased_at, found", [cells![pipeline, id, key, now, found]])?;
    let announce = "UPDATE onceward_pipelines SET erased_at = CASE WHEN erased_at < $2 THEN $2 ELSE erased_at + 1 END
                    WHERE id = $1";
    db.execute(announce, &cells![pipeline, now]).map(drop)
}

fn outbox(db: &mut Db, pipeline: i64, key: &Name) -> Result<u64> {
    // Where `key` is a pointer, the copy of a dead letter goes out under another Kafka key, and is known by its body.
    let is_copy = format!(
        "o.stream = 'dead-letters' AND (
             SELECT 1 FROM onceward_items i WHERE i.pipeline = $1 AND i.key = $2
             AND (i.kafka_key IS NULL OR i.kafka_key <> $3) AND (i.body = o.body OR {}) LIMIT 1) IS NOT NULL",
        contains(db, "o.body", &bytes(db, r#"'"eventId":"' || i.event_id || '"'"#))
    );
    let mut count = 0;
    // One statement for each of the outbox's indexes.
    for refused in ["NULL", "NOT NULL"] {
        let delete = format!(
            "DELETE FROM onceward_outbox AS o
             WHERE o.pipeline = $1 AND o.refused IS {refused} AND (o.kafka_key = $3 OR {is_copy})"
        );
        count += db.execute(&delete, &cells![pipeline, key, &*key.to_bytes()])?;
    }
    Ok(count)
}

fn bytes(db: &Db, text: &str) -> String {
    if db.is_postgres() { format!("convert_to({text}, 'UTF8')") } else { format!("CAST({text} AS BLOB)") }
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
