//! What an archiver says of itself.

use std::{collections::BTreeMap, sync::Arc};

use onceward_engine::Partition;
use onceward_runtime::{Hindrance, Stop};

use super::Archiver;

#[derive(Clone, Default)]
pub struct Report {
    /// Why it can write nothing.
    pub trouble: Option<String>,
    pub(super) group_trouble: Option<String>,
    pub(super) sweep_trouble: Option<String>,
    leaderless: Vec<Partition>,
    /// Of all partitions of its topics.
    pub ends: BTreeMap<Partition, i64>,
    pub topics: BTreeMap<Arc<str>, TopicReport>,
}

/// Of this host's partitions.
#[derive(Clone, Default)]
pub struct TopicReport {
    /// Written since the host started.
    pub messages: u64,
    pub bytes: u64,
    /// Read, and waiting for their files.
    pub buffered: u64,
    /// Not yet in files.
    pub lag: i64,
    stops: Vec<(i32, Stop)>,
}

impl Report {
    /// Those that touch any of the chosen topics, or all topics.
    pub fn alarms(&self, is_chosen: impl Fn(&str) -> bool) -> Vec<Hindrance> {
        let paused = self.trouble.as_ref().or(self.group_trouble.as_ref());
        let paused = paused.map(|why| format!("the archive is paused: {why}")).or_else(|| {
            let leaderless = self.leaderless.iter().find(|partition| is_chosen(&partition.topic))?;
            Some(format!("the archive of {leaderless} is paused: it has no leader"))
        });
        let paused = paused.map(|reason| Hindrance::new("archive-paused", reason));
        let unswept = self.sweep_trouble.as_ref().filter(|_| paused.is_none()).map(|why| {
            Hindrance::new("archive-unswept", format!("the archive keeps files past their retention: {why}"))
        });
        let stops = self.topics.iter().filter(|(topic, _)| is_chosen(topic)).flat_map(|(topic, report)| {
            report.stops.iter().map(move |(number, Stop { reason, .. })| {
                let stopped = format!("the archive of {topic}/{number} is stopped until `onceward archive resume`");
                Hindrance::new("archive-stopped", format!("{stopped}: {reason}"))
            })
        });
        paused.into_iter().chain(stops).chain(unswept).collect()
    }

    pub(super) fn wrote(&mut self, topic: &Arc<str>, messages: u64, bytes: u64) {
        let report = self.topics.entry(topic.clone()).or_default();
        report.buffered = report.buffered.saturating_sub(messages);
        report.messages += messages;
        report.bytes += bytes;
    }
}

impl Archiver {
    pub(super) fn publish(&self) {
        let Report { ends, topics, leaderless, .. } = &mut *self.report.lock();
        leaderless.clone_from(&self.leaderless);
        topics
            .values_mut()
            .for_each(|it| *it = TopicReport { messages: it.messages, bytes: it.bytes, ..Default::default() });
        for track in &self.tracks {
            let (partition, position) = (&track.source.partition, &track.position);
            let report = topics.entry(partition.topic.clone()).or_default();
            report.buffered += track.batch.messages;
            report.lag += ends.get(partition).map_or(track.read, |end| track.read.max(*end)) - position.next;
            report.stops.extend(position.stopped.clone().map(|stop| (partition.number, stop)));
        }
    }
}
