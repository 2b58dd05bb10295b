//! A service as the config gives it. Its URL and headers may hold secrets, so no message quotes them.

use std::{
    collections::BTreeMap,
    fmt,
    num::{NonZeroU16, NonZeroU32},
    path::PathBuf,
};

use onceward_engine::{Size, Span};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Deserializer, de::Error};
use url::Url;

use super::request::is_the_hosts;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceConfig {
    pub(super) url: ServiceUrl,
    /// From sending the request to the last byte of the reply. Time in the queue does not count.
    #[serde(default = "timeout", deserialize_with = "positive")]
    pub timeout: Span,
    /// How many calls may be out at once.
    #[serde(default = "pool")]
    pub pool: NonZeroU16,
    /// Consumption pauses while this many calls wait for the pool.
    #[serde(default = "queue")]
    pub queue: NonZeroU32,
    /// A call that has waited this long for the pool is not sent. With none, it waits its turn.
    pub max_wait: Option<Span>,
    /// Sent with every call.
    #[serde(default, deserialize_with = "headers")]
    pub(super) headers: HeaderMap,
    #[serde(default = "max_reply")]
    pub max_reply: Size,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    #[serde(default)]
    pub breaker: ServiceBreaker,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceBreaker {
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

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ServiceUrl(pub Url);

impl TryFrom<String> for ServiceUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let flaw = match Url::parse(&text) {
            Err(error) => error.to_string(),
            Ok(url) if !["http", "https"].contains(&url.scheme()) => "it must start with http:// or https://".into(),
            Ok(url) if url.fragment().is_some() => "it has a #, which must be written %23".into(),
            Ok(url) => return Ok(Self(url)),
        };
        Err(format!("the url is not valid: {flaw}; write one like \"https://name.internal/path\""))
    }
}

impl fmt::Debug for ServiceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

pub(crate) fn timeout() -> Span {
    Span::seconds(5)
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

pub(crate) fn positive<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Span, D::Error> {
    Some(Span::deserialize(deserializer)?)
        .filter(|span| span.0 > 0)
        .ok_or_else(|| Error::custom("it must be at least 1ms"))
}

fn percent<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
    let percent = Some(u8::deserialize(deserializer)?).filter(|percent| (1..=100).contains(percent));
    percent.ok_or_else(|| Error::custom("it must be from 1 to 100"))
}

pub(crate) fn headers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<HeaderMap, D::Error> {
    let header = |(name, value): (String, String)| {
        let name = HeaderName::try_from(name).map_err(|_| "a header's name may hold no spaces or colons".to_owned())?;
        if is_the_hosts(name.as_str()) {
            return Err(format!("the header {name} is set by Onceward; remove it"));
        }
        // A secret that is read from a file often ends in a line break.
        let mut value = HeaderValue::try_from(value.trim())
            .map_err(|_| format!("the value of the header {name} holds a line break or a control character"))?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    // serde's own message would quote a value of the wrong type.
    let given = BTreeMap::deserialize(deserializer)
        .map_err(|_| Error::custom("headers must be a table of strings, such as { Authorization = \"Bearer …\" }"))?;
    given.into_iter().map(header).collect::<Result<_, _>>().map_err(Error::custom)
}
