//! What a host says of each of its pipelines, every second, through the store.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Weak, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use onceward_engine::{BreakerState, rfc3339};
use onceward_outside::{ServiceStatus, ServicesWatch};
use onceward_runtime::{Hindrance, now};
use onceward_store::Store;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Host, Pipeline, panics::caught, totals::Totals};

const INTERVAL: Duration = Duration::from_secs(1);

/// A pipeline on one host.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HostStatus {
    pub name: String,
    /// When this was so, by that host's clock.
    pub at: String,
    /// When its totals started from zero.
    pub started_at: String,
    /// `running`, or the code of `why`.
    pub state: String,
    pub why: Option<Hindrance>,
    /// The alarms that are this host's alone.
    pub alarms: Vec<Hindrance>,
    pub breaker: BreakerState,
    pub plugin_version: Option<String>,
    /// How many the consumer group has given it.
    pub partitions: usize,
    pub totals: Totals,
    pub services: Vec<ServiceHealth>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ServiceHealth {
    pub name: String,
    pub breaker_open: bool,
    pub in_flight: usize,
    pub queued: usize,
    /// By how they ended.
    pub calls: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Heartbeat {
    pub host: HostStatus,
    /// The end offsets of its own partitions, by topic, for hosts that stand by or cannot reach the broker.
    pub ends: BTreeMap<String, BTreeMap<i32, i64>>,
}

/// The thread that writes a host's heartbeats to one store.
pub(super) struct Pulse {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Pulse {
    pub fn start(host: &Arc<Host>, store: Store) -> io::Result<Self> {
        let (name, host, (stop, stopped)) = (host.shared.name.clone(), Arc::downgrade(host), mpsc::channel());
        // Failures pass in silence: while the store is away, the lanes say so.
        let thread = thread::Builder::new().name("heartbeat".into()).spawn(move || {
            _ = store.forget_beats(&name);
            loop {
                _ = caught(|| beat(&host, &store));
                if stopped.recv_timeout(INTERVAL) != Err(mpsc::RecvTimeoutError::Timeout) {
                    break;
                }
            }
            _ = store.forget_beats(&name);
        })?;
        Ok(Self { stop, thread })
    }

    /// Returns the thread that ends once the others can see that this host has gone.
    pub fn stop(self) -> JoinHandle<()> {
        drop(self.stop);
        self.thread
    }
}

fn beat(host: &Weak<Host>, store: &Store) {
    let Some(host) = host.upgrade() else { return };
    let pipelines = host.pipelines();
    let here = pipelines.iter().filter(|pipeline| pipeline.store.store().id() == store.id());
    _ = store.beat(&host.shared.name, here.map(|pipeline| (&pipeline.store, pipeline.heartbeat())));
}

impl Pipeline {
    pub(super) fn heartbeat(&self) -> Heartbeat {
        let report = self.current_report();
        let plugin_version = self.link.lock().plugin.as_ref().map(|plugin| plugin.deployment.version.clone());
        let totals = Totals::from(&*self.meters.tally.lock());
        let services = self.meters.services.lock().as_ref().map(ServicesWatch::snapshot).unwrap_or_default();
        let mut ends = BTreeMap::<_, BTreeMap<_, _>>::new();
        for end in report.lane.ends.iter().filter(|end| report.lane.assigned.contains(&end.partition)) {
            ends.entry(end.partition.topic.to_string()).or_default().insert(end.partition.number, end.high);
        }
        let alarms = self.own_alarms(&report);
        let why = report.idle.or(report.lane.hindrance);
        let host = HostStatus {
            name: self.shared.name.to_string(),
            at: rfc3339(now()),
            started_at: rfc3339(self.started_at),
            state: why.as_ref().map_or("running", |why| &why.code).into(),
            why,
            alarms,
            breaker: report.lane.breaker,
            plugin_version,
            partitions: report.lane.assigned.len(),
            totals,
            services: services.into_iter().map(ServiceHealth::from).collect(),
        };
        Heartbeat { host, ends }
    }
}

impl From<ServiceStatus> for ServiceHealth {
    fn from(ServiceStatus { name, breaker_open, in_flight, queued, calls }: ServiceStatus) -> Self {
        let calls = calls.into_iter().filter(|(_, count)| *count > 0);
        let calls = calls.map(|(result, count)| (<&str>::from(result).into(), count)).collect();
        Self { name, breaker_open, in_flight, queued, calls }
    }
}
