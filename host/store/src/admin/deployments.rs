//! Plugin versions. They are kept by digest, so every host converges on one, and a restart never undoes a swap.

use onceward_engine::{Plugin, Report, Time, rfc3339};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Actor, PipelineStore, Result, codec,
    db::{Db, cells},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Deployment {
    pub id: i64,
    pub name: String,
    /// The plugin's own version and the start of its digest, such as `1.2.0+9f3a1c2e`. Records carry this.
    pub version: String,
    /// The SHA-256 of the component, in hex.
    pub digest: String,
    pub state_version: u32,
    pub deployed_at: String,
    pub deployed_by: String,
    /// `live`, `shadow`, `canary`, `replaced`, `rolled-back`, or `dropped` for a candidate that was withdrawn.
    pub status: String,
    /// When it first went live, if it ever has.
    pub live_at: Option<String>,
    /// The deployment that it then replaced, and that a rollback returns to.
    pub previous: Option<i64>,
}

/// A component that is fit to run, and what it says of itself.
#[derive(Clone, Copy)]
pub struct Upload<'a> {
    pub wasm: &'a [u8],
    pub digest: &'a str,
    pub plugin: &'a Plugin,
}

impl Upload<'_> {
    pub fn version(&self) -> String {
        format!("{}+{:.8}", self.plugin.version, self.digest)
    }
}

impl PipelineStore {
    /// Whether the component has ever been deployed in this pipeline, in any part and whatever became of it.
    pub fn has_had(&self, digest: &str) -> Result<bool> {
        self.store.pool.read(|db| self.read_has_had(db, digest))
    }

    pub fn deployment(&self, id: i64) -> Result<Option<Deployment>> {
        self.store.pool.read(|db| Ok(self.read_deployments(db, "id = $2", id, 1)?.pop()))
    }

    /// The latest first.
    pub fn deployments(&self, before: i64, most: u32) -> Result<Vec<Deployment>> {
        self.store.pool.read(|db| self.read_deployments(db, "id < $2", before, most))
    }

    pub fn component(&self, digest: &str) -> Result<Vec<u8>> {
        let query = "SELECT wasm FROM onceward_plugins WHERE digest = $1";
        self.store.pool.read(|db| db.one(query, &cells![digest]).map(|(wasm,)| wasm))
    }

    /// What all hosts have found while this deployment was a shadow.
    pub fn report(&self, id: i64) -> Result<Report> {
        let query = "SELECT report FROM onceward_deployments WHERE id = $1";
        let (report,) = self.store.pool.read(|db| db.one(query, &cells![id]))?;
        Ok(codec::parse(report)?.unwrap_or_default())
    }

    /// The runs began at `since` or later. Examples from before an erasure had reached every host may show its key,
    /// and are left out.
    pub fn add_to_report(&self, id: i64, found: &Report, since: Time) -> Result<()> {
        const SPREADING: Time = 5000;
        self.store.pool.write(|db| {
            let lock = "UPDATE onceward_deployments SET report = report WHERE id = $1 RETURNING report";
            let (stored,) = db.one(lock, &cells![id])?;
            let mut report: Report = codec::parse(stored)?.unwrap_or_default();
            let (erased_at,): (Time,) =
                db.one("SELECT erased_at FROM onceward_pipelines WHERE id = $1", &cells![self.id])?;
            let examples = if since > erased_at + SPREADING { found.examples.clone() } else { Vec::new() };
            report.add(Report { examples, ..*found });
            let update = "UPDATE onceward_deployments SET report = $1 WHERE id = $2";
            db.execute(update, &cells![codec::json(&report), id]).map(drop)
        })
    }

    pub(super) fn read_has_had(&self, db: &mut Db, digest: &str) -> Result<bool> {
        let query = "SELECT id FROM onceward_deployments WHERE pipeline = $1 AND digest = $2 LIMIT 1";
        Ok(db.first::<(i64,)>(query, &cells![self.id, digest])?.is_some())
    }

    /// It has no status until the same transaction gives it a part.
    pub(super) fn insert_deployment(&self, db: &mut Db, upload: Upload, actor: &Actor) -> Result<i64> {
        let Upload { wasm, digest, plugin } = upload;
        db.execute("INSERT INTO onceward_plugins VALUES ($1, $2) ON CONFLICT DO NOTHING", &cells![digest, wasm])?;
        let now = onceward_runtime::now();
        let (id,) = db.one(
            "INSERT INTO onceward_deployments (pipeline, digest, name, version, state_version, deployed_at, actor, status)
             VALUES ($1, $2, $3, $4, $5, $6, $7, '') RETURNING id",
            &cells![self.id, digest, &*plugin.name, upload.version(), plugin.state_version, now, &*actor.name],
        )?;
        Ok(id)
    }

    /// For an id that the store itself gave.
    pub(super) fn read_deployment(&self, db: &mut Db, id: i64) -> Result<Deployment> {
        let found = self.read_deployments(db, "id = $2", id, 1)?.pop();
        found.ok_or_else(|| crate::Error::Unfit(format!("deployment {id} is gone from the store")))
    }

    fn read_deployments(&self, db: &mut Db, condition: &str, id: i64, most: u32) -> Result<Vec<Deployment>> {
        let query = format!(
            "SELECT id, name, version, digest, state_version, deployed_at, actor, status, live_at, previous
             FROM onceward_deployments WHERE pipeline = $1 AND {condition} ORDER BY id DESC LIMIT $3"
        );
        let rows = db.all::<(_, _, _, _, i64, _, _, _, Option<i64>, _)>(&query, &cells![self.id, id, most])?;
        let deployments =
            rows.into_iter().map(|(id, name, version, digest, state_version, at, by, status, live_at, previous)| {
                Deployment {
                    id,
                    name,
                    version,
                    digest,
                    state_version: state_version as u32,
                    deployed_at: rfc3339(at),
                    deployed_by: by,
                    status,
                    live_at: live_at.map(rfc3339),
                    previous,
                }
            });
        Ok(deployments.collect())
    }
}
