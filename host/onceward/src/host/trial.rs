//! Runs a candidate beside the incumbent on this host, and takes what is found to the store.

use std::{
    collections::BTreeMap,
    mem,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use onceward_engine::{Blame, Case, Guarded, Handler, Report, Scope, Shadowed, Time};
use onceward_runtime::now;
use onceward_sandbox::Guest;
use onceward_store::{Actor, Mode, Trial};

use super::{Pipeline, plugin::Loaded};
use crate::problem::Result;

/// The bytes of cases that may wait for a shadow. It misses the rest, and the lane never waits for it.
const SHADOW_BACKLOG: usize = 64 << 20;
const REPORT_INTERVAL: Time = 1000;

/// What the store has not been told yet. It outlives lanes.
#[derive(Default)]
pub(super) struct Findings {
    blame: Option<(Trial, Blame)>,
    /// By candidate, each with the time of the earliest run that it counts.
    reports: BTreeMap<i64, (Report, Time)>,
    handed_in_at: Time,
}

impl Findings {
    pub fn are_due(&self) -> bool {
        self.blame.is_some() || (!self.reports.is_empty() && now() >= self.handed_in_at + REPORT_INTERVAL)
    }

    fn report(&mut self, candidate: i64, ran_at: Time) -> &mut Report {
        let (report, since) = self.reports.entry(candidate).or_insert((Report::default(), ran_at));
        *since = ran_at.min(*since);
        report
    }
}

impl Pipeline {
    /// What a lane runs. `trial` comes with its version that is not live, and is left out if that cannot start here.
    pub(super) fn handler(&self, live: &Loaded, trial: Option<&(Trial, Loaded)>) -> Result<Box<dyn Handler>> {
        self.versions(live, trial).map(|handler| self.confine_handler(handler))
    }

    fn versions(&self, live: &Loaded, trial: Option<&(Trial, Loaded)>) -> Result<Box<dyn Handler>> {
        let live = Box::new(self.instantiate(live)?);
        let Some((trial, other)) = trial else { return Ok(live) };
        let other = self.instantiate(other);
        self.report.lock().unfit_trial = other.as_ref().err().cloned();
        let Ok(other) = other.map(Box::new) else { return Ok(live) };

        let (incumbent, candidate) = match trial.mode {
            Mode::Shadow => return Ok(Box::new(Shadowed { live, on_case: self.start_shadow(*other)? })),
            Mode::Canary => (live, other),
            Mode::Watch => (other, live),
        };
        if self.findings.lock().blame.as_ref().is_some_and(|(blamed, _)| blamed.candidate == trial.candidate) {
            return Ok(incumbent);
        }
        let (findings, trial) = (self.findings.clone(), *trial);
        let on_blame = move |blame| findings.lock().blame = Some((trial, blame));
        Ok(Box::new(Guarded::new(incumbent, candidate, trial.percent, on_blame)))
    }

    /// What the store does not take is kept for the next time.
    pub(super) fn hand_in_findings(&self) -> Result<()> {
        let blame = self.findings.lock().blame.clone();
        if let Some((trial, Blame { event_id, key, fault })) = blame {
            let (candidate, incumbent) = (self.deployment(trial.candidate)?, self.deployment(trial.incumbent)?);
            let reason = format!(
                "{} failed event {event_id:?} of key {key:?}, and {} did not; {}: {}",
                candidate.version, incumbent.version, fault.code, fault.reason
            );
            self.store.condemn(trial, &Actor::host(&self.shared.name, &reason))?;
            tracing::warn!(pipeline = self.name, version = candidate.version, reason, "rolled back");
            self.findings.lock().blame.take_if(|(blamed, _)| *blamed == trial);
        }

        let reports = {
            let mut findings = self.findings.lock();
            findings.handed_in_at = now();
            mem::take(&mut findings.reports)
        };
        let stored = reports.into_iter().map(|(candidate, (report, since))| {
            let stored = self.store.add_to_report(candidate, &report, since);
            stored.inspect_err(|_| self.findings.lock().report(candidate, since).add(report))
        });
        Ok(stored.fold(Ok(()), Result::and)?)
    }

    /// Gives the candidate a thread of its own, which ends when the function that feeds it is dropped.
    fn start_shadow(&self, mut candidate: Guest) -> Result<impl FnMut(Case) + Send + use<>> {
        let (id, (cases, queue)) = (candidate.plugin().deployment, mpsc::channel::<(Case, Time)>());
        let backlog = Arc::new(AtomicUsize::new(0));

        let (findings, fed) = (self.findings.clone(), Arc::downgrade(&backlog));
        let mut scope = Scope::new(self.policy.clone(), Some(self.facts.clone()));
        let span = tracing::error_span!(parent: None, "shadow", name = self.name);
        thread::Builder::new().name("shadow".into()).spawn(move || {
            let _span = span.entered();
            for (case, ran_at) in queue {
                let is_wanted = fed.upgrade().map(|backlog| backlog.fetch_sub(case.weight(), Relaxed)).is_some();
                match is_wanted.then(|| case.compare(&mut candidate, &mut scope)) {
                    Some(Ok(differences)) => findings.lock().report(id, ran_at).count(differences),
                    Some(Err(_)) | None => findings.lock().report(id, ran_at).missed += 1,
                }
            }
        })?;

        let findings = self.findings.clone();
        Ok(move |case: Case| {
            if backlog.load(Relaxed) < SHADOW_BACKLOG {
                backlog.fetch_add(case.weight(), Relaxed);
                _ = cases.send((case, now()));
            } else {
                findings.lock().report(id, now()).missed += 1;
            }
        })
    }
}
