//! Sends a pipeline's outbox, plainly or in Kafka transactions.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use onceward_engine::{Outgoing, Partition};
use onceward_runtime::{Aborted, Delivery, Publisher};
use rdkafka::{
    Offset,
    consumer::{Consumer as _, ConsumerGroupMetadata},
    error::KafkaError,
    producer::Producer as _,
};

use crate::{
    Cluster,
    client::{DEADLINE, list},
    producer::{Producer, Report},
    properties::Role,
};

/// Well within a relay's lease.
const A_WHILE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Transactional {
    /// The `transactional.id`, and the name of the group that keeps the number of the last send.
    pub id: String,
    /// The number is kept as that group's offset in this partition, which must exist.
    pub marker: Partition,
}

impl Transactional {
    /// What the ids of a group's relays start with, and so what its ACLs name. The store's id follows.
    pub fn prefix(group: &str) -> String {
        format!("{group}-relay-")
    }
}

pub struct KafkaPublisher {
    cluster: Cluster,
    plain: Option<Producer>,
    transactional: Option<Transactional>,
    /// From `take_over` until the next error.
    session: Option<Session>,
    /// The broker refused a batch in the last transaction, so the next sends each message alone, to learn which.
    one_by_one: bool,
}

struct Session {
    producer: Producer,
    group: ConsumerGroupMetadata,
    marker: Partition,
}

impl KafkaPublisher {
    pub(crate) fn new(cluster: Cluster, transactional: Option<Transactional>) -> Self {
        Self { cluster, plain: None, transactional, session: None, one_by_one: false }
    }

    /// As [`Publisher::publish_some`], but it answers for all of the messages, however long that takes.
    pub fn publish(&mut self, messages: &[&Outgoing]) -> Vec<Delivery> {
        self.publish_to(None, messages)
    }

    /// [`Self::publish`], to this partition if one is given, whatever the messages' keys.
    pub fn publish_to(&mut self, partition: Option<i32>, messages: &[&Outgoing]) -> Vec<Delivery> {
        self.send(partition, messages, Duration::MAX)
    }

    /// Begins no further round once this time has passed.
    fn send(&mut self, partition: Option<i32>, messages: &[&Outgoing], time: Duration) -> Vec<Delivery> {
        if messages.is_empty() {
            return Vec::new();
        }
        let kept = self.plain.take().filter(Producer::is_usable);
        let fresh = || {
            let producer = Producer::new(&self.cluster, &self.cluster.config(Role::Producer));
            producer.inspect(|producer| producer.hurry(&messages[0].topic))
        };
        let producer = match kept.map_or_else(fresh, Ok) {
            Ok(producer) => self.plain.insert(producer),
            Err(reason) => return vec![Delivery::Failed(reason); messages.len()],
        };
        let (mut page, began) = (Page { producer, partition, failed: HashMap::new() }, Instant::now());
        let (mut deliveries, mut rest) = (Vec::with_capacity(messages.len()), messages);
        while deliveries.is_empty() || (!rest.is_empty() && began.elapsed() < time) {
            let round = rest.split_off(..page.producer.batchful(rest)).unwrap_or_default();
            page.send(round, &mut deliveries);
        }
        deliveries
    }
}

impl Publisher for KafkaPublisher {
    fn publish_some(&mut self, messages: &[&Outgoing]) -> Vec<Delivery> {
        self.send(None, messages, A_WHILE)
    }

    fn take_over(&mut self) -> Result<Option<i64>, String> {
        self.session = None;
        let Transactional { id, marker } = self.transactional.clone().ok_or("this publisher is not transactional")?;
        let mut inspector = self.cluster.inspector(&id)?;
        let producer = Producer::new(&self.cluster, self.cluster.config(Role::Producer).set("transactional.id", &id))?;
        // This ends the last transaction under that id, one way or the other. Only then is its number worth reading.
        let started = producer.client.safe().init_transactions(DEADLINE);
        started.map_err(|error| producer.client.explain(format_args!("start transactions as {id}"), error))?;
        let last_send = inspector.mark(&marker)?.map(|mark| mark.offset);
        let group = inspector.client().safe().group_metadata().ok_or("the transactional id is empty")?;
        self.session = Some(Session { producer, group, marker });
        Ok(last_send)
    }

    fn publish_atomically(&mut self, messages: &[&Outgoing], send: i64) -> Result<(), Aborted> {
        let Some(mut session) = self.session.take() else {
            return Err(Aborted { reason: "the transactional producer has not taken over".into(), refused: None });
        };
        let result = session.transact(messages, send, &mut self.one_by_one);
        match result {
            Ok(()) => self.session = Some(session),
            // An open transaction holds up the topics' readers. If this fails, the next `take_over` ends it.
            Err(_) => _ = session.producer.client.safe().abort_transaction(Duration::from_secs(1)),
        }
        result
    }
}

/// After a batch has failed for good, librdkafka goes on to its partition's next one, out of order. So a page goes in
/// rounds that each fit one batch, and a key that has failed sits out the rest.
struct Page<'a> {
    producer: &'a mut Producer,
    partition: Option<i32>,
    /// Why, by topic and key.
    failed: HashMap<(&'a str, Option<&'a [u8]>), String>,
}

impl<'a> Page<'a> {
    fn send(&mut self, round: &[&'a Outgoing], deliveries: &mut Vec<Delivery>) {
        let key = |message: &'a Outgoing| (message.topic.as_str(), message.key.as_deref());
        let goes = Vec::from_iter(round.iter().map(|message| !self.failed.contains_key(&key(message))));
        let going = Vec::from_iter(round.iter().zip(&goes).filter_map(|(message, goes)| goes.then_some(*message)));
        let mut reports = self.producer.send(&going, self.partition).into_iter();
        for (&message, goes) in round.iter().zip(goes) {
            let report = if goes { reports.next() } else { None };
            let delivery = match report.filter(|_| !self.failed.contains_key(&key(message))) {
                None => Delivery::Failed(self.failed[&key(message)].clone()),
                Some(Report::Sent) => Delivery::Sent,
                Some(Report::Refused(code)) => Delivery::Refused(self.producer.explain(message, code)),
                Some(Report::Suspect(_)) => {
                    self.send(&[message], deliveries);
                    continue;
                }
                Some(Report::Failed(code)) => {
                    let reason = self.producer.explain(message, code);
                    self.failed.insert(key(message), reason.clone());
                    Delivery::Failed(reason)
                }
            };
            deliveries.push(delivery);
        }
    }
}

impl Session {
    fn transact(&mut self, messages: &[&Outgoing], send: i64, one_by_one: &mut bool) -> Result<(), Aborted> {
        let client = self.producer.client.clone();
        let aborted =
            |error: KafkaError| Aborted { reason: client.explain("commit a transaction", error), refused: None };
        if send < 0 {
            return Err(Aborted { reason: format!("a send's number cannot be negative, as {send} is"), refused: None });
        }
        client.safe().begin_transaction().map_err(aborted)?;

        let size = if *one_by_one { 1 } else { messages.len().max(1) };
        for (round, page) in messages.chunks(size).enumerate() {
            // One failure fails the messages behind it too, so a refusal is the likeliest cause.
            let failures = self.producer.send(page, None).into_iter().enumerate();
            let cause = failures.min_by_key(|(_, report)| match report {
                Report::Refused(_) => 0,
                Report::Suspect(_) => 1,
                Report::Failed(_) => 2,
                Report::Sent => 3,
            });
            if let Some((index, report @ (Report::Refused(code) | Report::Suspect(code) | Report::Failed(code)))) =
                cause
            {
                *one_by_one |= matches!(report, Report::Suspect(_));
                let refused = matches!(report, Report::Refused(_)).then_some(round * size + index);
                return Err(Aborted { reason: self.producer.explain(page[index], code), refused });
            }
        }
        *one_by_one = false;

        let number = list([(&self.marker, Offset::Offset(send))]);
        client.safe().send_offsets_to_transaction(&number, &self.group, DEADLINE).map_err(aborted)?;
        client.safe().commit_transaction(DEADLINE).map_err(aborted)
    }
}
