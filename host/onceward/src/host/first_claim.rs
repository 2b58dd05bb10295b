//! Keeps a pipeline that is moving in out of its group, until it is safe to join.

use onceward_runtime::Hindrance;

use super::Pipeline;
use crate::problem::{Problem, Result};

/// How many of a group's other members are named.
const NAMED: usize = 3;

impl Pipeline {
    /// Why it must not join its group yet. To join is to take partitions from a consumer whose work it does not know of.
    pub(super) fn reason_to_stay_out(&self) -> Option<Hindrance> {
        self.first_claim_is_barred().unwrap_or_else(|problem| Some(Hindrance::new(&problem.code, problem.detail)))
    }

    fn first_claim_is_barred(&self) -> Result<Option<Hindrance>> {
        if self.store.partitions()?.iter().any(|partition| partition.owner.is_some()) {
            return Ok(None);
        }
        let group = self.config.group(&self.name);
        if self.config.start_paused && self.link.lock().switches.control.paused.is_some() {
            let reason = format!("it starts paused, and stays out of the group {group} until `onceward resume`");
            return Ok(Some(Hindrance::new("paused", reason)));
        }
        let strangers = self.cluster.strangers(group).map_err(Problem::broker)?;
        Ok((!strangers.is_empty()).then(|| {
            let more = if strangers.len() > NAMED { ", …" } else { "" };
            let reason = format!(
                "the group {group} has members that are not Onceward ({}{more}), so this pipeline has not joined it; \
                 pause it, stop them, import what they handled and resume, or give it a `group` of its own",
                strangers[..strangers.len().min(NAMED)].join(", ")
            );
            Hindrance::new("group-in-use", reason)
        }))
    }
}
