//! Where a config came from, and which of its keys another one changes. No value is ever named: it may be a secret.

use std::{collections::BTreeSet, path::PathBuf};

use sha2::{Digest, Sha256};

use super::{Config, PipelineConfig};

#[derive(Clone, Default)]
pub struct Source {
    /// None for a config that was made in memory.
    pub file: Option<PathBuf>,
    pub digest: String,
    pub(super) table: toml::Table,
}

/// Two configs that say the same are equal, however they were written.
impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Of a config's text, before its variables are filled in.
pub fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

impl Config {
    /// The keys that `next` changes and that belong to the whole host, if it changes any.
    pub fn host_changes(&self, next: &Self) -> Option<Vec<String>> {
        let (kafka, pipelines) = (self.kafka.clone(), self.pipelines.clone());
        let (topics, access, archive) = (self.topics.clone(), self.access.clone(), self.archive.clone());
        let applied = ["kafka", "pipelines", "topics", "access", "archive"];
        (*self != Self { kafka, pipelines, topics, access, archive, ..next.clone() })
            .then(|| differing(Some(&self.source.table), Some(&next.source.table), &applied))
    }

    /// The keys that `next` changes for a pipeline that both have, if it must be started again for them.
    pub fn pipeline_changes(&self, next: &Self, name: &str) -> Option<Vec<String>> {
        let (old, new) = (&self.pipelines[name], &next.pipelines[name]);
        let is_same = *old == PipelineConfig { at: old.at.clone(), plugin: old.plugin.clone(), ..new.clone() };
        let is_same_cluster = self.kafka[&old.cluster] == next.kafka[&new.cluster];
        let mut keys = differing(self.source.pipeline(name), next.source.pipeline(name), &["plugin"]);
        keys.extend((!is_same_cluster).then(|| format!("[kafka.{}]", new.cluster)));
        keys.extend((old.schemas != new.schemas).then(|| "schema".into()));
        (!is_same || !is_same_cluster).then_some(keys)
    }
}

impl Source {
    fn pipeline(&self, name: &str) -> Option<&toml::Table> {
        self.table.get("pipelines")?.get(name)?.as_table()
    }
}

fn differing(old: Option<&toml::Table>, new: Option<&toml::Table>, except: &[&str]) -> Vec<String> {
    let keys = BTreeSet::from_iter(old.into_iter().chain(new).flat_map(toml::Table::keys));
    let differs = |key: &&String| old.and_then(|old| old.get(*key)) != new.and_then(|new| new.get(*key));
    keys.into_iter().filter(differs).filter(|key| !except.contains(&key.as_str())).cloned().collect()
}
