//! Moves a pipeline's partitions to where an operator says.

use std::str::FromStr;

use onceward_engine::{Partition, Time};
use onceward_runtime::Log;
use onceward_store::Actor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Pipeline;
use crate::problem::{Problem, Result};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Seek {
    pub to: Target,
    /// With none, every topic of the pipeline.
    pub topic: Option<String>,
    /// With none, every partition.
    pub partition: Option<i32>,
    /// Only say what would move.
    #[serde(default)]
    pub dry_run: bool,
}

/// An offset, or `start`, `end` or an RFC 3339 time.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "an offset, \"start\", \"end\" or an RFC 3339 time")]
pub enum Target {
    Offset(i64),
    Word(String),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Moved {
    pub topic: String,
    pub partition: i32,
    pub from: Option<i64>,
    pub to: i64,
}

impl FromStr for Target {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(text.parse().map_or_else(|_| Self::Word(text.into()), Self::Offset))
    }
}

enum Place {
    Offset(i64),
    Start,
    End,
    Since(Time),
}

impl Target {
    fn place(&self) -> Result<Place> {
        match self {
            Self::Offset(offset) => Ok(Place::Offset(*offset)),
            Self::Word(word) => match &*word.to_lowercase() {
                "start" | "earliest" => Ok(Place::Start),
                "end" | "latest" => Ok(Place::End),
                time => time.parse().map(|time: jiff::Timestamp| Place::Since(time.as_millisecond())).map_err(|_| {
                    Problem::invalid("bad-seek", format!("cannot seek to {word:?}"))
                        .fix("give an offset, start, end, or a time with its zone such as 2027-01-02T09:00:00Z")
                }),
            },
        }
    }
}

impl Pipeline {
    pub fn seek(&self, seek: &Seek, actor: &Actor) -> Result<Vec<Moved>> {
        let place = seek.to.place()?;
        let is_chosen = |partition: &Partition| {
            seek.topic.as_deref().is_none_or(|topic| topic == &*partition.topic)
                && seek.partition.is_none_or(|number| number == partition.number)
        };
        let logs = self.inspect(is_chosen, if let Place::Since(time) = place { Some(time) } else { None })?;
        if logs.is_empty() {
            return Err(Problem::not_found("unknown-partition", "the pipeline has no such topic or partition")
                .fix(format!("`onceward status {}` lists them", self.name)));
        } else if matches!(place, Place::Offset(_)) && logs.len() > 1 {
            return Err(Problem::invalid("bad-seek", "an offset belongs to one partition")
                .fix("name one with --partition, and with --topic if the pipeline has several"));
        }
        // A broker with no index of times says that nothing is that late, whatever the time.
        let finds_nothing = |logs: &[(Partition, Log)]| logs.iter().all(|(_, log)| log.since == Some(log.high));
        if finds_nothing(&logs)
            && logs.iter().any(|(_, log)| log.low < log.high)
            && finds_nothing(&self.inspect(is_chosen, Some(0))?)
        {
            return Err(Problem::invalid(
                "bad-seek",
                "the broker finds no event by its time, as the embedded one cannot",
            )
            .fix("give an offset, start or end"));
        }
        let targets = logs.into_iter().map(|(partition, log)| match place {
            Place::Start => Ok((partition, log.low)),
            Place::End => Ok((partition, log.high)),
            Place::Since(_) => Ok((partition, log.since.unwrap_or(log.high))),
            Place::Offset(offset) if (log.low..=log.high).contains(&offset) => Ok((partition, offset)),
            Place::Offset(offset) => Err(Problem::invalid("bad-seek", format!("{partition} has no offset {offset}"))
                .fix(format!("choose one from {} to {}", log.low, log.high))),
        });
        let targets = targets.collect::<Result<Vec<_>>>()?;

        let were = if seek.dry_run {
            let stored = self.store.partitions()?;
            targets
                .iter()
                .map(|(partition, _)| stored.iter().find(|stored| stored.partition == *partition)?.next_offset)
                .collect()
        } else {
            let were = self.store.seek(&targets, actor)?;
            self.follow(None)?;
            were
        };
        let moves = targets.into_iter().zip(were);
        Ok(moves
            .map(|((partition, to), from)| Moved {
                topic: partition.topic.to_string(),
                partition: partition.number,
                from,
                to,
            })
            .collect())
    }

    /// The whole pipeline's lag, found without being in its group.
    pub(super) fn measure_lag(&self) -> Result<i64> {
        let (stored, logs) = (self.store.partitions()?, self.inspect(|_| true, None)?);
        let lags = logs.iter().map(|(partition, log)| {
            log.lag(stored.iter().find(|stored| stored.partition == *partition).and_then(|stored| stored.next_offset))
        });
        Ok(lags.sum())
    }

    fn inspect(&self, is_chosen: impl Fn(&Partition) -> bool, since: Option<Time>) -> Result<Vec<(Partition, Log)>> {
        let mut inspector = self.inspector.lock();
        let inspector = match &mut *inspector {
            Some(inspector) => inspector,
            none => none.insert(self.cluster.inspector(self.config.group(&self.name)).map_err(Problem::broker)?),
        };
        let mut partitions = inspector.partitions(&self.config.topics).map_err(Problem::broker)?;
        partitions.retain(is_chosen);
        let logs = inspector.inspect(&partitions, since).map_err(Problem::broker)?;
        Ok(partitions.into_iter().zip(logs).collect())
    }
}
