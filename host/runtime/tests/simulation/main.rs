//! The very lane and relay that run in production, in a simulated world with a virtual clock and no threads.
//!
//! A quick share of the seeds runs by default. `ONCEWARD_SEED=n` runs one seed, `ONCEWARD_SEEDS=count` that many, and
//! `ONCEWARD_SOAK_SECONDS=s` fresh ones for that long.

mod check;
mod crashes;
mod faults;
mod plugin;
mod pruning;
mod scenarios;
mod seeds;
mod workload;
mod world;
