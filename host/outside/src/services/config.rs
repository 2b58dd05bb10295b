//! A service as the config gives it. Its URL and headers may hold secrets, so no message quotes them.

use std::{
    num::{NonZeroU16, NonZeroU32},
    path::PathBuf,
};

use onceward_engine::{Size, Span};
use reqwest::header::HeaderMap;
use serde::{Deserialize, Deserializer, de::Error};

use crate::http::{HttpUrl, headers, positive, timeout};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceConfig {
    pub(super) url: HttpUrl,
    /// From sending the request to the last byte of the reply. Time in the queue does not count.
    #[serde(default = "timeout", deserialize_with = "positive")]
    pub timeout: Span,
    /// How many calls may be out at once.
    #[serde(default = "pool")]
    pub(super) pool: NonZeroU16,
    /// Consumption pauses while this many calls wait for the pool.
    #[serde(default = "queue")]
    pub(super) queue: NonZeroU32,
    /// A call that has waited this long for the pool is not sent. With none, it waits its turn.
    pub(super) max_wait: Option<Span>,
    /// Sent with every call.
    #[serde(default, deserialize_with = "headers")]
    pub(super) headers: HeaderMap,
    #[serde(default = "max_reply")]
    pub(super) max_reply: Size,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    #[serde(default)]
    pub(super) breaker: ServiceBreaker,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ServiceBreaker {
    /// How many calls it looks back over. It judges once it has seen a fifth of them.
    pub window: NonZeroU16,
    /// The share of those calls that must have failed.
    #[serde(deserialize_with = "percent")]
    pub percent: u8,
    /// How long it stays open before one call is let through.
    pub open_for: Span,
}

impl Default for ServiceBreaker {
    fn default() -> Self {
        Self { window: const { NonZeroU16::new(100).unwrap() }, percent: 50, open_for: Span::seconds(10) }
    }
}

fn pool() -> NonZeroU16 {
    const { NonZeroU16::new(64).unwrap() }
}

fn queue() -> NonZeroU32 {
    const { NonZeroU32::new(500).unwrap() }
}

fn max_reply() -> Size {
    Size::mib(1)
}

fn percent<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
    let percent = Some(u8::deserialize(deserializer)?).filter(|percent| (1..=100).contains(percent));
    percent.ok_or_else(|| Error::custom("it must be from 1 to 100"))
}
