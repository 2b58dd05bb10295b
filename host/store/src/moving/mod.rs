//! Work on all that a pipeline holds: import, export, and comparing it with another. Memory does not grow with it.

mod adopt;
mod dry_run;
mod export;
mod import;
mod pages;
mod touched;

use std::time::Duration;

pub use adopt::{Adoption, Objection};
pub use dry_run::StoredPipeline;
pub use export::Extent;
pub use import::Imported;
use onceward_engine::{Name, Outcome, State, Time, Timer};
pub use touched::TouchedKey;

use crate::{
    PipelineStore,
    db::{Pool, Use},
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
    /// Its connection closes with it.
    fn bulk(&self, purpose: Use) -> Pool {
        Pool::new(self.store.database.clone(), purpose, Duration::from_secs(1800))
    }
}
