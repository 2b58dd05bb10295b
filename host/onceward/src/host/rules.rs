//! Logs each change of the access rules, whether it came by an apply or by a restart.

use onceward_store::{Actor, Store};
use serde_json::json;

use crate::{
    config::{AccessRules, Config, access_changes},
    problem::Result,
};

const ACTION: &str = "access";

/// Each entry holds the whole rules, so the last is what the next is compared with.
pub fn log(store: &Store, config: &Config, actor: &Actor) -> Result<()> {
    let last = store.last_operation(ACTION)?.and_then(|operation| operation.detail);
    let logged: Option<AccessRules> = last.and_then(|mut detail| serde_json::from_value(detail["rules"].take()).ok());
    let changes = access_changes(&logged.unwrap_or_default(), &config.access);
    if !changes.is_empty() {
        store.note(actor, ACTION, json!({ "changes": changes, "rules": config.access }))?;
    }
    Ok(())
}
