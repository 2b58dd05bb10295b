//! Onceward alone, a feature at a time, each through the interface that its users call. Every run checks its result.

mod archive;
mod formats;
mod interfaces;
mod keeping;
mod languages;
mod moving;
mod operations;
mod plugins;
mod rig;
mod risk;
mod shapes;
mod trouble;

use clap::ValueEnum;
use onceward_tests::Postgres;

#[derive(Clone, Copy, ValueEnum)]
pub enum Feature {
    /// risk-feature on a backlog, with and without a slow service
    Risk,
    /// risk-feature from produce to decision, at a steady rate
    Latency,
    /// reconcile on one host and on two, and with its table
    Reconcile,
    /// Transfers between two keys, each with two ledger rows
    Wallet,
    /// A list of a million entries
    List,
    /// A plugin swap under load
    Swap,
    /// The same plugin in Rust, Python and TypeScript
    Languages,
    /// What poison, waiting items and a held key cost the other keys
    Trouble,
    /// Import and export, of as many lines as `--events`
    Moving,
    /// Timers that fall due together
    Timers,
    /// A replay of many dead letters
    Replay,
    /// A backlog beside a shadow, and beside a canary
    Trials,
    /// Events of 100 KB
    LargeEvents,
    /// Every event for one key
    HotKey,
    /// The order backlog on 1 partition and on 200
    Partitions,
    /// The order backlog on one host and on two
    Hosts,
    /// The audit, an erasure, and pruning beside traffic, on a store of --events records
    Retention,
    /// The order backlog in each format
    Formats,
    /// The archive on an order backlog of `--events`, beside the pipeline
    Archive,
    /// Each CLI command and console page, on a large store
    Interfaces,
}

/// What was measured, and the figure with its unit.
pub type Figures = Vec<(String, String)>;

impl Feature {
    pub fn run(self, postgres: &Postgres, events: usize) -> Figures {
        match self {
            Self::Risk => risk::backlog(postgres),
            Self::Latency => risk::latency(postgres),
            Self::Reconcile => plugins::reconcile(postgres),
            Self::Wallet => plugins::wallet(postgres),
            Self::List => plugins::list(postgres),
            Self::Swap => operations::swap(postgres),
            Self::Languages => languages::compare(postgres, events),
            Self::Trouble => trouble::neighbours(postgres),
            Self::Moving => moving::in_and_out(postgres, events),
            Self::Timers => trouble::timers(postgres),
            Self::Replay => operations::replay(postgres),
            Self::Trials => operations::trials(postgres),
            Self::LargeEvents => shapes::large_events(postgres),
            Self::HotKey => shapes::hot_key(postgres),
            Self::Partitions => shapes::partitions(postgres),
            Self::Hosts => shapes::hosts(postgres),
            Self::Retention => keeping::retention(postgres, events),
            Self::Formats => formats::beside_the_envelope(postgres),
            Self::Archive => archive::archive(postgres, events),
            Self::Interfaces => interfaces::on_a_large_store(postgres),
        }
    }
}
