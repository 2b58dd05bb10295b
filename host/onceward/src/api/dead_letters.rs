//! Routes for dead letters. A replay or a discard is stored, and the partition's owner then runs it.

use axum::{Json, extract::Query};
use onceward_engine::{Action, Standing};
use onceward_store::{Actor, DeadLetter, Queued, Selection};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Page, blocking,
    extract::{Body, By, Named, Paging},
};
use crate::{
    host::Pipeline,
    problem::{Problem, Result},
};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Filter {
    pub code: Option<String>,
    pub key: Option<String>,
    pub event_id: Option<String>,
    /// With none, those that are open or redriving.
    pub status: Option<Standing>,
}

/// Chooses by ids, by filter, or all. It must say which: an empty body is never taken to mean all.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Choice {
    pub ids: Option<Vec<i64>>,
    pub code: Option<String>,
    pub key: Option<String>,
    pub event_id: Option<String>,
    pub all: bool,
    /// Replay even those whose id or business key is taken.
    pub force: bool,
}

pub async fn list(
    Named(pipeline): Named,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging<i64>>,
) -> Result<Json<Page<DeadLetter>>> {
    let Filter { code, key, event_id, status } = filter;
    let selection = Selection { code, key, event_id, status, ..Selection::default() };
    blocking(move || {
        let letters = pipeline.store.dead_letters(&selection, paging.after.unwrap_or(0), paging.limit())?;
        Ok(paging.page(letters, |letter| letter.id))
    })
    .await
}

pub async fn replay(Named(pipeline): Named, By(actor): By, Body(choice): Body<Choice>) -> Result<Json<Queued>> {
    let action = if choice.force { Action::Force } else { Action::Replay };
    blocking(move || command(&pipeline, action, choice, &actor)).await
}

pub async fn discard(Named(pipeline): Named, By(actor): By, Body(choice): Body<Choice>) -> Result<Json<Queued>> {
    blocking(move || command(&pipeline, Action::Discard, choice, &actor)).await
}

fn command(pipeline: &Pipeline, action: Action, choice: Choice, actor: &Actor) -> Result<Queued> {
    let Choice { ids, code, key, event_id, all, .. } = choice;
    if !all && ids.is_none() && code.is_none() && key.is_none() && event_id.is_none() {
        let problem = Problem::invalid("nothing-chosen", "no dead letters were chosen");
        return Err(problem.fix("give ids, a code, a key or an event id, or say all"));
    }
    let queued =
        pipeline.store.command(action, &Selection { ids, code, key, event_id, ..Selection::default() }, actor)?;
    pipeline.announce_commands();
    Ok(queued)
}
