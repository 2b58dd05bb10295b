//! What sets a dry run apart: it has no effects, and its data can be dropped.

use onceward_engine::{DryRun, Handler};
use onceward_runtime::{Following, Mailbox, NoCalls, Ports};
use onceward_store::Actor;

use super::{Host, Pipeline};
use crate::problem::{Problem, Result};

impl Pipeline {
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

impl Host {
    /// Deletes a dry run that no host has any more. Returns how many rows went.
    pub fn drop_dry_run(&self, name: &str, actor: &Actor) -> Result<u64> {
        // Held to the end, so that no apply brings it back meanwhile.
        let applied = self.applied.lock();
        let in_use = |host: &str| {
            Problem::conflict("still-configured", format!("the host {host} still has {name}; nothing was dropped"))
                .fix("take it out of every host's config, and run `onceward apply`")
        };
        if applied.config.pipelines.contains_key(name) {
            return Err(in_use(&self.shared.name));
        }
        for store in applied.stores.values() {
            if store.pipelines()?.iter().any(|stored| stored.name == name) {
                let stored = store.peek(Some(name))?;
                return match stored.other_host(&self.shared.name)? {
                    Some(host) => Err(in_use(&host)),
                    None => Ok(stored.drop_dry_run(actor)?),
                };
            }
        }
        Err(Problem::not_found("unknown-pipeline", format!("this host's stores have no pipeline named {name:?}")))
    }
}
