//! Kafka: the pipeline's topic, its group's offsets, and what the relays have published.

use onceward_engine::{Outgoing, Partition, Time};
use onceward_runtime::{Aborted, Delivery, Mark, Note, Publisher};

use super::{Port, World};

pub struct Broker {
    pub cluster: String,
    pub topic_id: Option<String>,
    pub logs: Vec<Log>,

    pub is_transactional: bool,
    /// What a `read_committed` reader of the output topics sees.
    pub published: Vec<Outgoing>,
    pub missing_topic: Option<String>,
    /// Whether a message is over its topic's limit.
    pub is_too_large: fn(&Outgoing) -> bool,
    producer_epoch: u64,
    last_send: Option<i64>,
}

#[derive(Clone, Default)]
pub struct Log {
    /// The offsets between these are markers, aborted, or compacted away.
    pub entries: Vec<Entry>,
    pub low: i64,
    pub high: i64,
    /// Where a producer's open transaction began.
    pub open_from: Option<i64>,
    pub unreadable: Option<i64>,
    /// The group's offset.
    pub mark: Option<Mark>,
}

#[derive(Clone)]
pub struct Entry {
    pub offset: i64,
    pub at: Time,
    pub key: Option<String>,
    pub body: Option<String>,
    /// The workload's number for it.
    pub event: usize,
}

pub fn partition(number: usize) -> Partition {
    Partition { topic: "in".into(), number: number as i32 }
}

impl Broker {
    pub fn new(partitions: usize) -> Self {
        Self {
            cluster: "east".into(),
            topic_id: Some("first".into()),
            logs: vec![Log::default(); partitions],
            is_transactional: false,
            published: Vec::new(),
            missing_topic: None,
            is_too_large: |_| false,
            producer_epoch: 0,
            last_send: None,
        }
    }

    fn judge(&self, message: &Outgoing) -> Delivery {
        if self.missing_topic.as_ref() == Some(&message.topic) {
            Delivery::Failed("there is no such topic".into())
        } else if (self.is_too_large)(message) {
            Delivery::Refused("it is too large".into())
        } else {
            Delivery::Sent
        }
    }
}

impl Log {
    pub fn stable(&self) -> i64 {
        self.open_from.unwrap_or(self.high)
    }

    pub fn mirrored(&self) -> Option<i64> {
        self.mark.as_ref().map(|mark| mark.offset)
    }

    pub fn from(&self, offset: i64) -> &[Entry] {
        &self.entries[self.entries.partition_point(|entry| entry.offset < offset)..]
    }
}

impl World {
    /// Adds offsets that hold no event.
    pub fn leave_gap(&mut self, partition: usize, length: i64) {
        self.broker.logs[partition].high += length;
        self.nudge();
    }

    pub fn end_transaction(&mut self, partition: usize) {
        self.broker.logs[partition].open_from = None;
        self.leave_gap(partition, 1);
    }

    pub fn nudge(&mut self) {
        self.live_hosts().into_iter().for_each(|host| self.post(host, Note::Nudge));
    }
}

impl Publisher for Port {
    fn publish_some(&mut self, messages: &[&Outgoing]) -> Vec<Delivery> {
        let deliveries = self.broker(|world| {
            world.hosts[self.host].has_worked = true;
            let reached = if world.is_unlucky() { world.random.usize(..=messages.len()) } else { messages.len() };
            let deliveries = messages.iter().enumerate().map(|(index, message)| {
                let delivery =
                    if index < reached { world.broker.judge(message) } else { Delivery::Failed("timed out".into()) };
                world.broker.published.extend((delivery == Delivery::Sent).then(|| (*message).clone()));
                delivery
            });
            deliveries.collect()
        });
        deliveries.unwrap_or_else(|reason| vec![Delivery::Failed(reason); messages.len()])
    }

    fn take_over(&mut self) -> Result<Option<i64>, String> {
        self.broker(|world| {
            world.broker.producer_epoch += 1;
            world.hosts[self.host].producer_epoch = world.broker.producer_epoch;
            world.broker.last_send
        })
    }

    fn publish_atomically(&mut self, messages: &[&Outgoing], send: i64) -> Result<(), Aborted> {
        let published = self.broker(|World { broker, hosts, .. }| {
            if hosts[self.host].producer_epoch != broker.producer_epoch {
                return Err(Aborted { reason: "the producer is fenced".into(), refused: None });
            }
            for (index, message) in messages.iter().enumerate() {
                match broker.judge(message) {
                    Delivery::Sent => {}
                    Delivery::Refused(reason) => return Err(Aborted { reason, refused: Some(index) }),
                    Delivery::Failed(reason) => return Err(Aborted { reason, refused: None }),
                }
            }
            hosts[self.host].has_worked = true;
            broker.published.extend(messages.iter().map(|message| (*message).clone()));
            broker.last_send = Some(send);
            Ok(())
        });
        published.map_err(|reason| Aborted { reason, refused: None })?
    }
}
