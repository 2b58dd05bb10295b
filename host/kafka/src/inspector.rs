//! What the brokers say of topics, their ends, and a group's offsets.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use onceward_engine::{Partition, Time};
use onceward_runtime::{End, Log, Mark, Origin};
use rdkafka::{Offset, consumer::Consumer as _, error::RDKafkaErrorCode as Code};

use crate::{
    client::{Client, DEADLINE, list},
    native::{Consumer, Topic},
};

/// Keeps its connections between calls. A call makes a few requests of each broker, however many partitions there are,
/// and ends within five seconds. No answer comes from a cache.
pub struct Inspector {
    client: Arc<Client<Consumer>>,
    /// Reads the group's offsets.
    marks_client: Arc<Client<Consumer>>,
    /// Whether another thread takes the client's events.
    is_polled: bool,
    /// The broker that last described topics.
    broker: Option<i32>,
    /// Takes the brokers in turn, so that a dead one is not chosen for ever.
    searches: usize,
    deadline: Instant,
}

/// A partition, the id of its topic, and whether it has a leader.
type Described = BTreeMap<Partition, (Option<String>, bool)>;

impl Inspector {
    pub(crate) fn new(client: Client<Consumer>) -> Self {
        Self { is_polled: false, ..Self::sharing(Arc::new(client)) }
    }

    pub(crate) fn sharing(client: Arc<Client<Consumer>>) -> Self {
        let marks_client = client.clone();
        Self { client, marks_client, is_polled: true, broker: None, searches: 0, deadline: Instant::now() }
    }

    /// For a group's member, whose requests to the coordinator all wait while it rejoins.
    pub(crate) fn reading_marks_by(self, marks_client: Arc<Client<Consumer>>) -> Self {
        Self { marks_client, ..self }
    }

    /// All partitions of these topics, sorted. A topic that does not exist is an error.
    pub fn partitions(&mut self, topics: &[String]) -> Result<Vec<Partition>, String> {
        self.begin();
        Ok(self.describe(topics.iter().map(String::as_str))?.into_keys().collect())
    }

    /// These partitions' logs, in order. With a time, it also finds the first offset since then.
    pub fn inspect(&mut self, partitions: &[Partition], since: Option<Time>) -> Result<Vec<Log>, String> {
        let logs = self.inspect_led(partitions, since)?;
        partitions.iter().zip(logs).map(|(partition, log)| log.ok_or_else(|| self.leaderless(partition))).collect()
    }

    /// The same, with none for a partition that has no leader. Asking about that one would fail all of them.
    pub fn inspect_led(&mut self, partitions: &[Partition], since: Option<Time>) -> Result<Vec<Option<Log>>, String> {
        self.begin();
        let described = self.describe(partitions.iter().map(|partition| &*partition.topic))?;
        if let Some(missing) = partitions.iter().find(|partition| !described.contains_key(partition)) {
            return Err(self.explain(&format!("inspect {missing}"), "the topic has no such partition"));
        }
        let led = Vec::from_iter(partitions.iter().filter(|partition| described[partition].1).cloned());
        let mut logs = self.logs(&led, since, &described)?.into_iter();
        Ok(partitions.iter().map(|partition| if described[partition].1 { logs.next() } else { None }).collect())
    }

    fn logs(&self, partitions: &[Partition], since: Option<Time>, described: &Described) -> Result<Vec<Log>, String> {
        let marks = self.marks(partitions)?;
        let lows = self.offsets(partitions, Offset::Beginning, false)?;
        // The end is read before the time is looked up. An event that came between them would else be passed over.
        let highs = self.offsets(partitions, Offset::End, false)?;
        let found = since.map(|time| self.offsets(partitions, Offset::Offset(time.max(0)), false)).transpose()?;
        let cluster = self.client.cluster_id();
        let log = |(index, mark)| Log {
            origin: Origin { cluster: cluster.clone(), topic: described[&partitions[index]].0.clone(), mark },
            low: lows[index],
            high: highs[index],
            since: found.as_ref().map(|found| if found[index] < 0 { highs[index] } else { found[index] }),
        };
        Ok(marks.into_iter().enumerate().map(log).collect())
    }

    /// Where all partitions of these topics end.
    pub fn ends(&mut self, topics: &[String]) -> Result<Vec<End>, String> {
        self.begin();
        let described = self.describe(topics.iter().map(String::as_str))?;
        if let Some((partition, _)) = described.iter().find(|(_, (_, is_led))| !is_led) {
            return Err(self.leaderless(partition));
        }
        let (partitions, ids): (Vec<_>, Vec<_>) =
            described.into_iter().map(|(partition, (id, _))| (partition, id)).unzip();
        // In this order, traffic between the two requests does not look like an open transaction.
        let highs = self.offsets(&partitions, Offset::End, false)?;
        let stables = self.offsets(&partitions, Offset::End, true)?;
        let ends = partitions.into_iter().zip(ids).zip(highs.into_iter().zip(stables));
        Ok(ends
            .map(|((partition, topic_id), (high, stable))| End { partition, topic_id, high, stable: stable.min(high) })
            .collect())
    }

    pub(crate) fn mark(&mut self, partition: &Partition) -> Result<Option<Mark>, String> {
        self.begin();
        Ok(self.marks(std::slice::from_ref(partition))?.pop().flatten())
    }

    pub(crate) fn client(&self) -> &Client<Consumer> {
        &self.client
    }

    fn begin(&mut self) {
        self.deadline = Instant::now() + DEADLINE;
        self.drain();
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    fn describe<'a>(&mut self, topics: impl Iterator<Item = &'a str>) -> Result<Described, String> {
        let names = Vec::from_iter(topics.collect::<BTreeSet<_>>());
        let topics =
            self.topics(&names).map_err(|code| self.explain(&format!("look up {}", names.join(", ")), code))?;
        let mut described = Described::new();
        for name in names {
            let topic = topics.iter().find(|topic| topic.name == name);
            let found =
                topic.ok_or(Code::UnknownTopicOrPartition).and_then(|topic| Ok((topic.partitions.clone()?, &topic.id)));
            let (partitions, id) = found.map_err(|code| match code {
                Code::UnknownTopicOrPartition => self.explain(&format!("read topic {name}"), "it does not exist"),
                code => self.explain(&format!("read topic {name}"), code),
            })?;
            let topic = Arc::<str>::from(name);
            described.extend(
                partitions
                    .into_iter()
                    .map(|(number, is_led)| (Partition { topic: topic.clone(), number }, (id.clone(), is_led))),
            );
        }
        Ok(described)
    }

    /// Left to itself librdkafka would ask the controller, which is a random broker in KRaft and none in its own mock.
    fn topics(&mut self, names: &[&str]) -> Result<Vec<Topic>, Code> {
        let Some(first) = names.first() else { return Ok(Vec::new()) };
        if let Some(broker) = self.broker.take()
            && let Ok(topics) = self.client.describe(names, broker, self.time_left() / 2)
        {
            self.broker = Some(broker);
            return Ok(topics);
        }
        let metadata = self.client.safe().fetch_metadata(Some(first), self.time_left());
        let metadata = metadata.map_err(|error| error.rdkafka_error_code().unwrap_or(Code::InvalidTopic))?;
        self.searches += 1;
        let broker = match metadata.orig_broker_id() {
            // A bootstrap address answered, and those have no id.
            ..0 => metadata.brokers().iter().cycle().nth(self.searches).ok_or(Code::BrokerNotAvailable)?.id(),
            answered => answered,
        };
        let topics = self.client.describe(names, broker, self.time_left())?;
        self.broker = Some(broker);
        Ok(topics)
    }

    fn offsets(&self, partitions: &[Partition], wanted: Offset, stable: bool) -> Result<Vec<i64>, String> {
        self.each(partitions, "find the offsets", |distinct| {
            let wanted_of_each = list(distinct.into_iter().map(|partition| (partition, wanted)));
            let mut answers = self.client.offsets(&wanted_of_each, stable, self.time_left())?;
            for (_, answer) in &mut answers {
                // Only a time may have no offset.
                if answer.is_ok_and(|offset| offset < 0) && !matches!(wanted, Offset::Offset(_)) {
                    *answer = Err(Code::OffsetNotAvailable);
                }
            }
            Ok(answers)
        })
    }

    fn marks(&self, partitions: &[Partition]) -> Result<Vec<Option<Mark>>, String> {
        self.each(partitions, "read the group's offsets", |distinct| {
            let wanted = list(distinct.into_iter().map(|partition| (partition, Offset::Invalid)));
            self.marks_client.committed(wanted, self.time_left())
        })
    }

    /// An answer for each partition, in order, or the first error.
    fn each<T: Clone>(
        &self,
        partitions: &[Partition],
        action: &str,
        ask: impl FnOnce(BTreeSet<&Partition>) -> Result<Vec<(Partition, Result<T, Code>)>, Code>,
    ) -> Result<Vec<T>, String> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let answers = BTreeMap::from_iter(ask(partitions.iter().collect()).map_err(|code| self.explain(action, code))?);
        let answer = |partition| {
            let answer = answers.get(partition).cloned().unwrap_or(Err(Code::UnknownPartition));
            answer.map_err(|code| self.explain(&format!("{action} of {partition}"), code))
        };
        partitions.iter().map(answer).collect()
    }

    fn leaderless(&self, partition: &Partition) -> String {
        self.explain(&format!("read {partition}"), "it has no leader")
    }

    fn explain(&self, action: &str, cause: impl std::fmt::Display) -> String {
        self.drain();
        self.client.explain(action, cause)
    }

    fn drain(&self) {
        if !self.is_polled {
            self.client.drain();
        }
    }
}
