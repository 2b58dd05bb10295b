//! Who is asking, and what they may do.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
pub use onceward_store::Role;
use onceward_store::Token;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    host::Host,
    problem::{Problem, Result},
};

/// Stands for all pipelines, those added later too.
pub const ALL: &str = "*";
/// The name of the first token.
pub const FIRST: &str = "admin";

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Caller {
    /// The token's name, under which its changes are logged.
    pub name: String,
    /// By pipeline, or `*` for all.
    pub roles: BTreeMap<String, Role>,
    /// See [`Token::holder`]. The first token has none.
    #[serde(skip)]
    pub holder: Option<String>,
}

impl From<Token> for Caller {
    fn from(Token { name, roles, holder, .. }: Token) -> Self {
        Self { name, roles, holder: Some(holder) }
    }
}

impl Caller {
    /// The holder of `ONCEWARD_TOKEN`.
    pub fn first() -> Self {
        Self { name: FIRST.into(), roles: [(ALL.into(), Role::Admin)].into(), holder: None }
    }

    pub fn may(&self, role: Role, pipeline: &str) -> bool {
        self.roles.get(pipeline).max(self.roles.get(ALL)) >= Some(&role)
    }

    /// A list may be read through any pipeline that uses it. A change reaches them all, so it takes the role on each.
    pub fn may_use_list(&self, role: Role, list: &str, host: &Host) -> bool {
        let allowed: Vec<_> = host.users_of_list(list).iter().map(|pipeline| self.may(role, pipeline)).collect();
        self.may(role, ALL) || allowed.contains(&true) && (role == Role::View || !allowed.contains(&false))
    }

    pub fn require(&self, role: Role, pipeline: &str) -> Result<()> {
        match pipeline {
            _ if self.may(role, pipeline) => Ok(()),
            ALL => Err(self.lacks(role, "all pipelines")),
            _ => Err(self.lacks(role, pipeline)),
        }
    }

    pub fn lacks(&self, role: Role, on: &str) -> Problem {
        let detail = format!("this needs the role {role} on {on}, which the token {} lacks", self.name);
        Problem::new(StatusCode::FORBIDDEN, "forbidden", detail).fix("ask an admin for a token that has it")
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        parts.extensions.get().cloned().ok_or(StatusCode::UNAUTHORIZED)
    }
}

pub async fn whoami(caller: Caller) -> Json<Caller> {
    Json(caller)
}
