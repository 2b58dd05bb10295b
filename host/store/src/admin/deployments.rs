//! Plugin versions. They are kept by digest, so every host converges on one, and a restart never undoes a swap.

use onceward_engine::{Plugin, rfc3339};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Actor, PipelineStore, Result,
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
}

impl PipelineStore {
    /// Makes the component the live one.
    pub fn deploy(&self, wasm: &[u8], digest: &str, plugin: &Plugin, actor: &Actor) -> Result<Deployment> {
        self.store.pool.write(|db| self.insert_deployment(db, wasm, digest, plugin, actor))
    }

    /// The same, unless this pipeline has ever had the component, so that old and new hosts do not fight.
    pub fn deploy_once(&self, wasm: &[u8], digest: &str, plugin: &Plugin, actor: &Actor) -> Result<()> {
        self.store.pool.write(|db| {
            // Locks the row, so that hosts that start together deploy it once.
            db.execute("UPDATE onceward_pipelines SET seeks = seeks WHERE id = $1", &cells![self.id])?;
            if !self.read_has_had(db, digest)? {
                self.insert_deployment(db, wasm, digest, plugin, actor)?;
            }
            Ok(())
        })
    }

    pub fn has_had(&self, digest: &str) -> Result<bool> {
        self.store.pool.read(|db| self.read_has_had(db, digest))
    }

    pub fn deployment(&self, id: i64) -> Result<(Deployment, Vec<u8>)> {
        self.store.pool.read(|db| {
            let deployment = read_deployment(db, id)?;
            let (wasm,) =
                db.one("SELECT wasm FROM onceward_plugins WHERE digest = $1", &cells![&*deployment.digest])?;
            Ok((deployment, wasm))
        })
    }

    fn read_has_had(&self, db: &mut Db, digest: &str) -> Result<bool> {
        let query = "SELECT id FROM onceward_deployments WHERE pipeline = $1 AND digest = $2 LIMIT 1";
        Ok(db.first::<(i64,)>(query, &cells![self.id, digest])?.is_some())
    }

    fn insert_deployment(
        &self,
        db: &mut Db,
        wasm: &[u8],
        digest: &str,
        plugin: &Plugin,
        actor: &Actor,
    ) -> Result<Deployment> {
        db.execute("INSERT INTO onceward_plugins VALUES ($1, $2) ON CONFLICT DO NOTHING", &cells![digest, wasm])?;
        let version = format!("{}+{digest:.8}", plugin.version);
        let (id,) = db.one(
            "INSERT INTO onceward_deployments (pipeline, digest, name, version, state_version, deployed_at, actor)
             VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id",
            &cells![
                self.id,
                digest,
                &*plugin.name,
                &*version,
                plugin.state_version,
                onceward_runtime::now(),
                &*actor.name
            ],
        )?;
        db.execute("UPDATE onceward_pipelines SET deployment = $1 WHERE id = $2", &cells![id, self.id])?;
        self.log(db, actor, "deploy", json!({ "plugin": plugin.name, "version": version, "digest": digest }))?;
        read_deployment(db, id)
    }
}

fn read_deployment(db: &mut Db, id: i64) -> Result<Deployment> {
    let query =
        "SELECT name, version, digest, state_version, deployed_at, actor FROM onceward_deployments WHERE id = $1";
    let (name, version, digest, state_version, at, deployed_by): (_, _, _, i64, _, _) = db.one(query, &cells![id])?;
    Ok(Deployment {
        id,
        name,
        version,
        digest,
        state_version: state_version as u32,
        deployed_at: rfc3339(at),
        deployed_by,
    })
}
