//! A running host: its stores and its pipelines, wired together from the config.

mod alerts;
mod apply;
mod archive;
mod changes;
mod dry_run;
mod erasure;
mod first_claim;
mod heartbeat;
mod keeper;
mod key_jobs;
mod metrics;
mod panics;
mod pipeline;
mod plugin;
mod preview;
mod relays;
mod rollout;
mod rules;
mod seek;
mod spans;
mod status;
mod supervisor;
mod totals;
mod trial;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock, Weak},
    thread,
    time::Duration,
};

use apply::Applied;
pub use apply::Expected;
use archive::Archive;
pub use archive::{ArchiveStatus, Resume, Resumed};
pub use changes::Changes;
pub use erasure::Erased;
use heartbeat::Pulse;
use onceward_engine::Batch;
use onceward_outside::{Endpoint, Lists, Redis};
use onceward_sandbox::Sandbox;
use onceward_store::{Actor, Store};
use parking_lot::{Mutex, RwLock};
pub use pipeline::Pipeline;
pub use preview::{Preview, one_way};
pub use rollout::{Candidate, Rollout};
pub use seek::{Moved, Seek, Target};
pub use status::{PartitionStatus, PipelineStatus};

use crate::{
    config::Config,
    problem::{Problem, Result},
    text::nearest,
};

/// How often the store is asked whether an operator has changed something through another host.
const WATCH: Duration = Duration::from_millis(250);
/// Every so many times, it is also asked for messages that another host, or an earlier run, has left unsent.
const OUTBOX_TURNS: u64 = 4;

pub struct Host {
    pub shared: Shared,
    pipelines: RwLock<BTreeMap<String, Arc<Pipeline>>>,
    /// Held for the whole of an apply.
    applied: Mutex<Applied>,
    pulses: Mutex<Vec<Pulse>>,
}

/// What all of a host's pipelines use.
#[derive(Clone)]
pub struct Shared {
    /// Shown as the owner of partitions, and as the actor of what the host does by itself.
    pub name: Arc<str>,
    pub instance_id: Option<String>,
    pub sandbox: Sandbox,
    /// The one under `[store]`, which also holds what belongs to no pipeline.
    pub store: Store,
    pub archive: Arc<Archive>,
    pub lists: Lists,
    pub redis: Option<Redis>,
    /// Where spans go.
    pub collector: Option<Arc<Endpoint>>,
    pub runtime: tokio::runtime::Handle,
    /// Is shown each batch after its commit, for `dev`.
    pub onlooker: Arc<OnceLock<fn(&Batch)>>,
}

impl Shared {
    fn prepare(&self, config: &Config, name: &str, stores: &BTreeMap<String, Store>) -> Result<Arc<Pipeline>> {
        let pipeline = &config.pipelines[name];
        Pipeline::prepare(name, pipeline, &config.kafka[&pipeline.cluster], &stores[config.store_url(name)], self)
    }
}

impl Host {
    /// Checks all that can be checked before it starts any pipeline. A broker that is away is not an error: its
    /// pipelines wait for it, and say so.
    pub fn start(config: &Config, name: &str, runtime: tokio::runtime::Handle) -> Result<Arc<Self>> {
        let main = Store::open(&config.store.url)?;
        let redis = config.redis.as_ref().map(|redis| Redis::new(&redis.url)).transpose();
        let redis = redis.map_err(|reason| Problem::invalid("bad-config", reason).at("[redis]"))?;
        let endpoint = |config, at| {
            Endpoint::new(config, runtime.clone()).map_err(|reason| Problem::invalid("bad-config", reason).at(at))
        };
        let webhook = config.alerts.as_ref().map(|alerts| endpoint(&alerts.webhook, "[alerts]")).transpose()?;
        let shared = Shared {
            name: name.into(),
            instance_id: config.instance_id.clone(),
            sandbox: sandbox()?,
            store: main.clone(),
            archive: Arc::default(),
            lists: Lists::new(main.clone(), redis.clone()),
            redis,
            collector: config.traces.as_ref().map(|traces| endpoint(traces, "[traces]")).transpose()?.map(Arc::new),
            runtime,
            onlooker: Arc::default(),
        };

        let mut stores = BTreeMap::from([(config.store.url.clone(), main)]);
        apply::open_stores(config, &mut stores)?;
        let actor = Actor::host(name, "the config names a plugin file that is new");
        let mut pipelines = BTreeMap::new();
        for (name, its_config) in &config.pipelines {
            let pipeline = shared.prepare(config, name, &stores)?;
            pipeline.deploy_configured(its_config, &plugin::read(&its_config.plugin), &actor)?;
            pipelines.insert(name.clone(), pipeline);
        }

        rules::log(&shared.store, None, config, &Actor::host(&shared.name, "it started with these rules"))?;

        let applied = Applied { config: config.clone(), stores: stores.clone() }.into();
        let host = Arc::new(Self { shared, pipelines: pipelines.into(), applied, pulses: Mutex::default() });
        host.pipelines().iter().try_for_each(Pipeline::start)?;
        host.shared.archive.follow(config, &host.shared)?;
        stores.into_values().try_for_each(|store| host.attend(store))?;
        if let Some((alerts, webhook)) = config.alerts.as_ref().zip(webhook) {
            alerts::start(&host, alerts, webhook)?;
        }
        Ok(host)
    }

    /// Starts the threads that a host has for each of its stores.
    fn attend(self: &Arc<Self>, store: Store) -> Result<()> {
        self.pulses.lock().push(Pulse::start(self, store.clone())?);
        let host = Arc::downgrade(self);
        thread::Builder::new().name("watch".into()).spawn(move || panics::outlast(|| watch(&host, &store), drop))?;
        Ok(())
    }

    /// Those that it has just now, by name.
    pub fn pipelines(&self) -> Vec<Arc<Pipeline>> {
        self.pipelines.read().values().cloned().collect()
    }

    /// Every pipeline commits what it has in hand, and leaves its group.
    pub fn stop(&self) {
        let _applied = self.applied.lock();
        let mut stopping: Vec<_> = self.pipelines().iter().filter_map(|pipeline| pipeline.stop()).collect();
        stopping.extend(self.shared.archive.stop());
        stopping.extend(self.pulses.lock().drain(..).map(Pulse::stop));
        stopping.into_iter().for_each(|thread| _ = thread.join());
    }

    pub fn pipeline(&self, name: &str) -> Result<Arc<Pipeline>> {
        let pipelines = self.pipelines.read();
        pipelines.get(name).cloned().ok_or_else(|| {
            let problem = Problem::not_found("unknown-pipeline", format!("this host has no pipeline named {name:?}"));
            match nearest(name, pipelines.keys().map(String::as_str)) {
                Some(meant) => problem.fix(format!(
                    "did you mean {meant:?}? For a new one, add it to the config and run `onceward apply`"
                )),
                None => problem,
            }
        })
    }

    /// The names of the pipelines that are granted this list, or that filter by it.
    pub fn users_of_list(&self, list: &str) -> Vec<String> {
        let users =
            self.pipelines().into_iter().filter(|pipeline| pipeline.config.lists_used().any(|name| name == list));
        users.map(|pipeline| pipeline.name.clone()).collect()
    }

    /// Of every pipeline. A store that does not answer is waited for once, not once for each of them.
    pub fn statuses(&self) -> Vec<PipelineStatus> {
        let pipelines = self.pipelines();
        let mut away = BTreeMap::<&str, Problem>::new();
        let statuses = pipelines.iter().map(|pipeline| {
            let store = pipeline.store.store().id();
            let stored = away.get(store).cloned().map_or_else(|| pipeline.stored_status(), Err);
            pipeline.status(stored.inspect_err(|problem| _ = away.insert(store, problem.clone())))
        });
        statuses.collect()
    }
}

/// Compiled plugins are cached if this user has a folder for it. That saves time, and changes nothing else.
pub fn sandbox() -> Result<Sandbox> {
    let cache = onceward_build::cache_dir().ok().map(|cache| cache.join("compiled"));
    let cache = cache.filter(|folder| std::fs::create_dir_all(folder).is_ok());
    Sandbox::new(cache.as_deref()).map_err(|reason| Problem::unavailable("no-sandbox", reason))
}

/// Asks the store once for all pipelines, so that an idle one need not ask for itself.
fn watch(host: &Weak<Host>, store: &Store) {
    for turn in 0_u64.. {
        // While the store is away, the lanes say so.
        let switches = store.switches().unwrap_or_default();
        let unsent =
            if turn.is_multiple_of(OUTBOX_TURNS) { store.with_unsent().unwrap_or_default() } else { Vec::new() };
        let Some(host) = host.upgrade() else { return };
        for (name, switches) in switches {
            let pipeline = host.pipelines.read().get(&name).cloned();
            let Some(pipeline) = pipeline.filter(|pipeline| pipeline.store.store().id() == store.id()) else {
                continue;
            };
            pipeline.notice(&switches);
            pipeline.keep_house();
            if unsent.contains(&name) {
                pipeline.relays.wake_all();
            }
        }
        drop(host);
        thread::sleep(WATCH);
    }
}
