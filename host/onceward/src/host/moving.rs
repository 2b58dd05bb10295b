//! What sets a pipeline apart while it moves in, or runs dry.

use onceward_engine::{DryRun, Handler};
use onceward_runtime::{Following, Hindrance, Mailbox, NoCalls, Ports};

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

    /// The handler, without its emits and rows if this is a dry run.
    pub(super) fn confine_handler(&self, handler: Box<dyn Handler>) -> Box<dyn Handler> {
        if !self.config.dry_run {
            return handler;
        }
        let store = self.store.clone();
        Box::new(DryRun { handler, on_shared_keys: Some(move || Ok(store.note_shared_keys()?)) })
    }

    /// The ports, with no calls if this is a dry run, and held behind the pipeline that it follows.
    pub(super) fn confine(&self, mut ports: Ports, mailbox: Mailbox) -> Ports {
        if self.config.dry_run {
            ports.calls = Box::new(NoCalls(mailbox));
        }
        if let Some(leader) = self.config.follows.clone() {
            let store = self.store.store().clone();
            let offsets = move || {
                let partitions = store.peek(Some(&leader)).and_then(|leader| leader.partitions()).ok()?;
                Some(partitions.into_iter().filter_map(|it| Some((it.partition, it.next_offset?))).collect())
            };
            ports.feed = Box::new(Following::new(ports.feed, offsets));
        }
        ports
    }
}
