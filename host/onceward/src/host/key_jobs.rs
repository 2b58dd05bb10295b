//! Sees operators' commands for keys through. They are stored, and a lane on any host runs them.

use std::{
    thread,
    time::{Duration, Instant},
};

use onceward_store::{Actor, KeyJob};

use super::Pipeline;
use crate::problem::{Problem, Result};

/// Longer than it takes a group to replace a host that has died.
const PATIENCE: Duration = Duration::from_secs(40);

impl Pipeline {
    pub fn key_job(&self) -> Result<KeyJob> {
        self.store.key_job()?.ok_or_else(|| {
            let detail = format!("{} has not claimed a partition yet, so no host can run this", self.name);
            let fix = format!("if it is paused, run `onceward resume {}`; if not, see `onceward status`", self.name);
            Problem::conflict("not-started", detail).fix(fix)
        })
    }

    /// Returns once all of the job's commands have run. If they stop running, the rest are withdrawn, so that none
    /// takes effect after its asker has been told that it failed.
    pub fn finish(&self, job: &KeyJob) -> Result<()> {
        self.announce_commands();
        let (began, mut fewest, mut moved_at) = (Instant::now(), i64::MAX, Instant::now());
        while moved_at.elapsed() < PATIENCE {
            match self.store.left_of(job)? {
                0 => return Ok(()),
                left if left < fewest => (fewest, moved_at) = (left, Instant::now()),
                _ => {}
            }
            thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_secs(1)));
        }
        match self.store.cancel_job(&job.id, &Actor::host(&self.shared.name, "no host ran it in time"))? {
            0 => Ok(()),
            left => {
                let detail = format!("no host ran this within {PATIENCE:?}, so it was withdrawn for {left} key(s)");
                Err(Problem::unavailable("not-run", detail).fix("see `onceward status`, and ask again"))
            }
        }
    }

    /// The state version of the live plugin.
    pub fn state_version(&self) -> Result<u32> {
        let live = self.store.lineup()?.live;
        let live = live.ok_or_else(|| Problem::unavailable("no-plugin", format!("{} has no plugin", self.name)))?;
        Ok(self.deployment(live)?.state_version)
    }
}
