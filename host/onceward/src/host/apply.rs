//! Has a running host follow its config file. Only the pipelines whose config changed are touched.

use std::{collections::BTreeMap, path, sync::Arc};

use axum::http::StatusCode;
use onceward_store::{Actor, Store};
use serde_json::json;

use super::{Changes, Host, Pipeline, changes::Action};
use crate::{
    config::Config,
    problem::{Problem, Result},
};

/// What the host is running.
pub(super) struct Applied {
    pub config: Config,
    /// By URL. One that no pipeline uses any more stays open.
    pub stores: BTreeMap<String, Store>,
}

impl Applied {
    /// Reads the host's own file again, with the host's own variables. With `digest`, its text must be that one.
    fn reread(&self, digest: Option<&str>) -> Result<Config> {
        let refused = |code, detail| Problem::new(StatusCode::CONFLICT, code, detail);
        let file = self.config.source.file.as_ref();
        let file = file.ok_or_else(|| refused("no-config-file", "this host has no config file".to_owned()))?;
        let config = Config::load(file)?;
        if digest.is_some_and(|digest| digest != config.source.digest) {
            let file = path::absolute(file)?;
            let detail = format!("the host reads its own file, {}, and that has another text", file.display());
            return Err(refused("config-differs", detail).fix("put the config there, and apply it again"));
        }
        Ok(config)
    }
}

impl Host {
    /// What [`Self::apply`] would do.
    pub fn changes(&self, digest: Option<&str>) -> Result<Changes> {
        let applied = self.applied.lock();
        self.compare(&applied.config, &applied.reread(digest)?, &applied.stores)
    }

    pub fn apply(self: &Arc<Self>, digest: Option<&str>, actor: &Actor) -> Result<Changes> {
        let mut applied = self.applied.lock();
        let next = applied.reread(digest)?;
        let mut changes = self.compare(&applied.config, &next, &applied.stores)?;

        let mut stores = applied.stores.clone();
        let opened = open_stores(&next, &mut stores)?;
        if !opened.is_empty() {
            changes = self.compare(&applied.config, &next, &stores)?;
        }
        let mut successors = BTreeMap::new();
        for change in changes.pipelines.iter().filter(|it| matches!(it.action, Action::Add | Action::Restart)) {
            successors.insert(&change.pipeline, self.shared.prepare(&next, &change.pipeline, &stores)?);
        }
        for change in &changes.pipelines {
            let name = &change.pipeline;
            let pipeline = successors.get(name).cloned().map_or_else(|| self.pipeline(name), Ok)?;
            let detail = json!({
                "host": self.shared.name, "config": changes.digest,
                "change": change.action, "changes": change.changes, "grants": change.grants,
            });
            pipeline.store.note(actor, "apply", detail)?;
        }
        opened.into_iter().try_for_each(|store| self.attend(store))?;

        // Nothing that runs has changed until here. From here on, what fails is one pipeline's trouble, and shows in
        // its status.
        *applied = Applied { config: next, stores };
        let mut retired = Vec::new();
        for change in &changes.pipelines {
            let (name, words) = (&change.pipeline, [&change.changes[..], &change.grants].concat().join(" "));
            tracing::info!(pipeline = name, action = %change.action, "applying the config: {words}");
            retired.extend(match successors.get(name) {
                Some(successor) => self.pipelines.write().insert(name.clone(), successor.clone()),
                None if change.action == Action::Remove => self.pipelines.write().remove(name),
                None => None,
            });
        }
        // A new plugin is deployed only now, so that it never runs here under the old settings and grants.
        let stopping: Vec<_> = retired.iter().filter_map(|pipeline| pipeline.stop()).collect();
        stopping.into_iter().for_each(|thread| _ = thread.join());

        let mut outcome = Ok(());
        for pipeline in self.pipelines() {
            let deployed = pipeline.deploy_configured(&applied.config.pipelines[&pipeline.name], actor);
            if successors.contains_key(&pipeline.name) {
                outcome = outcome.and(Pipeline::start(&pipeline)).and(deployed);
            }
        }
        let in_part = "the config is applied, but for this; see `onceward status`";
        outcome.map(|()| changes).map_err(|problem| problem.fix(in_part))
    }
}

/// Adds those that the config's pipelines need, and returns them.
pub(super) fn open_stores(config: &Config, stores: &mut BTreeMap<String, Store>) -> Result<Vec<Store>> {
    let mut opened = Vec::new();
    for url in config.pipelines.keys().map(|name| config.store_url(name)) {
        if !stores.contains_key(url) {
            opened.push(stores.entry(url.into()).or_insert(Store::open(url)?).clone());
        }
    }
    Ok(opened)
}
