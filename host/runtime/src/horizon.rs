//! The caught-up clock: the latest time by which all that had been produced is now committed, on every partition.

use std::{collections::BTreeMap, sync::Arc};

use onceward_engine::{Partition, Time};

use crate::End;

#[derive(Default)]
pub(crate) struct Horizon {
    pub clock: Time,
    /// Every partition's next offset, as last seen in the store.
    progress: BTreeMap<Partition, i64>,
    latest: Option<Sample>,
    /// The sample that is being worked toward. Newer ones do not replace it, or a lane that is always a little
    /// behind would never reach any.
    goal: Option<Sample>,
    /// A partition that has stood at an open transaction for two samples.
    pub open_transaction: Option<Partition>,
}

#[derive(Clone)]
struct Sample {
    /// The ends were read after this time, and after all work done before it was committed.
    stamp: Time,
    ends: Arc<[End]>,
}

impl Horizon {
    pub fn sampled(&mut self, stamp: Time, ends: Arc<[End]>) {
        let earlier = self.ends();
        let stood = |end: &End| {
            earlier
                .iter()
                .any(|was| was.partition == end.partition && was.stable == end.stable && was.stable < was.high)
        };
        let blocked =
            ends.iter().find(|end| end.stable < end.high && self.offset(&end.partition) >= end.stable && stood(end));
        self.open_transaction = blocked.map(|end| end.partition.clone());
        self.latest = Some(Sample { stamp, ends });
        self.progressed([]);
    }

    pub fn progressed(&mut self, offsets: impl IntoIterator<Item = (Partition, i64)>) {
        self.progress.extend(offsets);
        for sample in [self.goal.take(), self.latest.clone()].into_iter().flatten() {
            if sample.stamp <= self.clock {
                continue;
            } else if sample.ends.iter().all(|end| self.offset(&end.partition) >= end.high) {
                self.clock = sample.stamp;
            } else {
                self.goal.get_or_insert(sample);
            }
        }
    }

    /// After a seek or a claim, the offsets and the goal may belong to another log.
    pub fn restart(&mut self) {
        *self = Self { clock: self.clock, ..Self::default() };
    }

    pub fn ends(&self) -> Arc<[End]> {
        self.latest.as_ref().map(|sample| sample.ends.clone()).unwrap_or_default()
    }

    pub fn lag(&self) -> i64 {
        self.ends().iter().map(|end| (end.high - self.offset(&end.partition)).max(0)).sum()
    }

    fn offset(&self, partition: &Partition) -> i64 {
        self.progress.get(partition).copied().unwrap_or(0)
    }
}
