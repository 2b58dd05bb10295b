//! The keys whose events and timers one plugin version handled.

use std::ops::Range;

use onceward_engine::{Name, Time, rfc3339};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    PipelineStore, Result,
    admin::among,
    db::{Use, cells},
    sweep::successor,
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TouchedKey {
    pub key: String,
    /// How often the version ran for it.
    pub runs: i64,
    pub first_at: String,
    pub last_at: String,
}

impl PipelineStore {
    /// The deployments of a version, which is named whole, or by either side of its `+`.
    pub fn deployments_of(&self, version: &str) -> Result<Vec<i64>> {
        let query = "SELECT id, version, digest FROM onceward_deployments WHERE pipeline = $1";
        let mut all: Vec<(i64, String, String)> = self.store.pool.read(|db| db.all(query, &cells![self.id]))?;
        all.retain(|(_, whole, digest)| {
            let is_own_version = whole.rsplit_once('+').is_some_and(|(own, _)| own == version);
            whole == version || is_own_version || (version.len() >= 8 && digest.starts_with(version))
        });
        Ok(all.into_iter().map(|(id, ..)| id).collect())
    }

    /// In the order of the keys. Records have no index by time, so each call reads the pipeline's whole.
    pub fn touched(&self, by: &[i64], span: Range<Time>, after: Option<&Name>, most: u32) -> Result<Vec<TouchedKey>> {
        let chosen = format!(
            "pipeline = $1 AND {} AND processed_at >= $2 AND processed_at < $3 AND key >= $4
             AND substr(key, 1, 2) <> '\\-' AND status IN ('applied', 'skipped', 'dead', 'retry', 'not-yet', 'fired')",
            among("deployment", by)
        );
        let query = format!(
            "SELECT key, count(*), min(processed_at), max(processed_at) FROM (
                 SELECT key, processed_at FROM onceward_events WHERE {chosen} AND duration_us IS NOT NULL
                 UNION ALL
                 SELECT key, processed_at FROM onceward_attempts WHERE {chosen}
             ) runs GROUP BY key ORDER BY key LIMIT $5"
        );
        let [since, until] = [span.start, span.end].map(|time| time.saturating_mul(1000));
        let parameters = cells![self.id, since, until, after.map(|key| successor(key)).unwrap_or_default(), most];
        let rows: Vec<(_, _, i64, i64)> = self.bulk(Use::Operators).read(|db| db.all(&query, &parameters))?;
        let touched = |(key, runs, first, last)| TouchedKey {
            key,
            runs,
            first_at: rfc3339(first / 1000),
            last_at: rfc3339(last / 1000),
        };
        Ok(rows.into_iter().map(touched).collect())
    }
}
