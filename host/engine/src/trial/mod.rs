//! Two versions of a plugin as one [`Handler`](crate::Handler): a candidate on trial, and the incumbent.

mod dry_run;
mod guarded;
mod report;
mod shadow;

pub use dry_run::DryRun;
pub use guarded::{Blame, Guarded};
pub use report::{Aspect, Differences, Example, Report};
pub use shadow::{Case, Shadowed};

use crate::{Fault, Returned, Scope, StateChange, decide::Verdict, scope::Stop};

/// Why the host will not take what a run did, if it will not: a missing grant, or a limit.
fn refusal(scope: &Scope, returned: &Returned) -> Option<Fault> {
    match (&scope.effects.stop, returned) {
        (Some(Stop::Verdict(Verdict::Rejected(fault))), _) => Some(fault.clone()),
        (None, Returned::Applied(StateChange::Set(json))) => scope.fits(json).err(),
        _ => None,
    }
}
