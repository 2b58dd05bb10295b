//! The work that reads a pipeline's tables whole, beside its traffic. It falls to the host that has the pipeline's first
//! partition, and is safe if two hosts believe that they do. A thread lasts only as long as its job.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use onceward_engine::{Time, rfc3339};
use onceward_runtime::now;
use onceward_store::{Actor, Error, Pace};
use parking_lot::Mutex;
use serde_json::json;

use super::{Pipeline, panics::caught};

/// How long a job waits after a step, or the whole of it, has failed.
const AFTER_FAILURE: Duration = Duration::from_secs(5);
/// A step that took very long was waiting for a lock, and not working.
const LONGEST_REST: Duration = Duration::from_secs(1);
/// A small store is pruned every few seconds, and a row for each time would bury what people did.
const LOG_EVERY: Time = 3_600_000;

#[derive(Default)]
pub(super) struct Keeper {
    pruning: Job,
    erasing: Job,
    /// The time of the latest erasure that this host knows to be finished.
    erased_until: AtomicI64,
    pub pruned: Mutex<BTreeMap<&'static str, u64>>,
    /// When pruning was last logged, and `pruned` as it then stood.
    logged: Mutex<(Time, BTreeMap<&'static str, u64>)>,
}

/// When it may next start, which is never while it runs.
#[derive(Default)]
struct Job(Arc<AtomicI64>);

impl Pipeline {
    /// Starts the jobs that are due.
    pub(super) fn keep_house(self: &Arc<Self>) {
        if self.config.retention.is_some() || self.config.state_lifetime.is_some() {
            self.start_job(&self.keeper.pruning, "pruning", 3, Self::prune);
        }
        if self.erased_at() != self.keeper.erased_until.load(Relaxed) {
            self.start_job(&self.keeper.erasing, "erasing", 1, Self::finish_erasures);
        }
    }

    /// `rest` is the time that the job leaves the store alone after a step, as a multiple of that step's. `work` says
    /// how long after its end it is due again.
    fn start_job(
        self: &Arc<Self>,
        Job(due): &Job,
        name: &'static str,
        rest: u32,
        work: fn(&Self, Pace) -> Result<Time, Error>,
    ) {
        if now() < due.load(Relaxed) || !self.has_first_partition() || due.swap(Time::MAX, Relaxed) == Time::MAX {
            return;
        }
        let (pipeline, its_due) = (self.clone(), due.clone());
        let spawned = thread::Builder::new().name(name.into()).spawn(move || {
            let warn = |error: &Error| tracing::warn!(pipeline = pipeline.name, "{name} will go on later: {error}");
            let mut began = Instant::now();
            let mut pace = |failure: Option<&Error>| {
                let rest = (rest * began.elapsed()).min(LONGEST_REST);
                thread::sleep(failure.inspect(|error| warn(error)).map_or(rest, |_| AFTER_FAILURE));
                began = Instant::now();
                pipeline.is_started()
            };
            let pause = caught(|| work(&pipeline, &mut pace).inspect_err(warn).ok()).unwrap_or_default();
            its_due.store(now() + pause.unwrap_or(AFTER_FAILURE.as_millis() as Time), Relaxed);
        });
        if spawned.is_err() {
            due.store(0, Relaxed);
        }
    }

    fn has_first_partition(&self) -> bool {
        self.report.lock().lane.assigned.iter().any(|partition| partition.is_first_of(&self.config.topics))
    }

    fn erased_at(&self) -> Time {
        self.link.lock().switches.control.erased_at
    }

    fn finish_erasures(&self, pace: Pace) -> Result<Time, Error> {
        let latest = self.erased_at();
        self.store.finish_erasures(&self.shared.store, pace)?;
        self.keeper.erased_until.store(latest, Relaxed);
        Ok(0)
    }

    /// Ages count on the caught-up clock. So an event never grows too old by waiting in a backlog, a state never
    /// expires ahead of the event that needs it, and no date in an event can move the horizon.
    fn prune(&self, pace: Pace) -> Result<Time, Error> {
        let (config, began, caught_up) = (&self.config, now(), self.report.lock().lane.caught_up_at);
        if caught_up == 0 {
            return Ok(1000);
        }
        let count = |what, count| *self.keeper.pruned.lock().entry(what).or_default() += count;
        if let Some(retention) = config.retention {
            count("records", self.store.prune(caught_up - retention.0, pace)?);
        }
        if let Some(lifetime) = config.state_lifetime {
            let is_finished = |state: &str| config.finished.as_ref().is_none_or(|finished| finished.holds_for(state));
            count("states", self.store.expire_states(caught_up - lifetime.0, &is_finished, pace)?);
        }
        self.log_pruning()?;
        // A small store is swept often, at a trifling cost. A large one, just often enough to stay within a tenth of
        // its due size.
        let shortest = config.retention.into_iter().chain(config.state_lifetime).min().map_or(0, |span| span.0);
        Ok((50 * (now() - began)).max(10_000).min(shortest / 10).max(250))
    }

    fn log_pruning(&self) -> Result<(), Error> {
        let (pruned, mut logged) = (self.keeper.pruned.lock().clone(), self.keeper.logged.lock());
        let [records, states] =
            ["records", "states"].map(|what| pruned.get(what).unwrap_or(&0) - logged.1.get(what).unwrap_or(&0));
        if records + states > 0 && now() >= logged.0 + LOG_EVERY {
            let horizon = Some(self.store.horizon()?).filter(|horizon| *horizon > 0).map(rfc3339);
            let detail =
                json!({ "records": records, "states": states, "horizon": horizon, "by": self.config.keeping() });
            self.store.note(&Actor::host(&self.shared.name, "they were past their time"), "prune", detail)?;
            *logged = (now(), pruned);
        }
        Ok(())
    }
}
