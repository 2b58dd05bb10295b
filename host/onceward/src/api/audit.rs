//! The route that reads the audit out.

use axum::{Json, extract::Query};
use onceward_engine::Name;
use onceward_store::{AuditRow, Inquiry};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Page, blocking,
    extract::{Named, time},
};
use crate::problem::Result;

/// A misspelt condition would give the whole audit, and so is refused.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditQuery {
    /// Those handled at this RFC 3339 time or later.
    pub since: Option<String>,
    /// Those handled before this RFC 3339 time.
    pub until: Option<String>,
    pub key: Option<String>,
    pub event_id: Option<String>,
    /// The `next` of the page before. Pages follow the events' ids, and one may be empty and not the last.
    pub after: Option<String>,
}

pub async fn read(Named(pipeline): Named, Query(query): Query<AuditQuery>) -> Result<Json<Page<AuditRow, String>>> {
    let AuditQuery { since, until, key, event_id, after } = query;
    let [key, event_id] = [key, event_id].map(|name| name.as_deref().map(Name::parse));
    let inquiry = Inquiry { since: time(since)?, until: time(until)?, key, event_id };
    blocking(move || {
        let (items, next) = pipeline.store.audit(&inquiry, after.as_deref())?;
        Ok(Page { items, next })
    })
    .await
}
