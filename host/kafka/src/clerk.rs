//! Makes the requests that the lane must not wait for: it samples the ends, mirrors offsets and watches the topics.

use std::{
    collections::BTreeMap,
    iter, mem,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use onceward_engine::Partition;
use onceward_runtime::{Mailbox, Note};
use rdkafka::Offset;

use crate::{
    Inspector,
    client::{IDLE, list},
    trouble::{Cause, Trouble},
};

/// A lane may commit a thousand times a second, and each mirrored offset is a replicated write for the broker.
const MIRROR_EVERY: Duration = Duration::from_millis(100);
const MIRROR_DEADLINE: Duration = Duration::from_secs(2);
const CHECK_EVERY: Duration = Duration::from_secs(1);

pub enum Job {
    Sample,
    Mirror(Vec<(Partition, i64)>, Arc<str>),
    /// See whether the brokers and the topics are there.
    Check,
    Stop,
}

pub struct Clerk {
    pub inspector: Inspector,
    pub topics: Vec<String>,
    pub jobs: mpsc::Receiver<Job>,
    pub mailbox: Mailbox,
    pub trouble: Arc<Trouble>,
}

type Offsets = BTreeMap<Partition, (i64, Arc<str>)>;

impl Clerk {
    pub fn run(&mut self) -> Result<(), String> {
        let mut unmirrored = Offsets::new();
        let mut mirror_at = Instant::now();
        let mut check_at = Some(Instant::now());
        loop {
            let due = check_at.into_iter().chain((!unmirrored.is_empty()).then_some(mirror_at)).min();
            let first = match self.jobs.recv_timeout(due.map_or(IDLE, |at| at.duration_since(Instant::now()))) {
                Err(mpsc::RecvTimeoutError::Disconnected) => Some(Job::Stop),
                job => job.ok(),
            };
            let (mut samples, mut stop) = (0, false);
            for job in first.into_iter().chain(self.jobs.try_iter()) {
                match job {
                    Job::Sample => samples += 1,
                    Job::Mirror(offsets, metadata) => unmirrored
                        .extend(offsets.into_iter().map(|(partition, next)| (partition, (next, metadata.clone())))),
                    Job::Check => _ = check_at.get_or_insert_with(Instant::now),
                    Job::Stop => stop = true,
                }
            }

            if !unmirrored.is_empty() && (stop || mirror_at <= Instant::now()) {
                self.mirror(mem::take(&mut unmirrored));
                mirror_at = Instant::now() + MIRROR_EVERY;
            }
            if stop {
                return Ok(());
            }
            if samples > 0 {
                let ends = self.inspector.ends(&self.topics);
                if ends.is_ok() {
                    self.trouble.set(Cause::Topics, None);
                    check_at = None;
                } else if self.trouble.has(Cause::Topics) {
                    // A check would only wait for the same timeout, and hold up the next sample.
                    check_at = Some(Instant::now() + CHECK_EVERY);
                } else {
                    check_at = Some(Instant::now());
                }
                iter::repeat_n(ends, samples).for_each(|ends| _ = self.mailbox.send(Note::Sampled(ends)));
            } else if check_at.is_some_and(|at| at <= Instant::now()) {
                let failure = self.inspector.partitions(&self.topics).err();
                check_at = failure.is_some().then(|| Instant::now() + CHECK_EVERY);
                self.trouble.set(Cause::Topics, failure);
            }
        }
    }

    /// A failure is not retried: by then the partition may have another owner, with a later offset.
    fn mirror(&self, offsets: Offsets) {
        let list = list(offsets.iter().map(|(partition, (next, _))| (partition, Offset::Offset(*next))));
        for (mut entry, (_, metadata)) in list.elements().into_iter().zip(offsets.values()) {
            entry.set_metadata(metadata);
        }
        if let Err(code) = self.inspector.client().commit(&list, MIRROR_DEADLINE) {
            tracing::debug!("offsets were not mirrored to Kafka: {code}");
        }
    }
}
