//! The consumers that are compared, and how each is started.

use std::process::Command;
use std::{env, fmt};

use clap::ValueEnum;
use onceward_tests::{Config, Host, Postgres, Store, Workdir, plugin};

use crate::native;
use crate::workload::Backlog;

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

    pub fn store(self, postgres: &Postgres) -> Store {
        if self.uses_postgres() { Store::on(postgres) } else { Store::sqlite() }
    }

    /// Starts consuming. When this returns, `store` has the views that the run is watched and checked through.
    pub fn start(self, pipeline: &str, backlog: &Backlog, store: &Store) -> Running {
        let Some(Batching { events, connections }) = self.batching() else {
            let component = plugin("plugins/trade-state", &[]);
            let config = Config::new(backlog.broker, store).pipeline(pipeline, &[&backlog.topic], &component, "");
            return Running::Onceward(Host::start(&config));
        };
        store.query(&native::SCHEMA.replace("$pipeline", pipeline));
        let mut command = Command::new(env::current_exe().expect("find the running executable"));
        command.args(["native", store.url(), backlog.broker.address(), &backlog.topic]);
        command.args([backlog.partitions.to_string(), events.to_string(), connections.to_string()]);
        let mut workdir = Workdir::new("native");
        workdir.spawn(&mut command);
        Running::Native(workdir)
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.batching() {
            None => write!(f, "Onceward, {}", if self.uses_postgres() { "PostgreSQL" } else { "SQLite" }),
            Some(Batching { events: 1, connections }) => {
                write!(f, "Native, a transaction per event, {connections} connections")
            }
            Some(Batching { events, connections }) => {
                write!(f, "Native, batches of {events}, {connections} connections")
            }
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

    pub fn assert_running(&mut self) {
        match self {
            Self::Onceward(host) => host.assert_running(),
            Self::Native(workdir) => workdir.assert_running(),
        }
    }
}
