//! The admin token: from `ONCEWARD_TOKEN`, or made by the host and kept in a file that only its user can read.

use std::{
    env, fs,
    io::Write,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::PathBuf,
};

use axum::{
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::caller::Caller;
use crate::problem::{Problem, Result};

pub const VARIABLE: &str = "ONCEWARD_TOKEN";

pub fn for_host(port: u16) -> Result<String> {
    if let Some(token) = env::var(VARIABLE).ok().as_deref().and_then(tidy).or_else(|| stored(port)) {
        return Ok(token);
    }
    let token = draw()?;
    let keep = || {
        let path = file(port).ok_or(std::io::ErrorKind::NotFound)?;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(&path))?;
        let mut file = fs::OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
        writeln!(file, "{token}").map(|()| path)
    };
    let path = keep().map_err(|error| {
        Problem::unavailable("no-token", format!("cannot keep an admin token under the home folder: {error}"))
            .fix(format!("set {VARIABLE}"))
    })?;
    tracing::info!("made an admin token, in {}", path.display());
    Ok(token)
}

pub fn draw() -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| Problem::unavailable("no-token", error))?;
    Ok(hex::encode(random))
}

/// The token that a host on this machine made for this port.
pub fn stored(port: u16) -> Option<String> {
    tidy(&fs::read_to_string(file(port)?).ok()?)
}

pub fn tidy(token: &str) -> Option<String> {
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

fn file(port: u16) -> Option<PathBuf> {
    let state =
        env::var_os("XDG_STATE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".local/state")))?;
    Some(state.join("onceward").join(format!("admin-{port}.token")))
}

/// Digests are compared, so that the time taken says nothing even of the token's length.
#[derive(Clone)]
pub struct Guard([u8; 32]);

impl Guard {
    pub fn new(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }
}

pub async fn check(State(guard): State<Guard>, mut request: Request, next: Next) -> Response {
    let offered = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let offered =
        offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| Guard::new(token.trim()));
    if offered.as_ref().is_some_and(|offered| offered.0.ct_eq(&guard.0).into()) {
        request.extensions_mut().insert(Caller::first());
        return next.run(request).await;
    }
    let detail = if offered.is_some() { "that is not a token of this host" } else { "this route needs a token" };
    let problem = Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail);
    (
        [(header::WWW_AUTHENTICATE, "Bearer")],
        problem.fix(format!("set {VARIABLE}, or send `Authorization: Bearer TOKEN`")),
    )
        .into_response()
}
