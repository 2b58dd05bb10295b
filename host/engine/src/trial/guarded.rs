//! A candidate that handles events for real, with the incumbent ready to take over.

use std::mem;

use xxhash_rust::xxh3::xxh3_64;

use super::refusal;
use crate::{Failure, Fault, Handler, Plugin, Ran, Reply, Returned, Scope, State, Trigger};

/// An event that the candidate failed and the incumbent did not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blame {
    pub event_id: String,
    pub key: String,
    pub fault: Fault,
}

/// The two must have one state version, since each reads what the other wrote.
pub struct Guarded {
    incumbent: Box<dyn Handler>,
    candidate: Box<dyn Handler>,
    /// The candidate's share of the keys. It drops to nothing at the first blame.
    percent: u8,
    /// What the engine lets through: all that either reads, while both have keys.
    plugin: Plugin,
    on_blame: Box<dyn FnMut(Blame) + Send>,
}

impl Guarded {
    pub fn new(
        incumbent: Box<dyn Handler>,
        candidate: Box<dyn Handler>,
        percent: u8,
        on_blame: impl FnMut(Blame) + Send + 'static,
    ) -> Self {
        let mut plugin = candidate.plugin().clone();
        if percent < 100 {
            let theirs = mem::replace(&mut plugin, incumbent.plugin().clone());
            plugin.has_fallback |= theirs.has_fallback;
            plugin.schema_versions.extend(theirs.schema_versions);
            plugin.schema_versions.sort_unstable();
            plugin.schema_versions.dedup();
        }
        Self { incumbent, candidate, percent, plugin, on_blame: Box::new(on_blame) }
    }

    /// Has the incumbent run what the candidate failed. It keeps no memory of that: if the incumbent has to wait for
    /// a key or a call, the candidate fails again afterwards, and the incumbent then goes on.
    #[cold]
    fn fall_back(
        &mut self,
        scope: &mut Scope,
        trigger: Trigger,
        state: Option<&State>,
        (failed, fault): (Ran, Fault),
    ) -> Result<Ran, Failure> {
        if self.incumbent.plugin().refusal(trigger).is_some() {
            return Ok(failed);
        }
        let effects = mem::take(&mut scope.effects);
        let ran = run(&mut *self.incumbent, scope, trigger, state)?;
        if refusal(scope, &ran.returned).is_some() {
            // That would be a dead letter at once, and the candidate's failure may pass.
            scope.effects = effects;
            return Ok(failed);
        } else if !scope.is_halted() && !matches!(ran.returned, Returned::Retry(_) | Returned::Trapped(_)) {
            (self.percent, self.plugin) = (0, self.incumbent.plugin().clone());
            (self.on_blame)(Blame { event_id: scope.event_id().into(), key: scope.key().into(), fault });
        }
        Ok(Ran { micros: ran.micros.saturating_add(failed.micros), ..ran })
    }
}

impl Handler for Guarded {
    fn plugin(&self) -> &Plugin {
        &self.plugin
    }

    fn handle(&mut self, scope: &mut Scope, trigger: Trigger, state: Option<&State>) -> Result<Ran, Failure> {
        let ran = match self.percent {
            100.. => self.candidate.handle(scope, trigger, state)?,
            percent if is_among(percent, scope.key()) => run(&mut *self.candidate, scope, trigger, state)?,
            _ => return run(&mut *self.incumbent, scope, trigger, state),
        };
        match failure(scope, &ran.returned) {
            None => Ok(ran),
            Some(fault) => self.fall_back(scope, trigger, state, (ran, fault)),
        }
    }
}

/// The same on every host, and a larger share keeps the keys of a smaller one.
fn is_among(percent: u8, key: &str) -> bool {
    xxh3_64(key.as_bytes()) % 100 < percent.into()
}

/// Runs one of the two, under its own name and with its own schema versions.
fn run(handler: &mut dyn Handler, scope: &mut Scope, trigger: Trigger, state: Option<&State>) -> Result<Ran, Failure> {
    let ran = match handler.plugin().refusal(trigger) {
        Some(fault) => Ran { returned: Returned::Rejected(fault), micros: 0 },
        None => handler.handle(scope, trigger, state)?,
    };
    scope.effects.deployment = Some(handler.plugin().deployment);
    Ok(ran)
}

/// A run fails when it comes to no decision. To reject, skip or wait is to decide, and so is to retry while a
/// service is down: the incumbent must not let through an event whose new check could not be made.
fn failure(scope: &Scope, returned: &Returned) -> Option<Fault> {
    let is_outage = |reply: &Reply| matches!(reply, Reply::Unavailable(_));
    match returned {
        Returned::Trapped(fault) if !scope.is_halted() => Some(fault.clone()),
        Returned::Retry(reason) if !scope.is_halted() && !scope.replies().any(is_outage) => {
            Some(Fault::new("retry", reason))
        }
        _ => refusal(scope, returned),
    }
}
