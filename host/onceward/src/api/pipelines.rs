//! Routes that show a pipeline, or move it.

use std::{collections::BTreeSet, sync::Arc};

use axum::{
    Json,
    extract::{Path, Query, State},
};
use onceward_engine::Name;
use onceward_store::{Actor, EventHistory, KeyReport, Operation};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Page, blocking,
    caller::{Caller, Role},
    extract::{Body, By, Named, Paging},
};
use crate::{
    host::{Host, Moved, Pipeline, PipelineStatus, Seek},
    problem::{Problem, Result},
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shed {
    /// All the types that are switched off. An empty list switches every type on again.
    pub event_types: BTreeSet<String>,
}

pub async fn list(State(host): State<Arc<Host>>, caller: Caller) -> Result<Json<Vec<PipelineStatus>>> {
    blocking(move || Ok(host.statuses().into_iter().filter(|it| caller.may(Role::View, &it.name)).collect())).await
}

pub async fn status(Named(pipeline): Named) -> Result<Json<PipelineStatus>> {
    blocking(move || Ok(pipeline.status(pipeline.stored_status()))).await
}

pub async fn pause(Named(pipeline): Named, By(actor): By) -> Result<Json<serde_json::Value>> {
    blocking(move || set_paused(&pipeline, true, &actor)).await
}

pub async fn resume(Named(pipeline): Named, By(actor): By) -> Result<Json<serde_json::Value>> {
    blocking(move || set_paused(&pipeline, false, &actor)).await
}

fn set_paused(pipeline: &Pipeline, paused: bool, actor: &Actor) -> Result<serde_json::Value> {
    pipeline.store.set_paused(paused, actor)?;
    pipeline.follow(None)?;
    Ok(serde_json::json!({ "paused": paused }))
}

pub async fn shed(Named(pipeline): Named, By(actor): By, Body(shed): Body<Shed>) -> Result<Json<Shed>> {
    blocking(move || {
        pipeline.store.set_shed(&shed.event_types, &actor)?;
        pipeline.follow(None).map(|()| shed)
    })
    .await
}

pub async fn seek(Named(pipeline): Named, By(actor): By, Body(seek): Body<Seek>) -> Result<Json<Vec<Moved>>> {
    blocking(move || pipeline.seek(&seek, &actor)).await
}

pub async fn event(Named(pipeline): Named, Path((_, id)): Path<(String, String)>) -> Result<Json<EventHistory>> {
    let unknown = Problem::not_found("unknown-event", format!("{} has not met the event {id:?}", pipeline.name));
    blocking(move || pipeline.store.event(&Name::parse(&id))?.ok_or(unknown)).await
}

pub async fn key(Named(pipeline): Named, Path((_, key)): Path<(String, String)>) -> Result<Json<KeyReport>> {
    let unknown = Problem::not_found("unknown-key", format!("{} has not met the key {key:?}", pipeline.name));
    blocking(move || pipeline.store.key(&Name::parse(&key))?.ok_or(unknown)).await
}

pub async fn operations(Named(pipeline): Named, Query(paging): Query<Paging<i64>>) -> Result<Json<Page<Operation>>> {
    blocking(move || {
        let operations = pipeline.store.operations(paging.after.unwrap_or(i64::MAX), paging.limit())?;
        Ok(paging.page(operations, |operation| operation.id))
    })
    .await
}

pub async fn all_operations(
    State(host): State<Arc<Host>>,
    Query(paging): Query<Paging<i64>>,
) -> Result<Json<Page<Operation>>> {
    blocking(move || {
        let operations = host.shared.store.operations(paging.after.unwrap_or(i64::MAX), paging.limit())?;
        Ok(paging.page(operations, |operation| operation.id))
    })
    .await
}
