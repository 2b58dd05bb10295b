//! Routes that erase a key, or a whole dry run. No answer names a key, since an approval keeps the answer.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Query, State},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    blocking,
    extract::{By, Named},
    repair::require_reason,
};
use crate::{
    host::{Erased, Host},
    moving::contents,
    problem::{Problem, Result},
};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Waiting {
    /// Answer as things stand. By default the answer waits up to 15 s for the erasure to finish.
    #[serde(default)]
    pub no_wait: bool,
}

pub async fn erase(
    State(host): State<Arc<Host>>,
    Named(pipeline): Named,
    Path((_, key)): Path<(String, String)>,
    Query(Waiting { no_wait }): Query<Waiting>,
    By(actor): By,
) -> Result<Json<Erased>> {
    require_reason(&actor)?;
    let key = contents::name("key", &key).map_err(|detail| Problem::invalid("bad-request", detail))?;
    blocking(move || host.erasure(&pipeline, &pipeline.erase(&key, &actor)?, !no_wait)).await
}

pub async fn show(
    State(host): State<Arc<Host>>,
    Named(pipeline): Named,
    Path((_, id)): Path<(String, String)>,
    Query(Waiting { no_wait }): Query<Waiting>,
) -> Result<Json<Erased>> {
    blocking(move || host.erasure(&pipeline, &id, !no_wait)).await
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Dropped {
    pub rows: u64,
}

pub async fn drop_dry_run(
    State(host): State<Arc<Host>>,
    Path(name): Path<String>,
    By(actor): By,
) -> Result<Json<Dropped>> {
    require_reason(&actor)?;
    blocking(move || Ok(Dropped { rows: host.drop_dry_run(&name, &actor)? })).await
}
