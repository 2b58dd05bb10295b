//! Routes for dead letters. A replay, a discard or a resolution is stored, and the partition's owner then runs it.

use std::num::NonZeroU32;

use axum::{
    Json,
    extract::{Path, Query},
};
use onceward_engine::{Action, Decoder, Standing};
use onceward_store::{Actor, DeadLetter, DeadLetterGroup, Job, Order, Queued, Selection, WholeDeadLetter};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    Page, blocking,
    correction::{Correction, Edit},
    extract::{Body, By, Named, Paging, time},
    outbox::Settled,
    route::Asked,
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
    pub topic: Option<String>,
    /// Those that last failed at this RFC 3339 time or later.
    pub since: Option<String>,
    /// Those that last failed before this RFC 3339 time.
    pub until: Option<String>,
    /// With none, those that are open or redriving.
    pub status: Option<Standing>,
}

/// Chooses by ids, by filter, or all. It must say which: an empty body is never taken to mean all.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Choice {
    pub ids: Option<Vec<i64>>,
    #[serde(flatten)]
    pub filter: Filter,
    pub all: bool,
    /// Count and check, and change nothing.
    pub dry_run: bool,
    /// The most to run in a second, on all hosts together.
    pub rate: Option<NonZeroU32>,
    /// Replay even those whose id or business key is taken, or that are too old.
    pub force: bool,
    /// Replay the one dead letter in `ids` with this body.
    pub body: Option<String>,
    /// Replay each with this JSON merge patch (RFC 7396) applied to its body.
    pub patch: Option<Box<RawValue>>,
}

impl Filter {
    fn selection(self) -> Result<Selection> {
        let Self { code, key, event_id, topic, since, until, status } = self;
        Ok(Selection { ids: None, code, key, event_id, topic, since: time(since)?, until: time(until)?, status })
    }
}

pub async fn list(
    Named(pipeline): Named,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging<i64>>,
) -> Result<Json<Page<DeadLetter>>> {
    blocking(move || {
        let letters = pipeline.store.dead_letters(&filter.selection()?, paging.after.unwrap_or(0), paging.limit())?;
        Ok(paging.page(letters, |letter| letter.id))
    })
    .await
}

pub async fn summary(Named(pipeline): Named, Query(filter): Query<Filter>) -> Result<Json<Vec<DeadLetterGroup>>> {
    blocking(move || Ok(pipeline.store.dead_letter_groups(&filter.selection()?)?)).await
}

pub async fn show(Named(pipeline): Named, Path((_, id)): Path<(String, i64)>) -> Result<Json<WholeDeadLetter>> {
    let unknown = Problem::not_found("unknown-dead-letter", format!("{} has no dead letter {id}", pipeline.name));
    blocking(move || pipeline.store.dead_letter(id, &decoder(&pipeline))?.ok_or(unknown)).await
}

pub async fn replay(Named(pipeline): Named, By(actor): By, Body(choice): Body<Choice>) -> Result<Json<Queued>> {
    let action = if choice.force { Action::Force } else { Action::Replay };
    blocking(move || command(&pipeline, action, choice, &actor)).await
}

pub async fn discard(Named(pipeline): Named, By(actor): By, Body(choice): Body<Choice>) -> Result<Json<Queued>> {
    blocking(move || command(&pipeline, Action::Discard, choice, &actor)).await
}

pub async fn resolve(Named(pipeline): Named, By(actor): By, Body(choice): Body<Choice>) -> Result<Json<Queued>> {
    blocking(move || command(&pipeline, Action::Resolve, choice, &actor)).await
}

pub async fn jobs(Named(pipeline): Named) -> Result<Json<Vec<Job>>> {
    blocking(move || Ok(pipeline.store.jobs()?)).await
}

pub async fn cancel(
    Named(pipeline): Named,
    Path((_, job)): Path<(String, String)>,
    By(actor): By,
) -> Result<Json<Settled>> {
    blocking(move || match pipeline.store.cancel_job(&job, &actor)? {
        0 => Err(Problem::not_found("unknown-job", format!("{} has nothing left of a job {job:?}", pipeline.name))),
        count => Ok(Settled { count }),
    })
    .await
}

pub fn is_dry_run(asked: &Asked) -> Result<bool> {
    Ok(asked.json::<Choice>()?.dry_run)
}

/// A correction gives up the event as it was sent, just as a discard does.
pub fn corrects_nothing(asked: &Asked) -> Result<bool> {
    let Choice { dry_run, body, patch, .. } = asked.json()?;
    Ok(dry_run || (body.is_none() && patch.is_none()))
}

fn decoder(pipeline: &Pipeline) -> Decoder {
    Decoder(pipeline.config.policy(&pipeline.name).into())
}

fn command(pipeline: &Pipeline, action: Action, choice: Choice, actor: &Actor) -> Result<Queued> {
    let Choice { ids, filter, all, dry_run, rate, body, patch, .. } = choice;
    let Filter { code, key, event_id, topic, since, until, .. } = &filter;
    if !all && ids.is_none() && [code, key, event_id, topic, since, until].iter().all(|it| it.is_none()) {
        let problem = Problem::invalid("nothing-chosen", "no dead letters were chosen");
        return Err(problem.fix("give ids, a code, a key, an event id, a topic or a time, or say all"));
    }
    let refuse = |detail: &str| Err(Problem::invalid("bad-correction", detail));
    let edit = match (&body, &patch) {
        (None, None) => None,
        _ if !matches!(action, Action::Replay | Action::Force) => return refuse("only a replay takes a correction"),
        (Some(_), Some(_)) => return refuse("give a body or a patch, not both"),
        (Some(body), None) if ids.as_ref().is_some_and(|ids| ids.len() == 1) => Some(Edit::Replace(body)),
        (Some(_), None) => return refuse("a new body is for one dead letter, named by its id; for more, give a patch"),
        (None, Some(patch)) => Some(Edit::Merge(patch)),
    };
    let correction = edit.map(|edit| Correction { decoder: decoder(pipeline), edit });

    let selection = Selection { ids, ..filter.selection()? };
    let order = Order { action, rate, dry_run, corrector: correction.as_ref().map(|it| it as _) };
    let queued = pipeline.store.command(order, &selection, actor)?;
    pipeline.announce_commands();
    Ok(queued)
}
