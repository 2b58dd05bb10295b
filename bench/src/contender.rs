//! The consumers that are compared, and how each is started.

use std::process::Command;
use std::time::Duration;
use std::{env, fmt};

use clap::ValueEnum;
use jiff::Timestamp;
use onceward_tests::{Config, Host, Postgres, Store, Workdir, plugin, unique};

use crate::backlog::Backlog;
use crate::native;
use crate::report::grouped;

/// The name under which every contender's views show its rows.
pub const PIPELINE: &str = "orders";
pub const TRADE_STATE: &str = "plugins/trade-state";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Contender {
    Onceward,
    OncewardSqlite,
    PerEvent,
    #[value(name = "batch-500")]
    Batch500,
    #[value(name = "batch-20000")]
    Batch20000,
}

/// How a native consumer uses the database.
#[derive(Clone, Copy)]
pub struct Batching {
    events: usize,
    connections: usize,
}

impl Contender {
    /// `None` for Onceward, which runs with its defaults.
    pub fn batching(self) -> Option<Batching> {
        match self {
            Self::Onceward | Self::OncewardSqlite => None,
            Self::PerEvent => Some(Batching { events: 1, connections: 8 }),
            Self::Batch500 => Some(Batching { events: 500, connections: 2 }),
            Self::Batch20000 => Some(Batching { events: 20_000, connections: 2 }),
        }
    }

    pub fn uses_postgres(self) -> bool {
        self != Self::OncewardSqlite
    }

    /// A store with nothing consumed.
    pub fn store(self, postgres: &Postgres) -> Store {
        let store = if self.uses_postgres() { Store::on(postgres) } else { Store::sqlite() };
        if self.batching().is_some() {
            store.query(&native::SCHEMA.replace("$pipeline", PIPELINE));
        }
        store
    }

    /// Starts consuming. When this returns, the store has the views that the run is watched and checked through.
    pub fn start(self, Job { backlog, store, url, changes }: Job) -> Running {
        let is_prompt = backlog.kind.steady_rate().is_some();
        let Some(Batching { events, connections }) = self.batching() else {
            // In a group of its own, a run need not wait for the last one's member to time out.
            let mut more = format!("group = '{}'", unique("group"));
            more.extend(changes.map(|topic| format!("\nemit = ['{topic}']\nsettings.changes_topic = '{topic}'")));
            let mut config = Config::new(backlog.broker, store).store_url(url);
            if is_prompt {
                config = config.kafka("fetch.wait.max.ms", native::SHORT_FETCH_WAIT);
            }
            let config = config.pipeline(PIPELINE, &[&backlog.topic], &plugin(TRADE_STATE, &[]), &more);
            return Running::Onceward(Host::start(&config));
        };
        let mut command = Command::new(env::current_exe().expect("find the running executable"));
        command.args(["native", url, backlog.broker.address(), &backlog.topic]);
        command.args([backlog.partitions.to_string(), events.to_string(), connections.to_string()]);
        command.args(changes.map(|topic| format!("--changes={topic}"))).args(is_prompt.then_some("--prompt"));
        let mut workdir = Workdir::new("native");
        workdir.spawn(&mut command);
        Running::Native(workdir)
    }
}

/// What a contender is to do.
pub struct Job<'a> {
    pub backlog: &'a Backlog<'a>,
    pub store: &'a Store,
    /// Its way to the store.
    pub url: &'a str,
    /// The topic for an emit of each change.
    pub changes: Option<&'a str>,
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.batching() {
            None => write!(f, "Onceward{}", if self.uses_postgres() { "" } else { " on SQLite" }),
            Some(Batching { events: 1, .. }) => write!(f, "native, per event"),
            Some(Batching { events, .. }) => write!(f, "native, batches of {}", grouped(events as f64)),
        }
    }
}

/// A contender's process, which ends on drop.
pub enum Running {
    Onceward(Host),
    Native(Workdir),
}

impl Running {
    pub fn pid(&self) -> u32 {
        match self {
            Self::Onceward(host) => host.pid(),
            Self::Native(workdir) => workdir.pid(),
        }
    }

    pub fn peak_rss(&self) -> u64 {
        match self {
            Self::Onceward(host) => host.peak_rss(),
            Self::Native(workdir) => workdir.peak_rss(),
        }
    }

    /// How long it waited for its consumer group, by its log. The native consumers join none.
    pub fn joining(&self) -> Duration {
        let Self::Onceward(host) = self else { return Duration::ZERO };
        let log = host.log();
        let [ready, assigned] = ["the admin API is at", "assigned"].map(|words| {
            let time = log.lines().find(|line| line.contains(words)).and_then(|line| line.split(' ').next());
            time.and_then(|time| time.parse::<Timestamp>().ok()).unwrap_or_else(|| panic!("no {words:?} in:\n{log}"))
        });
        assigned.duration_since(ready).try_into().unwrap_or_default()
    }

    pub fn assert_running(&mut self) {
        match self {
            Self::Onceward(host) => host.assert_running(),
            Self::Native(workdir) => workdir.assert_running(),
        }
    }
}
