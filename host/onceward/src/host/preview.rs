//! Says what a deploy would change, before it is made.

use std::cmp::Ordering;

use onceward_engine::Plugin;
use onceward_store::{Deployment, Part, Upload};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::plugin::Loaded;
use crate::problem::Result;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    pub live: Option<Deployment>,
    pub candidate: Offered,
    /// Sentences for a person.
    pub changes: Vec<String>,
    /// Whether it raises the state version of the live plugin, so that there is no way back.
    pub one_way: bool,
}

/// A component that is not stored yet.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Offered {
    pub name: String,
    pub version: String,
    pub digest: String,
    pub state_version: u32,
}

impl Preview {
    /// `contender` is the shadow or the canary that is running.
    pub(super) fn new(
        live: Option<&Loaded>,
        contender: Option<Deployment>,
        upload: Upload,
        part: Part,
    ) -> Result<Self> {
        let Plugin { name, state_version, .. } = upload.plugin.clone();
        let candidate = Offered { name, version: upload.version(), digest: upload.digest.into(), state_version };
        let new = format!("{} {}", candidate.name, candidate.version);
        let Some(Loaded { deployment: live, compiled }) = live else {
            return Ok(Self { live: None, candidate, changes: vec![format!("{new} goes live.")], one_way: false });
        };

        let (old, step) = (&live.version, state_version.cmp(&live.state_version));
        let mut changes = vec![match part {
            Part::Live { .. } => format!("{new} replaces {old} for all keys."),
            Part::Shadow => format!("{new} shadows {old}. What it does is compared, and takes no effect."),
            Part::Canary { percent } => format!("{new} handles {percent}% of the keys, and {old} the rest."),
        }];
        if live.digest == upload.digest {
            changes.push("It is the very component that is live.".into());
        } else if live.name != candidate.name {
            changes.push(format!("It is another plugin: the live one is {}. Is this the right pipeline?", live.name));
        }
        changes.extend(schema_changes(&compiled.describe()?, upload.plugin));
        let (from, to) = (live.state_version, state_version);
        changes.extend(match (step, part) {
            (Ordering::Greater, Part::Shadow) => {
                Some(format!("The state version rises from {from} to {to}, so promoting it will be one-way."))
            }
            (Ordering::Greater, _) => Some(one_way(from, to)),
            (Ordering::Less, _) => Some(format!(
                "The state version falls from {from} to {to}. Once it is live, keys with a newer state wait for a \
                 newer plugin, and there is no automatic rollback."
            )),
            (Ordering::Equal, Part::Shadow) => None,
            (Ordering::Equal, Part::Canary { .. }) => {
                Some(format!("If it fails an event that {old} does not, it is rolled back."))
            }
            (Ordering::Equal, Part::Live { watch }) => (watch.0 > 0)
                .then(|| format!("If it fails an event that {old} does not in its first {watch}, it is rolled back.")),
        });
        let dropped = contender.filter(|contender| contender.digest != upload.digest);
        changes.extend(dropped.map(|dropped| format!("The {} {} is dropped.", dropped.status, dropped.version)));
        let one_way = step == Ordering::Greater && part != Part::Shadow;
        Ok(Self { live: Some(live.clone()), candidate, changes, one_way })
    }
}

pub fn one_way(from: u32, to: u32) -> String {
    format!("The state version rises from {from} to {to}. This is one-way: it cannot be rolled back.")
}

fn schema_changes(old: &Plugin, new: &Plugin) -> impl Iterator<Item = String> + use<> {
    let only = |one: &Plugin, other: &Plugin| {
        let versions = one.schema_versions.iter().filter(|version| !other.schema_versions.contains(version));
        Some(versions.map(u32::to_string).collect::<Vec<_>>().join(", ")).filter(|versions| !versions.is_empty())
    };
    let fate = if new.has_fallback { "go to its fallback" } else { "become dead letters" };
    let changes = [
        only(new, old).map(|gained| format!("It also reads schema version {gained}.")),
        only(old, new).map(|lost| format!("It no longer reads schema version {lost}: such events {fate}.")),
        (old.has_fallback != new.has_fallback).then(|| format!("Events of unknown schema versions now {fate}.")),
    ];
    changes.into_iter().flatten()
}
