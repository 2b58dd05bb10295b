//! `[alerts]`, and a pipeline's `alerts`.

use onceward_engine::Span;
use onceward_outside::EndpointConfig;
use serde::Deserialize;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AlertsConfig {
    pub webhook: EndpointConfig,
    #[serde(default = "check_every")]
    pub check_every: Span,
    /// An alert is resolved once no host has seen its condition for this long.
    #[serde(default = "resolve_after")]
    pub resolve_after: Span,
}

fn check_every() -> Span {
    Span::seconds(5)
}

fn resolve_after() -> Span {
    Span::seconds(30)
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    /// Summed over the partitions.
    pub lag: u64,
    pub lag_for: Span,
    pub oldest_unfinished: Span,
    /// How long a fault that may pass by itself is borne.
    pub stalled_for: Span,
    /// How long dead letters of one code gather before their ticket goes out.
    pub dead_letters_for: Span,
    pub mute: Vec<Alert>,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            lag: 10_000,
            lag_for: Span::minutes(5),
            oldest_unfinished: Span::minutes(5),
            stalled_for: Span::minutes(2),
            dead_letters_for: Span::minutes(1),
            mute: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, strum::IntoStaticStr, strum::EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Alert {
    Lag,
    OldestUnfinished,
    BreakerOpen,
    PartitionStopped,
    AutoRollback,
    Stalled,
    DeadLetters,
    /// Any other of the status's alarms.
    Alarm,
}
