//! Logs each change of the access rules and of the archive, whether it came by an apply or by a restart.

use onceward_store::{Actor, Store};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    config::{Config, access_changes},
    problem::Result,
};

/// `running` is the config that an apply replaces.
pub fn log(store: &Store, running: Option<&Config>, config: &Config, actor: &Actor) -> Result<()> {
    log_changes(store, actor, "access", &config.access, access_changes)?;
    let is_set_anew = running.is_some_and(|running| running.archive != config.archive);
    log_changes(store, actor, "archive", &config.archiving(), |old, new| old.changes(new, is_set_anew))
}

/// Each entry holds the whole rules, so the last is what the next is compared with.
fn log_changes<T: Default + Serialize + DeserializeOwned>(
    store: &Store,
    actor: &Actor,
    action: &str,
    rules: &T,
    compare: impl Fn(&T, &T) -> Vec<String>,
) -> Result<()> {
    let last = store.last_operation(action)?.and_then(|operation| operation.detail);
    let logged = last.and_then(|mut detail| serde_json::from_value(detail["rules"].take()).ok());
    let changes = compare(&logged.unwrap_or_default(), rules);
    if !changes.is_empty() {
        store.note(actor, action, json!({ "changes": changes, "rules": rules }))?;
    }
    Ok(())
}
