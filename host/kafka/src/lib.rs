//! Kafka for Onceward: a pipeline's feed, its publisher, and a broker inside the process for demos and tests.
//!
//! Everything starts from a [`Cluster`]. Errors are sentences for an operator, and never hold a secret.

mod admin;
mod clerk;
mod client;
mod cluster;
mod embedded;
mod examine;
mod feed;
mod fetcher;
mod inspector;
mod member;
#[allow(unsafe_code)]
mod native;
mod producer;
mod properties;
mod publisher;
mod queue;
mod strangers;
mod threads;
mod trouble;
mod turns;

pub use admin::{ALTER_DEADLINE, Admin, Alteration, Shape};
pub use cluster::{Cluster, is_name};
pub use embedded::EmbeddedBroker;
pub use examine::{Examined, Examiner, Obstacle};
pub use feed::{KafkaFeed, Subscription};
pub use inspector::Inspector;
pub use properties::BadProperty;
pub use publisher::{KafkaPublisher, Transactional};
