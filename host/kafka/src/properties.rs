//! The librdkafka properties of each kind of client: our defaults, then the user's, then those that the promise needs.

use std::collections::BTreeMap;

use rdkafka::{
    ClientConfig,
    config::{NativeClientConfig, RDKafkaLogLevel},
    error::KafkaError,
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Kafka property `{name}`: {reason}")]
pub struct BadProperty {
    /// As the user wrote it.
    pub name: String,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A consumer that joins its group.
    Member,
    /// A consumer that does not.
    Reader,
    Producer,
}

const COMMITS: &str = "offsets go to Kafka only after the store has committed their events";

/// The name, its only value, and why.
const FIXED: &[(&str, &str, &str)] = &[
    ("enable.auto.commit", "false", COMMITS),
    ("enable.auto.offset.store", "false", COMMITS),
    (
        "auto.offset.reset",
        "error",
        "a new pipeline starts at its group's offset, or else the earliest, and only `onceward seek` skips events",
    ),
    ("isolation.level", "read_committed", "the events of an aborted transaction must have no effect"),
    ("check.crcs", "true", "a damaged event must not be applied"),
    ("enable.partition.eof", "true", "progress passes transaction markers by it"),
    ("enable.idempotence", "true", "a retried send must not reorder or repeat messages"),
    ("acks", "all", "a message leaves the outbox once Kafka has acknowledged it"),
    ("delivery.report.only.error", "false", "a message leaves the outbox once Kafka has acknowledged it"),
];

/// The name, and why it may not be set at all.
const RESERVED: &[(&str, &str)] = &[
    ("group.id", "each pipeline has a group of its own; set the pipeline's `group`"),
    ("group.instance.id", "set `instance_id`, which only the group's member is given"),
    ("transactional.id", "each pipeline has its own; set the pipeline's `emit_mode = \"transactional\"`"),
    ("auto.commit.enable", COMMITS),
    ("offset.store.method", "the store keeps the offsets"),
    ("topic.blacklist", "it would hide topics that a pipeline names"),
    ("enable.gapless.guarantee", "one refused message would stop the others"),
    ("linger.ms", "messages are sent with no delay, in whole batches, which keeps their order when one fails"),
    ("enabled_events", "the host chooses the events that it needs"),
    ("test.mock.num.brokers", "it would replace the cluster with one that keeps nothing"),
];

/// Other spellings of the names in this file.
const ALIASES: &[(&str, &str)] = &[
    ("metadata.broker.list", "bootstrap.servers"),
    ("request.required.acks", "acks"),
    ("compression.type", "compression.codec"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

const COMMON: &[(&str, &str)] =
    &[("client.id", "onceward"), ("socket.keepalive.enable", "true"), ("reconnect.backoff.max.ms", "2000")];

const CONSUMER: &[(&str, &str)] = &[
    // This is how soon the group learns of a new topic or partition.
    ("topic.metadata.refresh.interval.ms", "5000"),
    // Prefetch stops at either bound, and one fetch for each broker may land on top.
    ("queued.min.messages", "20000"),
    ("queued.max.messages.kbytes", "8192"),
    ("fetch.max.bytes", "1048576"),
    // So that one partition's backlog leaves room in each fetch. A larger batch comes when it is first in one.
    ("max.partition.fetch.bytes", "262144"),
    // Each partition waits this long on a timer of its own. Any longer, and they fall out of step: some run far ahead,
    // and a fetch for only those that have ended holds up the others for all of `fetch.wait.max.ms`.
    ("fetch.queue.backoff.ms", "1"),
    // Kafka answers a waiting fetch as soon as it has data, so a long wait adds no latency and makes idling cheap.
    ("fetch.wait.max.ms", "500"),
    ("fetch.error.backoff.ms", "100"),
];

/// With `group.protocol=consumer` these are the broker's to choose.
const CLASSIC_GROUP: &[(&str, &str)] = &[
    ("partition.assignment.strategy", "cooperative-sticky"),
    ("session.timeout.ms", "15000"),
    ("heartbeat.interval.ms", "5000"),
];

const PRODUCER: &[(&str, &str)] = &[
    // As Java's producer does, so that a key has one partition whoever writes it.
    ("partitioner", "murmur2_random"),
    ("compression.codec", "lz4"),
    // This only keeps a page's batches whole while it is queued. The flush that follows sends them at once.
    ("linger.ms", "1000"),
    ("queue.buffering.max.messages", "10000000"),
    // How long a topic may be unknown before its messages fail.
    ("topic.metadata.propagation.max.ms", "500"),
];

/// Consumers heed these too, but should not: reading creates no topic, and large emits are no cause for large fetches.
const PRODUCER_ONLY: &[&str] = &["allow.auto.create.topics", "message.max.bytes"];

/// The user's properties, checked one by one, under their usual names.
pub struct Properties(BTreeMap<String, String>);

impl Properties {
    pub fn new(given: &BTreeMap<String, String>) -> Result<Self, BadProperty> {
        let mut properties = BTreeMap::new();
        for (name, value) in given {
            let bad = |reason| BadProperty { name: name.clone(), reason };
            check(name, value).map_err(bad)?;
            if properties.insert(usual_name(name).to_owned(), value.clone()).is_some_and(|other| other != *value) {
                return Err(bad("it is also set under another of its names; keep one".into()));
            }
        }
        if properties.get("bootstrap.servers").is_none_or(|servers| servers.trim().is_empty()) {
            let reason = "it is required: name at least one broker, such as \"localhost:9092\"".into();
            return Err(BadProperty { name: "bootstrap.servers".into(), reason });
        }
        Ok(Self(properties))
    }

    pub fn brokers(&self) -> &str {
        &self.0["bootstrap.servers"]
    }

    /// Whether the group uses the protocol from before KIP-848.
    pub fn is_classic(&self) -> bool {
        !self.0.get("group.protocol").is_some_and(|protocol| protocol.trim().eq_ignore_ascii_case("consumer"))
    }

    pub fn config(&self, role: Role) -> ClientConfig {
        let defaults: &[_] = match role {
            Role::Member if self.is_classic() => &[COMMON, CONSUMER, CLASSIC_GROUP],
            Role::Member | Role::Reader => &[COMMON, CONSUMER],
            Role::Producer => &[COMMON, PRODUCER],
        };
        let defaults = defaults.iter().copied().flatten().copied();
        let given = self.0.iter().map(|(name, value)| (name.as_str(), value.as_str())).filter(|(name, _)| match role {
            Role::Producer => true,
            Role::Member => !PRODUCER_ONLY.contains(name),
            Role::Reader => !PRODUCER_ONLY.contains(name) && *name != "group.protocol",
        });
        let fixed = FIXED.iter().map(|&(name, value, _)| (name, value));

        let mut config = ClientConfig::new();
        if !self.0.contains_key("ssl.ca.pem") {
            // Our OpenSSL is built in, and does not know where this system keeps its certificates.
            config.set("ssl.ca.location", "probe");
        }
        for (name, value) in defaults.chain(given).chain(fixed) {
            config.set(name, value);
        }
        config.log_level = if self.0.contains_key("debug") { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Info };
        config
    }
}

fn usual_name(name: &str) -> &str {
    // librdkafka takes each of a topic's properties with this prefix too.
    let name = name.strip_prefix("topic.").filter(|rest| is_known(rest)).unwrap_or(name);
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, usual)| usual)
}

fn is_known(name: &str) -> bool {
    // Any topic property will do: without one, librdkafka looks none of them up.
    parse("acks", "all").is_ok_and(|config| config.get(name).is_ok())
}

fn check(name: &str, value: &str) -> Result<(), String> {
    let usual = usual_name(name);
    if let Some((_, why)) = RESERVED.iter().find(|(reserved, _)| *reserved == usual) {
        return Err(format!("remove it: {why}"));
    }
    let understood = parse(name, value)?.get(usual).unwrap_or_default();
    if let Some((_, ours, why)) = FIXED.iter().find(|(fixed, ..)| *fixed == usual)
        && parse(usual, ours)?.get(usual).ok().as_ref() != Some(&understood)
    {
        return Err(format!("remove it, or set it to \"{ours}\": {why}"));
    }
    match (usual, understood.to_ascii_lowercase().as_str()) {
        ("partitioner", "random") => Err("it would spread a key over partitions, out of order; remove it".into()),
        ("sasl.mechanism", "gssapi" | "oauthbearer") => {
            Err("the mechanisms of this build are PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512".into())
        }
        _ => Ok(()),
    }
}

fn parse(name: &str, value: &str) -> Result<NativeClientConfig, String> {
    ClientConfig::new().set(name, value).create_native_config().map_err(reason)
}

/// Leaves out the value that rdkafka adds to such an error, which may be a password.
pub fn reason(error: KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, reason, ..) | KafkaError::ClientCreation(reason) => reason,
        other => other.to_string(),
    }
}
