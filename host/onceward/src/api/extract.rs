//! What many routes take from a request, and the form of a page.

use std::{collections::HashMap, sync::Arc};

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
    http::request::Parts,
    response::{IntoResponse, Response},
};
use onceward_engine::Time;
use onceward_store::Actor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::caller::Caller;
use crate::{
    host::{Host, Pipeline},
    problem::Problem,
};

/// The pipeline that the path names.
pub struct Named(pub Arc<Pipeline>);

impl FromRequestParts<Arc<Host>> for Named {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, host: &Arc<Host>) -> Result<Self, Response> {
        let Path(path) = Path::<HashMap<String, String>>::from_request_parts(parts, host)
            .await
            .map_err(IntoResponse::into_response)?;
        host.pipeline(path.get("name").map_or("", String::as_str)).map(Self).map_err(IntoResponse::into_response)
    }
}

/// Who is asking, and their `?reason=`, for the log of operations.
pub struct By(pub Actor);

#[derive(Deserialize, JsonSchema)]
pub struct Reason {
    /// Why, for the log of operations.
    reason: Option<String>,
}

impl<S: Sync> FromRequestParts<S> for By {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Response> {
        let caller = Caller::from_request_parts(parts, state).await.map_err(IntoResponse::into_response)?;
        let Query(Reason { reason }) = Query::try_from_uri(&parts.uri).map_err(IntoResponse::into_response)?;
        Ok(Self(Actor { name: caller.name, reason }))
    }
}

/// A JSON body, whatever its content type: `curl -d` does not set one.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let bytes = Bytes::from_request(request, state).await.map_err(IntoResponse::into_response)?;
        json(&bytes).map(Self).map_err(IntoResponse::into_response)
    }
}

pub fn json<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
        .map_err(|error| Problem::invalid("bad-request", format!("the body does not fit this route: {error}")))
}

pub fn time(text: Option<String>) -> Result<Option<Time>, Problem> {
    let parse = |text: String| {
        text.parse().map(jiff::Timestamp::as_millisecond).map_err(|_| {
            Problem::invalid("bad-time", format!("{text:?} is not a time")).fix("write one like 2027-01-02T09:00:00Z")
        })
    };
    text.map(parse).transpose()
}

/// `?after=` and `?limit=`.
#[derive(Deserialize, JsonSchema)]
pub struct Paging<C> {
    /// The `next` of the page before.
    pub after: Option<C>,
    /// From 1 to 1000. By default, 100.
    limit: Option<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Page<T, C = i64> {
    pub items: Vec<T>,
    /// Pass it as `after` for the next page. Null on the last.
    pub next: Option<C>,
}

impl<C> Paging<C> {
    pub fn limit(&self) -> u32 {
        self.limit.unwrap_or(100).clamp(1, 1000)
    }

    pub fn page<T>(&self, items: Vec<T>, cursor: impl Fn(&T) -> C) -> Page<T, C> {
        Page { next: items.get(self.limit() as usize - 1).map(cursor), items }
    }
}
