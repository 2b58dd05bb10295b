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
    host::{Changes, Expected, Host},
    problem::{Problem, Result},
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    /// Refuse unless the config and its plugin files are those of the dry run that gave this.
    pub digest: Option<String>,
    /// Refuse unless this is the SHA-256 of the config's text.
    pub text_digest: Option<String>,
    /// Change nothing, and answer with what would change.
    #[serde(default)]
    pub dry_run: bool,
}

impl Apply {
    fn expected(&self) -> Expected<'_> {
        Expected { plan: self.digest.as_deref(), text: self.text_digest.as_deref() }
    }
}

pub async fn apply(State(host): State<Arc<Host>>, By(actor): By, Body(apply): Body<Apply>) -> Result<Json<Changes>> {
    blocking(move || if apply.dry_run { host.changes(apply.expected()) } else { host.apply(apply.expected(), &actor) })
        .await
}

pub fn leaves_grants_alone(asked: &Asked) -> Result<bool> {
    Ok(!effects(asked)?.changes_grants)
}

pub fn deploys_nothing(asked: &Asked) -> Result<bool> {
    Ok(!effects(asked)?.deploys)
}

/// Where approval is in use, a request must name its plan, so that what is judged is what is applied.
fn effects(asked: &Asked) -> Result<Changes> {
    match asked.json()? {
        Apply { dry_run: true, .. } => Ok(Changes::default()),
        Apply { digest: None, .. } => {
            Err(Problem::invalid("bad-request", "an apply may need approval, so this needs a `digest`")
                .fix("take it from a dry run, or use `onceward apply`"))
        }
        apply => asked.host.changes(apply.expected()),
    }
}
