//! A pipeline's switches. They are stored, so they hold on every host and across restarts.

use std::collections::{BTreeMap, BTreeSet};

use onceward_engine::Partition;
use onceward_runtime::Control;
use serde_json::json;

use crate::{Actor, Lineup, PipelineStore, Result, Store, codec, db::cells, fresh_token};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Switches {
    pub control: Control,
    pub lineup: Lineup,
}

impl Store {
    /// Of all pipelines, by name, in one query.
    pub fn switches(&self) -> Result<BTreeMap<String, Switches>> {
        let query = "SELECT name, paused, shed, seeks, erased_at, deployment, trial FROM onceward_pipelines";
        let rows: Vec<(String, _, String, _, _, _, _)> = self.watch.read(|db| db.all(query, &[]))?;
        let switches = rows.into_iter().map(|(name, paused, shed, seeks, erased_at, live, trial)| {
            let control = Control { paused, shed: serde_json::from_str(&shed)?, seeks, erased_at };
            Ok((name, Switches { control, lineup: Lineup::parse(live, trial)?.in_force() }))
        });
        switches.collect()
    }
}

impl PipelineStore {
    pub fn set_paused(&self, paused: bool, actor: &Actor) -> Result<()> {
        let note = actor.reason.as_ref().map_or(actor.name.clone(), |reason| format!("{}: {reason}", actor.name));
        self.store.pool.write(|db| {
            db.execute(
                "UPDATE onceward_pipelines SET paused = $1 WHERE id = $2",
                &cells![paused.then_some(note), self.id],
            )?;
            self.log(db, actor, if paused { "pause" } else { "resume" }, json!(null))
        })
    }

    pub fn set_shed(&self, event_types: &BTreeSet<String>, actor: &Actor) -> Result<()> {
        self.store.pool.write(|db| {
            db.execute(
                "UPDATE onceward_pipelines SET shed = $1 WHERE id = $2",
                &cells![codec::json(event_types), self.id],
            )?;
            self.log(db, actor, "shed", json!({ "event_types": event_types }))
        })
    }

    /// Moves partitions, fences their owners and lifts their stops. Returns where each was.
    pub fn seek(&self, targets: &[(Partition, i64)], actor: &Actor) -> Result<Vec<Option<i64>>> {
        self.store.pool.write(|db| {
            let mut moves = Vec::new();
            for (partition, offset) in targets {
                let (id, from): (i64, Option<i64>) = db.one(
                    "INSERT INTO onceward_sources (pipeline, topic, kafka_partition, token) VALUES ($1, $2, $3, $4)
                     ON CONFLICT (pipeline, topic, kafka_partition) DO UPDATE SET token = $4 RETURNING id, next_offset",
                    &cells![self.id, &*partition.topic, partition.number, fresh_token()],
                )?;
                let update =
                    "UPDATE onceward_sources SET next_offset = $1, origin = NULL, stopped = NULL WHERE id = $2";
                db.execute(update, &cells![*offset, id])?;
                moves.push((
                    from,
                    json!({ "topic": partition.topic, "partition": partition.number, "from": from, "to": offset }),
                ));
            }
            db.execute("UPDATE onceward_pipelines SET seeks = seeks + 1 WHERE id = $1", &cells![self.id])?;
            let (were, moves): (_, Vec<_>) = moves.into_iter().unzip();
            self.log(db, actor, "seek", json!({ "partitions": moves }))?;
            Ok(were)
        })
    }
}
