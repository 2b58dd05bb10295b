//! Routes that put right what a wrong plugin did.

use axum::{Json, extract::Path};
use onceward_engine::Outcome;
use onceward_runtime::now;
use onceward_store::{Actor, KeyReport, Repair};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use super::{
    blocking,
    extract::{Body, By, Named},
};
use crate::{
    host::Pipeline,
    moving::contents::{self, WrittenTimer},
    problem::{Problem, Result},
};

/// What a `GET` of the key gives will do, with its state edited.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewState {
    /// The key's version when you read it. With none, the pipeline must not have met the key.
    pub version: Option<String>,
    /// Null removes the state.
    pub state: Box<RawValue>,
    /// By default, the live plugin's.
    pub state_version: Option<u32>,
    /// All the timers that it is to have. With none given, it keeps its own.
    pub timers: Option<Vec<WrittenTimer>>,
    #[serde(default, skip_serializing, rename = "key")]
    #[schemars(skip)]
    pub _key: IgnoredAny,
    #[serde(default, skip_serializing, rename = "waiting")]
    #[schemars(skip)]
    pub _waiting: IgnoredAny,
}

pub async fn set(
    Named(pipeline): Named,
    Path((_, key)): Path<(String, String)>,
    By(actor): By,
    Body(new): Body<NewState>,
) -> Result<Json<KeyReport>> {
    require_reason(&actor)?;
    blocking(move || {
        let repair = read(&pipeline, &key, new)?;
        let changed = || {
            let detail = match repair.expected {
                Some(_) => format!("the key {key:?} is not at that version; nothing was changed"),
                None => format!("the key {key:?} exists, and no version was given; nothing was changed"),
            };
            Problem::conflict("key-changed", detail).fix(format!(
                "read it with `onceward state {} {key:?}`, and give the version that shows",
                pipeline.name
            ))
        };
        // The lane has the last word. This only spares the log a repair that cannot succeed.
        let version = pipeline.store.key(&repair.key)?.map(|key| key.version);
        if version != repair.expected.map(|version| format!("{version:016x}")) {
            return Err(changed());
        }
        let job = pipeline.key_job()?;
        pipeline.store.repair(&job, &repair, &actor)?;
        pipeline.finish(&job)?;
        if pipeline.store.keys_of(&job, Outcome::Repaired)?.is_empty() {
            return Err(changed());
        }
        pipeline.store.key(&repair.key)?.ok_or_else(changed)
    })
    .await
}

fn read(pipeline: &Pipeline, key: &str, new: NewState) -> Result<Repair> {
    let bad = |detail: String| Problem::invalid("bad-repair", detail);
    let version = |text: String| {
        i64::from_str_radix(&text, 16).map_err(|_| bad(format!("{text:?} is not a key's version, which is in hex")))
    };
    let given: Value = new.state.get().parse().unwrap_or_default();
    if given["key"] == key && given.get("version").and(given.get("state")).is_some() {
        return Err(bad("this is the whole answer of `onceward state --json`, and not a state".into())
            .fix("give only its `state`, as `jq .state` prints it"));
    }
    let state_version = new.state_version.map_or_else(|| pipeline.state_version(), Ok)?;
    let state = Some(&new.state).filter(|state| state.get() != "null");
    let state = state.map(|state| contents::state(state, state_version, &pipeline.config.limits));
    Ok(Repair {
        key: contents::name("key", key).map_err(bad)?,
        expected: new.version.map(version).transpose()?,
        state: state.transpose().map_err(bad)?,
        timers: new.timers.map(|timers| contents::timers(timers, now())).transpose().map_err(bad)?,
    })
}

pub fn require_reason(actor: &Actor) -> Result<()> {
    match &actor.reason {
        Some(reason) if !reason.trim().is_empty() => Ok(()),
        _ => Err(Problem::invalid("no-reason", "this change needs a reason, for the log of operations")
            .fix("give one with --reason, or as ?reason=")),
    }
}
