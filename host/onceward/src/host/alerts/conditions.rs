//! What in a pipeline's status is worth an alert.

use onceward_engine::{BreakerState, Span};
use onceward_runtime::{Hindrance, Stop};
use onceward_store::{AUTO_ROLLBACK, OpenCode};
use sha2::{Digest, Sha256};

use crate::{
    config::{Alert, Thresholds},
    host::PipelineStatus,
    output::{age, count},
};

/// The reasons for not moving that nobody chose. Lag may not show them: a host without its broker cannot measure it.
const STALLS: [&str; 8] = [
    "broker-unreachable",
    "contended",
    "group-in-use",
    "group-trouble",
    "joining",
    "outage",
    "restarting",
    "store-slow",
];
const AT_ONCE: Option<Span> = Some(Span(0));

pub struct Sighting {
    pub alert: Alert,
    pub subject: String,
    pub summary: String,
    /// How long it must last. None if this host cannot tell whether it holds: it then neither fires nor resolves.
    pub patience: Option<Span>,
}

pub fn of(status: &PipelineStatus, dead_letters: &[OpenCode], limits: &Thresholds) -> Vec<Sighting> {
    let mut sightings = Vec::new();
    let mut sight = |alert, subject: &str, patience, summary| {
        if !limits.mute.contains(&alert) {
            sightings.push(Sighting { alert, subject: subject.into(), summary, patience });
        }
    };

    // Partitions with no offset yet leave the sum unknown, but it is at least that of the others.
    let lag: u64 = status.partitions.iter().filter_map(|at| Some(at.lag?.unsigned_abs())).sum();
    if lag > limits.lag {
        let why = status.why.as_ref().map_or(String::new(), |why| format!("; {}", why.reason));
        let summary = format!("lag is {lag}, and has been over {} for {}{why}", limits.lag, limits.lag_for);
        sight(Alert::Lag, "", Some(limits.lag_for), summary);
    } else if status.lag.is_none() && status.state != "standby" {
        sight(Alert::Lag, "", None, String::new());
    }
    if status.oldest_unfinished_seconds * 1000.0 > limits.oldest_unfinished.0 as f64 {
        let waiting: Vec<_> = status.waiting.iter().map(|(why, count)| format!("{count} {why}")).collect();
        let (age, limit) = (age(status.oldest_unfinished_seconds), limits.oldest_unfinished);
        let summary = format!("an event has been unfinished for {age}, over {limit}; waiting: {}", waiting.join(", "));
        sight(Alert::OldestUnfinished, "", AT_ONCE, summary);
    }
    if matches!(status.breaker, BreakerState::Open | BreakerState::Probing) {
        sight(Alert::BreakerOpen, "", AT_ONCE, "most keys were failing, so the breaker opened".into());
    }
    if let Some(why) = status.why.as_ref().filter(|why| STALLS.contains(&&*why.code)) {
        sight(Alert::Stalled, "", Some(limits.stalled_for), format!("a host is not moving: {}", why.reason));
    }

    let stops: Vec<_> = status.partitions.iter().filter_map(|at| Some((at, at.stopped.as_ref()?))).collect();
    for (at, Stop { code, reason }) in &stops {
        // One cause tends to stop all of a topic's partitions, and that is one alert.
        let alike = stops.iter().filter(|(_, stop)| stop.code == *code).count();
        let summary = format!("{} stopped; {}/{}: {reason}", count(alike, "partition"), at.topic, at.partition);
        sight(Alert::PartitionStopped, code, AT_ONCE, summary);
    }
    for Hindrance { code, reason } in &status.alarms {
        if code == AUTO_ROLLBACK {
            // A second rollback is news, even while the first is still an alarm.
            sight(Alert::AutoRollback, &hex::encode(&Sha256::digest(reason)[..4]), AT_ONCE, reason.clone());
        } else if stops.iter().all(|(_, stop)| stop.code != *code) {
            sight(Alert::Alarm, code, Some(limits.stalled_for), reason.clone());
        }
    }
    for open in dead_letters {
        let summary =
            format!("{} with the code {}, for a person to see to", count(open.count, "dead letter"), open.code);
        sight(Alert::DeadLetters, &open.code, Some(limits.dead_letters_for), summary);
    }
    sightings
}
