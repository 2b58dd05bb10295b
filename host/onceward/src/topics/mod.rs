//! The config's topics, as against the clusters: what differs, and the ACLs that its groups need.

mod acls;
mod plan;

use std::collections::BTreeSet;

pub use acls::acls;
pub use plan::Plan;
use serde::Serialize;

use crate::config::{Config, PipelineConfig};

#[derive(Serialize)]
pub struct Listed {
    pub cluster: String,
    pub topic: String,
    pub is_registered: bool,
    pub owner: Option<String>,
    pub partitions: Option<i32>,
    pub retention: Option<String>,
    /// How long the archive keeps it.
    pub archive: Option<String>,
    /// Pipelines.
    pub read_by: Vec<String>,
    pub emitted_by: Vec<String>,
}

/// Those in the registry, and any other that a pipeline uses.
pub fn list(config: &Config) -> Vec<Listed> {
    let registered = config.topics.iter().map(|(name, topic)| (&topic.cluster, name));
    let used =
        config.pipelines.values().flat_map(|it| it.topics.iter().chain(&it.emit).map(|name| (&it.cluster, name)));
    let archived = config.archived();
    let listed = BTreeSet::from_iter(registered.chain(used)).into_iter().map(|(cluster, name)| {
        let topic = config.topics.get(name).filter(|topic| topic.cluster == *cluster);
        let users = |topics: fn(&PipelineConfig) -> &[String]| {
            let users = config.pipelines.iter().filter(|(_, it)| it.cluster == *cluster && topics(it).contains(name));
            users.map(|(name, _)| name.clone()).collect()
        };
        Listed {
            cluster: cluster.clone(),
            topic: name.clone(),
            is_registered: topic.is_some(),
            owner: topic.and_then(|topic| topic.owner.clone()),
            partitions: topic.and_then(|topic| topic.partitions),
            retention: topic.and_then(|topic| topic.retention).map(|keep| keep.to_string()),
            archive: archived.get(name).map(|(_, keep)| keep.to_string()),
            read_by: users(|pipeline| &pipeline.topics),
            emitted_by: users(PipelineConfig::emits_to),
        }
    });
    listed.collect()
}
