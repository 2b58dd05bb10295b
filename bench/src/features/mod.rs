//! Onceward alone, a feature at a time, each through the interface that its users call. Every run checks its result.

mod operations;
mod plugins;
mod rig;
mod risk;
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
    /// What poison, waiting items and a held key cost the other keys
    Trouble,
    /// Timers that fall due together
    Timers,
    /// A replay of many dead letters
    Replay,
    /// Many pipelines with nothing to do
    Idle,
}

/// What was measured, and the figure with its unit.
pub type Figures = Vec<(String, String)>;

impl Feature {
    pub fn run(self, postgres: &Postgres) -> Figures {
        match self {
            Self::Risk => risk::backlog(postgres),
            Self::Latency => risk::latency(postgres),
            Self::Reconcile => plugins::reconcile(postgres),
            Self::Wallet => plugins::wallet(postgres),
            Self::List => plugins::list(postgres),
            Self::Swap => operations::swap(postgres),
            Self::Trouble => trouble::neighbours(postgres),
            Self::Timers => trouble::timers(postgres),
            Self::Replay => operations::replay(postgres),
            Self::Idle => operations::idle(postgres),
        }
    }
}
