//! A pipeline's status: what the store knows of all hosts, and what this host knows of itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use onceward_engine::{BreakerState, Partition, Time, rfc3339};
use onceward_runtime::{Hindrance, Stop, now};
use onceward_store::{AUTO_ROLLBACK, Deployment, HeldKey, Operation, Overview};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Pipeline,
    heartbeat::{Heartbeat, HostStatus},
    pipeline::Report,
    rollout::is_move,
    totals::Totals,
};
use crate::problem::Result;

/// How long the status mentions that the store was restored, or a version rolled back.
const RESTORE_ALARM: Time = 24 * 3600 * 1000;
const SLOW: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PipelineStatus {
    pub name: String,
    pub group: String,
    pub topics: Vec<String>,
    pub dry_run: bool,
    pub paused: bool,
    /// `running`, or the code of `why`.
    pub state: String,
    /// Why it is not moving, if it is not.
    pub why: Option<Hindrance>,
    /// What needs a person, whether or not it is moving.
    pub alarms: Vec<Hindrance>,
    pub plugin: Option<Deployment>,
    pub breaker: BreakerState,
    /// Messages not yet read. Null while the broker or the store cannot say.
    pub lag: Option<i64>,
    /// Parking an event moves the offset, so lag alone can hide trouble.
    pub oldest_unfinished_seconds: f64,
    /// Unfinished events, by what they wait for.
    pub waiting: BTreeMap<String, i64>,
    pub held_key: Option<HeldKey>,
    pub dead_letters: DeadLetterCounts,
    pub outbox: OutboxCounts,
    pub partitions: Vec<PartitionStatus>,
    pub shed: BTreeSet<String>,
    /// Events a second that rate control allows.
    pub rate: Option<f64>,
    /// Timers up to this time have been able to fire.
    pub caught_up_at: Option<String>,
    pub rebalances: u64,
    pub restarts: u64,
    /// Every host that runs it, by name. One that has been silent for 10 s is left out.
    pub hosts: Vec<HostStatus>,
    /// The sum over those hosts, so it falls when one of them goes.
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetterCounts {
    pub open: i64,
    pub redriving: i64,
    /// Replays and discards that have not run yet.
    pub queued: i64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OutboxCounts {
    pub unsent: i64,
    pub oldest_seconds: f64,
    pub set_aside: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PartitionStatus {
    pub topic: String,
    pub partition: i32,
    pub next_offset: Option<i64>,
    pub end_offset: Option<i64>,
    pub lag: Option<i64>,
    pub owner: Option<String>,
    pub stopped: Option<Stop>,
}

impl PipelineStatus {
    /// Whether the store answered. If not, the counts that come from it are zeros that mean nothing.
    pub fn is_whole(&self) -> bool {
        !["store-unreachable", "store-unfit"].contains(&&*self.state)
    }
}

#[derive(Default)]
pub struct Stored(Overview, Vec<Operation>, Vec<Heartbeat>);

impl Pipeline {
    pub fn stored_status(&self) -> Result<Stored> {
        Ok(Stored(self.store.overview()?, self.store.operations(i64::MAX, 100)?, self.store.heartbeats()?))
    }

    /// With the store away, it still says all that it can.
    pub fn status(&self, stored: Result<Stored>) -> PipelineStatus {
        let report = self.current_report();
        let (plugin, control) = {
            let link = self.link.lock();
            (link.plugin.as_ref().map(|plugin| plugin.deployment.clone()), link.switches.control.clone())
        };
        let store_away = stored.as_ref().err().map(|problem| Hindrance::new(&problem.code, &problem.detail));
        let Stored(overview, operations, mut beats) = stored.unwrap_or_default();
        beats.retain(|beat| *beat.host.name != *self.shared.name);
        beats.push(self.heartbeat());
        beats.sort_by(|one, other| one.host.name.cmp(&other.host.name));

        let mut partitions = BTreeMap::<_, PartitionStatus>::new();
        for stored in overview
            .partitions
            .into_iter()
            .filter(|stored| self.config.topics.iter().any(|topic| **topic == *stored.partition.topic))
        {
            let status = partitions.entry(stored.partition).or_default();
            (status.next_offset, status.owner, status.stopped) = (stored.next_offset, stored.owner, stored.stopped);
        }
        for (partition, end) in ends(&report, &beats) {
            let status = partitions.entry(partition).or_default();
            // The store is read later than the broker was, and may have passed that end.
            status.end_offset = Some(end.max(status.next_offset.filter(|_| status.stopped.is_none()).unwrap_or(0)));
            status.lag = status.next_offset.map(|next| (end - next).max(0));
        }
        let partitions: Vec<_> = partitions
            .into_iter()
            .map(|(partition, status)| PartitionStatus {
                topic: partition.topic.to_string(),
                partition: partition.number,
                ..status
            })
            .collect();

        let mut alarms: Vec<_> = partitions.iter().filter_map(stop_alarm).collect();
        let own_alarms = self.own_alarms(&report);
        let why = store_away.or(report.idle).or(report.lane.hindrance).or(alarms.first().cloned());
        alarms.extend(own_alarms);
        if overview.set_aside > 0 {
            let reason =
                format!("Kafka refused {} messages; see `onceward outbox list {}`", overview.set_aside, self.name);
            alarms.push(Hindrance::new("outbox-refused", reason));
        }
        let since = rfc3339(now() - RESTORE_ALARM);
        alarms.extend(rollback_alarm(&operations, &since));
        let restores =
            operations.into_iter().filter(|operation| operation.action == "store-restored" && operation.at > since);
        alarms
            .extend(restores.map(|operation| Hindrance::new(&operation.action, operation.reason.unwrap_or_default())));

        let mut totals = Totals::default();
        beats.iter().for_each(|beat| totals.add(&beat.host.totals));
        let age = |since: Option<Time>| since.map_or(0.0, |since| (now() - since).max(0) as f64 / 1000.0);
        PipelineStatus {
            name: self.name.clone(),
            group: self.config.group(&self.name).into(),
            topics: self.config.topics.clone(),
            dry_run: self.config.dry_run,
            paused: control.paused.is_some(),
            state: why.as_ref().map_or("running", |why| &why.code).into(),
            why,
            alarms,
            plugin,
            breaker: report.lane.breaker,
            lag: partitions
                .iter()
                .map(|partition| partition.lag)
                .sum::<Option<i64>>()
                .filter(|_| !partitions.is_empty()),
            oldest_unfinished_seconds: age(overview.oldest_unfinished),
            waiting: overview.waiting,
            held_key: overview.held_key,
            dead_letters: DeadLetterCounts {
                open: overview.open_dead_letters,
                redriving: overview.redriving_dead_letters,
                queued: overview.commands,
            },
            outbox: OutboxCounts {
                unsent: overview.unsent,
                oldest_seconds: age(overview.oldest_unsent),
                set_aside: overview.set_aside,
            },
            partitions,
            shed: control.shed,
            rate: report.lane.rate,
            caught_up_at: (report.lane.caught_up_at > 0).then(|| rfc3339(report.lane.caught_up_at)),
            rebalances: report.lane.rebalances,
            restarts: report.restarts,
            hosts: beats.into_iter().map(|beat| beat.host).collect(),
            totals,
        }
    }

    /// What the lane last said, unless it has since been kept waiting by the store.
    pub(super) fn current_report(&self) -> Report {
        let mut report = self.report.lock().clone();
        if let Some(waited) = self.store.lane_wait().filter(|waited| *waited >= SLOW) {
            let reason = format!("the store has not answered for {} s", waited.as_secs());
            report.lane.hindrance.get_or_insert(Hindrance::new("store-slow", reason));
        }
        report
    }

    /// The alarms that other hosts cannot see in the store.
    pub(super) fn own_alarms(&self, report: &Report) -> Vec<Hindrance> {
        let unfit = [
            ("the config's plugin file was not deployed", &report.unfit_file),
            ("the stored plugin cannot run here", &report.unfit_deployment),
            ("the live plugin runs alone here, because the other version cannot", &report.unfit_trial),
        ];
        let unfit = unfit.into_iter().filter_map(|(what, problem)| {
            Some(Hindrance::new("unfit-plugin", format!("{what}: {}", problem.as_ref()?.detail)))
        });
        let stuck = self.relays.troubles().into_iter().map(|reason| Hindrance::new("outbox-stuck", reason));
        unfit.chain(stuck).chain(self.shared.archive.alarms(&self.config.topics)).collect()
    }
}

/// Each partition's end offset: as this host has seen it, or else as its owner has.
fn ends(report: &Report, beats: &[Heartbeat]) -> BTreeMap<Partition, i64> {
    let heard = beats.iter().flat_map(|beat| &beat.ends).flat_map(|(topic, ends)| {
        ends.iter().map(|(number, end)| (Partition { topic: topic.as_str().into(), number: *number }, *end))
    });
    heard.chain(report.lane.ends.iter().map(|end| (end.partition.clone(), end.high))).collect()
}

/// An automatic rollback needs a person until one next changes the pipeline's versions.
fn rollback_alarm(operations: &[Operation], since: &str) -> Option<Hindrance> {
    let last = operations.iter().find(|operation| is_move(operation))?;
    let reason = last.reason.as_ref().filter(|_| last.action == AUTO_ROLLBACK && *last.at > *since)?;
    Some(Hindrance::new(AUTO_ROLLBACK, reason))
}

fn stop_alarm(status: &PartitionStatus) -> Option<Hindrance> {
    let Stop { code, reason } = status.stopped.as_ref()?;
    Some(Hindrance::new(
        code,
        format!("{}/{} is stopped until `onceward seek`: {reason}", status.topic, status.partition),
    ))
}
