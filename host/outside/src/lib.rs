//! What plugins reach beyond their keys: [`Services`] over HTTP, and the [`Facts`] in lists and lookups.
//! The host's own HTTP clients are here too: an [`Endpoint`] to post to, and the [`RegistryClient`].
//!
//! A service call returns at once, and its reply comes by the lane's mailbox. Everything else blocks, with a deadline:
//! call it from a thread of your own, never from an async task.

mod endpoint;
mod facts;
mod http;
mod lists;
mod lookup;
mod recent;
mod redis;
mod registry;
mod services;
mod tally;

pub use endpoint::{Endpoint, EndpointConfig};
pub use facts::{FactCounts, Facts, Tier};
pub use lists::Lists;
pub use lookup::LookupConfig;
pub use onceward_store::ListHead;
pub use registry::{RegistryClient, RegistryConfig};
pub use services::{CallResult, ServiceConfig, ServiceStatus, Services, ServicesWatch, is_unavailable};

pub use self::redis::Redis;
