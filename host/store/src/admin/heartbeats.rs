//! What each host says of its pipelines, so that any host can show the whole cluster.
//!
//! The store's clock dates them, so that hosts whose clocks differ still agree on who has gone.

use onceward_engine::Time;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    PipelineStore, Result, Store, codec,
    db::{Db, cells},
};

/// A host that has been silent for this long has gone.
const SILENCE: Time = 10_000;

impl Store {
    /// Writes the heartbeats of a host's pipelines on this store, in one statement.
    pub fn beat<'a>(
        &self,
        host: &str,
        beats: impl IntoIterator<Item = (&'a PipelineStore, impl Serialize)>,
    ) -> Result<()> {
        let rows = beats.into_iter().map(|(pipeline, beat)| cells![pipeline.id, host, codec::json(&beat)]);
        self.watch.write_alone(|db| {
            let upsert = format!(
                "INSERT INTO onceward_heartbeats (pipeline, host, report, beat_at) SELECT *, {} FROM input WHERE true
                 ON CONFLICT (pipeline, host) DO UPDATE SET report = excluded.report, beat_at = excluded.beat_at",
                clock(db)
            );
            db.execute_over("pipeline, host, report", rows, &upsert).map(drop)
        })
    }

    /// Deletes this host's heartbeats, and those of the hosts that went without a word.
    pub fn forget_beats(&self, host: &str) -> Result<()> {
        self.watch.write_alone(|db| {
            let delete = format!("DELETE FROM onceward_heartbeats WHERE host = $1 OR beat_at < {} - $2", clock(db));
            db.execute(&delete, &cells![host, SILENCE]).map(drop)
        })
    }
}

impl PipelineStore {
    /// Of the hosts that are still there. One that this release cannot read is left out.
    pub fn heartbeats<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let rows: Vec<(String,)> = self.store.watch.read(|db| {
            let query =
                format!("SELECT report FROM onceward_heartbeats WHERE pipeline = $1 AND beat_at >= {} - $2", clock(db));
            db.all(&query, &cells![self.id, SILENCE])
        })?;
        Ok(rows.iter().filter_map(|(report,)| serde_json::from_str(report).ok()).collect())
    }

    /// One that still has the pipeline, other than this one.
    pub fn other_host(&self, host: &str) -> Result<Option<String>> {
        self.store.watch.read(|db| {
            let query = format!(
                "SELECT min(host) FROM onceward_heartbeats WHERE pipeline = $1 AND beat_at >= {} - $2 AND host <> $3",
                clock(db)
            );
            Ok(db.one::<(Option<String>,)>(&query, &cells![self.id, SILENCE, host])?.0)
        })
    }
}

/// The store's time, in milliseconds since the epoch.
fn clock(db: &Db) -> &'static str {
    if db.is_postgres() {
        "CAST(extract(epoch FROM now()) * 1000 AS BIGINT)"
    } else {
        "CAST(unixepoch('subsec') * 1000 AS BIGINT)"
    }
}
