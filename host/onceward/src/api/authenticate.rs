//! Finds out whose token a request carries. The store is asked each time, so a revocation holds at once on all hosts.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::Response,
};
use onceward_store::Store;
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

use super::{blocking, caller::Caller, token};
use crate::problem::{Problem, Result};

/// Anyone can make the host look a token up, so this bounds the store connections that they can take.
const LOOKUPS_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Tokens {
    /// The digest of the first token, which needs no store.
    first: Arc<str>,
    store: Store,
    lookups: Arc<Semaphore>,
}

impl Tokens {
    pub fn new(first: &str, store: Store) -> Self {
        Self { first: token::digest(first).into(), store, lookups: Semaphore::new(LOOKUPS_AT_ONCE).into() }
    }

    async fn caller(self, offered: &str) -> Result<Caller> {
        let unknown = || unauthorized("that is not a token of this host");
        // Digests are compared, so that the time taken says nothing even of the token's length.
        let digest = token::digest(offered);
        if digest.as_bytes().ct_eq(self.first.as_bytes()).into() {
            return Ok(Caller::first());
        } else if !offered.starts_with(token::PREFIX) {
            return Err(unknown());
        }
        let turn = self.lookups.acquire_owned().await;
        let Json(found) = blocking(move || {
            let _turn = turn;
            // The store's own error names its address, and we do not know yet who is asking.
            self.store.token_with_digest(&digest).map_err(|error| {
                tracing::warn!("cannot check a token: {error}");
                Problem::unavailable("store-unreachable", "a named token cannot be checked while the store is away")
                    .fix(format!("try again, or use the host's {}", token::VARIABLE))
            })
        })
        .await?;
        let token = found.ok_or_else(unknown)?;
        match &token.revoked_at {
            Some(at) => Err(unauthorized(&format!("the token {} was revoked at {at}", token.name))),
            None => Ok(token.into()),
        }
    }
}

pub async fn check(State(tokens): State<Tokens>, mut request: Request, next: Next) -> Result<Response> {
    let offered = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let offered = offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let (_, offered) = offered.ok_or_else(|| unauthorized("this route needs a token"))?;
    let caller = tokens.caller(offered.trim()).await?;
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

fn unauthorized(detail: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
        .fix(format!("set {}, or send `Authorization: Bearer TOKEN`", token::VARIABLE))
}
