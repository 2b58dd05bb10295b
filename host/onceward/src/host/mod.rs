//! A running host: its stores and its pipelines, wired together from the config.

mod metrics;
mod pipeline;
mod plugin;
mod preview;
mod relays;
mod rollout;
mod seek;
mod status;
mod supervisor;
mod trial;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

pub use metrics::Metrics;
use onceward_outside::{Lists, Redis};
use onceward_sandbox::Sandbox;
use onceward_store::{Actor, Store};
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

pub struct Host {
    pub shared: Shared,
    pipelines: BTreeMap<String, Arc<Pipeline>>,
}

/// What all of a host's pipelines use.
#[derive(Clone)]
pub struct Shared {
    /// Shown as the owner of partitions, and as the actor of what the host does by itself.
    pub name: Arc<str>,
    pub instance_id: Option<String>,
    pub sandbox: Sandbox,
    pub lists: Lists,
    pub redis: Option<Redis>,
    pub metrics: Arc<Metrics>,
    pub runtime: tokio::runtime::Handle,
}

impl Host {
    /// Checks all that can be checked before it starts any pipeline. A broker that is away is not an error: its
    /// pipelines wait for it, and say so.
    pub fn start(config: &Config, name: &str, runtime: tokio::runtime::Handle) -> Result<Arc<Self>> {
        let main = Store::open(&config.store.url)?;
        let redis = config.redis.as_ref().map(|redis| Redis::new(&redis.url)).transpose();
        let redis = redis.map_err(|reason| Problem::invalid("bad-config", reason).at("[redis]"))?;
        let shared = Shared {
            name: name.into(),
            instance_id: config.instance_id.clone(),
            sandbox: sandbox()?,
            lists: Lists::new(main.clone(), redis.clone()),
            redis,
            metrics: Arc::default(),
            runtime,
        };

        let mut stores = BTreeMap::from([(&config.store.url, main)]);
        let mut pipelines = BTreeMap::new();
        for (name, pipeline) in &config.pipelines {
            let store = match stores.entry(&pipeline.store.as_ref().unwrap_or(&config.store).url) {
                Entry::Occupied(store) => store.into_mut(),
                Entry::Vacant(url) => {
                    let store = Store::open(url.key())?;
                    url.insert(store)
                }
            };
            let properties = &config.kafka[&pipeline.cluster];
            let prepared = Pipeline::prepare(name, pipeline, properties, store, &shared)?;
            prepared.deploy_configured(
                pipeline,
                &Actor::host(&shared.name, "the config names a plugin file that is new"),
            )?;
            pipelines.insert(name.clone(), prepared);
        }

        let host = Arc::new(Self { shared, pipelines });
        host.pipelines.values().try_for_each(Pipeline::start)?;
        for store in stores.into_values() {
            let host = Arc::downgrade(&host);
            thread::Builder::new().name("watch".into()).spawn(move || watch(&host, &store))?;
        }
        Ok(host)
    }

    /// Every pipeline commits what it has in hand, and leaves its group.
    pub fn stop(&self) {
        let stopping: Vec<_> = self.pipelines.values().filter_map(|pipeline| pipeline.stop()).collect();
        stopping.into_iter().for_each(|thread| _ = thread.join());
    }

    pub fn pipeline(&self, name: &str) -> Result<Arc<Pipeline>> {
        self.pipelines.get(name).cloned().ok_or_else(|| {
            let problem = Problem::not_found("unknown-pipeline", format!("this host has no pipeline named {name:?}"));
            match nearest(name, self.pipelines.keys().map(String::as_str)) {
                Some(meant) => problem.fix(format!("did you mean {meant:?}?")),
                None => problem,
            }
        })
    }

    /// The names of the pipelines that are granted this list, or that filter by it.
    pub fn users_of_list(&self, list: &str) -> Vec<String> {
        let users = self.pipelines.values().filter(|pipeline| {
            let config = &pipeline.config;
            config.lists.iter().chain(config.filter.iter().map(|filter| &filter.list)).any(|name| name == list)
        });
        users.map(|pipeline| pipeline.name.clone()).collect()
    }

    /// Of every pipeline. A store that does not answer is waited for once, not once for each of them.
    pub fn statuses(&self) -> Vec<PipelineStatus> {
        let mut away = BTreeMap::<&str, Problem>::new();
        let statuses = self.pipelines.values().map(|pipeline| {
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

fn watch(host: &Weak<Host>, store: &Store) {
    loop {
        // While the store is away, the lanes say so.
        let switches = store.switches().unwrap_or_default();
        let Some(host) = host.upgrade() else { return };
        for (name, switches) in switches {
            let pipeline = host.pipelines.get(&name).filter(|pipeline| pipeline.store.store().id() == store.id());
            pipeline.inspect(|pipeline| pipeline.notice(&switches));
        }
        drop(host);
        thread::sleep(WATCH);
    }
}
