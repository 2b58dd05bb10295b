//! The admin API. Everything under `/v1` needs a token, and every error is an RFC 9457 problem.

pub mod approvals;
mod archive;
pub mod audit;
mod authenticate;
pub mod caller;
pub mod config;
mod console;
mod correction;
pub mod dead_letters;
pub mod deployments;
pub mod erasure;
mod extract;
mod gate;
pub mod lists;
pub mod moving;
pub mod openapi;
pub mod outbox;
pub mod pipelines;
pub mod rebuild;
pub mod repair;
mod route;
mod table;
pub mod tls;
pub mod token;
pub mod tokens;

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    extract::{DefaultBodyLimit, State},
    http::{StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{MethodRouter, get},
};
pub use extract::Page;
pub use route::Change;
use route::Route;

use crate::{
    config::AdminConfig,
    host::Host,
    problem::{Problem, Result},
};

const PROBLEM_JSON: &str = "application/problem+json";

/// `token` is the first token.
pub fn router(host: Arc<Host>, config: &AdminConfig, token: &str) -> Router {
    let approval = Arc::new(config.approval.clone());
    let routes = table::routes().into_iter().fold(Router::new(), |router, route| {
        let Route { path, role, scope, mut changes, largest_body, handler, .. } = route;
        changes.retain(|(change, _)| approval.changes.contains(change));
        let gate = gate::Gate { host: host.clone(), role, scope, changes, approval: approval.clone() };
        let handler: MethodRouter<_> = handler.route_layer(middleware::from_fn_with_state(gate, gate::pass));
        router.route(path, handler.layer(DefaultBodyLimit::max(largest_body)))
    });
    let for_approved = routes.clone().layer(middleware::map_response(as_problem)).with_state(host.clone());
    let tokens = authenticate::Tokens::new(token, host.shared.store.clone());
    let v1 = routes
        .fallback(StatusCode::NOT_FOUND)
        .layer(Extension(approvals::Routes(for_approved)))
        .layer(middleware::from_fn_with_state(tokens, authenticate::check));

    Router::new()
        .route("/healthz", get("ok\n"))
        // The API is served only once every pipeline has started. One that is sick later says so in its status.
        .route("/readyz", get("ready\n"))
        .route("/metrics", get(metrics))
        .nest("/v1", v1)
        .merge(console::router())
        .layer(middleware::map_response(as_problem))
        .with_state(host)
}

async fn metrics(State(host): State<Arc<Host>>) -> Result<impl IntoResponse> {
    let Json(page) = blocking(move || Ok(host.metrics())).await?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], page))
}

/// The store and the sandbox block, so a handler's work is done off the I/O threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Json<T>> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", error))?.map(Json)
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut body = serde_json::json!(self);
        body["type"] = "about:blank".into();
        body["title"] = status.canonical_reason().into();
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, [(header::CONTENT_TYPE, PROBLEM_JSON)], challenge, body.to_string()).into_response()
    }
}

/// Gives axum's own refusals, such as an unknown route or a body that is too large, the same form as ours.
async fn as_problem(response: Response) -> Response {
    let status = response.status();
    if status.as_u16() < 400 || response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == PROBLEM_JSON) {
        return response;
    }
    let title = status.canonical_reason().unwrap_or("error").to_lowercase();
    let said = axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default();
    let detail = if said.is_empty() { title.as_str().into() } else { String::from_utf8_lossy(&said) };
    Problem::new(status, &title.replace(' ', "-"), detail).into_response()
}
