//! Routes for named tokens. An admin makes, sees and revokes those whose every role is on a pipeline of their own.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json,
    extract::{Path, Query, State},
};
use onceward_store::Token;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Page, blocking,
    caller::{ALL, Caller, FIRST, Role},
    extract::{Body, By, Paging},
    token,
};
use crate::{
    host::Host,
    problem::{Problem, Result},
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    /// By pipeline, or `*` for all.
    pub roles: BTreeMap<String, Role>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MadeToken {
    /// The secret. It cannot be shown again.
    pub token: String,
    #[serde(flatten)]
    pub about: Token,
}

type Hosted = State<Arc<Host>>;

pub async fn list(
    State(host): Hosted,
    caller: Caller,
    Query(paging): Query<Paging<String>>,
) -> Result<Json<Page<Token, String>>> {
    blocking(move || {
        let tokens = host.shared.store.tokens(paging.after.as_deref().unwrap_or(""))?.into_iter();
        let theirs = tokens.filter(|token| manages(&caller, &token.roles).is_ok()).take(paging.limit() as usize);
        Ok(paging.page(theirs.collect(), |token| token.name.clone()))
    })
    .await
}

pub async fn create(
    State(host): Hosted,
    caller: Caller,
    By(actor): By,
    Body(NewToken { name, roles }): Body<NewToken>,
) -> Result<Json<MadeToken>> {
    let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || b"._-@".contains(&byte);
    if name.len() > 64 || !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.bytes().all(is_fit) {
        return Err(Problem::invalid("bad-name", format!("{name:?} cannot name a token"))
            .fix("use up to 64 letters, digits and . _ - @, starting with a letter or a digit"));
    } else if roles.is_empty() {
        return Err(Problem::invalid("no-roles", "the token would have no role").fix("give it one at least"));
    }
    manages(&caller, &roles)?;
    roles.keys().filter(|pipeline| *pipeline != ALL).try_for_each(|pipeline| host.pipeline(pipeline).map(drop))?;

    blocking(move || {
        let taken = Problem::conflict("name-taken", format!("a token has had the name {name}"))
            .fix("choose another: a name is used once, so that the log of operations stays clear");
        if name == FIRST {
            return Err(taken);
        }
        let (token, holder) = (token::draw()?, caller.holder.as_deref().unwrap_or(&name));
        let about = host.shared.store.add_token(&name, &token::digest(&token), &roles, holder, &actor)?;
        Ok(MadeToken { token, about: about.ok_or(taken)? })
    })
    .await
}

pub async fn revoke(
    State(host): Hosted,
    caller: Caller,
    Path(name): Path<String>,
    By(actor): By,
) -> Result<Json<Token>> {
    if name == FIRST {
        return Err(Problem::invalid("first-token", "the first token is not in the store")
            .fix(format!("restart the hosts with another {}", token::VARIABLE)));
    }
    blocking(move || {
        let token = host.shared.store.token_named(&name)?;
        let token = token.ok_or_else(|| Problem::not_found("unknown-token", format!("no token is named {name:?}")))?;
        manages(&caller, &token.roles)?;
        Ok(host.shared.store.revoke_token(&name, &actor)?)
    })
    .await
}

fn manages(caller: &Caller, roles: &BTreeMap<String, Role>) -> Result<()> {
    roles.keys().try_for_each(|pipeline| caller.require(Role::Admin, pipeline))
}
