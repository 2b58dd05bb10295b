//! `onceward.toml`: what it may say, and the defaults for what it does not.

mod access;
mod admin;
mod alerts;
mod archive;
mod check;
mod document;
mod format;
mod local;
mod retention;
mod source;
#[cfg(test)]
mod tests;
mod topics;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

pub use access::{AccessRules, access_changes};
pub use admin::{AdminConfig, ApprovalConfig, TlsConfig};
pub use alerts::{Alert, AlertsConfig, Thresholds};
use archive::ArchiveConfig;
pub use local::Local;
use onceward_engine::{
    BreakerPolicy, Capability, Delay, DlqForm, Filter, Limits, Place, Policy, RatePolicy, RetryPolicy, Span, Time,
};
use onceward_kafka::Cluster;
use onceward_outside::{EndpointConfig, LookupConfig, ServiceConfig};
use onceward_runtime::StandbyPolicy;
pub use retention::Finished;
use serde::Deserialize;
pub use source::{Source, digest};
pub use topics::{Keep, TopicConfig};

use crate::{
    problem::{Problem, Result},
    text,
};

pub const DEFAULT_FILE: &str = "onceward.toml";

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Makes this host a static member of its groups, so that a restart causes no rebalance.
    pub instance_id: Option<String>,
    #[serde(default)]
    pub store: StoreConfig,
    #[serde(default)]
    pub admin: AdminConfig,
    pub redis: Option<RedisConfig>,
    pub alerts: Option<AlertsConfig>,
    /// The collector that spans go to.
    pub traces: Option<EndpointConfig>,
    #[serde(default)]
    pub kafka: BTreeMap<String, Properties>,
    #[serde(default)]
    pub pipelines: BTreeMap<String, PipelineConfig>,
    #[serde(default)]
    pub topics: BTreeMap<String, TopicConfig>,
    pub archive: Option<ArchiveConfig>,
    #[serde(default)]
    pub access: AccessRules,
    #[serde(skip)]
    pub source: Source,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `url`")]
pub struct StoreConfig {
    pub url: String,
}

impl Default for StoreConfig {
    fn default() -> Self {
        Self { url: "sqlite://onceward.db".into() }
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RedisConfig {
    pub url: String,
}

/// librdkafka's properties. TOML reads an unquoted `a.b` as a table, so tables are flattened again.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(from = "toml::Table")]
pub struct Properties(pub BTreeMap<String, String>);

impl From<toml::Table> for Properties {
    fn from(table: toml::Table) -> Self {
        fn text(value: toml::Value) -> String {
            match value {
                toml::Value::String(text) => text,
                toml::Value::Array(values) => values.into_iter().map(text).collect::<Vec<_>>().join(","),
                value => value.to_string(),
            }
        }
        let properties = table.into_iter().flat_map(|(name, value)| match value {
            toml::Value::Table(inner) => {
                Self::from(inner).0.into_iter().map(|(rest, value)| (format!("{name}.{rest}"), value)).collect()
            }
            value => vec![(name, text(value))],
        });
        Self(properties.collect())
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PipelineConfig {
    pub topics: Vec<String>,
    pub plugin: PathBuf,
    #[serde(default = "default_cluster")]
    pub cluster: String,
    pub group: Option<String>,
    pub store: Option<StoreConfig>,
    #[serde(default)]
    pub start: Start,
    /// A new pipeline waits outside its group, for an import, until it is resumed.
    #[serde(default)]
    pub start_paused: bool,
    /// It keeps state, in a group of its own, and makes no emits, rows or calls.
    #[serde(default)]
    pub dry_run: bool,
    /// The pipeline that a dry run never gets ahead of.
    pub follows: Option<String>,
    /// Only `dev` sets it.
    #[serde(skip)]
    pub calls_as: Option<String>,
    #[serde(default)]
    pub settings: toml::Table,
    /// How long the previous version stands by after a deploy.
    #[serde(default = "default_watch")]
    pub watch: Span,

    #[serde(default, deserialize_with = "format::name_or_table")]
    pub format: format::FormatConfig,
    pub key: Option<Place>,
    #[serde(default)]
    pub idempotency_key: Vec<Place>,
    #[serde(default)]
    pub filter: Vec<Filter>,
    pub delay: Option<Delay>,

    #[serde(default)]
    pub emit: Vec<String>,
    #[serde(default)]
    pub emit_mode: EmitMode,
    #[serde(default)]
    pub lists: Vec<String>,
    #[serde(default)]
    pub tables: Vec<String>,
    #[serde(default)]
    pub services: BTreeMap<String, ServiceConfig>,
    #[serde(default)]
    pub lookups: BTreeMap<String, LookupConfig>,

    #[serde(default)]
    pub retry: RetryPolicy,
    #[serde(default)]
    pub breaker: BreakerPolicy,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub dlq: DlqForm,
    /// How long records are kept. With none, for good.
    #[serde(default, deserialize_with = "retention::span")]
    pub retention: Option<Span>,
    /// How long a finished key keeps its state.
    #[serde(default, deserialize_with = "retention::span")]
    pub state_lifetime: Option<Span>,
    pub finished: Option<Finished>,
    pub rate: Option<RatePolicy>,
    pub standby: Option<StandbyPolicy>,
    #[serde(default)]
    pub alerts: Thresholds,

    /// Where it stands in the file, such as `onceward.toml:12`.
    #[serde(skip)]
    pub at: String,
    #[serde(skip)]
    pub schemas: format::PipelineSchemas,
}

fn default_cluster() -> String {
    "default".into()
}

fn default_watch() -> Span {
    Span::minutes(10)
}

/// Where to begin when neither the store nor the group has an offset.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Start {
    #[default]
    Earliest,
    /// The moment when the pipeline first ran, so that a partition added later is still read whole.
    Latest,
    At(Time),
}

impl TryFrom<String> for Start {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match &*text.trim().to_lowercase() {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            time => time.parse().map(|time: jiff::Timestamp| Self::At(time.as_millisecond())).map_err(|_| {
                format!("{text:?} is not a place to start; write \"earliest\", \"latest\" or a time like \"2027-01-02T09:00:00Z\"")
            }),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EmitMode {
    /// A repeat has the same event id.
    #[default]
    AtLeastOnce,
    Transactional,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let text = text::read(path).map_err(|problem| match problem.fix {
            None => problem.fix("name the config with --config FILE"),
            Some(_) => problem,
        })?;
        let mut config = Self::parse(&text, path, &|name| std::env::var(name).ok())?;
        config.source.file = Some(path.into());
        Ok(config)
    }

    /// Relative paths in the text start from the folder of `path`.
    pub fn parse(text: &str, path: &Path, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        Self::of(&document::Document::parse(&text::plain_lines(text), path, environment, |_| {})?, text)
    }

    fn of(document: &document::Document, text: &str) -> Result<Self> {
        let mut config: Self = document.deserialize()?;
        for (name, pipeline) in config.pipelines.iter_mut().filter(|(_, pipeline)| pipeline.dry_run) {
            // Whatever table it was copied from, it must take no partitions from the real consumer.
            (pipeline.group, pipeline.dlq) = (Some(format!("{}.dry-run", pipeline.group(name))), DlqForm::Off);
        }
        check::check(&config, document)?;
        config.source = Source { file: None, digest: digest(text), table: document.deserialize()? };

        let folder = document.folder();
        config.store.anchor(folder);
        config.admin.anchor(folder);
        config.archive.iter_mut().for_each(|archive| archive.anchor(folder));
        let anchor = |file: &mut Option<PathBuf>| *file = file.as_ref().map(|file| folder.join(file));
        let endpoints = config.alerts.iter_mut().map(|alerts| &mut alerts.webhook).chain(&mut config.traces);
        endpoints.for_each(|endpoint| anchor(&mut endpoint.ca_file));
        config.topics.values_mut().for_each(|topic| anchor(&mut topic.schema));
        for (name, pipeline) in &mut config.pipelines {
            pipeline.at = document.locate(&["pipelines", name]);
            pipeline.plugin = folder.join(&pipeline.plugin);
            pipeline.services.values_mut().for_each(|service| anchor(&mut service.ca_file));
            pipeline.store.iter_mut().for_each(|store| store.anchor(folder));
        }
        format::load(&mut config, document)?;
        Ok(config)
    }

    pub fn cluster(&self, name: &str) -> Result<Cluster> {
        Cluster::new(self.kafka[name].0.clone()).map_err(|bad| Problem::invalid("bad-config", bad))
    }

    pub fn store_url(&self, pipeline: &str) -> &str {
        &self.pipelines[pipeline].store.as_ref().unwrap_or(&self.store).url
    }
}

impl StoreConfig {
    fn anchor(&mut self, folder: &Path) {
        if let Some(path) = self.url.strip_prefix("sqlite:").map(|path| path.trim_prefix("//")) {
            self.url = format!("sqlite://{}", folder.join(path).display());
        }
    }
}

impl PipelineConfig {
    pub fn group<'a>(&'a self, name: &'a str) -> &'a str {
        self.group.as_deref().unwrap_or(name)
    }

    /// The topics that its emits reach. A dry run's reach none.
    pub fn emits_to(&self) -> &[String] {
        if self.dry_run { &[] } else { &self.emit }
    }

    /// The lists that it is granted, and those that it filters by.
    pub fn lists_used(&self) -> impl Iterator<Item = &String> {
        self.lists.iter().chain(self.filter.iter().map(|filter| &filter.list))
    }

    /// The settings as the plugin gets them.
    pub fn settings_json(&self) -> String {
        serde_json::to_string(&self.settings).expect("TOML's keys are strings")
    }

    pub fn policy(&self, name: &str) -> Policy {
        let grants = [
            (Capability::Emit, self.emit.clone()),
            (Capability::List, self.lists.clone()),
            (Capability::Table, self.tables.clone()),
            (Capability::Service, self.services.keys().cloned().collect()),
            (Capability::Lookup, self.lookups.keys().cloned().collect()),
        ];
        Policy {
            pipeline: name.into(),
            calls_as: self.calls_as.clone(),
            configured_at: self.at.clone(),
            format: self.format.resolve(),
            schemas: self.schemas.shared(),
            key: self.key.clone(),
            idempotency_key: self.idempotency_key.clone(),
            delay: self.delay.clone(),
            filters: self.filter.clone(),
            retry: self.retry.clone(),
            breaker: self.breaker.clone(),
            limits: self.limits.clone(),
            grants: grants
                .into_iter()
                .flat_map(|(kind, names)| names.into_iter().map(move |name| (kind, name)))
                .collect(),
            grants_all: false,
            dlq: self.dlq,
            is_traced: false,
        }
    }
}
