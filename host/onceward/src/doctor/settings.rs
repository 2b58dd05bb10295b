//! What the config alone shows to be risky.

use onceward_engine::Span;
use onceward_kafka::Cluster;

use super::{Finding, Notes};
use crate::config::{Config, PipelineConfig};

const RISKY: &str = "risky-timeout";

/// With no pipeline there is nothing to check, and that must not pass for health.
pub fn emptiness(config: &Config) -> Vec<Finding> {
    let mut notes = Notes::on("the config");
    if config.pipelines.is_empty() {
        let fix = "add a table [pipelines.NAME] with `topics` and `plugin`, or name another file with --config";
        notes.fault("no-pipelines", "it has no pipeline, so a host would read nothing", fix);
    }
    notes.findings
}

pub fn clusters(config: &Config) -> Vec<Finding> {
    let of_clusters = config.kafka.iter().filter_map(|(name, properties)| {
        let mut notes = Notes::on(format!("[kafka.{name}]"));
        timeouts(&Cluster::new(properties.0.clone()).ok()?, config.instance_id.is_some(), &mut notes)?;
        Some(notes.findings)
    });
    of_clusters.flatten().collect()
}

fn timeouts(cluster: &Cluster, is_static: bool, notes: &mut Notes) -> Option<()> {
    let socket = cluster.member_setting("socket.timeout.ms")?;
    if socket < 5000 {
        let detail = format!("socket.timeout.ms is {socket}, so a busy broker's connections will be dropped");
        notes.warning(RISKY, detail, "remove it");
    }
    if !cluster.is_classic() {
        return Some(());
    }
    let session = cluster.member_setting("session.timeout.ms")?;
    let heartbeat = cluster.member_setting("heartbeat.interval.ms")?;
    if heartbeat * 3 > session {
        let detail = format!("heartbeats are {heartbeat} ms apart, so one that is late ends a session of {session} ms");
        notes.warning(RISKY, detail, format!("set \"heartbeat.interval.ms\" to {} or less", session / 3));
    }
    let (why, better) = match session {
        ..6000 => ("is under the least that Kafka allows by default, 6000", 15_000),
        6000..30_000 if is_static => ("may end before a static member has restarted, and rebalance after all", 45_000),
        120_001.. => ("is how long a dead host's partitions stand still", 45_000),
        _ => return Some(()),
    };
    notes.warning(RISKY, format!("a session of {session} ms {why}"), format!("set \"session.timeout.ms\" to {better}"));
    Some(())
}

pub fn pipeline(pipeline: &PipelineConfig, notes: &mut Notes) {
    if !pipeline.plugin.is_file() {
        let detail = format!("there is no file {}", pipeline.plugin.display());
        notes.fault("missing-plugin", detail, "build it with `onceward build`, or correct `plugin`");
    }
    if let Some(retention) = pipeline.retention.filter(|retention| *retention < Span::minutes(24 * 60)) {
        let detail = format!("an event that comes more than {retention} after it occurred is a dead letter, too-old");
        notes.warning("short-retention", detail, "write `retention` in days or years, such as \"90d\"; m is minutes");
    }
    let time = pipeline.limits.time;
    if time > Span::seconds(5) {
        let detail = format!("one event that loops stops the whole pipeline on its host for limits.time, {time}");
        notes.warning(RISKY, detail, "set it to 5s or less; waiting for a service does not count toward it");
    }
    for (name, service) in pipeline.services.iter().filter(|(_, service)| service.timeout > Span::seconds(30)) {
        let detail = format!("if the service {name} hangs, each call holds its key for {}", service.timeout);
        notes.warning(RISKY, detail, format!("set services.{name}.timeout to 30s or less"));
    }
}
