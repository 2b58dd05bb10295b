//! One pipeline on fresh servers, and a way to time it.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use onceward_tests::{
    Broker, Config, Event, Host, PATIENCE, Postgres, Record, Store, json, plugin, repository, unique, wait_until,
};

use crate::backlog::FULL_BATCHES;
use crate::measure::POLL;
use crate::report::grouped;
use crate::steady::paced;

pub const PROBE: &str = "tests/plugins/probe";

pub struct Rig {
    pub hosts: Vec<Host>,
    pub name: String,
    pub topics: Vec<String>,
    pub broker: Broker,
    pub store: Store,
}

impl Rig {
    /// With a topic of each of these sizes, and no host yet.
    pub fn new(postgres: &Postgres, partitions: &[i32]) -> Self {
        postgres.execute("CHECKPOINT");
        let broker = Broker::start();
        let topics: Vec<_> = partitions.iter().map(|partitions| broker.topic("events", *partitions)).collect();
        topics.iter().for_each(|topic| broker.create_topic(&format!("{topic}-dlq"), 8));
        Self { hosts: Vec::new(), name: unique("bench"), topics, broker, store: Store::on(postgres) }
    }

    pub fn config(&self, folder: &str, more: &str) -> Config {
        let topics: Vec<_> = self.topics.iter().map(String::as_str).collect();
        // Unlike Kafka, the embedded broker keeps an empty fetch waiting for its full time even if a message comes.
        let config = Config::new(&self.broker, &self.store).kafka("fetch.wait.max.ms", "2");
        config.pipeline(&self.name, &topics, &plugin(folder, &[]), more)
    }

    /// Starts hosts that run the plugin in `folder`, and waits until each has partitions.
    pub fn start(mut self, hosts: usize, folder: &str, more: &str) -> Self {
        if hosts == 1 {
            self.broker = self.broker.eager();
        }
        let config = self.config(folder, more);
        self.hosts = (0..hosts).map(|_| Host::spawn(&config)).collect();
        self.hosts.iter().for_each(Host::wait_ready);
        self.wait_state("running");
        self
    }

    /// Makes the tables that the plugin's README defines.
    pub fn with_tables(self, folder: &str) -> Self {
        let readme =
            fs::read_to_string(repository().join(Path::new(folder).join("README.md"))).expect("read the README");
        self.store
            .query(readme.split("```").find_map(|block| block.strip_prefix("sql\n")).expect("the README has SQL"));
        self
    }

    /// Else its vacuum and its dirty pages would be the next rig's to pay for.
    pub fn discard(self, postgres: &Postgres) {
        drop(self.hosts);
        postgres.drop_database(self.store.url());
    }

    pub fn route(&self, rest: &str) -> String {
        format!("/v1/pipelines/{}/{rest}", self.name)
    }

    /// Puts a backlog in each topic while the pipeline is paused, and gives the events a second at which it is
    /// then consumed, from the resume to the last commit.
    pub fn drain<const N: usize>(&self, backlogs: [&mut dyn Iterator<Item = impl Into<Record>>; N]) -> f64 {
        let before = self.position();
        self.pause_and_send(backlogs);
        let goal: i64 = self.topics.iter().flat_map(|topic| self.broker.watermarks(topic)).map(|(_, end)| end).sum();
        let took = self.time_resume(&format!("SELECT sum(next_offset) >= {goal} AS done FROM onceward_progress"));
        (goal - before) as f64 / took.as_secs_f64()
    }

    pub fn pause_and_send<const N: usize>(&self, backlogs: [&mut dyn Iterator<Item = impl Into<Record>>; N]) {
        self.hosts[0].post(&self.route("pause"), json!({})).ok();
        self.wait_state("paused");
        for (topic, events) in self.topics.iter().zip(backlogs) {
            self.broker.produce_with(FULL_BATCHES, topic, events);
        }
    }

    /// Resumes on every host at once, and gives the time until the query's column `done` holds.
    pub fn time_resume(&self, query: &str) -> Duration {
        self.time(query, || self.hosts.iter().for_each(|host| _ = host.post(&self.route("resume"), json!({})).ok()))
    }

    pub fn time(&self, query: &str, begin: impl FnOnce()) -> Duration {
        let (mut connection, began) = (self.store.connect(), Instant::now());
        begin();
        loop {
            let asked = Instant::now();
            if connection.query(query).expect("ask the store")[0]["done"] == 1 {
                return began.elapsed();
            }
            assert!(began.elapsed() < PATIENCE, "this never held: {query}");
            // A costly query is asked seldom enough to take a tenth of a core at most.
            sleep(POLL.max(10 * asked.elapsed()));
        }
    }

    pub fn expect(&self, rows: usize, from: &str) {
        assert_eq!(self.store.count(from), rows, "rows in {from}");
    }

    fn position(&self) -> i64 {
        self.topics.iter().map(|topic| self.store.position(&self.name, topic)).sum()
    }

    fn wait_state(&self, state: &str) {
        wait_until(state, PATIENCE, || self.hosts.iter().all(|host| host.status(&self.name)["state"] == state));
    }
}

/// The events, no faster than this many a second.
pub fn steadily(rate: u32, events: impl Iterator<Item = Event>) -> impl Iterator<Item = Event> {
    paced(rate, events).map(|event| event.at(jiff::Timestamp::now()))
}

pub fn per_second(rate: f64, unit: &str) -> String {
    format!("{} {unit}/s", grouped(rate))
}

/// A rate, and its share of another.
pub fn beside(rate: f64, other: f64) -> String {
    format!("{} ({:.0}%)", per_second(rate, "events"), 100.0 * rate / other)
}

pub fn mib(bytes: u64) -> String {
    format!("{} MiB", bytes >> 20)
}

pub fn millis(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}
