//! The harness of the tests and the benchmark: the real binary and real servers, each private to its test.
//!
//! Whatever goes wrong in here panics with the reason, so that a test reads as its scenario and nothing else.

mod postgres;
mod process;
mod sql;
mod tls;
mod wait;

pub use postgres::{Postgres, PostgresOptions};
pub use process::{Workdir, free_port};
pub use wait::{wait_for, wait_until};
