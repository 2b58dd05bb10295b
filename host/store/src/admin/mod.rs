//! What operators read and change. Every change is logged in the transaction that makes it.

mod alerts;
mod approvals;
mod audit;
mod commands;
mod control;
mod dead_letters;
mod deployments;
mod heartbeats;
mod history;
pub(crate) mod key_commands;
mod lineup;
mod overview;
mod set_aside;
mod tokens;

pub use alerts::{AlertCounts, Condition, Notice, OpenCode};
pub use approvals::{Approval, ApprovalStatus, Proposal};
pub use audit::{AuditRow, Inquiry};
pub use commands::{Corrector, Job, Order, Queued};
pub use control::Switches;
pub use dead_letters::{DeadLetter, DeadLetterGroup, Selection, ShownHeader, WholeDeadLetter};
pub use deployments::{Deployment, Upload};
pub use history::{EventHistory, KeyReport, Operation, Step, TimerReport, WaitingItem};
pub use key_commands::{KeyJob, Repair};
pub use lineup::{AUTO_ROLLBACK, Lineup, Mode, Part, Trial};
use onceward_engine::Name;
pub use overview::{HeldKey, Overview, StoredPartition};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use set_aside::SetAside;
pub use tokens::{Role, Token};

use crate::{
    PipelineStore, Result, Store,
    db::{Db, cells},
};

/// Who makes a change, and why.
#[derive(Clone, Debug)]
pub struct Actor {
    pub name: String,
    pub reason: Option<String>,
}

impl Actor {
    pub fn host(name: &str, reason: &str) -> Self {
        Self { name: format!("host {name}"), reason: Some(reason.into()) }
    }
}

/// Bytes in JSON: as text if they are text, else in base64.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Body {
    pub body: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body_base64: Option<String>,
}

impl From<Option<Vec<u8>>> for Body {
    fn from(bytes: Option<Vec<u8>>) -> Self {
        use base64::{Engine, prelude::BASE64_STANDARD};
        match bytes.map(String::from_utf8).transpose() {
            Ok(body) => Self { body, body_base64: None },
            Err(error) => Self { body: None, body_base64: Some(BASE64_STANDARD.encode(error.as_bytes())) },
        }
    }
}

impl Store {
    /// Logs something that belongs to no pipeline, and changed nothing else in the store.
    pub fn note(&self, actor: &Actor, action: &str, detail: serde_json::Value) -> Result<()> {
        self.pool.write(|db| log(db, None, actor, action, detail))
    }
}

impl PipelineStore {
    pub(crate) fn log(&self, db: &mut Db, actor: &Actor, action: &str, detail: serde_json::Value) -> Result<()> {
        log(db, Some(&self.name), actor, action, detail)
    }

    /// Logs something that changed nothing else in the store.
    pub fn note(&self, actor: &Actor, action: &str, detail: serde_json::Value) -> Result<()> {
        self.store.pool.write(|db| self.log(db, actor, action, detail))
    }
}

pub(crate) fn log(
    db: &mut Db,
    pipeline: Option<&str>,
    actor: &Actor,
    action: &str,
    detail: serde_json::Value,
) -> Result<()> {
    let (now, detail) = (onceward_runtime::now(), (!detail.is_null()).then(|| detail.to_string()));
    db.execute(
        "INSERT INTO onceward_log (logged_at, actor, pipeline, action, reason, detail) VALUES ($1, $2, $3, $4, $5, $6)",
        &cells![now, &*actor.name, pipeline, action, actor.reason.as_deref(), detail],
    )
    .map(drop)
}

/// The key as users know it: none for the inbox of keyless events.
fn shown(key: String) -> Option<String> {
    Some(key).filter(|key| !Name::stored(key).is_keyless())
}

/// `column IN (…)`, for any number of ids. Ids start at 1.
pub(crate) fn among(column: &str, ids: &[i64]) -> String {
    format!("{column} IN (0{})", ids.iter().map(|id| format!(", {id}")).collect::<String>())
}
