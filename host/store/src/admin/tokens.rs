//! Named tokens. Only their digests are stored. A revoked one keeps its row, so that a name in the log means one token.

use std::collections::BTreeMap;

use onceward_engine::{Time, rfc3339};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::log;
use crate::{Actor, Result, Store, codec, db::cells};

/// Each may do all that the ones before it may.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    View,
    Operate,
    Deploy,
    Admin,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub name: String,
    /// By pipeline, or `*` for all.
    pub roles: BTreeMap<String, Role>,
    pub made_by: String,
    /// Its own name if the first token made it, else its maker's holder. One holder's tokens count as one person.
    pub holder: String,
    pub created_at: String,
    pub revoked_at: Option<String>,
}

const SELECT: &str = "SELECT name, roles, made_by, holder, created_at, revoked_at FROM onceward_tokens";

fn token(row: (String, String, String, String, Time, Option<Time>)) -> Result<Token> {
    let (name, roles, made_by, holder, created_at, revoked_at) = row;
    let (created_at, revoked_at) = (rfc3339(created_at), revoked_at.map(rfc3339));
    Ok(Token { name, roles: serde_json::from_str(&roles)?, made_by, holder, created_at, revoked_at })
}

impl Store {
    /// Returns none if a token has ever had the name.
    pub fn add_token(
        &self,
        name: &str,
        digest: &str,
        roles: &BTreeMap<String, Role>,
        holder: &str,
        actor: &Actor,
    ) -> Result<Option<Token>> {
        self.pool.write(|db| {
            let added = db.execute(
                "INSERT INTO onceward_tokens (name, digest, roles, made_by, holder, created_at)
                 VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name) DO NOTHING",
                &cells![name, digest, codec::json(roles), &*actor.name, holder, onceward_runtime::now()],
            )?;
            if added == 0 {
                return Ok(None);
            }
            log(db, None, actor, "token-create", json!({ "token": name, "roles": roles }))?;
            token(db.one(&format!("{SELECT} WHERE name = $1"), &cells![name])?).map(Some)
        })
    }

    pub fn revoke_token(&self, name: &str, actor: &Actor) -> Result<Token> {
        self.pool.write(|db| {
            let revoke = "UPDATE onceward_tokens SET revoked_at = $1 WHERE name = $2 AND revoked_at IS NULL";
            if db.execute(revoke, &cells![onceward_runtime::now(), name])? > 0 {
                log(db, None, actor, "token-revoke", json!({ "token": name }))?;
            }
            token(db.one(&format!("{SELECT} WHERE name = $1"), &cells![name])?)
        })
    }

    pub fn token_with_digest(&self, digest: &str) -> Result<Option<Token>> {
        self.watch.read(|db| db.first(&format!("{SELECT} WHERE digest = $1"), &cells![digest]))?.map(token).transpose()
    }

    pub fn token_named(&self, name: &str) -> Result<Option<Token>> {
        self.watch.read(|db| db.first(&format!("{SELECT} WHERE name = $1"), &cells![name]))?.map(token).transpose()
    }

    /// Those whose names come after this, in order.
    pub fn tokens(&self, after: &str) -> Result<Vec<Token>> {
        let query = format!("{SELECT} WHERE name > $1 ORDER BY name");
        self.watch.read(|db| db.all(&query, &cells![after]))?.into_iter().map(token).collect()
    }
}
