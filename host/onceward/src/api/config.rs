//! The route that has this host follow its config file.

use std::sync::Arc;

use axum::{Json, extract::State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    blocking,
    extract::{Body, By},
};
use crate::{
    host::{Changes, Host},
    problem::Result,
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    /// Refuse unless this is the SHA-256 of the file's text, as a dry run gives it.
    pub digest: Option<String>,
    /// Change nothing, and answer with what would change.
    #[serde(default)]
    pub dry_run: bool,
}

pub async fn apply(State(host): State<Arc<Host>>, By(actor): By, Body(apply): Body<Apply>) -> Result<Json<Changes>> {
    let Apply { digest, dry_run } = apply;
    blocking(move || if dry_run { host.changes(digest.as_deref()) } else { host.apply(digest.as_deref(), &actor) })
        .await
}
