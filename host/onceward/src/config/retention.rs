//! Which states `state_lifetime` may delete.

use onceward_engine::Pointer;
use serde::Deserialize;
use serde_json::Value;

/// A state is finished if it has one of these values in this field.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Finished {
    field: Pointer,
    values: Vec<Value>,
}

impl Finished {
    pub fn holds_for(&self, state: &str) -> bool {
        let state: Value = state.parse().unwrap_or_default();
        state.pointer(&self.field.to_string()).is_some_and(|value| self.values.contains(value))
    }
}
