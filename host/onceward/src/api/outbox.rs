//! Routes for the messages that Kafka refused for good, and that were set aside.

use axum::{Json, extract::Query};
use onceward_store::{Actor, SetAside};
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
#[serde(default, deny_unknown_fields)]
pub struct Choice {
    pub ids: Option<Vec<i64>>,
    pub all: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Settled {
    pub count: u64,
}

pub async fn list(Named(pipeline): Named, Query(paging): Query<Paging<i64>>) -> Result<Json<Page<SetAside>>> {
    blocking(
        move || Ok(paging.page(pipeline.store.set_aside(paging.after.unwrap_or(0), paging.limit())?, |row| row.id)),
    )
    .await
}

pub async fn retry(Named(pipeline): Named, By(actor): By, Body(choice): Body<Choice>) -> Result<Json<Settled>> {
    blocking(move || settle(&pipeline, true, &choice, &actor)).await
}

pub async fn discard(Named(pipeline): Named, By(actor): By, Body(choice): Body<Choice>) -> Result<Json<Settled>> {
    blocking(move || settle(&pipeline, false, &choice, &actor)).await
}

fn settle(pipeline: &Pipeline, retry: bool, choice: &Choice, actor: &Actor) -> Result<Settled> {
    if !choice.all && choice.ids.is_none() {
        return Err(Problem::invalid("nothing-chosen", "no messages were chosen").fix("give ids, or say all"));
    }
    let count = pipeline.store.settle_set_aside(retry, choice.ids.as_deref(), actor)?;
    pipeline.announce_commands();
    Ok(Settled { count })
}
