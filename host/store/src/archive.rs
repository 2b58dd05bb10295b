//! How far each partition has been archived. Hosts agree on a batch here before any of them writes its files.

use std::collections::BTreeMap;

use onceward_engine::Partition;
use onceward_runtime::{Origin, Stop};

use crate::{Actor, Error, Result, Store, admin::log, codec, db::cells, fresh_token};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ArchivePosition {
    /// Counts the times that the topic was made again.
    pub generation: i32,
    /// All before this offset is in files.
    pub next: i64,
    /// The end of the batch from `next` whose files are being written.
    pub planned: Option<i64>,
    pub origin: Origin,
    pub stopped: Option<Stop>,
    /// Drawn anew by each move.
    pub token: i64,
}

impl ArchivePosition {
    /// No file goes beyond this offset.
    pub fn reach(&self) -> i64 {
        self.planned.unwrap_or(self.next)
    }
}

pub struct ArchiveMove {
    pub partition: Partition,
    /// None for a partition that has no position yet.
    pub from: Option<ArchivePosition>,
    pub to: ArchivePosition,
}

impl Store {
    pub fn archive_positions(&self) -> Result<BTreeMap<Partition, ArchivePosition>> {
        let query = "SELECT topic, kafka_partition, generation, next_offset, planned_offset, origin, stopped, token
                     FROM onceward_archive";
        let rows: Vec<(String, i64, i64, _, _, _, _, _)> = self.watch.read(|db| db.all(query, &[]))?;
        let positions = rows.into_iter().map(|(topic, number, generation, next, planned, origin, stopped, token)| {
            let (origin, stopped) = (codec::parse(origin)?.unwrap_or_default(), codec::parse(stopped)?);
            let position = ArchivePosition { generation: generation as i32, next, planned, origin, stopped, token };
            Ok((Partition { topic: topic.into(), number: number as i32 }, position))
        });
        positions.collect()
    }

    /// Makes all of the moves, with an entry for the log, and returns the new positions. It is fenced if any partition
    /// is no longer where its move starts. Give them sorted, so that two hosts lock in one order.
    pub fn move_archive(
        &self,
        moves: Vec<ArchiveMove>,
        entry: Option<(Actor, &str, serde_json::Value)>,
    ) -> Result<Vec<ArchivePosition>> {
        const INSERT: &str = "
            INSERT INTO onceward_archive
                (topic, kafka_partition, generation, next_offset, planned_offset, origin, stopped, token)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
            ON CONFLICT DO NOTHING";
        const UPDATE: &str = "
            UPDATE onceward_archive
            SET generation = $3, next_offset = $4, planned_offset = $5, origin = $6, stopped = $7, token = $8
            WHERE topic = $1 AND kafka_partition = $2 AND token = $9";
        self.pool.write(|db| {
            let mut positions = Vec::new();
            for ArchiveMove { partition, from, to } in &moves {
                let to = ArchivePosition { token: fresh_token(), ..to.clone() };
                let (origin, stopped) = (codec::json(&to.origin), to.stopped.as_ref().map(codec::json));
                let (topic, number, was) = (&*partition.topic, partition.number, from.as_ref().map(|from| from.token));
                let cells = cells![topic, number, to.generation, to.next, to.planned, origin, stopped, to.token, was];
                let (statement, cells) = if was.is_some() { (UPDATE, &cells[..]) } else { (INSERT, &cells[..8]) };
                if db.execute(statement, cells)? == 0 {
                    return Err(Error::Fenced);
                }
                positions.push(to);
            }
            entry.iter().try_for_each(|(actor, action, detail)| log(db, None, actor, action, detail.clone()))?;
            Ok(positions)
        })
    }
}
