//! What operators do with a pipeline's versions. Each step returns once it is in force on this host, and the others
//! follow from the store.

use onceward_engine::{Report, rfc3339};
use onceward_store::{AUTO_ROLLBACK, Actor, Deployment, Lineup, Mode, Operation, Part};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Pipeline, Preview,
    plugin::{Examined, Loaded},
};
use crate::problem::{Problem, Result};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Rollout {
    pub live: Option<Deployment>,
    pub candidate: Option<Candidate>,
    /// What all hosts found while the candidate was a shadow.
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Candidate {
    /// In a watch, this is the live version.
    pub deployment: Deployment,
    /// The version that it is measured against, and that stands in if it fails.
    pub incumbent: Deployment,
    pub mode: Mode,
    /// The share of keys that it handles for real.
    pub percent: u8,
    /// When a watch ends.
    pub until: Option<String>,
}

impl Pipeline {
    /// The part of a plain deploy.
    pub fn live(&self) -> Part {
        Part::Live { watch: self.config.watch }
    }

    pub fn preview(&self, wasm: &[u8], part: Part) -> Result<Preview> {
        let (examined, lineup) = self.admit(wasm, part)?;
        let live = lineup.live.map(|id| self.load(id, None)).transpose()?.and_then(Result::ok);
        let contender = lineup.contender().map(|id| self.deployment(id)).transpose()?;
        let mut preview = Preview::new(live.as_ref(), contender, examined.upload(), part)?;
        if part != self.live() && lineup.trial.is_some_and(|trial| trial.mode == Mode::Watch) {
            preview.changes.push("The live version is no longer watched.".into());
        }
        Ok(preview)
    }

    pub fn deploy(&self, wasm: &[u8], part: Part, actor: &Actor) -> Result<Deployment> {
        let (examined, _) = self.admit(wasm, part)?;
        let deployment = self.store.deploy(examined.upload(), part, actor)?;
        if part == self.live() {
            self.report.lock().unfit_file = None;
        }
        self.follow(Some(Loaded { deployment: deployment.clone(), compiled: examined.compiled }))?;
        Ok(deployment)
    }

    /// With `meant`, only if that deployment is still the candidate.
    pub fn promote(&self, meant: Option<i64>, actor: &Actor) -> Result<Deployment> {
        let lineup = self.store.lineup()?;
        let Some(trial) = lineup.trial.filter(|trial| meant.is_none_or(|meant| meant == trial.candidate)) else {
            let which = meant
                .filter(|_| lineup.trial.is_some())
                .map_or("no candidate".into(), |id| format!("no candidate with the id {id}"));
            let fix = format!("see `onceward deployments {}`; `deploy --shadow` or `--canary` starts one", self.name);
            return Err(Problem::conflict("no-candidate", format!("{} has {which}", self.name)).fix(fix));
        };
        self.step_to(trial.candidate, || self.store.promote(lineup, self.config.watch, actor))
    }

    /// With no `to`, drops the shadow or the canary if there is one, and else returns to the previous version.
    pub fn roll_back(&self, to: Option<i64>, actor: &Actor) -> Result<Deployment> {
        let lineup = self.store.lineup()?;
        let nowhere =
            |detail: String| Problem::conflict("no-earlier-version", detail).fix("use `onceward deploy` instead");
        let live = self.deployment(lineup.live.ok_or_else(|| nowhere(format!("{} has no plugin", self.name)))?)?;
        let is_named = to.is_some();
        if !is_named && self.last_move()?.is_some_and(|last| last.action == AUTO_ROLLBACK) {
            let detail = format!("a host has already rolled back to {}, so this would go back further", live.version);
            let fix = format!("if you mean that, give --to with an id from `onceward deployments {}`", self.name);
            return Err(Problem::conflict("already-rolled-back", detail).fix(fix));
        }
        let to = to.or(lineup.contender().map(|_| live.id)).or(live.previous);
        let to = self.deployment(to.ok_or_else(|| nowhere(format!("nothing was live before {}", live.version)))?)?;

        if to.live_at.is_none() {
            return Err(nowhere(format!("{} has never been live", to.version)));
        } else if to.id == live.id && lineup.contender().is_none() {
            return Err(Problem::conflict("already-live", format!("{} is live already", to.version)));
        } else if to.state_version < live.state_version {
            let (ours, theirs) = (live.state_version, to.state_version);
            let detail = format!("{} has state version {ours} and {} has {theirs}", live.version, to.version);
            return Err(
                Problem::conflict("one-way", detail).fix(format!("deploy a mended plugin with state version {ours}"))
            );
        }
        // These would be deploys, with no approval, watch or question.
        let forward =
            |detail: String| Err(Problem::conflict("not-a-rollback", detail).fix("use `onceward deploy` instead"));
        if to.status == "rolled-back" {
            return forward(format!("{} was itself rolled back", to.version));
        } else if is_named && to.state_version > live.state_version {
            let (ours, theirs) = (live.state_version, to.state_version);
            return forward(format!("{} would raise the state version from {ours} to {theirs}", to.version));
        }
        self.step_to(to.id, || self.store.roll_back(lineup, to.id, actor))
    }

    pub fn rollout(&self) -> Result<Rollout> {
        let lineup = self.store.lineup()?;
        let live = lineup.live.map(|id| self.deployment(id)).transpose()?;
        let Some(trial) = lineup.trial else { return Ok(Rollout { live, candidate: None, report: Report::default() }) };
        let candidate = Candidate {
            deployment: self.deployment(trial.candidate)?,
            incumbent: self.deployment(trial.incumbent)?,
            mode: trial.mode,
            percent: trial.percent,
            until: trial.until.map(rfc3339),
        };
        Ok(Rollout { live, candidate: Some(candidate), report: self.store.report(trial.candidate)? })
    }

    fn last_move(&self) -> Result<Option<Operation>> {
        let mut before = i64::MAX;
        loop {
            let page = self.store.operations(before, 100)?;
            let Some(oldest) = page.last() else { return Ok(None) };
            before = oldest.id;
            if let Some(last) = page.into_iter().find(is_move) {
                return Ok(Some(last));
            }
        }
    }

    /// Checks that the component can play the part.
    fn admit<'a>(&self, wasm: &'a [u8], part: Part) -> Result<(Examined<'a>, Lineup)> {
        let (examined, lineup) = (self.examine(wasm)?, self.store.lineup()?);
        if let (Part::Canary { .. }, Some(live)) = (part, lineup.live) {
            let (ours, theirs) = (self.deployment(live)?.state_version, examined.plugin.state_version);
            if ours != theirs {
                let detail = format!("a canary must have the live plugin's state version, {ours}, and has {theirs}");
                return Err(Problem::conflict("one-way", detail).fix("try it with --shadow, and then promote it"));
            }
        }
        Ok((examined, lineup))
    }

    /// Stores a step that makes `id` live, once that has started under today's config.
    fn step_to(&self, id: i64, store: impl FnOnce() -> onceward_store::Result<Deployment>) -> Result<Deployment> {
        let loaded = self.load(id, None)??;
        self.instantiate(&loaded)?;
        let deployment = store()?;
        self.follow(Some(loaded))?;
        Ok(deployment)
    }
}

/// Whether it changed which versions run.
pub(super) fn is_move(operation: &Operation) -> bool {
    ["deploy", "promote", "rollback", AUTO_ROLLBACK].contains(&&*operation.action)
}
