//! Erases a key, and says where copies of its data are beyond the pipeline's reach.

use std::{
    thread,
    time::{Duration, Instant},
};

use onceward_engine::{DlqForm, Name, dlq_of};
use onceward_store::{Actor, ErasureReport, StoredPipeline};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Host, Pipeline};
use crate::problem::{Problem, Result};

/// One commit deletes them all, and has to end within the store's deadline.
const MOST_ITEMS: i64 = 500_000;
/// How long a request waits for the records to be searched. With the wait for the lane, it stays under a minute.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Erased {
    #[serde(flatten)]
    pub report: ErasureReport,
    pub remains: Vec<Remnant>,
}

/// A place that holds, or may hold, a copy that was not erased.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Remnant {
    /// `kafka`, `archive`, `pipeline`, `table`, `list`, `service`, `redis` or `store`.
    pub place: String,
    pub name: String,
    pub detail: String,
}

impl Pipeline {
    /// Returns the erasure's id, once its first part has committed.
    pub fn erase(&self, key: &Name, actor: &Actor) -> Result<String> {
        if self.store.items_of(key, MOST_ITEMS + 1)? > MOST_ITEMS {
            let detail = format!("the key has over {MOST_ITEMS} waiting events and dead letters; nothing was erased");
            return Err(Problem::conflict("too-many-items", detail)
                .fix("let its events run, or discard its dead letters and have `retention` prune them"));
        }
        let job = self.key_job()?;
        let id = self.store.erase(&job, key, actor)?;
        self.finish(&job)?;
        self.facts.forget_shared(key);
        self.facts.forget_local();
        Ok(id)
    }
}

impl Host {
    /// With `wait`, gives an unfinished erasure a while to finish.
    pub fn erasure(&self, pipeline: &Pipeline, id: &str, wait: bool) -> Result<Erased> {
        let unknown = || Problem::not_found("unknown-erasure", format!("{} has had no erasure {id:?}", pipeline.name));
        let began = Instant::now();
        loop {
            let report = pipeline.store.erasure(id)?.ok_or_else(unknown)?;
            if report.finished_at.is_some() || !wait || began.elapsed() > PATIENCE {
                return Ok(Erased { report, remains: self.remains(pipeline) });
            }
            thread::sleep((began.elapsed() / 8).max(Duration::from_millis(20)));
        }
    }

    fn remains(&self, pipeline: &Pipeline) -> Vec<Remnant> {
        let (config, mut remains) = (&pipeline.config, Vec::new());
        let mut add = |place: &str, name: &str, detail: &str| {
            remains.push(Remnant { place: place.into(), name: name.into(), detail: detail.into() })
        };
        for topic in &config.topics {
            add("kafka", topic, "its messages, until the topic's retention drops them");
            if config.dlq != DlqForm::Off {
                add("kafka", &dlq_of(topic), "the copies of its dead letters that had been sent");
            }
        }
        config.emit.iter().for_each(|topic| add("kafka", topic, "what had been emitted for it"));
        let applied = self.applied.lock();
        let (whole, stores) = (applied.config.clone(), applied.stores.clone());
        drop(applied);
        for (topic, (_, keep)) in whole.archived() {
            let is_ours = config.topics.iter().chain(&config.emit).any(|ours| *ours == topic || dlq_of(ours) == topic);
            if let Some(archive) = whole.archive.as_ref().filter(|_| is_ours) {
                let detail = format!("its messages, at {}, with retention {keep}", archive.place().location());
                add("archive", &topic, &detail);
            }
        }
        for store in stores.values() {
            let others = store.pipelines().unwrap_or_else(|_| {
                add("store", store.id(), "it did not answer, so its pipelines are not in this list");
                Vec::new()
            });
            for StoredPipeline { name, topics, is_dry_run } in others.iter().filter(|it| it.name != pipeline.name) {
                let is_fed = topics.iter().any(|topic| config.topics.contains(topic) || config.emit.contains(topic));
                // A dry run may have read a replay of those messages, under any topic's name.
                let detail = match whole.pipelines.get(name) {
                    Some(other)
                        if (is_fed && other.cluster == config.cluster)
                            || other.follows.as_ref() == Some(&pipeline.name) =>
                    {
                        "it reads those messages too; erase the key there as well"
                    }
                    None if *is_dry_run => "a dry run that this host no longer has; `onceward drop` deletes its data",
                    None if is_fed => {
                        "it has read those messages; erase the key there too, on a host whose config has it"
                    }
                    _ => continue,
                };
                add("pipeline", name, detail);
            }
        }
        config.tables.iter().for_each(|table| add("table", table, "the rows that the plugin wrote for it"));
        for list in config.lists_used() {
            add("list", list, "an entry for it, if the list has one");
        }
        config.services.keys().for_each(|service| add("service", service, "what the plugin sent it"));
        for (name, lookup) in config.lookups.iter().filter(|_| self.shared.redis.is_some()) {
            let detail = format!("answers to arguments other than the key alone, for up to {}", lookup.shared_ttl);
            add("redis", name, &detail);
        }
        let detail = "its events' ids and digests, which deduplicate; a keyed hash of it; and backups, and free space until it is reused";
        add("store", pipeline.store.store().id(), detail);
        remains
    }
}
