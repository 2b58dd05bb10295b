//! How a pipeline stands, across all hosts.

use std::collections::BTreeMap;

use onceward_engine::{Partition, Time};
use onceward_runtime::Stop;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    PipelineStore, Result, codec,
    db::{Db, cells},
};

#[derive(Clone, Debug, Default)]
pub struct Overview {
    pub partitions: Vec<StoredPartition>,
    /// How many items wait, by what they wait for.
    pub waiting: BTreeMap<String, i64>,
    /// When the oldest of them arrived, leaving out those that are delayed on purpose.
    pub oldest_unfinished: Option<Time>,
    /// The key whose hold keeps the oldest event waiting behind it.
    pub held_key: Option<HeldKey>,
    pub open_dead_letters: i64,
    pub redriving_dead_letters: i64,
    /// Replays and discards that have not run yet.
    pub commands: i64,
    pub unsent: i64,
    pub oldest_unsent: Option<Time>,
    pub set_aside: i64,
}

#[derive(Clone, Debug)]
pub struct StoredPartition {
    pub partition: Partition,
    pub next_offset: Option<i64>,
    /// The host that last claimed it.
    pub owner: Option<String>,
    pub stopped: Option<Stop>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HeldKey {
    pub key: String,
    pub behind: i64,
}

impl PipelineStore {
    pub fn overview(&self) -> Result<Overview> {
        self.store.watch.read(|db| {
            let pipeline = cells![self.id];
            let waits: Vec<(String, i64, i64)> = db.all(
                "SELECT waits_for, count(*), min(received_at) FROM onceward_items
                 WHERE pipeline = $1 AND waits_for IS NOT NULL GROUP BY waits_for",
                &pipeline,
            )?;
            let held_key = db.first(
                "SELECT held.key, (SELECT count(*) FROM onceward_items i
                                  WHERE i.pipeline = $1 AND i.key = held.key AND i.live = 1) - 1
                 FROM (SELECT key FROM onceward_items WHERE pipeline = $1 AND waits_for = 'behind'
                       ORDER BY received_at LIMIT 1) held",
                &pipeline,
            )?;
            let (open_dead_letters, redriving_dead_letters, commands, set_aside) = db.one(
                "SELECT (SELECT count(*) FROM onceward_items WHERE pipeline = $1 AND standing = 'open'),
                        (SELECT count(*) FROM onceward_items WHERE pipeline = $1 AND standing = 'redriving'),
                        (SELECT count(*) FROM onceward_commands
                         WHERE source IN (SELECT id FROM onceward_sources WHERE pipeline = $1)),
                        (SELECT count(*) FROM onceward_outbox WHERE pipeline = $1 AND refused IS NOT NULL)",
                &pipeline,
            )?;
            let (unsent, oldest_unsent) = db.one(
                "SELECT CAST(COALESCE(sum(count), 0) AS BIGINT), min(created_at)
                 FROM onceward_outbox WHERE pipeline = $1 AND refused IS NULL",
                &pipeline,
            )?;
            Ok(Overview {
                partitions: self.read_partitions(db)?,
                oldest_unfinished: waits.iter().filter(|(why, ..)| why != "delayed").map(|(.., oldest)| *oldest).min(),
                waiting: waits.into_iter().map(|(why, count, _)| (why, count)).collect(),
                held_key: held_key.map(|(key, behind)| HeldKey { key, behind }).filter(|held| held.behind > 0),
                open_dead_letters,
                redriving_dead_letters,
                commands,
                unsent,
                oldest_unsent,
                set_aside,
            })
        })
    }

    pub fn partitions(&self) -> Result<Vec<StoredPartition>> {
        self.store.watch.read(|db| self.read_partitions(db))
    }

    pub(crate) fn read_partitions(&self, db: &mut Db) -> Result<Vec<StoredPartition>> {
        let query = "SELECT topic, kafka_partition, next_offset, owner, stopped FROM onceward_sources
                     WHERE pipeline = $1 ORDER BY topic, kafka_partition";
        let rows: Vec<(String, i64, _, _, _)> = db.all(query, &cells![self.id])?;
        let partitions = rows.into_iter().map(|(topic, number, next_offset, owner, stopped)| {
            let partition = Partition { topic: topic.into(), number: number as i32 };
            Ok(StoredPartition { partition, next_offset, owner, stopped: codec::parse(stopped)? })
        });
        partitions.collect()
    }
}
