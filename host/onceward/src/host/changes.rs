//! Works out what a new config would change, and tries all of it that can be tried without changing anything.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, mpsc},
};

use onceward_engine::{Capability, Grants};
use onceward_outside::{Facts, Services};
use onceward_store::{Deployment, Part, PipelineStore, Store};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Host, Preview,
    apply::Release,
    plugin::{self, Examined, Loaded},
};
use crate::{
    config::{Config, PipelineConfig, access_changes},
    problem::{Problem, Result},
};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    /// Stands for the config's text and the content of each plugin file that it names.
    pub digest: String,
    /// Pipelines that are not here are left alone.
    pub pipelines: Vec<PipelineChange>,
    /// A sentence for each change to the access rules or the archive. These need approval as grants do.
    pub rules: Vec<String>,
    pub changes_grants: bool,
    /// Whether it deploys a plugin.
    pub deploys: bool,
    /// Whether it deploys a plugin that raises a state version.
    pub one_way: bool,
    /// What it does not do, though one might think so.
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PipelineChange {
    pub pipeline: String,
    pub action: Action,
    /// Sentences for a person.
    pub changes: Vec<String>,
    /// A sentence for each grant that is given, changed or taken away, and for each change to how long data is kept.
    pub grants: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Add,
    Remove,
    /// It commits what it has in hand, leaves its group, and joins again.
    Restart,
    /// Its plugin file is new, and is swapped in while it runs.
    Deploy,
}

impl Host {
    /// A store that is not among `stores` is taken to be empty, since to open one is to make its tables.
    pub(super) fn compare(
        &self,
        running: &Config,
        release: &Release,
        stores: &BTreeMap<String, Store>,
    ) -> Result<Changes> {
        let next = &release.config;
        if let Some(keys) = running.host_changes(next) {
            let detail = format!("{} cannot change while the host runs, since all pipelines share it", quoted(&keys));
            let fix = "restart the host, or take that change back to apply the rest";
            return Err(Problem::conflict("needs-restart", detail).fix(fix));
        }
        let mut all = Changes { digest: release.digest.clone(), ..Changes::default() };
        for (name, old) in running.pipelines.iter().filter(|(name, _)| !next.pipelines.contains_key(*name)) {
            let changes = vec!["It stops on this host. All that it has stored is kept.".into()];
            let grants = grant_changes(Some(old), None);
            all.pipelines.push(PipelineChange { pipeline: name.clone(), action: Action::Remove, changes, grants });
        }
        for (name, new) in &next.pipelines {
            let old = running.pipelines.get(name);
            let (action, mut changes) = match old.map(|_| running.pipeline_changes(next, name)) {
                None => (Action::Add, vec![format!("It starts to read {}.", new.topics.join(", "))]),
                Some(Some(keys)) => {
                    (Action::Restart, vec![format!("It starts again, with a change to {}.", quoted(&keys))])
                }
                Some(None) => (Action::Deploy, Vec::new()),
            };
            let stored = match stores.get(next.store_url(name)) {
                Some(store) => store.peek(Some(name))?,
                None => self.shared.store.peek(None)?,
            };
            if action != Action::Deploy {
                self.try_grants(new, &stored).map_err(|reason| Problem::invalid("bad-config", reason).at(&new.at))?;
            }
            // An alarm that is ringing already must not keep other pipelines from changing.
            let is_excused = action == Action::Deploy
                && old.is_some_and(|old| old.plugin == new.plugin)
                && self.pipeline(name)?.report.lock().unfit_file.is_some();
            let file = release.plugins[name].as_deref().map_err(Problem::clone);
            match file.and_then(|wasm| self.try_plugin(name, new, wasm, &stored, action, &mut all.notes)) {
                Ok(None) => {}
                Ok(Some(preview)) => {
                    all.deploys = true;
                    all.one_way |= preview.one_way;
                    changes.extend(preview.changes);
                }
                Err(problem) if is_excused => {
                    all.notes.push(format!("The plugin file of {name} is still unfit: {}", problem.detail));
                }
                Err(problem) => return Err(plugin::locate(problem, name, new)),
            }
            if !changes.is_empty() {
                let grants = [grant_changes(old, Some(new)), keeping_changes(old, new)].concat();
                all.pipelines.push(PipelineChange { pipeline: name.clone(), action, changes, grants });
            }
        }
        all.rules = [
            access_changes(&running.access, &next.access),
            running.archiving().changes(&next.archiving(), running.archive != next.archive),
        ]
        .concat();
        all.changes_grants = !all.rules.is_empty() || all.pipelines.iter().any(|change| !change.grants.is_empty());
        Ok(all)
    }

    /// Neither does any I/O until it is used.
    fn try_grants(&self, config: &PipelineConfig, stored: &PipelineStore) -> Result<(), String> {
        Facts::new(self.shared.lists.clone(), stored, &config.lookups, self.shared.redis.clone())?;
        Services::new(&config.services, mpsc::channel().0, self.shared.runtime.clone()).map(drop)
    }

    /// Starts the version that would be live under the config. If that is the file, and new, says what deploying it does.
    fn try_plugin(
        &self,
        name: &str,
        config: &PipelineConfig,
        wasm: &[u8],
        stored: &PipelineStore,
        action: Action,
        notes: &mut Vec<String>,
    ) -> Result<Option<Preview>> {
        let (sandbox, policy) = (&self.shared.sandbox, Arc::new(config.policy(name)));
        let lineup = stored.lineup()?;
        let (digest, deployment) = (plugin::digest(wasm), |id| stored.deployment(id).transpose());
        let live = lineup.live.and_then(deployment).transpose()?;
        let load = |deployment: Deployment| -> Result<Loaded> {
            Ok(Loaded { compiled: sandbox.compile(&stored.component(&deployment.digest)?)?, deployment })
        };
        if !stored.has_had(&digest)? {
            let examined = Examined::new(wasm, sandbox, policy, config)?;
            let (live, contender) = (live.map(load).transpose()?, lineup.contender().and_then(deployment).transpose()?);
            return Preview::new(live.as_ref(), contender, examined.upload(), Part::Live { watch: config.watch })
                .map(Some);
        }
        if let Some(live) = live.as_ref().filter(|live| live.digest != digest) {
            let (version, how) = (&live.version, "`onceward deploy` brings it back");
            notes.push(format!("The plugin file of {name} has been deployed before, so {version} stays live; {how}."));
        }
        if let Some(live) = live.filter(|_| action != Action::Deploy) {
            load(live)?.compiled.start(policy, &config.settings_json())?;
        }
        Ok(None)
    }
}

fn grant_changes(old: Option<&PipelineConfig>, new: Option<&PipelineConfig>) -> Vec<String> {
    let [before, after] = [old, new].map(|config| config.map_or_else(Grants::new, |config| config.policy("").grants));
    let changes = before.union(&after).filter_map(|grant @ (capability, name)| {
        let (act, is_redefined) = match capability {
            Capability::Emit => ("emit to", false),
            Capability::List => ("read the list", false),
            Capability::Table => ("write the table", false),
            Capability::Service => ("call", old.map(|it| it.services.get(name)) != new.map(|it| it.services.get(name))),
            Capability::Lookup => {
                ("use the lookup", old.map(|it| it.lookups.get(name)) != new.map(|it| it.lookups.get(name)))
            }
        };
        match (before.contains(grant), after.contains(grant)) {
            (false, _) => Some(format!("It may now {act} {name:?}.")),
            (_, false) => Some(format!("It may no longer {act} {name:?}.")),
            _ => is_redefined.then(|| format!("It may still {act} {name:?}, which is defined differently.")),
        }
    });
    changes.collect()
}

/// These decide what is deleted, so they need approval as grants do.
fn keeping_changes(old: Option<&PipelineConfig>, new: &PipelineConfig) -> Vec<String> {
    let (before, after) = (old.map(PipelineConfig::keeping).unwrap_or_default(), new.keeping());
    let changes = BTreeSet::from_iter(before.keys().chain(after.keys())).into_iter().filter_map(|key| {
        let [was, is] = [&before, &after].map(|values| values.get(key).map_or("not set", String::as_str));
        (was != is).then(|| format!("Its `{key}` was {was}, and is now {is}."))
    });
    changes.collect()
}

fn quoted(keys: &[String]) -> String {
    keys.iter().map(|key| format!("`{key}`")).collect::<Vec<_>>().join(", ")
}
