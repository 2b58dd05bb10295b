//! Loads plugins, and deploys the one that the config names. Each is compiled, instantiated and checked against its
//! grants before anything changes.

use std::{fs, path::Path, sync::Arc};

use onceward_engine::{Handler, Plugin, Policy};
use onceward_sandbox::{Compiled, Guest, Sandbox};
use onceward_store::{Actor, Deployment, Upload};
use sha2::{Digest, Sha256};

use super::Pipeline;
use crate::{
    config::PipelineConfig,
    problem::{Problem, Result},
    text::unreadable,
};

#[derive(Clone)]
pub struct Loaded {
    pub deployment: Deployment,
    pub(super) compiled: Compiled,
}

/// A component that has started under a pipeline's config.
pub(super) struct Examined<'a> {
    wasm: &'a [u8],
    digest: String,
    pub plugin: Plugin,
    pub compiled: Compiled,
}

impl<'a> Examined<'a> {
    pub fn new(wasm: &'a [u8], sandbox: &Sandbox, policy: Arc<Policy>, config: &PipelineConfig) -> Result<Self> {
        let compiled = sandbox.compile(wasm)?;
        let plugin = compiled.start(policy, &config.settings_json())?.plugin().clone();
        Ok(Self { wasm, digest: digest(wasm), plugin, compiled })
    }

    pub fn upload(&self) -> Upload<'_> {
        Upload { wasm: self.wasm, digest: &self.digest, plugin: &self.plugin }
    }
}

impl Pipeline {
    /// Deploys the config's file if this pipeline has never had it. If that fails and a stored version is there to
    /// run, it raises an alarm and goes on.
    pub(super) fn deploy_configured(
        &self,
        config: &PipelineConfig,
        file: &Result<Vec<u8>>,
        actor: &Actor,
    ) -> Result<()> {
        let locate = |problem| locate(problem, &self.name, config);
        let deployed = file.as_deref().map_err(Problem::clone).and_then(|wasm| {
            let digest = digest(wasm);
            if !self.store.has_had(&digest)? {
                self.store.deploy_once(self.examine(wasm)?.upload(), self.config.watch, actor)?;
            }
            Ok(digest)
        });

        let followed = self.follow(None);
        let live = self.link.lock().switches.lineup.live;
        self.report.lock().unfit_file = deployed.clone().err().map(locate);
        match (deployed, followed) {
            (Err(problem), _) if live.is_none() => Err(locate(problem)),
            (Err(problem), _) => {
                tracing::error!(pipeline = self.name, "the stored plugin stays live: {}", problem.detail);
                Ok(())
            }
            // The config does not suit its own plugin. Any other stored version can be replaced through the API.
            (Ok(digest), Err(problem))
                if live.is_none_or(|id| self.deployment(id).is_ok_and(|live| live.digest == digest)) =>
            {
                Err(locate(problem))
            }
            (Ok(_), _) => Ok(()),
        }
    }

    pub(super) fn deployment(&self, id: i64) -> Result<Deployment> {
        self.store.deployment(id)?.ok_or_else(|| {
            Problem::not_found("unknown-deployment", format!("{} has no deployment {id}", self.name))
                .fix(format!("see `onceward deployments {}`", self.name))
        })
    }

    /// Compiles it only if neither `at_hand` nor a running version is that component. The outer `Err` is the
    /// store's trouble, and the inner one the component's.
    pub(super) fn load(&self, id: i64, at_hand: Option<&Loaded>) -> Result<Result<Loaded>> {
        let deployment = self.deployment(id)?;
        let known = {
            let link = self.link.lock();
            let known = [at_hand, link.plugin.as_ref(), link.trial.as_ref().map(|(_, other)| other)];
            known.into_iter().flatten().find(|known| known.deployment.digest == deployment.digest).cloned()
        };
        let compiled = match known {
            Some(known) => Ok(known.compiled),
            None => self.shared.sandbox.compile(&self.store.component(&deployment.digest)?),
        };
        Ok(compiled.map(|compiled| Loaded { deployment, compiled }).map_err(Into::into))
    }

    pub(super) fn instantiate(&self, loaded: &Loaded) -> Result<Guest> {
        let mut guest = loaded.compiled.start(self.policy.clone(), &self.config.settings_json())?;
        guest.set_deployment(loaded.deployment.id, &loaded.deployment.version);
        Ok(guest)
    }

    pub(super) fn examine<'a>(&self, wasm: &'a [u8]) -> Result<Examined<'a>> {
        Examined::new(wasm, &self.shared.sandbox, self.policy.clone(), &self.config)
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| unreadable(path, &error).fix("build it with `onceward build`, or correct `plugin`"))
}

pub(super) fn locate(problem: Problem, name: &str, config: &PipelineConfig) -> Problem {
    problem.at(format!("pipeline {name} ({}), plugin {}", config.at, config.plugin.display()))
}

pub(super) fn digest(wasm: &[u8]) -> String {
    hex::encode(Sha256::digest(wasm))
}
