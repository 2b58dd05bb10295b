//! One pipeline on this host: what its threads and the admin API share.

use std::{
    mem,
    sync::{Arc, mpsc},
    thread::JoinHandle,
    time::Duration,
};

use onceward_engine::{Policy, Time};
use onceward_kafka::{Cluster, Inspector};
use onceward_outside::Facts;
use onceward_runtime::{Backoff, Hindrance, Mailbox, Note, Status, now};
use onceward_store::{PipelineStore, Store, Switches, Trial};
use parking_lot::Mutex;

use super::{
    Shared,
    keeper::Keeper,
    metrics::Meters,
    plugin::Loaded,
    relays::Relays,
    spans::Spans,
    supervisor::{self, Signal},
    trial::Findings,
};
use crate::{
    config::{PipelineConfig, Properties},
    problem::{Problem, Result},
};

/// A lane swaps between two batches, unless it is waiting out one of the store's deadlines.
const SWAP_DEADLINE: Duration = Duration::from_secs(30);

pub struct Pipeline {
    pub name: String,
    pub config: PipelineConfig,
    pub store: PipelineStore,
    pub(super) policy: Arc<Policy>,
    pub(super) cluster: Cluster,
    /// Made when a seek or a standby first needs it.
    pub(super) inspector: Mutex<Option<Inspector>>,
    pub(super) facts: Arc<Facts>,
    pub(super) shared: Shared,
    pub(super) relays: Relays,
    pub(super) keeper: Keeper,
    pub(super) meters: Meters,
    /// When its meters started from zero.
    pub(super) started_at: Time,
    pub(super) spans: Option<Arc<Spans>>,
    pub(super) link: Mutex<Link>,
    pub(super) report: Mutex<Report>,
    pub(super) findings: Arc<Mutex<Findings>>,
    /// Held from reading the stored switches until they are in force, so that an older reading cannot come last.
    following: Mutex<()>,
    reload: Mutex<Reload>,
    supervisor: Mutex<Option<(mpsc::Sender<Signal>, JoinHandle<()>)>>,
}

/// When to try again a version that did not start here. The cause may pass, as a want of memory does.
struct Reload {
    not_before: Time,
    backoff: Backoff,
}

/// What a lane starts from, and the way to the one that is running.
#[derive(Default)]
pub(super) struct Link {
    pub switches: Switches,
    pub plugin: Option<Loaded>,
    /// With the one of its two versions that is not live.
    pub trial: Option<(Trial, Loaded)>,
    pub mailbox: Option<Mailbox>,
}

#[derive(Clone, Default)]
pub(super) struct Report {
    pub lane: Status,
    /// Why there is no lane, if there is none.
    pub idle: Option<Hindrance>,
    /// Why the config's plugin file was not deployed, and why the stored version is not running here.
    pub unfit_file: Option<Problem>,
    pub unfit_deployment: Option<Problem>,
    /// Why the live version runs alone here, in spite of a trial.
    pub unfit_trial: Option<Problem>,
    pub restarts: u64,
}

impl Pipeline {
    /// It starts nothing, and has no plugin until [`Self::deploy_configured`].
    pub(super) fn prepare(
        name: &str,
        config: &PipelineConfig,
        kafka: &Properties,
        store: &Store,
        shared: &Shared,
    ) -> Result<Arc<Self>> {
        let bad_config = |reason: String| Problem::invalid("bad-config", reason).at(&config.at);
        let store = store.pipeline(name, config.group(name))?;
        store.enrol(config.dry_run, config.start_paused).map_err(|error| Problem::from(error).at(&config.at))?;
        for list in config.lists_used() {
            shared.lists.watch(list)?;
        }
        let facts =
            Facts::new(shared.lists.clone(), &store, &config.lookups, shared.redis.clone()).map_err(bad_config)?;
        Ok(Arc::new(Self {
            name: name.into(),
            config: config.clone(),
            store,
            policy: Policy { is_traced: shared.collector.is_some(), ..config.policy(name) }.into(),
            cluster: Cluster::new(kafka.0.clone()).map_err(|bad| bad_config(bad.reason))?,
            inspector: Mutex::default(),
            facts: facts.into(),
            shared: shared.clone(),
            relays: Relays::default(),
            keeper: Keeper::default(),
            meters: Meters::default(),
            started_at: now(),
            spans: shared.collector.clone().map(|to| Spans::new(to, shared.name.clone(), name, config.group(name))),
            link: Mutex::default(),
            report: Mutex::new(Report {
                idle: Some(Hindrance::new("starting", "the pipeline is starting")),
                ..Report::default()
            }),
            findings: Arc::default(),
            following: Mutex::default(),
            reload: Mutex::new(Reload { not_before: 0, backoff: Backoff::new(1000, 60_000, fastrand::u64(..)) }),
            supervisor: Mutex::default(),
        }))
    }

    pub(super) fn start(self: &Arc<Self>) -> Result<()> {
        self.store.set_topics(&self.config.topics)?;
        self.relays.start(self)?;
        self.spans.iter().try_for_each(Spans::start)?;
        *self.supervisor.lock() = Some(supervisor::spawn(self.clone())?);
        Ok(())
    }

    /// Returns the thread that ends once the pipeline has stopped.
    pub(super) fn stop(&self) -> Option<JoinHandle<()>> {
        let (signals, thread) = self.supervisor.lock().take()?;
        _ = signals.send(Signal::Stop);
        Some(thread)
    }

    pub(super) fn is_started(&self) -> bool {
        self.supervisor.lock().is_some()
    }

    /// Has the supervisor follow the store, if these switches are news, it has news for the store, or a version is
    /// due another try.
    pub(super) fn notice(&self, switches: &Switches) {
        let differs = self.link.lock().switches != *switches;
        if (differs || self.is_reload_due() || self.findings.lock().are_due()) && !self.following.is_locked() {
            self.supervisor.lock().as_ref().inspect(|(signals, _)| _ = signals.send(Signal::Follow));
        }
    }

    fn is_reload_due(&self) -> bool {
        let not_before = self.reload.lock().not_before;
        let report = self.report.lock();
        (report.unfit_deployment.is_some() || report.unfit_trial.is_some()) && now() >= not_before
    }

    /// Puts the stored switches and plugin in force on this host. `loaded` saves a compile, if it is that plugin.
    pub fn follow(&self, loaded: Option<Loaded>) -> Result<()> {
        let _following = self.following.lock();
        // If this fails, the findings are still due, and the watch asks again.
        _ = self.hand_in_findings();
        let switches = self.store.store().switches()?.remove(&self.name).unwrap_or_default();
        let known = self.link.lock().switches.clone();
        if switches.control.erased_at != known.control.erased_at {
            self.facts.forget_local();
        }
        if switches.control != known.control {
            let mut link = self.link.lock();
            link.switches.control = switches.control.clone();
            link.tell(Note::Control(switches.control));
        }
        let lineup = switches.lineup;
        let is_news = lineup != known.lineup;
        let Some(id) = lineup.live.filter(|_| is_news || self.is_reload_due()) else { return Ok(()) };
        {
            let mut reload = self.reload.lock();
            if is_news {
                reload.backoff.succeed();
            }
            reload.not_before = now() + reload.backoff.fail();
        }

        let live = self.load(id, loaded.as_ref())?;
        let other = |trial: Trial| if trial.candidate == id { trial.incumbent } else { trial.candidate };
        let other = lineup.trial.map(|trial| self.load(other(trial), loaded.as_ref())).transpose()?.transpose();
        self.report.lock().unfit_trial = other.as_ref().err().cloned();
        let trial = lineup.trial.zip(other.ok().flatten());
        let started = live.and_then(|live| Ok((self.handler(&live, trial.as_ref())?, live)));
        let is_any_better = {
            let mut report = self.report.lock();
            let was_unfit = mem::replace(&mut report.unfit_deployment, started.as_ref().err().cloned()).is_some();
            started.is_ok() && (was_unfit || report.unfit_trial.is_none())
        };
        if !is_news && !is_any_better {
            return Ok(());
        }
        let mut link = self.link.lock();
        link.switches.lineup = lineup;
        let (handler, live) =
            started.inspect_err(|problem| tracing::error!(pipeline = self.name, "{}", problem.detail))?;

        if link.plugin.as_ref().is_none_or(|running| running.deployment.id != id) {
            tracing::info!(
                pipeline = self.name,
                plugin = live.deployment.name,
                version = live.deployment.version,
                "live"
            );
        }
        if let Some((trial, Loaded { deployment, .. })) = trial.as_ref().filter(|_| lineup.contender().is_some()) {
            tracing::info!(
                pipeline = self.name,
                version = deployment.version,
                percent = trial.percent,
                "{}",
                deployment.status
            );
        }
        let (done, swapped) = mpsc::channel();
        (link.plugin, link.trial) = (Some(live), trial);
        link.tell(Note::Swap(handler, done));
        drop(link);
        match swapped.recv_timeout(SWAP_DEADLINE) {
            Err(mpsc::RecvTimeoutError::Timeout) => Err(Problem::unavailable(
                "swap-pending",
                "the plugin is stored, and takes over when the pipeline next moves",
            )),
            _ => Ok(()),
        }
    }

    /// Tells this host's lane at once of commands that were just stored. The others find them within a second.
    pub fn announce_commands(&self) {
        self.link.lock().tell(Note::Commands);
        self.relays.wake_all();
    }
}

impl Link {
    pub fn tell(&self, note: Note) {
        self.mailbox.as_ref().inspect(|mailbox| _ = mailbox.send(note));
    }
}
