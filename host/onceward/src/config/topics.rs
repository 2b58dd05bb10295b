//! `[topics.NAME]`: the registry of topics.

use std::{fmt, path::PathBuf};

use onceward_engine::Span;
use onceward_kafka::is_name;
use serde::Deserialize;

use super::{
    Config,
    archive::Archived,
    check::{Flaw, NAME_FIX, unknown_cluster},
    default_cluster,
};

const DAY: i64 = 24 * 3600 * 1000;

/// What is not set is left to the cluster.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TopicConfig {
    pub owner: Option<String>,
    #[serde(default = "default_cluster")]
    pub cluster: String,
    pub partitions: Option<i32>,
    pub replicas: Option<i32>,
    /// In Kafka.
    pub retention: Option<Keep>,
    /// In the archive.
    pub archive: Option<Archived>,
    /// A JSON Schema that its events must meet.
    pub schema: Option<PathBuf>,
    /// Whether `<topic>-dlq` is made with it.
    pub dlq: Option<bool>,
}

/// How long messages or records are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub enum Keep {
    For(Span),
    Forever,
}

impl TryFrom<String> for Keep {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let word = text.trim().to_lowercase();
        if word == "forever" {
            return Ok(Self::Forever);
        }
        // Counted from the start of a leap year, years are never shorter than in the calendar. Months would be.
        let span = word.parse::<jiff::Span>().ok().filter(|span| span.get_months() == 0);
        let millis =
            span.and_then(|span| span.to_duration(jiff::civil::date(2000, 1, 1)).ok()).map(|it| it.as_millis());
        millis.filter(|millis| *millis > 0).map(|millis| Self::For(Span(millis as i64))).ok_or_else(|| {
            format!("{text:?} is not a time to keep things for; write one like \"12h\", \"7d\", \"3y\" or \"forever\"")
        })
    }
}

impl serde::Serialize for Keep {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Keep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::For(Span(millis)) if millis % DAY == 0 => write!(f, "{}d", millis / DAY),
            Self::For(span) => span.fmt(f),
            Self::Forever => f.write_str("forever"),
        }
    }
}

pub(super) fn flaw(config: &Config, name: &str, topic: &TopicConfig) -> Option<Flaw> {
    if !is_name(name) {
        Some((&[], format!("{name:?} cannot name a topic"), NAME_FIX.into()))
    } else if topic.partitions.is_some_and(|partitions| !(1..=100_000).contains(&partitions)) {
        Some((&["partitions"], "partitions is out of range".into(), "make it from 1 to 100000".into()))
    } else if topic.replicas.is_some_and(|replicas| !(1..=100).contains(&replicas)) {
        Some((&["replicas"], "replicas is out of range".into(), "make it from 1 to 100".into()))
    } else if config.archive.is_none() && topic.archive.is_some_and(Archived::is_on) {
        Some((&["archive"], "there is no archive to keep it in".into(), "add a table [archive] with a `url`".into()))
    } else {
        unknown_cluster(config, &topic.cluster)
    }
}
