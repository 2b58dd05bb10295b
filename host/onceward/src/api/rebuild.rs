//! Routes that find the keys that a wrong plugin spoilt, and give them what a dry run has rebuilt.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use axum::{
    Json,
    extract::{Query, State},
};
use onceward_engine::{Key, Name, Outcome, Time};
use onceward_store::{Actor, Objection, TouchedKey, same_timers};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    Page, blocking,
    caller::{Caller, Role},
    extract::{Body, By, Named, time},
    repair::require_reason,
    route::Asked,
};
use crate::{
    host::{Host, Pipeline},
    moving::{contents, difference},
    problem::{Problem, Result},
};

/// Each page costs a pass over the records, so they are large.
const TOUCHED_PAGE: u32 = 100_000;
/// A page of a diff ends at whichever of these comes first.
const DIFF_KEYS: u64 = 100_000;
const DIFF_BYTES: usize = 2 << 20;

#[derive(Deserialize, JsonSchema)]
pub struct After {
    /// The `next` of the page before.
    after: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct Touched {
    /// The plugin's version, such as 1.2.0+9f3a1c2e, or either side of its plus
    #[arg(long)]
    version: String,
    /// From this RFC 3339 time on. The command also takes a day in UTC, or a length of time ago
    #[arg(long, value_parser = crate::text::api_time)]
    since: Option<String>,
    /// Before this time
    #[arg(long, value_parser = crate::text::api_time)]
    until: Option<String>,
}

pub async fn touched(
    Named(pipeline): Named,
    Query(Touched { version, since, until }): Query<Touched>,
    Query(After { after }): Query<After>,
) -> Result<Json<Page<TouchedKey, String>>> {
    blocking(move || {
        // A query reads a bare plus as a space.
        let deployments = pipeline.store.deployments_of(&version.replace(' ', "+"))?;
        if deployments.is_empty() {
            let detail = format!("{} has never had the version {version:?}", pipeline.name);
            return Err(Problem::not_found("unknown-version", detail)
                .fix(format!("see `onceward deployments {}`", pipeline.name)));
        }
        let span = time(since)?.unwrap_or(0)..time(until)?.unwrap_or(Time::MAX);
        let after = after.as_deref().map(Name::parse);
        let items = pipeline.store.touched(&deployments, span, after.as_ref(), TOUCHED_PAGE)?;
        Ok(Page { next: items.get(TOUCHED_PAGE as usize - 1).map(|last| last.key.clone()), items })
    })
    .await
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    /// The other pipeline.
    pub with: String,
    /// JSON pointers into the state, with commas between, whose values do not count.
    pub ignore: Option<String>,
    /// Whether timers count too.
    #[serde(default)]
    pub timers: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Diff {
    /// How many keys were compared for this page.
    pub compared: u64,
    pub items: Vec<Difference>,
    /// Pass it as `after` for the next page. Null on the last, and only there, though a page may have no items.
    pub next: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub key: String,
    /// JSON pointers to the values that differ, the empty one for the whole state, and `timers`.
    pub fields: Vec<String>,
    /// The state in the path's pipeline, and in the other.
    pub ours: Option<Box<RawValue>>,
    pub theirs: Option<Box<RawValue>>,
}

pub async fn diff(
    State(host): State<Arc<Host>>,
    caller: Caller,
    Named(pipeline): Named,
    Query(Comparison { with, ignore, timers }): Query<Comparison>,
    Query(After { after }): Query<After>,
) -> Result<Json<Diff>> {
    caller.require(Role::View, &with)?;
    blocking(move || {
        let (other, after) = (host.pipeline(&with)?, after.as_deref().map(Name::parse));
        let ignored = Vec::from_iter(ignore.iter().flat_map(|all| all.split(',')).filter(|one| !one.is_empty()));
        if let Some(bad) = ignored.iter().find(|pointer| !pointer.starts_with('/')) {
            return Err(Problem::invalid("bad-pointer", format!("{bad:?} is not a JSON pointer; write \"/{bad}\"")));
        }
        let (mut page, mut bytes) = (Diff::default(), 0);
        for (pair, read) in pipeline.store.keys_beside(&other.store, after.as_ref()).zip(1..) {
            let (name, ours, theirs) = pair?;
            let (ours, theirs): (Key, Key) = (ours.unwrap_or_default(), theirs.unwrap_or_default());
            let [our_state, their_state] = [&ours, &theirs].map(|key| key.state.as_ref().map(|state| &*state.json));
            let mut fields = difference::fields(our_state, their_state, &ignored);
            fields.extend((timers && !same_timers(&ours.timers, &theirs.timers)).then(|| "timers".into()));
            page.compared += u64::from(our_state.or(their_state).is_some() || !fields.is_empty());
            if !fields.is_empty() {
                let mut raw = |state: Option<&str>| {
                    bytes += 100 + state.map_or(0, str::len);
                    RawValue::from_string(state?.into()).ok()
                };
                let (ours, theirs) = (raw(our_state), raw(their_state));
                page.items.push(Difference { key: name.to_string(), fields, ours, theirs });
            }
            if read >= DIFF_KEYS || bytes >= DIFF_BYTES {
                page.next = Some(name.to_string());
                break;
            }
        }
        Ok(page)
    })
    .await
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Adopt {
    /// A dry-run pipeline in the same store.
    pub from: String,
    pub keys: Vec<String>,
    /// Say that the dry run has had the events whose records here were imported or pruned.
    #[serde(default)]
    pub trust_history: bool,
    /// Check and count, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Adopted {
    /// How many keys were changed, or in a dry run would be.
    pub adopted: usize,
    /// How many were the same in both already.
    pub same: u64,
    /// The keys that were left as they were, and why.
    pub refused: BTreeMap<String, Objection>,
}

pub fn is_dry_run(asked: &Asked) -> Result<bool> {
    Ok(asked.json::<Adopt>()?.dry_run)
}

pub async fn adopt(
    State(host): State<Arc<Host>>,
    caller: Caller,
    Named(pipeline): Named,
    By(actor): By,
    Body(adopt): Body<Adopt>,
) -> Result<Json<Adopted>> {
    caller.require(Role::View, &adopt.from)?;
    blocking(move || adopt_from(&*host.pipeline(&adopt.from)?, &pipeline, &adopt, &actor)).await
}

fn adopt_from(from: &Pipeline, pipeline: &Pipeline, adopt: &Adopt, actor: &Actor) -> Result<Adopted> {
    let bad = |detail: String| Problem::invalid("bad-adoption", detail);
    if !from.config.dry_run || from.name == pipeline.name {
        return Err(bad(format!("{} is not a dry run beside {}", from.name, pipeline.name)));
    } else if from.store.store().location() != pipeline.store.store().location() {
        return Err(bad(format!("{} is in another store", from.name)).fix("rebuild in the pipeline's own store"));
    } else if !adopt.dry_run {
        require_reason(actor)?;
    }
    let keys: Result<BTreeSet<_>, _> = adopt.keys.iter().map(|key| contents::name("key", key)).collect();
    let mut adoption = pipeline.store.weigh_adoption(&from.store, keys.map_err(bad)?, pipeline.state_version()?)?;
    if adoption.has_unknown_history && !adopt.trust_history {
        let (name, from) = (&pipeline.name, &from.name);
        let detail = format!("states in {name} rest on what was imported or pruned, and {from} may lack that");
        return Err(Problem::conflict("unknown-history", detail).fix(
            "start the dry run from the same import; or, if it has had each key's every event, trust the history",
        ));
    }
    if !adopt.dry_run && !adoption.fit.is_empty() {
        let job = pipeline.key_job()?;
        pipeline.store.adopt_keys(&job, &from.store, &adoption, adopt.trust_history, actor)?;
        pipeline.finish(&job)?;
        let repaired = BTreeSet::from_iter(pipeline.store.keys_of(&job, Outcome::Repaired)?);
        let changed = Vec::from_iter(adoption.fit.keys().filter(|key| !repaired.contains(*key)).cloned());
        changed.iter().for_each(|key| adoption.refuse(key, Objection::Changed));
    }
    let refused = adoption.refused.into_iter().map(|(key, why)| (key.to_string(), why)).collect();
    Ok(Adopted { adopted: adoption.fit.len(), same: adoption.same, refused })
}
