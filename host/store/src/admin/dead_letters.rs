//! Lists dead letters, and stores the commands that replay or discard them.

use onceward_engine::{Action, Fault, Name, Standing, rfc3339};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{among, shown};
use crate::{
    Actor, Body, PipelineStore, Result,
    db::{Cell, cells},
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetter {
    pub id: i64,
    pub event_id: String,
    pub key: Option<String>,
    pub topic: String,
    pub partition: i64,
    pub offset: i64,
    pub status: String,
    pub code: String,
    pub reason: String,
    pub attempts: i64,
    pub failed_at: String,
    #[serde(flatten)]
    pub body: Body,
}

/// The dead letters that meet every condition given.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Selection {
    pub ids: Option<Vec<i64>>,
    pub code: Option<String>,
    pub key: Option<String>,
    pub event_id: Option<String>,
    /// With none, those that are open or redriving.
    pub status: Option<Standing>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Queued {
    /// How many the command was stored for.
    pub queued: u64,
    /// How many were left alone, because replaying them needs `force`.
    pub need_force: i64,
}

impl Selection {
    /// A condition on `onceward_items i`, and its parameters.
    fn condition(&self, pipeline: i64) -> (String, Vec<Cell<'static>>) {
        let mut text = "i.pipeline = $1 AND i.standing IS NOT NULL".to_owned();
        let mut parameters = cells![pipeline].to_vec();
        let name = |name: &Option<String>| name.as_deref().map(|name| Name::parse(name).to_string());
        let status = self.status.map(|status| <&str>::from(status).to_owned());
        for (column, value) in [
            ("code", self.code.clone()),
            ("key", name(&self.key)),
            ("event_id", name(&self.event_id)),
            ("standing", status),
        ] {
            if value.is_some() {
                parameters.push(value.into());
                text += &format!(" AND i.{column} = ${}", parameters.len());
            }
        }
        if self.status.is_none() {
            text += " AND i.standing IN ('open', 'redriving')";
        }
        if let Some(ids) = &self.ids {
            text += &format!(" AND {}", among("i.id", ids));
        }
        (text, parameters)
    }
}

impl PipelineStore {
    /// A page of them, in the order of their ids.
    pub fn dead_letters(&self, selection: &Selection, after: i64, most: u32) -> Result<Vec<DeadLetter>> {
        let (condition, mut parameters) = selection.condition(self.id);
        parameters.extend(cells![after, most]);
        let query = format!(
            "SELECT i.id, i.event_id, i.key, s.topic, s.kafka_partition, i.kafka_offset, i.standing, i.code, i.reason,
                    i.attempts, i.failed_at, i.body
             FROM onceward_items i JOIN onceward_sources s ON s.id = i.source
             WHERE {condition} AND i.id > ${} ORDER BY i.id LIMIT ${}",
            parameters.len() - 1,
            parameters.len()
        );
        let rows: Vec<(_, _, _, _, _, _, _, _, _, _, _, Option<Vec<u8>>)> =
            self.store.pool.read(|db| db.all(&query, &parameters))?;
        let letters = rows.into_iter().map(
            |(id, event_id, key, topic, partition, offset, status, code, reason, attempts, at, body)| {
                let (key, failed_at, body) = (shown(key), rfc3339(at), body.into());
                DeadLetter {
                    id,
                    event_id,
                    key,
                    topic,
                    partition,
                    offset,
                    status,
                    code,
                    reason,
                    attempts,
                    failed_at,
                    body,
                }
            },
        );
        Ok(letters.collect())
    }

    /// Stores a command for each, which its partition's owner will run. One that has a command already keeps it.
    pub fn command(&self, action: Action, selection: &Selection, actor: &Actor) -> Result<Queued> {
        let (condition, parameters) = selection.condition(self.id);
        let unfinished = format!("FROM onceward_items i WHERE {condition} AND i.standing IN ('open', 'redriving')");
        let needs_force =
            if action == Action::Replay { &format!("i.code = '{}'", Fault::ID_CONFLICT) } else { "false" };
        let verb = <&str>::from(action);
        self.store.pool.write(|db| {
            let insert = format!(
                "INSERT INTO onceward_commands (source, item, action)
                 SELECT i.source, i.id, '{verb}' {unfinished} AND NOT ({needs_force})
                 ORDER BY i.id ON CONFLICT DO NOTHING"
            );
            let queued = db.execute(&insert, &parameters)?;
            let (need_force,) = db.one(&format!("SELECT count(*) {unfinished} AND {needs_force}"), &parameters)?;
            let name = if action == Action::Discard { "discard" } else { "replay" };
            self.log(
                db,
                actor,
                name,
                json!({ "selection": selection, "count": queued, "force": action == Action::Force }),
            )?;
            Ok(Queued { queued, need_force })
        })
    }
}
