//! Whether a pipeline can reach and read its cluster, and how its partitions stand.

use std::time::Duration;

use onceward_engine::{DlqForm, Partition, dlq_of};
use onceward_kafka::{Cluster, Examiner, Obstacle};

use super::{Notes, store::Stored};
use crate::{
    config::{Config, PipelineConfig},
    output::count,
};

/// Lag is uneven when one partition has this much, and this many times that of its topic's middle one.
const NOTABLE_LAG: i64 = 1000;
const UNEVEN: i64 = 5;

pub struct Patient<'a> {
    pub config: &'a Config,
    pub name: &'a str,
    pub pipeline: &'a PipelineConfig,
    pub hosts: Option<usize>,
    /// None if the store cannot say, or no host has run the pipeline.
    pub stored: Option<Stored>,
    pub timeout: Duration,
}

impl Patient<'_> {
    pub fn examine(&self, of_cluster: &mut Notes, notes: &mut Notes) {
        let (group, topics) = (self.pipeline.group(self.name), &self.pipeline.topics);
        let cluster = Cluster::new(self.config.kafka[&self.pipeline.cluster].0.clone()).map_err(|bad| bad.to_string());
        let (examiner, cluster) = match cluster.and_then(|it| Ok((it.examiner(group, self.timeout)?, it))) {
            Ok(both) => both,
            Err(reason) => return refused(of_cluster, (Obstacle::Other, reason), "the cluster", "Describe"),
        };
        match examiner.brokers(&topics[0]) {
            Ok(brokers) => of_cluster.ok("brokers", format!("{} answered", count(brokers, "broker"))),
            Err(refusal) => return refused(of_cluster, refusal, "the cluster", "Describe"),
        }

        let partitions: Vec<_> = topics.iter().map(|topic| input(&examiner, topic, notes)).collect();
        self.outputs(&examiner, notes);
        let Some(partitions) = partitions.into_iter().sum::<Option<usize>>() else { return };
        if let Err(refusal) = examiner.group(&topics[0]) {
            return refused(notes, refusal, &format!("group {group}"), "Read");
        }
        let all = count(partitions, "partition");
        notes.ok("topics", format!("group {group} may read {}: {all}", topics.join(", ")));

        let hosts = self.hosts.or(self.stored.as_ref().map(|stored| stored.hosts)).unwrap_or(0);
        if hosts > partitions {
            let detail = format!("{hosts} hosts share {all}, so {} will idle", hosts - partitions);
            let fix = format!("run {partitions} at most, unless the rest are spares; `onceward plan` sizes a topic");
            notes.warning("more-hosts-than-partitions", detail, fix);
        }
        match self.lags(&cluster) {
            Ok(lags) => lags.chunk_by(|one, other| one.0.topic == other.0.topic).for_each(|lags| evenness(lags, notes)),
            Err(reason) => refused(notes, (Obstacle::Other, reason), "the lag", "Describe"),
        }
    }

    fn outputs(&self, examiner: &Examiner, notes: &mut Notes) {
        for topic in self.pipeline.emits_to() {
            if let Err(refusal) = examiner.topic(topic) {
                refused(notes, refusal, &format!("topic {topic}"), "Write");
            }
        }
        let copied = self.pipeline.topics.iter().filter(|_| self.pipeline.dlq != DlqForm::Off);
        for topic in copied.map(|topic| dlq_of(topic)) {
            match examiner.topic(&topic) {
                Ok(_) => {}
                Err((Obstacle::Missing, _)) => notes.warning(
                    "missing-dlq-topic",
                    format!("there is no topic {topic}; copies of dead letters will wait in the outbox"),
                    format!("create {topic}, or set dlq = \"off\" to keep dead letters in the store alone"),
                ),
                Err(refusal) => refused(notes, refusal, &format!("topic {topic}"), "Write"),
            }
        }
    }

    fn lags(&self, cluster: &Cluster) -> Result<Vec<(Partition, i64)>, String> {
        let mut inspector = cluster.inspector(self.pipeline.group(self.name))?;
        let partitions = inspector.partitions(&self.pipeline.topics)?;
        let logs = inspector.inspect(&partitions, None)?;
        let lags = partitions.into_iter().zip(logs).map(|(partition, log)| {
            let stored = self.stored.as_ref().and_then(|stored| stored.next_offsets.get(&partition).copied());
            (partition, log.lag(stored))
        });
        Ok(lags.collect())
    }
}

/// The topic's partitions, if it can be read.
fn input(examiner: &Examiner, topic: &str, notes: &mut Notes) -> Option<usize> {
    let partitions = examiner.topic(topic).and_then(|partitions| examiner.read(topic).map(|()| partitions));
    partitions.map_err(|refusal| refused(notes, refusal, &format!("topic {topic}"), "Read")).ok()
}

fn evenness(of_topic: &[(Partition, i64)], notes: &mut Notes) {
    let mut sorted: Vec<_> = of_topic.iter().collect();
    sorted.sort_by_key(|(_, lag)| *lag);
    let ((worst, most), (_, middle)) = (sorted[sorted.len() - 1], sorted[(sorted.len() - 1) / 2]);
    if *most >= NOTABLE_LAG && *most > UNEVEN * middle {
        notes.warning(
            "uneven-lag",
            format!("{worst} has a lag of {most}, and the topic's middle partition {middle}"),
            "look for a hot key, or a producer that sends to one partition, and at the partition's owner in \
             `onceward status`; more hosts cannot share one partition",
        );
    }
}

/// `thing` is what was asked about, and `right` what Onceward needs on it.
fn refused(notes: &mut Notes, (obstacle, said): (Obstacle, String), thing: &str, right: &str) {
    let (code, what, fix): (_, &str, &str) = match obstacle {
        Obstacle::Unreachable => (
            "broker-unreachable",
            "no bootstrap address answers",
            "check \"bootstrap.servers\", that the brokers are running, and the network between",
        ),
        Obstacle::Protocol => (
            "wrong-security-protocol",
            "a broker takes the connection, and then closes it",
            "set \"security.protocol\" to that of the listener: ssl, sasl_ssl or sasl_plaintext",
        ),
        Obstacle::Tls => (
            "tls-failed",
            "a broker is there, but TLS fails",
            "check that this listener speaks TLS, that \"ssl.ca.location\" holds its authority, and that its \
             certificate names its address",
        ),
        Obstacle::Authentication => (
            "authentication-failed",
            "a broker is there, but does not accept who we say we are",
            "check \"sasl.username\", \"sasl.password\" and \"sasl.mechanism\"; no ACL will help",
        ),
        Obstacle::AdvertisedAddress => (
            "wrong-advertised-listeners",
            "the bootstrap address answers, but a broker does not at the address that it advertises",
            "on the broker, set advertised.listeners to an address that this machine can reach, or bootstrap from \
             a listener that advertises one",
        ),
        Obstacle::Authorization => (
            "not-authorized",
            &format!("the broker lets us in, but denies us {thing}"),
            &format!("add an ACL that allows this principal {right} on {thing}"),
        ),
        Obstacle::Missing => {
            ("missing-topic", &format!("there is no {thing}"), "create it, or correct its name in the config")
        }
        Obstacle::Other => (
            "broker-error",
            &format!("{thing} could not be checked"),
            "try again, perhaps with a longer --timeout; if it lasts, see the broker's log",
        ),
    };
    notes.fault(code, format!("{what}: {said}"), fix);
}
