//! How long a pipeline keeps records and states.

use std::collections::BTreeMap;

use onceward_engine::{Pointer, Span};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::{Keep, PipelineConfig};

/// Written as a topic's retention is, so in years too, or as `"forever"`.
pub(super) fn span<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Span>, D::Error> {
    Ok(match Keep::deserialize(deserializer)? {
        Keep::For(span) => Some(span),
        Keep::Forever => None,
    })
}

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

impl PipelineConfig {
    /// The settings that have it delete data, of those that are set, with their values in words.
    pub fn keeping(&self) -> BTreeMap<&'static str, String> {
        let span = |span: Option<Span>| span.map(|span| Keep::For(span).to_string());
        let finished = self.finished.as_ref().map(|it| format!("{} in {}", it.field, json!(it.values)));
        let all = [
            ("retention", span(self.retention)),
            ("state_lifetime", span(self.state_lifetime)),
            ("finished", finished),
        ];
        all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }
}
