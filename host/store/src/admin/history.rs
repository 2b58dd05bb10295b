//! The story of one event, one key, or one pipeline's operations.

use onceward_engine::{Life, Name, rfc3339};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::shown;
use crate::{
    PipelineStore, Result, Store, codec,
    db::{Cell, Db, cells},
};

/// How many steps of an event, or waiting items of a key, are shown.
const MOST: i64 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EventHistory {
    pub event_id: String,
    pub key: Option<String>,
    pub status: String,
    /// Each delivery and attempt, the oldest first.
    pub steps: Vec<Step>,
    /// What it waits for, if it is unfinished.
    pub waiting: Option<WaitingItem>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub at: String,
    pub status: String,
    pub attempt: i64,
    pub topic: Option<String>,
    pub partition: Option<i64>,
    pub offset: i64,
    pub plugin_version: Option<String>,
    pub duration_us: i64,
    pub code: Option<String>,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WaitingItem {
    pub event_id: String,
    pub waits_for: String,
    pub until: Option<String>,
    pub holds_key: bool,
    pub attempts: u32,
    pub reason: Option<String>,
    /// Its id among the dead letters, if it is one.
    pub dead_letter: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KeyReport {
    pub key: String,
    /// Changes with the state, the timers and the inbox.
    pub version: String,
    pub state: Option<Box<RawValue>>,
    pub state_version: Option<u32>,
    pub timers: Vec<TimerReport>,
    /// The first of its unfinished events, in order.
    pub waiting: Vec<WaitingItem>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TimerReport {
    pub name: String,
    pub due_at: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Operation {
    pub id: i64,
    pub at: String,
    pub actor: String,
    pub pipeline: Option<String>,
    pub action: String,
    pub reason: Option<String>,
    pub detail: Option<serde_json::Value>,
}

impl Store {
    /// Of all pipelines, and those of none, such as changes to tokens and lists. The latest first.
    pub fn operations(&self, before: i64, most: u32) -> Result<Vec<Operation>> {
        self.read_operations("true", &cells![before, most])
    }

    /// The latest of this kind among those that belong to no pipeline.
    pub fn last_operation(&self, action: &str) -> Result<Option<Operation>> {
        Ok(self.read_operations("pipeline IS NULL AND action = $3", &cells![i64::MAX, 1, action])?.pop())
    }

    fn read_operations(&self, condition: &str, parameters: &[Cell]) -> Result<Vec<Operation>> {
        let query = format!(
            "SELECT id, logged_at, actor, pipeline, action, reason, detail FROM onceward_log
             WHERE {condition} AND id < $1 ORDER BY id DESC LIMIT $2"
        );
        let rows = self.watch.read(|db| db.all(&query, parameters))?;
        let operations = rows.into_iter().map(|(id, at, actor, pipeline, action, reason, detail)| {
            Ok(Operation { id, at: rfc3339(at), actor, pipeline, action, reason, detail: codec::parse(detail)? })
        });
        operations.collect()
    }
}

impl PipelineStore {
    pub fn event(&self, id: &Name) -> Result<Option<EventHistory>> {
        self.store.pool.read(|db| {
            let event = cells![self.id, id];
            let record =
                db.first("SELECT key, status FROM onceward_events WHERE pipeline = $1 AND event_id = $2", &event)?;
            let Some((key, status)): Option<(String, String)> = record else { return Ok(None) };
            let steps =
                self.audit_rows(db, "event_id = $2", &event, &format!("ORDER BY a.processed_at LIMIT {MOST}"))?;
            let steps = steps.into_iter().map(|row| Step {
                at: row.processed_at,
                status: row.status,
                attempt: row.attempt,
                topic: row.topic,
                partition: row.kafka_partition,
                offset: row.kafka_offset,
                plugin_version: row.plugin_version,
                duration_us: row.duration_us,
                code: row.code,
                reason: row.reason,
            });
            let waiting = self.waiting(db, &key, Some(id))?.into_iter().next();
            Ok(Some(EventHistory {
                event_id: id.to_string(),
                key: shown(key),
                status,
                steps: steps.collect(),
                waiting,
            }))
        })
    }

    pub fn key(&self, name: &Name) -> Result<Option<KeyReport>> {
        self.store.pool.read(|db| {
            let query = format!("SELECT {} FROM onceward_keys k WHERE pipeline = $1 AND key = $2", codec::KEY);
            let Some((_, key)) = db.first(&query, &cells![self.id, name])?.map(codec::key).transpose()? else {
                return Ok(None);
            };
            Ok(Some(KeyReport {
                key: name.to_string(),
                version: format!("{:016x}", key.version.unwrap_or_default()),
                state: key.state.as_ref().map(|state| RawValue::from_string(state.json.to_string())).transpose()?,
                state_version: key.state.map(|state| state.version),
                timers: key
                    .timers
                    .into_iter()
                    .map(|timer| TimerReport { name: timer.name, due_at: rfc3339(timer.due) })
                    .collect(),
                waiting: self.waiting(db, name, None)?,
            }))
        })
    }

    /// The latest first.
    pub fn operations(&self, before: i64, most: u32) -> Result<Vec<Operation>> {
        self.store.read_operations("pipeline = $3", &cells![before, most, &*self.name])
    }

    fn waiting(&self, db: &mut Db, key: &str, event: Option<&Name>) -> Result<Vec<WaitingItem>> {
        let query = format!(
            "SELECT id, event_id, life FROM onceward_items
             WHERE pipeline = $1 AND key = $2 AND event_id = COALESCE($3, event_id) AND (live = 1 OR standing = 'open')
             ORDER BY seq LIMIT {MOST}"
        );
        let rows: Vec<(i64, String, String)> = db.all(&query, &cells![self.id, key, event])?;
        let items = rows.into_iter().map(|(id, event_id, life)| {
            let life: Life = serde_json::from_str(&life)?;
            Ok(WaitingItem {
                event_id,
                waits_for: <&str>::from(life.wait.why).into(),
                until: life.wait.until.filter(|(_, until)| *until > 0).map(|(_, until)| rfc3339(until)),
                holds_key: life.wait.holds,
                attempts: life.attempts,
                reason: life.fault.map(|fault| fault.reason),
                dead_letter: life.letter.map(|_| id),
            })
        });
        items.collect()
    }
}
