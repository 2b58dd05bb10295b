//! The host's archivers, one for each cluster, and what operators ask of them.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use onceward_archive::{Archiver, Place, PlaceConfig, Report, Settings};
use onceward_engine::Partition;
use onceward_kafka::{Cluster, Subscription};
use onceward_runtime::{Hindrance, Mailbox, Note, Stop};
use onceward_store::{Actor, ArchiveMove, Store};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Shared, panics::caught};
use crate::{
    config::{Config, Keep, Properties},
    problem::{Problem, Result},
};

const RESTART_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Archive(Mutex<Vec<Arc<Worker>>>);

/// All of the config that an archiver depends on.
#[derive(PartialEq)]
struct Brief {
    properties: Properties,
    place: PlaceConfig,
    group: String,
    settings: Settings,
}

struct Worker {
    brief: Brief,
    cluster: Cluster,
    place: Arc<Place>,
    report: Arc<Mutex<Report>>,
    /// The running archiver's.
    mailbox: Mutex<Option<Mailbox>>,
    is_stopping: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct ArchiveStatus {
    /// The folder or bucket. Null if this host archives nothing.
    pub location: Option<String>,
    /// Those of this host.
    pub alarms: Vec<Hindrance>,
    pub topics: Vec<ArchivedTopic>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ArchivedTopic {
    pub topic: String,
    pub retention: String,
    /// Messages that are not yet in files, on any host. Null until the broker has said.
    pub lag: Option<i64>,
    pub partitions: Vec<ArchivedPartition>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ArchivedPartition {
    pub partition: i32,
    pub generation: i32,
    /// All before this is in files.
    pub next_offset: i64,
    pub end_offset: Option<i64>,
    pub stopped: Option<Stop>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    pub topic: String,
    /// With none, every partition that is stopped.
    pub partition: Option<i32>,
    /// Pass over all before this offset, as for a batch that cannot be read.
    pub offset: Option<i64>,
    /// Only say what would be passed over.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Resumed {
    pub partition: i32,
    /// The code of its stop.
    pub cause: String,
    pub from: i64,
    pub to: i64,
    /// Whether the offsets are those of a new log, and so of the next generation.
    pub is_new_log: bool,
}

impl Archive {
    /// Starts and stops archivers, and leaves alone those whose config is the same.
    pub fn follow(&self, config: &Config, shared: &Shared) -> Result<()> {
        let mut briefs = BTreeMap::new();
        for ((topic, (cluster, keep)), archive) in config.archived().into_iter().zip(config.archive.iter().cycle()) {
            let (flush_every, buffer, host) = (archive.flush_every, archive.buffer.0, shared.name.clone());
            let brief = briefs.entry(cluster).or_insert_with_key(|cluster| Brief {
                properties: config.kafka[cluster].clone(),
                place: archive.place(),
                group: archive.group.clone(),
                settings: Settings { topics: BTreeMap::new(), flush_every, buffer, host },
            });
            brief.settings.topics.insert(topic, if let Keep::For(span) = keep { Some(span) } else { None });
        }
        let is_outdated = |worker: &mut Arc<Worker>| !briefs.values().any(|brief| *brief == worker.brief);
        let outdated = Vec::from_iter(self.0.lock().extract_if(.., is_outdated));
        Vec::from_iter(outdated.iter().filter_map(|worker| worker.stop())).into_iter().for_each(|it| _ = it.join());

        for (cluster, brief) in briefs {
            if self.workers().iter().all(|worker| worker.brief != brief) {
                let worker = Worker::start(brief, config.cluster(&cluster)?, shared)?;
                self.0.lock().push(worker);
            }
        }
        Ok(())
    }

    /// Each writes what it has in hand, and leaves its group.
    pub fn stop(&self) -> Vec<JoinHandle<()>> {
        self.workers().iter().filter_map(|worker| worker.stop()).collect()
    }

    fn workers(&self) -> Vec<Arc<Worker>> {
        self.0.lock().clone()
    }

    pub fn reports(&self) -> Vec<Report> {
        self.workers().iter().map(|worker| worker.report.lock().clone()).collect()
    }

    /// This host's alarms that touch these topics.
    pub fn alarms(&self, topics: &[String]) -> Vec<Hindrance> {
        let is_chosen = |topic: &str| topics.iter().any(|chosen| chosen == topic);
        let workers = self.workers().into_iter().filter(|it| it.brief.settings.topics.keys().any(|it| is_chosen(it)));
        workers.flat_map(|worker| worker.report.lock().alarms(is_chosen)).collect()
    }

    pub fn status(&self, store: &Store) -> Result<ArchiveStatus> {
        let (positions, mut status) = (store.archive_positions()?, ArchiveStatus::default());
        for worker in self.workers() {
            let report = worker.report.lock().clone();
            status.location = Some(worker.place.location().into());
            status.alarms.extend(report.alarms(|_| true));
            for (topic, retention) in &worker.brief.settings.topics {
                let positions = positions.iter().filter(|(partition, _)| *partition.topic == **topic);
                let partitions = Vec::from_iter(positions.map(|(partition, position)| ArchivedPartition {
                    partition: partition.number,
                    generation: position.generation,
                    next_offset: position.next,
                    end_offset: report.ends.get(partition).copied(),
                    stopped: position.stopped.clone(),
                }));
                let lags = partitions.iter().map(|it| Some((it.end_offset? - it.next_offset).max(0)));
                let lag = lags.sum::<Option<i64>>().filter(|_| !partitions.is_empty());
                let retention = retention.map_or(Keep::Forever, Keep::For).to_string();
                status.topics.push(ArchivedTopic { topic: topic.clone(), retention, lag, partitions });
            }
        }
        Ok(status)
    }

    /// Lets stopped partitions go on, and logs what that passes over.
    pub fn resume(&self, store: &Store, asked: &Resume, actor: Actor) -> Result<Vec<Resumed>> {
        let Resume { topic, partition, offset, dry_run } = asked;
        let worker = self.workers().into_iter().find(|worker| worker.brief.settings.topics.contains_key(topic));
        let worker = worker
            .ok_or_else(|| Problem::not_found("unknown-topic", format!("this host does not archive {topic:?}")))?;
        let is_chosen = |at: &Partition| *at.topic == **topic && partition.is_none_or(|it| it == at.number);
        let stopped = store.archive_positions()?.into_iter().filter(|(at, it)| is_chosen(at) && it.stopped.is_some());
        let (partitions, positions): (Vec<_>, Vec<_>) = stopped.unzip();
        if partitions.is_empty() {
            return Err(Problem::conflict("not-stopped", "the archive has not stopped there"));
        } else if offset.is_some() && partitions.len() > 1 {
            return Err(Problem::invalid("bad-seek", "an offset belongs to one partition").fix("name the partition"));
        }
        let mut inspector = worker.cluster.inspector(&worker.brief.group).map_err(Problem::broker)?;
        let logs = inspector.inspect(&partitions, None).map_err(Problem::broker)?;
        if let Some(offset) = offset.filter(|offset| !(logs[0].low..=logs[0].high).contains(offset)) {
            return Err(Problem::invalid("bad-seek", format!("{} has no offset {offset}", partitions[0]))
                .fix(format!("choose one from {} to {}", logs[0].low, logs[0].high)));
        }
        let stopped =
            Vec::from_iter(partitions.into_iter().zip(positions).zip(logs).map(|((at, was), log)| (at, was, log)));
        let targets = onceward_archive::resume(&worker.place, &stopped, *offset).map_err(Problem::archive)?;

        let (mut moves, mut resumed) = (Vec::new(), Vec::new());
        for ((partition, from, _), to) in stopped.into_iter().zip(targets) {
            let cause = from.stopped.as_ref().map(|stop| stop.code.clone()).unwrap_or_default();
            let is_new_log = to.generation != from.generation;
            resumed.push(Resumed { partition: partition.number, cause, from: from.next, to: to.next, is_new_log });
            moves.push(ArchiveMove { partition, from: Some(from), to });
        }
        if !dry_run {
            store.move_archive(moves, Some((actor, "archive-resume", json!({ "topic": topic, "moves": resumed }))))?;
        }
        Ok(resumed)
    }
}

impl Worker {
    fn start(brief: Brief, cluster: Cluster, shared: &Shared) -> Result<Arc<Self>> {
        let place = Arc::new(Place::new(&brief.place).map_err(Problem::archive)?);
        let (report, mailbox, is_stopping, thread) = Default::default();
        let worker = Arc::new(Self { brief, cluster, place, report, mailbox, is_stopping, thread });
        let (running, store, instance_id) = (worker.clone(), shared.store.clone(), shared.instance_id.clone());
        let thread = thread::Builder::new().name("archive".into()).spawn(move || running.run(&store, instance_id))?;
        *worker.thread.lock() = Some(thread);
        Ok(worker)
    }

    /// Starts the archiver again whenever it breaks.
    fn run(&self, store: &Store, instance_id: Option<String>) {
        let Brief { group, settings, .. } = &self.brief;
        let _span = tracing::error_span!("archive", name = group).entered();
        let topics = settings.topics.keys().cloned().collect();
        let subscription = Subscription { group: group.clone(), topics, instance_id };
        loop {
            let (mailbox, notes) = mpsc::channel();
            *self.mailbox.lock() = Some(mailbox.clone());
            if self.is_stopping.load(SeqCst) {
                return;
            }
            let ran = caught(|| {
                let feed = Box::new(self.cluster.join_raw(subscription.clone(), mailbox)?);
                Archiver::new(settings.clone(), self.place.clone(), store.clone(), feed, self.report.clone())
                    .run(&notes)
            });
            if let Err(reason) = ran.flatten() {
                tracing::error!("the archive starts again in {RESTART_AFTER:?}: {reason}");
                self.report.lock().trouble = Some(reason);
                thread::park_timeout(RESTART_AFTER);
            }
        }
    }

    fn stop(&self) -> Option<JoinHandle<()>> {
        self.is_stopping.store(true, SeqCst);
        self.mailbox.lock().iter().for_each(|mailbox| _ = mailbox.send(Note::Stop));
        self.thread.lock().take().inspect(|thread| thread.thread().unpark())
    }
}
