//! Routes for lists. A change is in force on this host when it answers, and on the others within a second.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{Path, Query, State},
};
use onceward_engine::Name;
use onceward_outside::ListHead;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Page, blocking,
    caller::{Caller, Role},
    extract::{By, Paging},
};
use crate::{
    host::Host,
    problem::{Problem, Result},
    text,
};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub listed: bool,
    /// Whether this request made it so.
    pub changed: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Replaced {
    pub entries: usize,
}

type Hosted = State<Arc<Host>>;

pub async fn names(State(host): Hosted, caller: Caller) -> Result<Json<Vec<ListHead>>> {
    blocking(move || {
        let lists = host.shared.lists.names()?.into_iter();
        Ok(lists.filter(|list| caller.may_use_list(Role::View, &list.name, &host)).collect())
    })
    .await
}

pub async fn entries(
    State(host): Hosted,
    Path(list): Path<String>,
    Query(paging): Query<Paging<String>>,
) -> Result<Json<Page<String, String>>> {
    blocking(move || {
        let values = host.shared.lists.entries(&list, paging.after.as_deref().unwrap_or(""), paging.limit())?;
        Ok(paging.page(values, String::clone))
    })
    .await
}

pub async fn replace(
    State(host): Hosted,
    Path(list): Path<String>,
    By(actor): By,
    body: Bytes,
) -> Result<Json<Replaced>> {
    blocking(move || {
        let text = std::io::read_to_string(text::decode(&body[..]));
        let text =
            text.map_err(|_| Problem::invalid("bad-list", "the list is not UTF-8 text").fix("save it as UTF-8"))?;
        Ok(Replaced { entries: host.shared.lists.replace(&list, &text, &actor)? })
    })
    .await
}

pub async fn contains(State(host): Hosted, Path((list, value)): Path<(String, String)>) -> Result<Json<Entry>> {
    blocking(move || Ok(Entry { listed: host.shared.lists.contains(&list, &unspell(&value)?)?, changed: false })).await
}

pub async fn add(
    State(host): Hosted,
    Path((list, value)): Path<(String, String)>,
    By(actor): By,
) -> Result<Json<Entry>> {
    blocking(move || Ok(Entry { listed: true, changed: host.shared.lists.add(&list, &unspell(&value)?, &actor)? }))
        .await
}

pub async fn remove(
    State(host): Hosted,
    Path((list, value)): Path<(String, String)>,
    By(actor): By,
) -> Result<Json<Entry>> {
    blocking(move || Ok(Entry { listed: false, changed: host.shared.lists.remove(&list, &unspell(&value)?, &actor)? }))
        .await
}

/// A value that a path cannot hold, such as `..`, is spelled there as keys are: `\x` and hex.
fn unspell(value: &str) -> Result<String> {
    String::from_utf8(Name::parse(value).to_bytes().into())
        .map_err(|_| Problem::invalid("bad-value", "a list's values are UTF-8 text"))
}
