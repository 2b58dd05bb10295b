//! A librdkafka client whose logs go to `tracing`, and whose errors say what went wrong with its connections.

use std::{
    collections::HashMap,
    fmt::Display,
    ops::Deref,
    time::{Duration, Instant},
};

use onceward_engine::Partition;
use parking_lot::Mutex;
use rdkafka::{ClientConfig, Offset, TopicPartitionList, error::RDKafkaErrorCode as Code};

use crate::{
    Cluster,
    native::{Event, Handle, Kind},
    properties,
};

/// How long a broker has to answer.
pub const DEADLINE: Duration = Duration::from_secs(5);

/// How long a thread with nothing to do waits for an event. It is woken when there is more.
pub const IDLE: Duration = Duration::from_secs(60);

/// librdkafka's own codes, such as those of a lost connection, are below the brokers'.
pub fn is_local(code: Code) -> bool {
    (code as i32) < Code::Unknown as i32
}

pub struct Client<K: Kind> {
    handle: Handle<K>,
    cluster: Cluster,
    last_failure: Mutex<Option<(Instant, String)>>,
}

impl<K: Kind> Client<K> {
    pub fn new(cluster: &Cluster, config: &ClientConfig) -> Result<Self, String> {
        let handle = Handle::new(config).map_err(|error| {
            format!("cannot make a client for Kafka at {}: {}", cluster.properties.brokers(), properties::reason(error))
        })?;
        Ok(Self { handle, cluster: cluster.clone(), last_failure: Mutex::default() })
    }

    /// The next event that is not a log line. It may return before the time is up.
    pub fn next(&self, mut timeout: Duration) -> Option<Event<'_>> {
        loop {
            match self.handle.poll(timeout)? {
                Event::Log { level, facility, text } => {
                    self.cluster.logger.log(level, &facility, &text);
                    if facility == "FAIL" {
                        // What comes first is the name of librdkafka's thread.
                        self.remember(text.split_once("]: ").map_or(&text, |(_, failure)| failure));
                    }
                }
                Event::Other => {}
                event => {
                    if let Event::Error(error) = &event
                        && matches!(error.code, Code::Authentication | Code::SSL | Code::Resolve)
                    {
                        self.remember(&error.text);
                    }
                    return Some(event);
                }
            }
            timeout = Duration::ZERO;
        }
    }

    /// Empties the queue of a client that no thread polls.
    pub fn drain(&self) {
        while self.next(Duration::ZERO).is_some() {}
    }

    fn remember(&self, failure: &str) {
        *self.last_failure.lock() = Some((Instant::now(), failure.into()));
    }

    /// Words a failure to do `action`.
    pub fn explain(&self, action: impl Display, cause: impl Display) -> String {
        let text = format!("Kafka at {}: cannot {action}: {cause}", self.cluster.properties.brokers());
        match &*self.last_failure.lock() {
            // librdkafka repeats a lasting failure every 30 s, so an older one is over.
            Some((at, failure)) if at.elapsed() < Duration::from_secs(45) => {
                format!("{text}; the last connection error was: {failure}")
            }
            _ => text,
        }
    }
}

impl<K: Kind> Deref for Client<K> {
    type Target = Handle<K>;

    fn deref(&self) -> &Handle<K> {
        &self.handle
    }
}

/// Shared by a cluster's clients, which all complain of the same things when a broker is down.
#[derive(Default)]
pub struct Logger {
    last_warned: Mutex<HashMap<String, Instant>>,
}

impl Logger {
    const QUIET_FOR: Duration = Duration::from_secs(30);

    /// The level is syslog's.
    fn log(&self, level: i32, facility: &str, text: &str) {
        // Each client is given all of the properties, and librdkafka knows best which are for the other kind.
        let is_expected = facility == "CONFWARN" && text.contains("will be ignored by this");
        match level {
            _ if is_expected => {}
            ..=4 if self.is_due(facility) => tracing::warn!(target: "librdkafka", facility, "{text}"),
            ..=6 => tracing::debug!(target: "librdkafka", facility, "{text}"),
            // These come only when the user has set the `debug` property, and so wants to see them.
            _ => tracing::info!(target: "librdkafka", facility, "{text}"),
        }
    }

    fn is_due(&self, facility: &str) -> bool {
        let mut last_warned = self.last_warned.lock();
        let is_due = last_warned.get(facility).is_none_or(|at| at.elapsed() >= Self::QUIET_FOR);
        if is_due {
            last_warned.insert(facility.into(), Instant::now());
        }
        is_due
    }
}

pub fn list<'a>(offsets: impl IntoIterator<Item = (&'a Partition, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        // This refuses only a negative offset, and leaves it invalid, which is an error wherever the list goes.
        _ = list.add_partition(&partition.topic, partition.number).set_offset(offset);
    }
    list
}
