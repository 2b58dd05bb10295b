//! A Kafka broker: librdkafka's own, in this process, or the one that `ONCEWARD_TEST_KAFKA` names.

use std::collections::HashSet;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};
use std::{env, thread};

use onceward_kafka::EmbeddedBroker;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Header, Headers};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

use crate::alone::is_alone;
use crate::wait::block_on;
use crate::{PATIENCE, Received, Record, wait_for, wait_until};

/// A name that no other test has, for a topic, or for a pipeline and so its consumer group.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:010x}", fastrand::u64(..1 << 40))
}

pub struct Broker {
    address: String,
    producer: ThreadedProducer<Receipts>,
    observer: BaseConsumer,
    embedded: Option<EmbeddedBroker>,
}

impl Broker {
    /// The broker at `ONCEWARD_TEST_KAFKA`, or else an embedded one.
    pub fn start() -> Self {
        match env::var("ONCEWARD_TEST_KAFKA") {
            Ok(address) if !address.is_empty() => Self::at(address, None),
            _ => Self::embedded(),
        }
    }

    /// An embedded broker, for tests that inject faults. It drops a partition's oldest records beyond 5 MiB.
    pub fn embedded() -> Self {
        let embedded = EmbeddedBroker::start().expect("start a broker");
        // Kafka's default, which lets hosts that start together share one rebalance.
        embedded.set_join_delay(Duration::from_secs(3));
        Self::at(embedded.address(), Some(embedded))
    }

    /// Has a new group start with its first member, and wait for no others. A real broker keeps its own setting.
    pub fn eager(self) -> Self {
        self.embedded.iter().for_each(|embedded| embedded.set_join_delay(Duration::from_millis(10)));
        self
    }

    fn at(address: String, embedded: Option<EmbeddedBroker>) -> Self {
        let observer = client(&address).create().expect("make a consumer");
        Self { producer: producer(&address, &[]), observer, address, embedded }
    }

    /// The value for `bootstrap.servers`.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn is_embedded(&self) -> bool {
        self.embedded.is_some()
    }

    /// Creates a topic with a unique name that starts with `prefix`, and gives that name.
    pub fn topic(&self, prefix: &str, partitions: i32) -> String {
        let name = unique(prefix);
        self.create_topic(&name, partitions);
        name
    }

    /// Creates a topic of exactly this name, such as `<topic>-dlq`. A real broker may have it from an earlier run.
    pub fn create_topic(&self, name: &str, partitions: i32) {
        if self.is_embedded() {
            return self.cluster().create_topic(name, partitions, 1).expect("create a topic");
        }
        let admin: AdminClient<_> = client(&self.address).create().expect("make an admin client");
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        let created = block_on(admin.create_topics([&topic], &AdminOptions::new().request_timeout(Some(PATIENCE))));
        match created.unwrap_or_else(|error| panic!("{}: {error}", self.address)).remove(0) {
            Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
            Err((_, error)) => panic!("cannot create {name}: {error}"),
        }
        wait_until("the new topic's leaders", PATIENCE, || self.led_partitions(name) == partitions);
    }

    /// Sends `records` in order, in lz4, and returns when the broker has them all. A slow iterator makes a steady load.
    pub fn produce(&self, topic: &str, records: impl IntoIterator<Item = impl Into<Record>>) {
        send(&self.producer, topic, records);
    }

    /// As [`Self::produce`], with other producer properties, such as `("compression.type", "zstd")`.
    pub fn produce_with(
        &self,
        properties: &[(&str, &str)],
        topic: &str,
        records: impl IntoIterator<Item = impl Into<Record>>,
    ) {
        send(&producer(&self.address, properties), topic, records);
    }

    /// All that the topic holds, by partition and offset.
    pub fn read(&self, topic: &str) -> Vec<Received> {
        let consumer = self.consumer(&unique("reader"));
        let partitions = self.partitions(topic, Offset::Beginning);
        consumer.assign(&partitions).expect("assign the partitions");
        let (mut received, mut ended) = (Vec::new(), HashSet::new());
        let started = Instant::now();
        while ended.len() < partitions.count() {
            assert!(started.elapsed() < PATIENCE, "cannot reach the end of {topic}");
            match consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => received.push(copy(&message)),
                Some(Err(KafkaError::PartitionEOF(partition))) => drop(ended.insert(partition)),
                Some(Err(error)) => panic!("cannot read {topic}: {error}"),
                None => {}
            }
        }
        received.sort_by_key(|record| (record.partition, record.offset));
        received
    }

    /// Each partition's first offset, and the one after its last.
    pub fn watermarks(&self, topic: &str) -> Vec<(i64, i64)> {
        let fetch = |partition| {
            wait_for("watermarks", PATIENCE, || self.observer.fetch_watermarks(topic, partition, PATIENCE).ok())
        };
        self.partitions(topic, Offset::Invalid).elements().iter().map(|at| fetch(at.partition())).collect()
    }

    /// The offset that `group` has committed in each partition.
    pub fn committed(&self, group: &str, topic: &str) -> Vec<Option<i64>> {
        let offsets = self.consumer(group).committed_offsets(self.partitions(topic, Offset::Invalid), PATIENCE);
        let offsets = offsets.expect("fetch the group's offsets");
        offsets.elements().iter().map(|at| at.offset().to_raw().filter(|offset| *offset >= 0)).collect()
    }

    /// Commits an offset for a group that has no members, as an earlier consumer would have.
    pub fn commit(&self, group: &str, topic: &str, partition: i32, offset: i64) {
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(topic, partition, Offset::Offset(offset)).expect("a valid offset");
        self.consumer(group).commit(&offsets, CommitMode::Sync).expect("commit an offset");
    }

    /// Closes the embedded broker's connections, and refuses new ones until [`Self::up`].
    ///
    /// It closes its listener and binds the port again, and aborts if it cannot. A process that another test is
    /// starting just then has a copy of the listener, so the test must run [`alone`](crate::alone).
    pub fn down(&self) {
        assert!(is_alone(), "a test that takes its broker down must run `alone`");
        self.cluster().broker_down(1).expect("take the broker down");
    }

    pub fn up(&self) {
        self.cluster().broker_up(1).expect("bring the broker up");
    }

    /// Has the embedded broker answer its next `times` requests of one kind, from any client, with `error`.
    pub fn fail(&self, request: RDKafkaApiKey, error: RDKafkaRespErr, times: usize) {
        self.cluster().request_errors(request, &vec![error; times]);
    }

    /// The embedded cluster, for the other faults that it can inject. Its one broker has the id 1.
    #[track_caller]
    pub fn cluster(&self) -> MockCluster<'_, impl ClientContext> {
        self.embedded.as_ref().expect("a test that injects faults needs `Broker::embedded()`").mock()
    }

    fn consumer(&self, group: &str) -> BaseConsumer {
        let mut config = client(&self.address);
        config.set("group.id", group).set("enable.auto.commit", "false").set("enable.partition.eof", "true");
        config.set("fetch.wait.max.ms", "10").set("fetch.queue.backoff.ms", "10").create().expect("make a consumer")
    }

    fn led_partitions(&self, topic: &str) -> i32 {
        // After an outage, the first request may go to a connection that is dead.
        let metadata = wait_for("metadata", PATIENCE, || self.observer.fetch_metadata(Some(topic), PATIENCE).ok());
        metadata.topics().iter().flat_map(|topic| topic.partitions()).map(|at| i32::from(at.leader() >= 0)).sum()
    }

    fn partitions(&self, topic: &str, offset: Offset) -> TopicPartitionList {
        let count = self.led_partitions(topic);
        assert!(count > 0, "there is no topic {topic}");
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(topic, 0, count - 1);
        partitions.set_all_offsets(offset).expect("a valid offset");
        partitions
    }
}

fn client(address: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", address).set("reconnect.backoff.max.ms", "200");
    config
}

/// Each record in flight holds a sender. It reports a failure on it, and drops it either way.
struct Receipts;

impl ClientContext for Receipts {}

impl ProducerContext for Receipts {
    type DeliveryOpaque = Box<Sender<KafkaError>>;

    fn delivery(&self, result: &DeliveryResult<'_>, failures: Self::DeliveryOpaque) {
        if let Err((error, _)) = result {
            let _ = failures.send(error.clone());
        }
    }
}

fn producer(address: &str, properties: &[(&str, &str)]) -> ThreadedProducer<Receipts> {
    let mut config = client(address);
    config.set("enable.idempotence", "true").set("partitioner", "murmur2_random").set("compression.type", "lz4");
    config.set("message.max.bytes", "100000000").set("message.timeout.ms", PATIENCE.as_millis().to_string());
    // The limit above is lifted for single records that are too large on purpose, and not for batches.
    config.set("batch.size", "500000");
    for (name, value) in properties {
        config.set(*name, *value);
    }
    config.create_with_context(Receipts).expect("make a producer")
}

fn send(producer: &ThreadedProducer<Receipts>, topic: &str, records: impl IntoIterator<Item = impl Into<Record>>) {
    let (failures, failed) = mpsc::channel();
    for record in records {
        let Record { key, value, headers, partition, timestamp } = record.into();
        let mut outgoing = BaseRecord::with_opaque_to(topic, Box::new(failures.clone()));
        (outgoing.key, outgoing.payload, outgoing.partition) = (key.as_ref(), value.as_ref(), partition);
        outgoing.timestamp = timestamp;
        for (key, value) in &headers {
            let earlier = outgoing.headers.take().unwrap_or_default();
            outgoing.headers = Some(earlier.insert(Header { key, value: value.as_ref() }));
        }
        while let Err((error, returned)) = producer.send(outgoing) {
            assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull), "cannot produce to {topic}");
            outgoing = returned;
            thread::sleep(Duration::from_millis(5));
        }
    }
    drop(failures);
    if let Ok(error) = failed.recv() {
        panic!("cannot produce to {topic}: {error}");
    }
}

fn copy(message: &BorrowedMessage<'_>) -> Received {
    let headers = message.headers().into_iter().flat_map(Headers::iter);
    Received {
        partition: message.partition(),
        offset: message.offset(),
        timestamp: message.timestamp().to_millis().unwrap_or(0),
        key: message.key().map(Vec::from),
        value: message.payload().map(Vec::from),
        headers: headers.map(|header| (header.key.into(), header.value.map(Vec::from))).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_records_and_offsets_come_back_as_they_were_sent() {
        let broker = Broker::start();
        let (topic, group) = (broker.topic("odd", 3), unique("group"));
        let records = [Record::new(*b"\xff", "").header("h", *b"\0"), Record::tombstone("k"), Record::default()];
        broker.produce(&topic, records.clone().map(|record| record.partition(2)));

        let received = broker.read(&topic).into_iter().map(|record| (record.key, record.value, record.headers));
        assert_eq!(Vec::from_iter(received), records.map(|record| (record.key, record.value, record.headers)));
        assert_eq!(broker.watermarks(&topic), [(0, 0), (0, 0), (0, 3)]);
        broker.commit(&group, &topic, 2, 1);
        assert_eq!(broker.committed(&group, &topic), [None, None, Some(1)]);
    }

    #[test]
    #[should_panic(expected = "cannot produce")]
    fn a_refused_record_fails_the_test() {
        let broker = Broker::embedded();
        let topic = broker.topic("refused", 1);
        broker.fail(RDKafkaApiKey::Produce, RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED, 1);
        broker.produce(&topic, [Record::new("k", "v")]);
    }
}
