//! A pipeline's HTTP services.

mod breaker;
mod config;
mod request;
mod service;

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

pub use config::ServiceConfig;
use foldhash::HashSet;
use onceward_engine::{Call, Digest, Name, Reply, Time};
use onceward_runtime::{Calls, Mailbox, Note};
use parking_lot::Mutex;
use service::Service;
pub use service::{CallResult, ServiceStatus, is_unavailable};
use tokio::{runtime::Handle, task::JoinSet};

/// Dropping it ends its calls, those that are out too.
pub struct Services {
    shared: Arc<Shared>,
    mailbox: Mailbox,
    runtime: Handle,
    tasks: JoinSet<()>,
}

/// Shows how the services stand, once [`Services`] has been handed to a lane.
#[derive(Clone)]
pub struct ServicesWatch(Arc<Shared>);

struct Shared {
    services: BTreeMap<String, Service>,
    under_way: Mutex<HashSet<Identity>>,
    /// The time that calls were out, and their number, since the lane last asked.
    latency: Mutex<(Duration, u32)>,
}

/// A call's idempotency key, digest and item.
type Identity = (Name, Digest, (Name, i64, Time));

impl Services {
    pub fn new(configs: &BTreeMap<String, ServiceConfig>, mailbox: Mailbox, runtime: Handle) -> Result<Self, String> {
        let services = configs.iter().map(|(name, config)| match Service::new(name, config) {
            Ok(service) => Ok((name.clone(), service)),
            Err(reason) => Err(format!("the service {name:?} will not do: {reason}")),
        });
        let (services, (under_way, latency)) = (services.collect::<Result<_, _>>()?, Default::default());
        Ok(Self { shared: Arc::new(Shared { services, under_way, latency }), mailbox, runtime, tasks: JoinSet::new() })
    }

    pub fn watch(&self) -> ServicesWatch {
        ServicesWatch(self.shared.clone())
    }
}

impl ServicesWatch {
    /// In the order of their names.
    pub fn snapshot(&self) -> Vec<ServiceStatus> {
        self.0.services.values().map(Service::status).collect()
    }
}

impl Calls for Services {
    fn send(&mut self, call: Call) {
        while self.tasks.try_join_next().is_some() {}
        let Some(service) = self.shared.services.get(&call.request.service) else {
            let reply = Reply::Unavailable(format!("there is no service {:?}", call.request.service));
            _ = self.mailbox.send(Note::Reply((call, reply).into()));
            return;
        };
        let identity = (call.idempotency_key.clone(), call.digest, call.item.clone());
        if !self.shared.under_way.lock().insert(identity.clone()) {
            return;
        }
        service.unanswered.fetch_add(1, Relaxed);

        let (shared, mailbox) = (self.shared.clone(), self.mailbox.clone());
        let work = async move {
            let service = &shared.services[&call.request.service];
            let timed = |took| {
                let mut latency = shared.latency.lock();
                *latency = (latency.0 + took, latency.1.saturating_add(1));
            };
            let reply = service.call(&call, timed).await;
            // Before the lane hears of it: it may send the call again, or look whether the queue has room.
            shared.under_way.lock().remove(&identity);
            service.unanswered.fetch_sub(1, Relaxed);
            _ = mailbox.send(Note::Reply((call, reply).into()));
        };
        self.tasks.spawn_on(work, &self.runtime);
    }

    fn congested(&self) -> Option<String> {
        self.shared.services.iter().find(|(_, service)| service.is_congested()).map(|(name, _)| name.clone())
    }

    fn latency(&mut self) -> Option<f64> {
        let (total, calls) = std::mem::take(&mut *self.shared.latency.lock());
        (calls > 0).then(|| total.as_secs_f64() * 1e6 / f64::from(calls))
    }
}
