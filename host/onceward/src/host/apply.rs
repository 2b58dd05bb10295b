//! Has a running host follow its config file. Only the pipelines whose config changed are touched.

use std::{collections::BTreeMap, path, sync::Arc};

use onceward_store::{Actor, Store};
use serde_json::json;

use super::{Changes, Host, Pipeline, changes::Action, plugin, rules};
use crate::{
    config::{self, Config},
    problem::{Problem, Result},
};

/// What the host is running.
pub(super) struct Applied {
    pub config: Config,
    /// By URL. One that no pipeline uses any more stays open.
    pub stores: BTreeMap<String, Store>,
}

/// Digests that the host's files must have.
#[derive(Clone, Copy, Default)]
pub struct Expected<'a> {
    /// As [`Changes`] gives it.
    pub plan: Option<&'a str>,
    /// Of the config's text alone.
    pub text: Option<&'a str>,
}

/// A config and its plugin files. Each is read once, so that what is checked is what is deployed.
pub(super) struct Release {
    pub config: Config,
    /// By pipeline.
    pub plugins: BTreeMap<String, Result<Vec<u8>>>,
    pub digest: String,
}

impl Release {
    fn read(config: Config) -> Self {
        let plugins =
            BTreeMap::from_iter(config.pipelines.iter().map(|(name, it)| (name.clone(), plugin::read(&it.plugin))));
        let digests = plugins.values().map(|file| file.as_deref().map(plugin::digest).unwrap_or_default());
        let digest = config::digest(&format!("{} {}", config.source.digest, Vec::from_iter(digests).join(" ")));
        Self { config, plugins, digest }
    }
}

impl Applied {
    /// Reads the host's own files again, with the host's own variables.
    fn reread(&self, expected: Expected) -> Result<Release> {
        let file = self.config.source.file.as_ref();
        let file = file.ok_or_else(|| Problem::conflict("no-config-file", "this host has no config file"))?;
        let config = Config::load(file)?;
        if expected.text.is_some_and(|digest| digest != config.source.digest) {
            let file = path::absolute(file)?;
            let detail = format!("the host reads its own file, {}, and that has another text", file.display());
            return Err(Problem::conflict("config-differs", detail).fix("put the config there, and apply it again"));
        }
        let release = Release::read(config);
        if expected.plan.is_some_and(|digest| digest != release.digest) {
            let detail = "this host's config or plugin files are not those that the dry run saw".to_owned();
            return Err(Problem::conflict("config-differs", detail).fix("run `onceward apply` again"));
        }
        Ok(release)
    }
}

impl Host {
    /// What [`Self::apply`] would do.
    pub fn changes(&self, expected: Expected) -> Result<Changes> {
        let applied = self.applied.lock();
        self.compare(&applied.config, &applied.reread(expected)?, &applied.stores)
    }

    pub fn apply(self: &Arc<Self>, expected: Expected, actor: &Actor) -> Result<Changes> {
        let mut applied = self.applied.lock();
        let next = applied.reread(expected)?;
        let mut changes = self.compare(&applied.config, &next, &applied.stores)?;

        let mut stores = applied.stores.clone();
        let opened = open_stores(&next.config, &mut stores)?;
        if !opened.is_empty() {
            changes = self.compare(&applied.config, &next, &stores)?;
        }
        let mut successors = BTreeMap::new();
        for change in changes.pipelines.iter().filter(|it| matches!(it.action, Action::Add | Action::Restart)) {
            successors.insert(&change.pipeline, self.shared.prepare(&next.config, &change.pipeline, &stores)?);
        }
        for change in &changes.pipelines {
            let name = &change.pipeline;
            let pipeline = successors.get(name).cloned().map_or_else(|| self.pipeline(name), Ok)?;
            let detail = json!({
                "host": self.shared.name, "config": next.config.source.digest,
                "change": change.action, "changes": change.changes, "grants": change.grants,
            });
            pipeline.store.note(actor, "apply", detail)?;
        }
        rules::log(&self.shared.store, Some(&applied.config), &next.config, actor)?;
        opened.into_iter().try_for_each(|store| self.attend(store))?;

        // Nothing that runs has changed until here. From here on, what fails is one pipeline's trouble, and shows in
        // its status.
        *applied = Applied { config: next.config, stores };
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

        let mut outcome = self.shared.archive.follow(&applied.config, &self.shared);
        for pipeline in self.pipelines() {
            let name = &pipeline.name;
            let deployed = pipeline.deploy_configured(&applied.config.pipelines[name], &next.plugins[name], actor);
            if successors.contains_key(name) {
                outcome = outcome.and(Pipeline::start(&pipeline));
            }
            if changes.pipelines.iter().any(|change| change.pipeline == *name) {
                // With a stored version to run, a file that was not deployed shows only as an alarm.
                outcome = outcome.and(deployed).and(pipeline.report.lock().unfit_file.clone().map_or(Ok(()), Err));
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
