//! Outbox rows that Kafka has refused for good.

use onceward_engine::{Name, rfc3339};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Actor, PipelineStore, Result, db::cells};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SetAside {
    pub id: i64,
    pub topic: String,
    pub key: Option<String>,
    pub bytes: i64,
    pub reason: String,
    pub created_at: String,
}

impl PipelineStore {
    pub fn set_aside(&self, after: i64, most: u32) -> Result<Vec<SetAside>> {
        let query = "SELECT id, topic, kafka_key, CAST(COALESCE(length(body), 0) AS BIGINT), refused, created_at
                     FROM onceward_outbox
                     WHERE pipeline = $1 AND refused IS NOT NULL AND id > $2 ORDER BY id LIMIT $3";
        let rows: Vec<(_, _, Option<Vec<u8>>, _, _, _)> =
            self.store.pool.read(|db| db.all(query, &cells![self.id, after, most]))?;
        let rows = rows.into_iter().map(|(id, topic, key, bytes, reason, at)| SetAside {
            id,
            topic,
            key: key.map(|key| Name::from_bytes(&key).to_string()),
            bytes,
            reason,
            created_at: rfc3339(at),
        });
        Ok(rows.collect())
    }

    /// Gives rows back to the relay, or deletes them: those with these ids, or all. Returns how many.
    pub fn settle_set_aside(&self, retry: bool, ids: Option<&[i64]>, actor: &Actor) -> Result<u64> {
        let verb = if retry { "UPDATE onceward_outbox SET refused = NULL" } else { "DELETE FROM onceward_outbox" };
        let chosen = ids.map_or("true".into(), |ids| super::among("id", ids));
        self.store.pool.write(|db| {
            let count = db.execute(
                &format!("{verb} WHERE pipeline = $1 AND refused IS NOT NULL AND {chosen}"),
                &cells![self.id],
            )?;
            self.log(
                db,
                actor,
                if retry { "outbox-retry" } else { "outbox-discard" },
                json!({ "ids": ids, "count": count }),
            )?;
            Ok(count)
        })
    }
}
