//! Messages that Kafka has refused for good.

use onceward_engine::{Name, Time, rfc3339};
use onceward_runtime::Pending;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Actor, PipelineStore, Result, db::cells, parcel};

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
        let query = "SELECT id, refused, created_at FROM onceward_outbox
                     WHERE pipeline = $1 AND refused IS NOT NULL AND id > $2 ORDER BY id LIMIT $3";
        let read = format!("SELECT {} FROM onceward_outbox WHERE id = $1", parcel::COLUMNS);
        self.store.pool.read(|db| {
            let mut found = Vec::new();
            // One at a time, since most were refused for their size.
            for (id, reason, at) in db.all::<(i64, String, Time)>(query, &cells![self.id, after, most])? {
                let row = db.first(&read, &cells![id])?;
                found.extend(row.and_then(|row| parcel::open(row).next()).map(|Pending { message, .. }| SetAside {
                    id,
                    topic: message.topic,
                    key: message.key.map(|key| Name::from_bytes(&key).to_string()),
                    bytes: message.body.map_or(0, |body| body.len() as i64),
                    reason,
                    created_at: rfc3339(at),
                }));
            }
            Ok(found)
        })
    }

    /// Gives messages back to the relay, or deletes them: those with these ids, or all. Returns how many.
    pub fn settle_set_aside(&self, retry: bool, ids: Option<&[i64]>, actor: &Actor) -> Result<u64> {
        let verb = if retry {
            "UPDATE onceward_outbox SET refused = NULL, is_retried = 1"
        } else {
            "DELETE FROM onceward_outbox"
        };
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
