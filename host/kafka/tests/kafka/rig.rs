//! A broker, and a stand-in for the lane.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use onceward_engine::{Decoder, Event, Input, Outgoing, Partition, Source, SourceId};
use onceward_kafka::{Cluster, EmbeddedBroker, KafkaFeed, KafkaPublisher, Subscription};
use onceward_runtime::{Delivery, End, Feed, Interruption, Log, Note};

pub const PATIENCE: Duration = Duration::from_secs(40);

/// With a topic named `orders`.
pub fn broker(partitions: i32) -> EmbeddedBroker {
    let broker = EmbeddedBroker::start().unwrap();
    broker.create_topic("orders", partitions).unwrap();
    broker
}

pub fn properties(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

pub fn cluster(broker: &EmbeddedBroker, more: &[(&str, &str)]) -> Cluster {
    Cluster::new(broker.properties().into_iter().chain(properties(more)).collect()).unwrap()
}

pub fn orders(number: i32) -> Partition {
    Partition { topic: "orders".into(), number }
}

/// The first partition of `orders`, as one who is not in the group sees it.
pub fn first_log(cluster: &Cluster) -> Log {
    cluster.inspector("group").unwrap().inspect(&[orders(0)], None).unwrap().remove(0)
}

pub fn message(topic: &str, key: &str, body: impl Into<Vec<u8>>) -> Outgoing {
    let (key, body) = (Some(key.to_owned().into()), Some(body.into().into()));
    Outgoing::new(topic.into(), key, Vec::new(), body)
}

pub fn event(key: &str, id: usize) -> Outgoing {
    let payload = r#"{"amount":100,"currency":"EUR","customer":"c-1234567"}"#;
    let body = format!(r#"{{"eventId":"e{id}","eventType":"Paid","occurredAt":1700000000000,"payload":{payload}}}"#);
    message("orders", key, body)
}

/// Keys that Java's partitioner sends to partitions 0 and 1 of two.
pub const KEYS: [&str; 2] = ["a", "d"];

pub fn publish(publisher: &mut KafkaPublisher, messages: &[Outgoing]) -> Vec<Delivery> {
    publisher.publish(&Vec::from_iter(messages))
}

pub fn send(cluster: &Cluster, messages: impl IntoIterator<Item = Outgoing>) {
    let deliveries = publish(&mut cluster.publisher(None), &Vec::from_iter(messages));
    assert_eq!(deliveries.iter().find(|delivery| **delivery != Delivery::Sent), None);
}

pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Keeps all that the feed has said. A source's id is its partition's number.
pub struct Lane {
    pub feed: KafkaFeed,
    pub notes: mpsc::Receiver<Note>,
    pub assigned: Option<Vec<Partition>>,
    pub events: Vec<Arc<Event>>,
    pub passed: Vec<(SourceId, i64)>,
    pub interrupted: Vec<(SourceId, i64, Interruption)>,
    pub trouble: Option<String>,
    pub fatal: Option<String>,
    sampled: Option<Result<Vec<End>, String>>,
}

impl Lane {
    pub fn join(cluster: &Cluster) -> Self {
        Self::join_as(cluster, &["orders"], None)
    }

    pub fn join_as(cluster: &Cluster, topics: &[&str], instance_id: Option<&str>) -> Self {
        let (mailbox, notes) = mpsc::channel();
        let topics = topics.iter().map(|&topic| topic.into()).collect();
        let subscription = Subscription { group: "group".into(), topics, instance_id: instance_id.map(Into::into) };
        Self {
            feed: cluster.join(subscription, Decoder(Arc::default()), mailbox).unwrap(),
            notes,
            assigned: None,
            events: Vec::new(),
            passed: Vec::new(),
            interrupted: Vec::new(),
            trouble: None,
            fatal: None,
            sampled: None,
        }
    }

    /// Joins, and reads these partitions of `orders` from these offsets.
    pub fn reading(cluster: &Cluster, starts: &[(i32, i64)]) -> Self {
        let mut lane = Self::join(cluster);
        lane.read(starts);
        lane
    }

    pub fn read(&mut self, starts: &[(i32, i64)]) {
        let source = |number: i32| Arc::new(Source { id: number.into(), partition: orders(number) });
        self.feed.read(starts.iter().map(|&(number, offset)| (source(number), offset)).collect());
        self.events.clear();
    }

    /// Takes events only when it is nudged, so a lost nudge fails the test.
    #[track_caller]
    pub fn until(&mut self, what: &str, is_so: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !is_so(self) {
            let Ok(note) = self.notes.recv_timeout(deadline.duration_since(Instant::now())) else {
                let Self { assigned, interrupted, trouble, fatal, .. } = &self;
                let events = self.events.len();
                panic!(
                    "gave up waiting until {what}: {events} events, {assigned:?} {interrupted:?} {trouble:?} {fatal:?}"
                );
            };
            match note {
                Note::Nudge => while self.take(1000) > 0 {},
                Note::Assigned(partitions) => self.assigned = Some(partitions),
                Note::Sampled(ends) => self.sampled = Some(ends),
                Note::Interrupted { source, offset, cause } => self.interrupted.push((source, offset, cause)),
                Note::GroupTrouble(trouble) => self.trouble = trouble,
                Note::Fatal(reason) => self.fatal = Some(reason),
                _ => panic!("a feed does not send this note"),
            }
        }
    }

    #[track_caller]
    pub fn until_events(&mut self, count: usize) {
        self.until("the events come", |lane| lane.events.len() >= count);
        assert_eq!(self.events.len(), count);
    }

    #[track_caller]
    pub fn until_assigned(&mut self, count: usize) -> Vec<Partition> {
        self.until("it is assigned", |lane| lane.assigned.as_ref().is_some_and(|all| all.len() == count));
        self.assigned.clone().unwrap()
    }

    pub fn take(&mut self, most: usize) -> usize {
        let mut inputs = VecDeque::new();
        self.feed.take(most, &mut inputs);
        assert!(inputs.len() <= most);
        for input in &inputs {
            match input {
                Input::Event(event) => self.events.push(event.clone()),
                Input::Passed(source, offset) => self.passed.push((*source, *offset)),
                other => panic!("a feed does not give {other:?}"),
            }
        }
        inputs.len()
    }

    /// The first partition of `orders`, as the feed sees it.
    pub fn first_log(&mut self) -> Log {
        self.feed.inspect(&[orders(0)], None).unwrap().remove(0).unwrap()
    }

    pub fn sample(&mut self) -> Result<Vec<End>, String> {
        self.feed.sample();
        self.until("the sample comes", |lane| lane.sampled.is_some());
        self.sampled.take().unwrap()
    }

    pub fn offsets(&self, source: SourceId) -> Vec<i64> {
        let messages = self.events.iter().map(|event| &event.message);
        messages.filter(|message| message.source.id == source).map(|message| message.offset).collect()
    }
}
