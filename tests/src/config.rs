//! A host's `onceward.toml` and environment.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use crate::{Broker, Proxy, Store};

/// Hosts that are started from one config form one group, each on an admin port of its own.
#[derive(Clone, Debug)]
pub struct Config {
    store: String,
    kafka: BTreeMap<String, String>,
    tables: String,
    pub(crate) env: BTreeMap<String, String>,
}

impl Config {
    /// Defaults in all but the addresses, and no pipeline yet.
    pub fn new(broker: &Broker, store: &Store) -> Self {
        let config =
            Self { store: store.url().into(), kafka: BTreeMap::new(), tables: String::new(), env: BTreeMap::new() };
        config.kafka("bootstrap.servers", broker.address())
    }

    /// Adds a pipeline. `more` is the rest of its table, such as `settings = { lenient = true }`.
    pub fn pipeline(self, name: &str, topics: &[&str], plugin: &Path, more: &str) -> Self {
        // JSON's strings and arrays are TOML's too.
        let (name, topics, plugin) = (json!(name), json!(topics), json!(plugin));
        self.toml(&format!("[pipelines.{name}]\ntopics = {topics}\nplugin = {plugin}\n{more}"))
    }

    /// Appends any text to the file.
    pub fn toml(mut self, text: &str) -> Self {
        self.tables += &format!("\n{text}\n");
        self
    }

    /// Sets a librdkafka property of the default cluster.
    pub fn kafka(mut self, name: &str, value: &str) -> Self {
        self.kafka.insert(name.into(), value.into());
        self
    }

    pub fn store_url(self, url: &str) -> Self {
        Self { store: url.into(), ..self }
    }

    /// Has the host reach PostgreSQL through `proxy`.
    pub fn store_via(self, proxy: &Proxy) -> Self {
        let url = proxy.reroute(&self.store);
        self.store_url(&url)
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// The file, for a host whose admin API listens on `port`.
    pub fn render(&self, port: u16) -> String {
        let kafka: String =
            self.kafka.iter().map(|(name, value)| format!("{} = {}\n", json!(name), json!(value))).collect();
        let (store, tables) = (json!(self.store), &self.tables);
        format!("[store]\nurl = {store}\n\n[admin]\nlisten = \"127.0.0.1:{port}\"\n\n[kafka.default]\n{kafka}{tables}")
    }
}
