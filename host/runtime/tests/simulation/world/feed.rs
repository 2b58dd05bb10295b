//! Kafka as a lane uses it.

use std::{collections::VecDeque, mem, sync::Arc};

use onceward_engine::{Input, Message, Partition, Source, Time};
use onceward_runtime::{End, Feed, Interruption, Log, Mark, Note, Origin};

use super::{Port, World, broker::partition};

impl Feed for Port {
    fn inspect(&mut self, partitions: &[Partition], since: Option<Time>) -> Result<Vec<Option<Log>>, String> {
        self.broker(|World { broker, .. }| {
            let logs = partitions.iter().map(|partition| &broker.logs[partition.number as usize]).map(|log| {
                let (cluster, topic) = (Some(broker.cluster.clone()), broker.topic_id.clone());
                let first = |since| log.entries.iter().find(|entry| entry.at >= since).map(|entry| entry.offset);
                let since = since.map(|since| first(since).unwrap_or(log.high));
                Log { origin: Origin { cluster, topic, mark: log.mark.clone() }, low: log.low, high: log.high, since }
            });
            logs.map(Some).collect()
        })
    }

    fn read(&mut self, starts: Vec<(Arc<Source>, i64)>) {
        self.tell(|world| world.hosts[self.host].reading = starts);
    }

    fn take(&mut self, most: usize, inputs: &mut VecDeque<Input>) {
        self.tell(|world| {
            if world.reach_broker().is_err() {
                return;
            }
            let before = inputs.len();
            let mut reading = mem::take(&mut world.hosts[self.host].reading);
            world.random.shuffle(&mut reading);
            reading.retain_mut(|(source, next)| match world.fetch(source, next, before + most, inputs) {
                Ok(()) => true,
                Err(cause) => {
                    world.post(self.host, Note::Interrupted { source: source.id, offset: *next, cause });
                    false
                }
            });
            world.hosts[self.host].reading = reading;
            world.hosts[self.host].has_worked |= inputs.len() > before;
        });
    }

    fn sample(&mut self) {
        let host = self.host;
        self.tell(|world| {
            let (there, back) = (world.latency(500), world.latency(1500));
            world.after(there, move |world| {
                let ends = world.broker.logs.iter().enumerate().map(|(number, log)| End {
                    partition: partition(number),
                    topic_id: world.broker.topic_id.clone(),
                    high: log.high,
                    stable: log.stable(),
                });
                let ends = world.reach_broker().map(|()| ends.collect()).map_err(|failure| failure.to_string());
                world.after(back, move |world| world.post(host, Note::Sampled(ends)));
            });
        });
    }

    fn mirror(&mut self, offsets: Vec<(Partition, i64)>, metadata: &str) {
        self.tell(|world| {
            for (partition, offset) in offsets {
                let (number, mark) = (partition.number as usize, Mark { offset, metadata: metadata.into() });
                let furthest = world.db.history.furthest.get(&number).copied();
                assert!(Some(offset) <= furthest, "offset {offset} of {partition} was mirrored before it was stored");
                let delay = world.latency(3000);
                world.after(delay, move |world| {
                    if world.reach_broker().is_ok() {
                        world.broker.logs[number].mark = Some(mark);
                    }
                });
            }
        });
    }
}

impl World {
    /// Fills `inputs` up to that length from one partition, and moves `next` on.
    fn fetch(
        &mut self,
        source: &Arc<Source>,
        next: &mut i64,
        length: usize,
        inputs: &mut VecDeque<Input>,
    ) -> Result<(), Interruption> {
        let redelivers = self.is_unlucky();
        let log = &self.broker.logs[source.partition.number as usize];
        if !(log.low..=log.high).contains(next) {
            return Err(Interruption::OutOfRange);
        }
        let mut entries = log.from(*next).iter().take_while(|entry| entry.offset < log.stable()).peekable();
        while let Some(entry) = entries.next_if(|_| inputs.len() < length) {
            if log.unreadable == Some(entry.offset) {
                return Err(Interruption::Unreadable("its checksum is wrong".into()));
            }
            let message = Message {
                source: source.clone(),
                offset: entry.offset,
                timestamp: entry.at,
                key: entry.key.clone().map(Into::into),
                headers: Vec::new(),
                body: entry.body.clone().map(Into::into),
            };
            let event = Arc::new(self.decoder.decode(message).unwrap());
            inputs.extend(std::iter::repeat_n(Input::Event(event), 1 + usize::from(redelivers)));
            *next = entry.offset + 1;
        }
        if entries.peek().is_none() && *next < log.stable() {
            *next = log.stable();
            inputs.push_back(Input::Passed(source.id, *next));
        }
        Ok(())
    }
}
