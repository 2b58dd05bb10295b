//! The first token: from `ONCEWARD_TOKEN`, or made by the host and kept in a file that only its user can read.

use std::{
    env, fs,
    io::Write,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::PathBuf,
};

use sha2::{Digest, Sha256};

use crate::problem::{Problem, Result};

pub const VARIABLE: &str = "ONCEWARD_TOKEN";
/// Starts every token that a host draws, so that a scanner for leaked secrets can know one.
pub const PREFIX: &str = "onceward_";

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

/// Where a person finds the token that [`for_host`] gave.
pub fn whereabouts(port: u16) -> String {
    let is_set = env::var(VARIABLE).ok().as_deref().and_then(tidy).is_some();
    file(port).filter(|_| !is_set).map_or(VARIABLE.into(), |path| path.display().to_string())
}

pub fn draw() -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| Problem::unavailable("no-token", error))?;
    Ok(format!("{PREFIX}{}", hex::encode(random)))
}

/// The token that a host on this machine made for this port.
pub fn stored(port: u16) -> Option<String> {
    tidy(&fs::read_to_string(file(port)?).ok()?)
}

pub fn tidy(token: &str) -> Option<String> {
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

fn file(port: u16) -> Option<PathBuf> {
    let named = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let state = named.or_else(|| Some(env::home_dir()?.join(".local/state")))?;
    Some(state.join("onceward").join(format!("admin-{port}.token")))
}

/// A token is drawn at random from too many to try, so a quick hash hides it as well as a slow one would.
pub fn digest(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}
