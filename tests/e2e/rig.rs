//! What the scenarios share: a pipeline as its users see it, and traffic for the probe.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use jiff::{SignedDuration, Timestamp};
pub use onceward_tests::*;

/// Three tries, in a blink, and no redrive.
pub const QUICK_RETRIES: &str =
    r#"retry = { attempts = 3, first_delay = "20ms", max_delay = "50ms", jitter = "0ms", redrives = [] }"#;

/// A pipeline's name, its topic, and the servers that it is on.
#[derive(Clone)]
pub struct Pipeline {
    pub name: String,
    pub topic: String,
    pub broker: Arc<Broker>,
    pub store: Arc<Store>,
}

impl Pipeline {
    pub fn new(store: Store, partitions: i32) -> Self {
        Self::on(Broker::start().eager().into(), store.into(), partitions)
    }

    /// On the embedded broker even where the tests have a real one, to inject faults.
    pub fn embedded(store: Store, partitions: i32) -> Self {
        Self::on(Broker::embedded().eager().into(), store.into(), partitions)
    }

    pub fn on(broker: Arc<Broker>, store: Arc<Store>, partitions: i32) -> Self {
        Self { name: unique("pipeline"), topic: broker.topic("events", partitions), broker, store }
    }

    /// Another pipeline, with a topic of its own, on the same servers.
    pub fn sibling(&self, partitions: i32) -> Self {
        Self::on(self.broker.clone(), self.store.clone(), partitions)
    }

    /// The config of a host on these servers, with no pipeline yet.
    pub fn servers(&self) -> Config {
        // A group waits out the session of a host that was killed. Kafka allows none shorter than 6 s.
        let session = if self.broker.is_embedded() { "2000" } else { "6000" };
        let config = Config::new(&self.broker, &self.store).kafka("session.timeout.ms", session);
        config.kafka("heartbeat.interval.ms", "200").kafka("fetch.wait.max.ms", "20")
    }

    /// This pipeline's table in a config, with `more` as its other lines.
    pub fn table(&self, plugin: &Path, more: &str) -> String {
        format!("[pipelines.{}]\ntopics = [{:?}]\nplugin = {}\n{more}", self.name, self.topic, json!(plugin))
    }

    pub fn config(&self, plugin: &Path, more: &str) -> Config {
        self.servers().toml(&self.table(plugin, more))
    }

    /// Starts a host that runs the probe in this pipeline.
    pub fn start(&self, more: &str) -> Host {
        Host::start(&self.config(&probe(), more))
    }

    /// Creates the topic for its dead letters, and gives that name.
    pub fn dlq_topic(&self) -> String {
        let name = format!("{}-dlq", self.topic);
        self.broker.create_topic(&name, 1);
        name
    }

    pub fn route(&self, rest: &str) -> String {
        format!("/v1/pipelines/{}/{rest}", self.name)
    }

    pub fn send(&self, records: impl IntoIterator<Item = impl Into<Record>>) {
        self.broker.produce(&self.topic, records);
    }

    /// Sends the records, and waits until each is finished or stored to wait.
    #[track_caller]
    pub fn feed(&self, records: impl IntoIterator<Item = impl Into<Record>>) {
        self.send(records);
        self.wait_consumed();
    }

    #[track_caller]
    pub fn wait_consumed(&self) {
        self.store.wait_consumed(&self.name, &self.broker, &self.topic);
    }

    pub fn position(&self) -> i64 {
        self.store.position(&self.name, &self.topic)
    }

    /// Null if the key has none.
    pub fn state(&self, key: &str) -> Value {
        self.store.state(&self.name, key).unwrap_or_default()
    }

    /// The pipeline's rows in `onceward_VIEW` that meet a condition.
    #[track_caller]
    pub fn select(&self, view: &str, condition: &str) -> Vec<Value> {
        self.store.query(&format!("SELECT * FROM onceward_{view} WHERE pipeline = '{}' AND {condition}", self.name))
    }

    /// The event's row in `onceward_records`, or null.
    pub fn record(&self, event: &Event) -> Value {
        self.select("records", &format!("event_id = '{}'", event.id)).pop().unwrap_or_default()
    }

    /// What became of each delivery and attempt of the event, in order.
    pub fn audit(&self, event: &Event) -> Vec<Value> {
        let order = "ORDER BY processed_at, attempt, kafka_offset";
        column(&self.select("audit", &format!("event_id = '{}' {order}", event.id)), "status")
    }

    /// All that are or once were dead letters, in the order of their messages.
    pub fn letters(&self) -> Vec<Value> {
        self.select("dead_letters", "true ORDER BY kafka_partition, kafka_offset")
    }

    #[track_caller]
    pub fn assert_no_letters(&self) {
        assert_eq!(self.letters(), [] as [Value; 0]);
    }

    /// Waits until the event's record has this status.
    #[track_caller]
    pub fn wait_record(&self, event: &Event, status: &str) {
        let what = format!("the {} of {} to be {status}", event.kind, event.key);
        wait_until(&what, PATIENCE, || self.record(event)["status"] == status);
    }

    #[track_caller]
    pub fn wait_applied(&self, events: usize) {
        let applied = format!("onceward_records WHERE pipeline = '{}' AND status = 'applied'", self.name);
        wait_until(&format!("{events} events to be applied"), PATIENCE, || self.store.count(&applied) >= events);
    }

    /// Waits until the host's status of this pipeline meets a condition, and gives that status.
    #[track_caller]
    pub fn wait_status(&self, host: &Host, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, PATIENCE, || Some(host.status(&self.name)).filter(&holds))
    }

    #[track_caller]
    pub fn wait_state(&self, host: &Host, state: &str) -> Value {
        self.wait_status(host, &format!("the pipeline's state to be {state}"), |status| status["state"] == state)
    }

    /// Its sample of `onceward_NAME`. `more` is the labels after the pipeline's, each with a comma before it.
    #[track_caller]
    pub fn metric(&self, host: &Host, name: &str, more: &str) -> f64 {
        host.metric(&format!("onceward_{name}{{pipeline={:?}{more}}}", self.name))
    }

    /// Waits until all that is committed has been sent, and gives the topic's messages.
    #[track_caller]
    pub fn published(&self, host: &Host, topic: &str) -> Vec<Received> {
        self.wait_status(host, "the outbox to empty", |status| status["outbox"]["unsent"] == 0);
        self.broker.read(topic)
    }

    #[track_caller]
    pub fn wait_mirrored(&self) {
        let ends: Vec<_> = self.broker.watermarks(&self.topic).into_iter().map(|(_, end)| Some(end)).collect();
        wait_until("the group's offsets", PATIENCE, || self.broker.committed(&self.name, &self.topic) == ends);
    }
}

/// Plays a scenario on PostgreSQL and on SQLite, side by side.
pub fn on_both_stores(scenario: impl Fn(Store) + Sync) {
    thread::scope(|scope| {
        for (name, store) in ["PostgreSQL", "SQLite"].into_iter().zip(Store::both()) {
            thread::Builder::new().name(format!("on {name}")).spawn_scoped(scope, || scenario(store)).unwrap();
        }
    });
}

pub fn probe() -> PathBuf {
    plugin("tests/plugins/probe", &[])
}

/// Reads schema version 2 as well, and counts what the first would reject, retry or panic on.
pub fn mended_probe() -> PathBuf {
    plugin("tests/plugins/probe", &["v2"])
}

/// Past 1000, it sums one `n` in a hundred wrongly. Each `n` from -1 to -8 makes it do one other wrong thing.
pub fn flawed_probe() -> PathBuf {
    plugin("tests/plugins/probe", &["flawed"])
}

/// The lines of a pipeline's table that have the probe emit each count to this topic.
pub fn emitting(topic: &str) -> String {
    format!("emit = [{topic:?}]\nsettings.emit_topic = {topic:?}")
}

/// The blocks of SQL in a page of the repository, in order.
pub fn documented_sql(page: &str) -> Vec<String> {
    let page = fs::read_to_string(repository().join(page)).unwrap();
    page.split("```").filter_map(|block| block.strip_prefix("sql\n")).map(String::from).collect()
}

/// The same plugin under another digest: it ends with a custom section, named by one byte.
pub fn rebuilt(component: &Path, mark: u8) -> Vec<u8> {
    [fs::read(component).unwrap(), vec![0, 2, 1, mark]].concat()
}

pub fn count(key: impl Into<String>, n: i64) -> Event {
    Event::new("Count", key, json!({"n": n}))
}

/// Events numbered from 0, which go round the keys.
pub fn counts(events: usize, keys: usize) -> Vec<Event> {
    (0..events).map(|n| count(format!("k-{}", n % keys), n as i64)).collect()
}

/// Panics unless the probe has counted just these events, each once and in its key's order.
#[track_caller]
pub fn assert_counted<'a>(pipeline: &Pipeline, events: impl IntoIterator<Item = &'a Event>) {
    let mut expected = BTreeMap::<String, (i64, i64)>::new();
    for event in events {
        let (count, chain) = expected.entry(event.key.clone()).or_default();
        (*count, *chain) =
            (*count + 1, (*chain * 31 + event.payload["n"].as_i64().unwrap_or(0)).rem_euclid(1_000_000_007));
    }
    let states = pipeline.store.states(&pipeline.name).into_iter();
    let found = states.map(|(key, state)| (key, (number(&state["count"]), number(&state["chain"]))));
    assert_eq!(BTreeMap::from_iter(found), expected, "each key's count and chain");
}

/// The events, with every tenth delivered twice.
pub fn with_duplicates(events: &[Event]) -> Vec<Event> {
    events.chunks(10).flat_map(|chunk| chunk.iter().chain(&chunk[..1])).cloned().collect()
}

/// The events as a steady load, of at most 2,000 a second.
pub fn paced(events: &[Event]) -> impl Iterator<Item = &Event> {
    events.chunks(10).flat_map(|chunk| {
        thread::sleep(Duration::from_millis(5));
        chunk
    })
}

/// Each emitted event once, where it first came. Panics if an id comes again with another payload.
#[track_caller]
pub fn distinct(messages: &[Received]) -> Vec<&Received> {
    let mut payloads = BTreeMap::new();
    let is_first = |message: &&Received| {
        let event = message.json();
        let earlier = payloads.insert(text(&event["eventId"]).to_owned(), event["payload"].clone());
        earlier.inspect(|payload| assert_eq!(*payload, event["payload"], "two emits share an id")).is_none()
    };
    messages.iter().filter(is_first).collect()
}

pub fn from_now(seconds: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(seconds)
}

/// A time from the API, or from a view in either store.
#[track_caller]
pub fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap_or_else(|error| panic!("{value} is not a time: {error}"))
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

#[track_caller]
pub fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or_else(|| panic!("{value} is not a whole number"))
}

pub fn column(rows: &[Value], name: &str) -> Vec<Value> {
    rows.iter().map(|row| row[name].clone()).collect()
}

/// Panics unless `object` has each of these fields, with these values.
#[track_caller]
pub fn assert_has(object: &Value, fields: Value) {
    for (name, value) in fields.as_object().unwrap() {
        assert_eq!(object.get(name), Some(value), "{name} of {object}");
    }
}

#[track_caller]
pub fn assert_says(said: impl Display, parts: &[&str]) {
    let said = said.to_string();
    for part in parts {
        assert!(said.contains(part), "there is no {part:?} in:\n{said}");
    }
}

#[track_caller]
pub fn assert_hides(said: impl Display, secret: &str) {
    let said = said.to_string();
    assert!(!said.contains(secret), "there is {secret:?} in:\n{said}");
}

/// Panics unless the reply is an RFC 9457 problem with this status and code. Gives its detail.
#[track_caller]
pub fn assert_problem(reply: &Reply, status: u16, code: &str) -> String {
    assert_eq!(reply.status, status, "{reply:?}");
    let problem = reply.json();
    assert_has(&problem, json!({"status": status, "code": code, "type": "about:blank"}));
    assert!(problem["title"].is_string(), "{problem}");
    text(&problem["detail"]).into()
}

/// Starts a host that must refuse to run, and gives what it said.
#[track_caller]
pub fn refusal(config: &Config) -> String {
    let host = Host::spawn(config);
    assert_eq!(host.wait_exit().code(), Some(1));
    host.log()
}
