//! Routes that show a pipeline's versions, or change them.

use axum::{Json, body::Bytes, extract::Query};
use onceward_store::{Deployment, Part};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Page, blocking,
    extract::{By, Named, Paging},
};
use crate::{
    host::{Preview, Rollout},
    problem::{Problem, Result},
};

// Unknown parameters are refused throughout: a mistyped one must not turn into a plain deploy.

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeployQuery {
    /// With none, it goes live.
    pub mode: Option<TrialMode>,
    /// A canary's share of the keys, from 1 to 100. The default is 10.
    pub percent: Option<u8>,
    /// Change nothing, and answer with what would change.
    #[serde(default)]
    pub dry_run: bool,
    #[serde(rename = "reason", skip_serializing)]
    pub _reason: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TrialMode {
    Shadow,
    Canary,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PromoteQuery {
    /// Refuse unless the deployment with this id is still the candidate.
    candidate: Option<i64>,
    #[serde(rename = "reason")]
    _reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RollbackQuery {
    /// The id of a deployment that was once live.
    to: Option<i64>,
    #[serde(rename = "reason")]
    _reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Deployed {
    Done(Box<Deployment>),
    DryRun(Box<Preview>),
}

pub async fn deploy(
    Named(pipeline): Named,
    By(actor): By,
    Query(query): Query<DeployQuery>,
    wasm: Bytes,
) -> Result<Json<Deployed>> {
    let part = match (query.mode, query.percent) {
        (None, None) => pipeline.live(),
        (Some(TrialMode::Shadow), None) => Part::Shadow,
        (Some(TrialMode::Canary), None | Some(1..=100)) => Part::Canary { percent: query.percent.unwrap_or(10) },
        _ => return Err(Problem::invalid("bad-request", "`percent` goes with mode=canary, and is from 1 to 100")),
    };
    blocking(move || match query.dry_run {
        true => Ok(Deployed::DryRun(pipeline.preview(&wasm, part)?.into())),
        false => Ok(Deployed::Done(pipeline.deploy(&wasm, part, &actor)?.into())),
    })
    .await
}

pub async fn promote(
    Named(pipeline): Named,
    By(actor): By,
    Query(query): Query<PromoteQuery>,
) -> Result<Json<Deployment>> {
    blocking(move || pipeline.promote(query.candidate, &actor)).await
}

pub async fn rollback(
    Named(pipeline): Named,
    By(actor): By,
    Query(query): Query<RollbackQuery>,
) -> Result<Json<Deployment>> {
    blocking(move || pipeline.roll_back(query.to, &actor)).await
}

pub async fn list(Named(pipeline): Named, Query(paging): Query<Paging<i64>>) -> Result<Json<Page<Deployment>>> {
    blocking(move || {
        let deployments = pipeline.store.deployments(paging.after.unwrap_or(i64::MAX), paging.limit())?;
        Ok(paging.page(deployments, |deployment| deployment.id))
    })
    .await
}

pub async fn rollout(Named(pipeline): Named) -> Result<Json<Rollout>> {
    blocking(move || pipeline.rollout()).await
}
