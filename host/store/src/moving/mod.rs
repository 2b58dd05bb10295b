//! Work on all that a pipeline holds: import, export, and comparing it with another. Memory does not grow with it.

mod adopt;
mod export;
mod import;
mod pages;
mod touched;

use std::time::Duration;

pub use adopt::{Adoption, Objection};
pub use export::Extent;
pub use import::Imported;
use onceward_engine::{Name, Outcome, State, Time, Timer};
pub use touched::TouchedKey;

use crate::{
    Error, PipelineStore, Result,
    db::{Pool, Use, cells},
};

/// One thing that a pipeline knows, as it is exported and imported.
#[derive(Debug)]
pub enum Entry {
    /// The ids of events that occurred before this may be missing.
    Horizon(Time),
    Handled {
        id: Name,
        key: Option<Name>,
        status: Outcome,
        occurred_at: Time,
    },
    BusinessKey(Name),
    Key {
        name: Name,
        state: Option<State>,
        timers: Vec<Timer>,
    },
}

impl Entry {
    /// The statuses of an event that is finished. The first is the usual one.
    pub fn status(word: &str) -> Option<Outcome> {
        let finished = [Outcome::Applied, Outcome::Skipped, Outcome::Filtered, Outcome::Discarded];
        finished.into_iter().find(|status| <&str>::from(status) == word)
    }
}

/// Whether they are the same timers, whenever each was set.
pub fn same_timers(ours: &[Timer], theirs: &[Timer]) -> bool {
    ours.len() == theirs.len() && ours.iter().all(|timer| has_timer(theirs, timer))
}

fn has_timer(timers: &[Timer], wanted: &Timer) -> bool {
    timers.iter().any(|timer| timer.name == wanted.name && timer.due == wanted.due)
}

impl PipelineStore {
    /// The first host to run the pipeline settles whether it is a dry run, and whether it begins paused.
    pub fn enrol(&self, dry_run: bool, paused: bool) -> Result<()> {
        let (was_dry_run,): (i64,) = self.store.pool.write(|db| {
            db.execute(
                "UPDATE onceward_pipelines SET dry_run = $2, paused = $3 WHERE id = $1 AND dry_run IS NULL",
                &cells![self.id, dry_run, paused.then_some("start_paused, in the config")],
            )?;
            db.one("SELECT dry_run FROM onceward_pipelines WHERE id = $1", &cells![self.id])
        })?;
        let why = match (was_dry_run == 1, dry_run) {
            (true, false) => "was a dry run, and its records stand for emits, rows and calls that were never made",
            (false, true) => {
                "has run for real, and as a dry run would use up its events and make none of their effects"
            }
            _ => return Ok(()),
        };
        Err(Error::Data(format!("{} {why}; give this pipeline another name", self.name)))
    }

    /// Notes that a dry run's plugin writes to keys other than the event's.
    pub fn note_shared_keys(&self) -> Result<()> {
        let update = "UPDATE onceward_pipelines SET shares_keys = 1 WHERE id = $1";
        self.pool.write(|db| db.execute(update, &cells![self.id]).map(drop))
    }

    /// Its connection closes with it.
    fn bulk(&self, purpose: Use) -> Pool {
        Pool::new(self.store.database.clone(), purpose, Duration::from_secs(1800))
    }
}
