//! The harness of the tests and the benchmark: the real binary and real servers, each private to its test.
//!
//! Whatever goes wrong in here panics with the reason, so that a test reads as its scenario and nothing else.
//!
//! ```no_run
//! use onceward_tests::*;
//!
//! let (broker, store) = (Broker::start(), Store::postgres());
//! let (name, topic) = (unique("counts"), broker.topic("events", 4));
//! let probe = plugin("tests/plugins/probe", &[]);
//! let host = Host::start(&Config::new(&broker, &store).pipeline(&name, &[&topic], &probe, ""));
//!
//! let event = Event::new("Count", "k-1", json!({"n": 5}));
//! broker.produce(&topic, [&event, &event]);
//! host.kill();
//! host.restart();
//!
//! store.wait_consumed(&name, &broker, &topic);
//! assert_eq!(store.state(&name, "k-1").unwrap()["sum"], 5);
//! ```

mod alone;
mod binary;
mod broker;
mod browser;
mod bucket;
mod config;
mod duckdb;
mod host;
mod orders;
mod postgres;
mod process;
mod proxy;
mod record;
mod registry;
mod service;
mod sql;
mod store;
mod tls;
mod valkey;
mod wait;

pub use alone::alone;
pub use binary::{Ran, built, onceward, plugin, repository, run};
pub use broker::{Broker, unique};
pub use browser::{Browser, ENTER};
pub use bucket::Bucket;
pub use config::Config;
pub use duckdb::duckdb;
pub use host::{Host, Reply, TOKEN};
pub use orders::{OrderMix, Orders};
pub use postgres::{Postgres, PostgresOptions};
pub use process::{Workdir, free_port};
pub use proxy::{Action, Direction, Proxy};
pub use record::{Event, Received, Record};
pub use registry::Registry;
pub use serde_json::{Value, json};
pub use service::{Call, Service};
pub use sql::Connection;
pub use store::Store;
pub use tls::self_signed;
pub use valkey::Valkey;
pub use wait::{PATIENCE, wait_for, wait_until};
