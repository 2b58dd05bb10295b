//! Deploys plugins. A candidate is compiled, instantiated and checked against its grants before anything changes.

use std::fs;

use onceward_engine::{Handler, Plugin};
use onceward_sandbox::{Compiled, Guest};
use onceward_store::{Actor, Deployment};
use sha2::{Digest, Sha256};

use super::Pipeline;
use crate::{
    problem::{Problem, Result},
    text::unreadable,
};

#[derive(Clone)]
pub struct Loaded {
    pub deployment: Deployment,
    compiled: Compiled,
}

impl Pipeline {
    /// Returns once it is live on this host. The others follow from the store.
    pub fn deploy(&self, wasm: &[u8], actor: &Actor) -> Result<Deployment> {
        let (compiled, plugin) = self.examine(wasm)?;
        let deployment = self.store.deploy(wasm, &digest(wasm), &plugin, actor)?;
        self.report.lock().unfit_file = None;
        self.follow(Some(Loaded { deployment: deployment.clone(), compiled }))?;
        Ok(deployment)
    }

    /// Deploys the config's file if this pipeline has never had it. If that fails and a stored version is there to
    /// run, it raises an alarm and goes on.
    pub(super) fn deploy_configured(&self) -> Result<()> {
        let path = &self.config.plugin;
        let locate = |problem: Problem| {
            problem.at(format!("pipeline {} ({}), plugin {}", self.name, self.config.at, path.display()))
        };
        let wasm = fs::read(path)
            .map_err(|error| unreadable(path, &error).fix("build it with `onceward build`, or correct `plugin`"));
        let deployed = wasm.and_then(|wasm| {
            let digest = digest(&wasm);
            if !self.store.has_had(&digest)? {
                let actor = Actor::host(&self.shared.name, "the config names a plugin file that is new");
                self.store.deploy_once(&wasm, &digest, &self.examine(&wasm)?.1, &actor)?;
            }
            Ok(digest)
        });

        let followed = self.follow(None);
        let live = self.link.lock().switches.deployment;
        match (deployed, followed) {
            (Err(problem), _) if live.is_none() => Err(locate(problem)),
            (Err(problem), _) => {
                let problem = locate(problem);
                tracing::error!(pipeline = self.name, "the stored plugin stays live: {}", problem.detail);
                self.report.lock().unfit_file = Some(problem);
                Ok(())
            }
            // The config does not suit its own plugin. Any other stored version can be replaced through the API.
            (Ok(digest), Err(problem))
                if live.is_none_or(|id| self.store.deployment(id).is_ok_and(|(live, _)| live.digest == digest)) =>
            {
                Err(locate(problem))
            }
            (Ok(_), _) => Ok(()),
        }
    }

    pub(super) fn load(&self, (deployment, wasm): (Deployment, Vec<u8>)) -> Result<Loaded> {
        Ok(Loaded { deployment, compiled: self.shared.sandbox.compile(&wasm)? })
    }

    pub(super) fn instantiate(&self, loaded: &Loaded) -> Result<Guest> {
        let mut guest = loaded.compiled.start(self.policy.clone(), &self.config.settings_json())?;
        guest.set_deployment(loaded.deployment.id);
        Ok(guest)
    }

    fn examine(&self, wasm: &[u8]) -> Result<(Compiled, Plugin)> {
        let compiled = self.shared.sandbox.compile(wasm)?;
        let plugin = compiled.start(self.policy.clone(), &self.config.settings_json())?.plugin().clone();
        Ok((compiled, plugin))
    }
}

fn digest(wasm: &[u8]) -> String {
    hex::encode(Sha256::digest(wasm))
}
