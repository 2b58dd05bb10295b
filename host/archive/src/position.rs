//! Where a partition's archive goes on from, when the store does not know or Kafka no longer agrees.

use std::{collections::BTreeMap, sync::Arc};

use onceward_engine::{Partition, Source};
use onceward_runtime::{Claim, Log, Origin, Stop, origin};
use onceward_store::ArchivePosition;

use crate::{Place, name::FileName, read};

/// Each partition's last file, by topic. It lists the whole of a topic, so it is only for when the store is in doubt.
pub(crate) struct Survey<'a> {
    place: &'a Place,
    topics: BTreeMap<Arc<str>, BTreeMap<i32, FileName>>,
}

impl<'a> Survey<'a> {
    pub fn new(place: &'a Place) -> Self {
        Self { place, topics: BTreeMap::new() }
    }

    fn last(&mut self, Partition { topic, number }: &Partition) -> Result<Option<FileName>, String> {
        if !self.topics.contains_key(topic) {
            let mut last = BTreeMap::<_, FileName>::new();
            for day in self.place.days(topic)? {
                for (file, _) in self.place.files(topic, day)? {
                    last.entry(file.partition).and_modify(|last| *last = file.max(*last)).or_insert(file);
                }
            }
            self.topics.insert(topic.clone(), last);
        }
        Ok(self.topics[topic].get(number).copied())
    }

    /// The stored position, unless the files are ahead of it. With neither, the start of the log.
    pub fn position(
        &mut self,
        partition: &Partition,
        stored: Option<&ArchivePosition>,
        log: &Log,
    ) -> Result<ArchivePosition, String> {
        let is_ahead =
            |file: &FileName| stored.is_none_or(|it| (file.generation, file.end) > (it.generation, it.reach()));
        let Some(file) = self.last(partition)?.filter(is_ahead) else {
            let origin = Origin { mark: None, ..log.origin.clone() };
            return Ok(stored.cloned().unwrap_or(ArchivePosition { next: log.low, origin, ..Default::default() }));
        };
        // The last batch may lack a day's file, so it is written again if Kafka still has it.
        let (next, planned) = if log.low <= file.start { (file.start, Some(file.end)) } else { (file.end, None) };
        let origin = read::origin(self.place, &file.path(&partition.topic))?;
        Ok(ArchivePosition { generation: file.generation, next, planned, origin, ..Default::default() })
    }
}

/// Why the partition cannot go on from there, by the rules that pipelines have.
pub(crate) fn judge(source: &Arc<Source>, position: &ArchivePosition, log: &Log, signature: &str) -> Option<Stop> {
    let claim = Claim {
        source: source.clone(),
        token: 0,
        next_offset: Some(position.next),
        origin: Some(position.origin.clone()),
        stopped: position.stopped.clone(),
    };
    origin::judge(&claim, log, signature).err().or_else(|| origin::out_of_range(position.reach(), log))
}

/// Where stopped partitions of a topic go on from: at `offset`, or else as early as archives nothing twice.
pub fn resume(
    place: &Place,
    stopped: &[(Partition, ArchivePosition, Log)],
    offset: Option<i64>,
) -> Result<Vec<ArchivePosition>, String> {
    let mut survey = Survey::new(place);
    let positions = stopped.iter().map(|(partition, was, log)| {
        let mut position = ArchivePosition { origin: log.origin.clone(), stopped: None, ..was.clone() };
        let last = survey.last(partition)?.map(|file| (file.generation, file.end));
        let (generation, written) = last.unwrap_or_default().max((was.generation, was.next));
        (position.generation, position.next) = (generation, written.max(log.low));
        if was.stopped.as_ref().is_some_and(origin::is_of_another_log) {
            (position.generation, position.next, position.planned) = (generation + 1, log.low, None);
        } else if offset.is_none() && log.low <= was.next && (generation, written) <= (was.generation, was.reach()) {
            // Nothing is lost, so a plan is still carried out.
            position.next = was.next;
        } else {
            position.planned = None;
        }
        Ok(ArchivePosition { next: offset.unwrap_or(0).min(log.high).max(position.next), ..position })
    });
    positions.collect()
}
