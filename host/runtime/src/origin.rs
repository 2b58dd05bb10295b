//! Decides whether a stored offset still means what it meant. Where it may not, the partition stops: a jump to
//! either end of the log would skip or repeat events in silence.

use std::{collections::BTreeMap, ops::Range};

use onceward_engine::Partition;

use crate::{Claim, End, Interruption, Log, Origin, Stop};

/// What an Onceward host's offset metadata starts with.
pub const SIGNATURE: &str = "onceward:";

const OTHER_CLUSTER: &str = "other-cluster";
const RECREATED: &str = "topic-recreated";

#[derive(Debug, PartialEq)]
pub struct Start {
    pub offset: i64,
    /// Offsets that this store had committed before it was restored from a backup.
    pub repeats: Option<Range<i64>>,
}

/// `signature` is the metadata that this pipeline, in this store, commits its Kafka offsets with.
pub fn judge(claim: &Claim, log: &Log, signature: &str) -> Result<Start, Stop> {
    // A stop outlives its evidence, since a re-created topic may grow past the old offset. Only the wrong cluster,
    // which is a slip in the config, is undone by going back.
    if let Some(stop) = claim.stopped.as_ref().filter(|stop| stop.code != OTHER_CLUSTER) {
        return Err(stop.clone());
    }
    if let Some(origin) = &claim.origin {
        if let Some((was, is)) = differ(&origin.cluster, &log.origin.cluster) {
            return Err(stop(OTHER_CLUSTER, format!("its offset belongs to the cluster {was}, and this is {is}")));
        } else if let Some((was, is)) = differ(&origin.topic, &log.origin.topic) {
            return Err(stop(
                RECREATED,
                format!("the topic was deleted and made again: its id was {was}, and is {is}"),
            ));
        }
    }

    let was_sought = claim.next_offset.is_some() && claim.origin.is_none();
    let is_news =
        |mark: &_| !was_sought && claim.origin.as_ref().is_none_or(|origin| origin.mark.as_ref() != Some(mark));
    let mark = log.origin.mark.as_ref().filter(|mark| is_news(mark));
    if let Some(mark) = mark.filter(|mark| mark.metadata.starts_with(SIGNATURE) && mark.metadata != signature) {
        let (offset, owner) = (mark.offset, &mark.metadata);
        let reason = format!(
            "the group has read to offset {offset} for another store or pipeline ({owner}), whose records this one lacks"
        );
        return Err(stop("other-store", reason));
    }

    let (ours, theirs) =
        (mark.filter(|mark| mark.metadata == signature), mark.filter(|mark| mark.metadata != signature));
    let offset = claim.next_offset.or(theirs.map(|mark| mark.offset)).or(log.since).unwrap_or(log.low);
    match out_of_range(offset, log) {
        Some(stop) => Err(stop),
        None => Ok(Start { offset, repeats: ours.map(|mark| offset..mark.offset).filter(|span| !span.is_empty()) }),
    }
}

pub fn out_of_range(offset: i64, log: &Log) -> Option<Stop> {
    if offset < log.low {
        let reason = format!("Kafka dropped offsets {offset} to {} before they were read", log.low - 1);
        Some(stop("data-lost", reason))
    } else if offset > log.high {
        let reason = format!(
            "the log ends at {}, before the stored offset {offset}: the topic was made again, or truncated",
            log.high
        );
        Some(stop(RECREATED, reason))
    } else {
        None
    }
}

/// The stop for a partition that its feed gave up on at this offset. `inspect` asks the broker about that partition.
pub fn interrupted(
    offset: i64,
    cause: Interruption,
    inspect: impl FnOnce() -> Result<Vec<Option<Log>>, String>,
) -> Result<Stop, String> {
    Ok(match cause {
        Interruption::Unreadable(why) => {
            stop("unreadable", format!("the record batch at offset {offset} cannot be read: {why}"))
        }
        Interruption::OutOfRange => {
            let log = inspect()?.pop().flatten().ok_or("a partition that must be looked into has no leader")?;
            let truncated = || stop(RECREATED, format!("the log was truncated or made again below offset {offset}"));
            out_of_range(offset, &log).unwrap_or_else(truncated)
        }
    })
}

/// Whether the stopped partition's offsets may now name other messages than they did.
pub fn is_of_another_log(stop: &Stop) -> bool {
    [OTHER_CLUSTER, RECREATED].contains(&&*stop.code)
}

/// Whether the topic of any of these partitions now has another id than in its origin.
pub fn is_any_recreated<'a>(mut read: impl Iterator<Item = (&'a Partition, &'a Origin)>, ends: &[End]) -> bool {
    let ids = BTreeMap::from_iter(ends.iter().map(|end| (&end.partition.topic, &end.topic_id)));
    read.any(|(partition, origin)| ids.get(&partition.topic).is_some_and(|id| differ(&origin.topic, id).is_some()))
}

fn differ<'a>(was: &'a Option<String>, is: &'a Option<String>) -> Option<(&'a str, &'a str)> {
    was.as_deref().zip(is.as_deref()).filter(|(was, is)| was != is)
}

fn stop(code: &str, reason: String) -> Stop {
    Stop { code: code.into(), reason }
}
