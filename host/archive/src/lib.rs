//! Keeps a topic's messages in Parquet files, each message in exactly one.
//!
//! A partition is archived in batches, of one file for each day. A batch takes three steps:
//!
//! 1. Its end is written to the store, as the partition's plan. Of several hosts that try, one succeeds.
//! 2. Its files are put in place, whole or not at all.
//! 3. The partition's position moves to that end.
//!
//! A file's name and rows follow from the plan alone. So whoever finds a plan unfinished carries it out again, and
//! a host that was frozen, and writes late, replaces a file with its like. Readers need no index.
//!
//! Every call blocks, and every error is worded for an operator.

mod archiver;
mod batch;
mod config;
mod name;
mod place;
mod position;
mod read;
mod sheet;

pub use archiver::{Archiver, Report, Settings, TopicReport};
pub use config::{Credentials, PlaceConfig};
pub use place::{Place, Swept};
pub use position::resume;
pub use read::{Row, Selection};
