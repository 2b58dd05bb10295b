//! Which of a store's pipelines are dry runs, from their first start until their data is dropped.

use serde_json::json;

use crate::{
    Actor, Error, PipelineStore, Result, Store,
    db::{Use, cells},
};

/// The tables whose rows belong to a partition, and those whose rows belong to a pipeline by its id.
const BY_SOURCE: [&str; 2] = ["hints", "commands"];
const BY_PIPELINE: [&str; 13] = [
    "sources",
    "keys",
    "quiet_keys",
    "events",
    "business_keys",
    "attempts",
    "items",
    "erasures",
    "outbox",
    "leases",
    "alerts",
    "heartbeats",
    "deployments",
];

/// A pipeline that has run on a store, whether or not a config still has it.
pub struct StoredPipeline {
    pub name: String,
    /// Those that it last read.
    pub topics: Vec<String>,
    pub is_dry_run: bool,
}

impl Store {
    pub fn pipelines(&self) -> Result<Vec<StoredPipeline>> {
        let query = "SELECT name, topics, dry_run FROM onceward_pipelines WHERE dry_run IS NOT NULL ORDER BY name";
        let pipeline = |(name, topics, dry_run): (String, String, i64)| {
            Ok(StoredPipeline { name, topics: serde_json::from_str(&topics)?, is_dry_run: dry_run == 1 })
        };
        self.watch.read(|db| db.all(query, &[]))?.into_iter().map(pipeline).collect()
    }
}

impl PipelineStore {
    /// The first host to run the pipeline settles whether it is a dry run, and whether it begins paused.
    pub fn enrol(&self, dry_run: bool, paused: bool) -> Result<()> {
        let (was_dry_run,): (i64,) = self.store.pool.write(|db| {
            db.execute(
                "UPDATE onceward_pipelines SET dry_run = $2, paused = $3 WHERE id = $1 AND dry_run IS NULL",
                &cells![self.id, dry_run, paused.then_some("start_paused, in the config")],
            )?;
            db.one("SELECT dry_run FROM onceward_pipelines WHERE id = $1", &cells![self.id])
        })?;
        let why = match (was_dry_run == 1, dry_run) {
            (true, false) => "was a dry run, and its records stand for emits, rows and calls that were never made",
            (false, true) => {
                "has run for real, and as a dry run would use up its events and make none of their effects"
            }
            _ => return Ok(()),
        };
        Err(Error::Data(format!("{} {why}; give this pipeline another name", self.name)))
    }

    /// Notes that a dry run's plugin writes to keys other than the event's.
    pub fn note_shared_keys(&self) -> Result<()> {
        let update = "UPDATE onceward_pipelines SET shares_keys = 1 WHERE id = $1";
        self.pool.write(|db| db.execute(update, &cells![self.id]).map(drop))
    }

    /// Deletes all of a dry run but its log, and frees its name. Half of one could be run again and adopted from, so
    /// this is one transaction. Returns how many rows went.
    pub fn drop_dry_run(&self, actor: &Actor) -> Result<u64> {
        self.bulk(Use::Bulk).write(|db| {
            let ours = cells![self.id];
            if db.execute("DELETE FROM onceward_pipelines WHERE id = $1 AND dry_run = 1", &ours)? == 0 {
                return Err(Error::Data(format!("{} is not a dry run, and only those can be dropped", self.name)));
            }
            let sources = db.within("SELECT id FROM onceward_sources WHERE pipeline = $1");
            let by_source = BY_SOURCE.map(|table| format!("DELETE FROM onceward_{table} WHERE source {sources}"));
            let by_pipeline = BY_PIPELINE.map(|table| format!("DELETE FROM onceward_{table} WHERE pipeline = $1"));
            let rows =
                by_source.iter().chain(&by_pipeline).map(|delete| db.execute(delete, &ours)).sum::<Result<u64>>()?;
            self.log(db, actor, "drop", json!({ "rows": rows })).map(|()| rows)
        })
    }
}
