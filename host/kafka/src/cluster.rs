//! A Kafka cluster as the config describes it, and the clients that are made for it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use onceward_engine::{Decoder, Partition};
use onceward_runtime::Mailbox;
use rdkafka::{ClientConfig, consumer::Consumer as _};

use crate::{
    BadProperty, Inspector, KafkaFeed, KafkaPublisher, Subscription, Transactional,
    client::{Client, Logger},
    native::{Consumer, Kind, Producer},
    properties::{self, Properties, Role},
};

#[derive(Clone)]
pub struct Cluster {
    pub(crate) properties: Arc<Properties>,
    pub(crate) logger: Arc<Logger>,
}

impl Cluster {
    /// Checks the user's librdkafka properties, and the files that they name. It connects to nothing.
    pub fn new(properties: BTreeMap<String, String>) -> Result<Self, BadProperty> {
        let cluster = Self { properties: Arc::new(Properties::new(&properties)?), logger: Arc::default() };
        let tried =
            cluster.try_out::<Consumer>(Role::Member).and_then(|()| cluster.try_out::<Producer>(Role::Producer));
        tried.map_err(|reason| {
            let named = properties.keys().filter(|name| reason.contains(*name)).min_by_key(|name| reason.find(*name));
            BadProperty { name: named.map_or("security.protocol", String::as_str).into(), reason }
        })?;
        Ok(cluster)
    }

    /// librdkafka checks how properties go together only when it makes a client.
    fn try_out<K: Kind>(&self, role: Role) -> Result<(), String> {
        K::create(self.config(role).remove("bootstrap.servers")).map(drop).map_err(properties::reason)
    }

    /// Whether a broker lets us in and answers.
    pub fn probe(&self, timeout: Duration) -> Result<(), String> {
        let client = Client::<Consumer>::new(self, &self.config(Role::Reader))?;
        let answer = client.safe().fetch_metadata(None, timeout);
        client.drain();
        answer.map(drop).map_err(|_| client.explain("reach a broker", format_args!("no answer in {timeout:?}")))
    }

    /// A client for repeated questions about topics and the group's offsets. It does not join the group.
    pub fn inspector(&self, group: &str) -> Result<Inspector, String> {
        Ok(Inspector::new(Client::new(self, self.config(Role::Reader).set("group.id", group))?))
    }

    /// [`Inspector::partitions`], on a connection of its own.
    pub fn partitions(&self, topics: &[String]) -> Result<Vec<Partition>, String> {
        Inspector::new(Client::new(self, &self.config(Role::Reader))?).partitions(topics)
    }

    /// Starts to join the group, and returns. What comes of it goes to the mailbox.
    pub fn join(&self, subscription: Subscription, decoder: Decoder, mailbox: Mailbox) -> Result<KafkaFeed, String> {
        KafkaFeed::start(self, subscription, Some(decoder), mailbox)
    }

    /// As [`Self::join`], but nothing is read from the messages.
    pub fn join_raw(&self, subscription: Subscription, mailbox: Mailbox) -> Result<KafkaFeed, String> {
        KafkaFeed::start(self, subscription, None, mailbox)
    }

    /// It connects when it is first used.
    pub fn publisher(&self, transactional: Option<Transactional>) -> KafkaPublisher {
        KafkaPublisher::new(self.clone(), transactional)
    }

    /// A numeric property of a group's member, with all defaults applied.
    pub fn member_setting(&self, name: &str) -> Option<i64> {
        self.config(Role::Member).create_native_config().ok()?.get(name).ok()?.parse().ok()
    }

    /// Whether the client chooses its session's timeout and heartbeat. Under KIP-848 the broker does.
    pub fn is_classic(&self) -> bool {
        self.properties.is_classic()
    }

    pub(crate) fn config(&self, role: Role) -> ClientConfig {
        self.properties.config(role)
    }
}

/// Whether Kafka allows a topic this name.
pub fn is_name(name: &str) -> bool {
    (1..=249).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && name != "."
        && name != ".."
}
