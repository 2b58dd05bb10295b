//! The route that has this host follow its config file.

use std::sync::Arc;

use axum::{Json, extract::State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    blocking,
    extract::{Body, By},
    route::Asked,
};
use crate::{
    host::{Changes, Host},
    problem::{Problem, Result},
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

/// Where approval is in use, a request must name its text, so that what is judged is what is applied.
pub fn leaves_grants_alone(asked: &Asked) -> Result<bool> {
    match asked.json()? {
        Apply { dry_run: true, .. } => Ok(true),
        Apply { digest: Some(digest), .. } => Ok(!asked.host.changes(Some(&digest))?.changes_grants),
        Apply { digest: None, .. } => {
            Err(Problem::invalid("bad-request", "grants need approval, so this needs a `digest`")
                .fix("take it from a dry run, or use `onceward apply`"))
        }
    }
}
