//! Which versions run: one is live, and one may be on trial. Every change holds the lock on the pipeline's row, so
//! hosts and operators that act at once take turns.

use onceward_engine::{Span, Time};
use onceward_runtime::now;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Actor, Deployment, Error, PipelineStore, Result, Upload, codec,
    db::{Db, cells},
};

pub const AUTO_ROLLBACK: &str = "auto-rollback";

/// The ids are of deployments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lineup {
    pub live: Option<i64>,
    pub trial: Option<Trial>,
}

/// In a watch the candidate is the live version, and otherwise the incumbent is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    pub candidate: i64,
    pub incumbent: i64,
    pub mode: Mode,
    /// The share of keys that the candidate handles for real.
    pub percent: u8,
    pub until: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Shadow,
    Canary,
    /// The first minutes of a live version.
    Watch,
}

/// The part that an upload is to play.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Live { watch: Span },
    Shadow,
    Canary { percent: u8 },
}

impl Lineup {
    pub(super) fn parse(live: Option<i64>, trial: Option<String>) -> Result<Self> {
        Ok(Self { live, trial: codec::parse(trial)? })
    }

    /// Without a watch whose time is up. The row keeps that, for a host that reports a failure just too late.
    pub(super) fn in_force(self) -> Self {
        Self { trial: self.trial.filter(|trial| trial.until.is_none_or(|until| now() < until)), ..self }
    }

    /// The shadow or the canary.
    pub fn contender(&self) -> Option<i64> {
        self.trial.filter(|trial| trial.mode != Mode::Watch).map(|trial| trial.candidate)
    }
}

impl PipelineStore {
    pub fn lineup(&self) -> Result<Lineup> {
        Ok(self.store.switches()?.remove(&*self.name).unwrap_or_default().lineup)
    }

    /// An earlier shadow or canary is dropped. If it is the same component, it goes on in its new part.
    pub fn deploy(&self, upload: Upload, part: Part, actor: &Actor) -> Result<Deployment> {
        self.change(|db, lineup| self.enter(db, lineup, upload, part, actor))
    }

    /// Makes it live unless this pipeline has had the component, so that old and new hosts do not fight.
    pub fn deploy_once(&self, upload: Upload, watch: Span, actor: &Actor) -> Result<()> {
        self.change(|db, lineup| match self.read_has_had(db, upload.digest)? {
            true => Ok(()),
            false => self.enter(db, lineup, upload, Part::Live { watch }, actor).map(drop),
        })
    }

    /// Makes a shadow or a canary live, or ends a watch early. It is a conflict if `seen` is no longer so.
    pub fn promote(&self, seen: Lineup, watch: Span, actor: &Actor) -> Result<Deployment> {
        self.change(|db, lineup| {
            let trial = unchanged(lineup, seen)?.trial.ok_or_else(moved_on)?;
            match trial.mode {
                Mode::Watch => self.write_lineup(db, Lineup { trial: None, ..lineup })?,
                Mode::Shadow | Mode::Canary => self.make_live(db, lineup, trial.candidate, watch)?,
            }
            self.log_move(db, actor, "promote", trial.incumbent, trial.candidate)
        })
    }

    /// Drops any candidate, and makes `to` live if it is not. It is a conflict if `seen` is no longer so.
    pub fn roll_back(&self, seen: Lineup, to: i64, actor: &Actor) -> Result<Deployment> {
        self.change(|db, lineup| {
            let live = unchanged(lineup, seen)?.live.ok_or_else(moved_on)?;
            self.retreat(db, lineup, to, "dropped")?;
            self.log_move(db, actor, "rollback", lineup.contender().filter(|_| to == live).unwrap_or(live), to)
        })
    }

    /// Rolls back that very candidate. If it is no longer on trial, as when another host was first, nothing happens.
    pub fn condemn(&self, trial: Trial, actor: &Actor) -> Result<()> {
        let is_meant = |stored: Trial| stored.candidate == trial.candidate && stored.mode != Mode::Shadow;
        self.change(|db, lineup| {
            if lineup.trial.is_some_and(is_meant) {
                self.retreat(db, lineup, trial.incumbent, "rolled-back")?;
                self.log_move(db, actor, AUTO_ROLLBACK, trial.candidate, trial.incumbent)?;
            }
            Ok(())
        })
    }

    fn change<T>(&self, work: impl FnOnce(&mut Db, Lineup) -> Result<T>) -> Result<T> {
        self.store.pool.write(|db| {
            let lock = "UPDATE onceward_pipelines SET trial = trial WHERE id = $1 RETURNING deployment, trial";
            let (live, trial) = db.one(lock, &cells![self.id])?;
            work(db, Lineup::parse(live, trial)?)
        })
    }

    fn enter(&self, db: &mut Db, lineup: Lineup, upload: Upload, part: Part, actor: &Actor) -> Result<Deployment> {
        let id = match lineup.contender() {
            Some(id) if self.read_deployment(db, id)?.digest == upload.digest => id,
            other => {
                other.map(|id| set_status(db, id, "dropped")).transpose()?;
                self.insert_deployment(db, upload, actor)?
            }
        };
        let mut detail = json!({ "plugin": upload.plugin.name, "version": upload.version(), "digest": upload.digest });
        let mut try_out = |db: &mut Db, mode, status, percent| {
            let incumbent = lineup.live.ok_or_else(moved_on)?;
            if mode == Mode::Canary && !self.are_peers(db, id, incumbent)? {
                return Err(moved_on());
            }
            (detail["mode"], detail["percent"]) = (json!(mode), json!(percent));
            set_status(db, id, status)?;
            let trial = Trial { candidate: id, incumbent, mode, percent, until: None };
            self.write_lineup(db, Lineup { trial: Some(trial), ..lineup })
        };
        match part {
            Part::Live { watch } => self.make_live(db, lineup, id, watch)?,
            Part::Shadow => try_out(db, Mode::Shadow, "shadow", 0)?,
            Part::Canary { percent } => try_out(db, Mode::Canary, "canary", percent)?,
        }
        self.log(db, actor, "deploy", detail)?;
        self.read_deployment(db, id)
    }

    fn make_live(&self, db: &mut Db, lineup: Lineup, id: i64, watch: Span) -> Result<()> {
        let update = "UPDATE onceward_deployments SET status = 'live', live_at = $1, previous = $2 WHERE id = $3";
        db.execute(update, &cells![now(), lineup.live, id])?;
        let mut trial = None;
        if let Some(incumbent) = lineup.live {
            set_status(db, incumbent, "replaced")?;
            let until = Some(now() + watch.0);
            let is_watched = watch.0 > 0 && self.are_peers(db, id, incumbent)?;
            trial = is_watched.then_some(Trial { candidate: id, incumbent, mode: Mode::Watch, percent: 100, until });
        }
        self.write_lineup(db, Lineup { live: Some(id), trial })
    }

    /// `fate` is the status of the shadow or the canary.
    fn retreat(&self, db: &mut Db, lineup: Lineup, to: i64, fate: &str) -> Result<()> {
        lineup.contender().map(|id| set_status(db, id, fate)).transpose()?;
        lineup.live.map(|id| set_status(db, id, if to < id { "rolled-back" } else { "replaced" })).transpose()?;
        set_status(db, to, "live")?;
        self.write_lineup(db, Lineup { live: Some(to), trial: None })
    }

    /// Whether each can read the state that the other writes.
    fn are_peers(&self, db: &mut Db, one: i64, other: i64) -> Result<bool> {
        Ok(self.read_deployment(db, one)?.state_version == self.read_deployment(db, other)?.state_version)
    }

    fn write_lineup(&self, db: &mut Db, lineup: Lineup) -> Result<()> {
        let update = "UPDATE onceward_pipelines SET deployment = $1, trial = $2 WHERE id = $3";
        db.execute(update, &cells![lineup.live, lineup.trial.as_ref().map(codec::json), self.id]).map(drop)
    }

    /// Returns the deployment that it went to.
    fn log_move(&self, db: &mut Db, actor: &Actor, action: &str, from: i64, to: i64) -> Result<Deployment> {
        let (from, to) = (self.read_deployment(db, from)?, self.read_deployment(db, to)?);
        self.log(db, actor, action, json!({ "from": from.version, "to": to.version }))?;
        Ok(to)
    }
}

fn set_status(db: &mut Db, id: i64, status: &str) -> Result<()> {
    db.execute("UPDATE onceward_deployments SET status = $1 WHERE id = $2", &cells![status, id]).map(drop)
}

fn unchanged(lineup: Lineup, seen: Lineup) -> Result<Lineup> {
    if lineup.in_force() == seen.in_force() { Ok(seen) } else { Err(moved_on()) }
}

fn moved_on() -> Error {
    Error::Conflict("the pipeline's versions changed meanwhile".into())
}
