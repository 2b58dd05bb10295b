//! Finds out at which step a cluster turns us away. It joins no group, and writes and creates nothing.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use onceward_engine::Partition;
use rdkafka::{Offset, consumer::Consumer as _, error::RDKafkaErrorCode as Code};

use crate::{
    Cluster,
    client::{Client, list},
    native::{Consumer, Event},
    properties::Role,
};

/// In the order in which a client meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Unreachable,
    /// A broker took the connection and then closed it, as one does that expects TLS or SASL.
    Protocol,
    Tls,
    Authentication,
    /// A bootstrap address answers, but a broker does not at the address that it gives for itself.
    AdvertisedAddress,
    Authorization,
    Missing,
    Other,
}

/// The obstacle, and the client's or the broker's words for it.
pub type Examined<T> = Result<T, (Obstacle, String)>;

/// One group's view of a cluster.
pub struct Examiner {
    client: Client<Consumer>,
    timeout: Duration,
    /// librdkafka tells of a lasting error once, whichever question is being asked just then.
    errors: RefCell<Vec<Code>>,
}

impl Cluster {
    /// Each question that it asks gets this long for its answer.
    pub fn examiner(&self, group: &str, timeout: Duration) -> Result<Examiner, String> {
        let mut config = self.config(Role::Reader);
        config.set("group.id", group).set("fetch.wait.max.ms", "10");
        Ok(Examiner { client: Client::new(self, &config)?, timeout, errors: RefCell::default() })
    }
}

impl Examiner {
    /// How many brokers there are, if each answers at its advertised address. The topic need not exist.
    pub fn brokers(&self, topic: &str) -> Examined<usize> {
        let Ok(metadata) = self.client.safe().fetch_metadata(Some(topic), self.timeout) else {
            return Err(self.no_answer());
        };
        for broker in metadata.brokers() {
            if self.client.describe(&[topic], broker.id(), self.timeout).is_err() {
                let (obstacle, said) = self.no_answer();
                let (id, host, port) = (broker.id(), broker.host(), broker.port());
                return Err((obstacle, format!("broker {id} advertises {host}:{port}. {said}")));
            }
        }
        Ok(metadata.brokers().len())
    }

    /// How many partitions the topic has.
    pub fn topic(&self, name: &str) -> Examined<usize> {
        let metadata = self.client.safe().fetch_metadata(Some(name), self.timeout).map_err(|_| self.no_answer())?;
        let topic = metadata.topics().first().ok_or_else(|| refusal(Code::UnknownTopicOrPartition))?;
        topic.error().map_or(Ok(topic.partitions().len()), |error| Err(refusal(error.into())))
    }

    /// Whether we may see the group's offsets.
    pub fn group(&self, topic: &str) -> Examined<()> {
        let answers = self.client.committed(list([(&first(topic), Offset::Invalid)]), self.timeout);
        // librdkafka waits on for a coordinator that it was denied, and tells of the denial in an event.
        let answers = answers.map_err(|code| {
            let is_denied = self.has_met(Code::GroupAuthorizationFailed);
            refusal(if is_denied { Code::GroupAuthorizationFailed } else { code })
        })?;
        answers.into_iter().try_for_each(|(_, answer)| answer.map(drop).map_err(refusal))
    }

    /// Whether we may fetch from the topic. Seeing it takes a lesser right.
    pub fn read(&self, topic: &str) -> Examined<()> {
        let (start, deadline) = (list([(&first(topic), Offset::Beginning)]), Instant::now() + self.timeout);
        self.client.safe().assign(&start).map_err(|error| (Obstacle::Other, error.to_string()))?;
        let answer = loop {
            match self.next(deadline.saturating_duration_since(Instant::now())) {
                Some(Event::Fetched(fetched)) if fetched.is_from(&first(topic)) => break Ok(()),
                Some(Event::Error(error)) if error.at.as_ref().is_some_and(|(at, _)| *at == first(topic)) => {
                    break if error.code == Code::PartitionEOF { Ok(()) } else { Err(refusal(error.code)) };
                }
                _ if Instant::now() >= deadline => break Err(refusal(Code::OperationTimedOut)),
                _ => {}
            }
        };
        _ = self.client.safe().unassign();
        answer
    }

    fn next(&self, timeout: Duration) -> Option<Event<'_>> {
        let event = self.client.next(timeout)?;
        if let Event::Error(error) = &event {
            self.errors.borrow_mut().push(error.code);
        }
        Some(event)
    }

    fn has_met(&self, code: Code) -> bool {
        while self.next(Duration::ZERO).is_some() {}
        self.errors.borrow().contains(&code)
    }

    fn no_answer(&self) -> (Obstacle, String) {
        let (is_stranger, has_bad_tls) = (self.has_met(Code::Authentication), self.has_met(Code::SSL));
        let said = self.client.explain("get an answer", format_args!("none came in {:?}", self.timeout));
        let obstacle = if is_stranger || said.contains("SASL authentication error") {
            Obstacle::Authentication
        } else if has_bad_tls || said.contains("SSL handshake failed") || said.contains("in state SSL_HANDSHAKE") {
            Obstacle::Tls
        } else if self.client.cluster_id().is_some() {
            Obstacle::AdvertisedAddress
        } else if said.contains("Disconnected") {
            // librdkafka has no code for this, only words.
            Obstacle::Protocol
        } else {
            Obstacle::Unreachable
        };
        (obstacle, said)
    }
}

fn first(topic: &str) -> Partition {
    Partition { topic: topic.into(), number: 0 }
}

fn refusal(code: Code) -> (Obstacle, String) {
    let obstacle = match code {
        Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed => Obstacle::Authorization,
        Code::UnknownTopicOrPartition | Code::UnknownTopic => Obstacle::Missing,
        _ => Obstacle::Other,
    };
    (obstacle, code.to_string())
}
