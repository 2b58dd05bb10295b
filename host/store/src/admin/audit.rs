//! The audit, read out in pages.

use std::time::{Duration, Instant};

use onceward_engine::{Name, Time, rfc3339};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::shown;
use crate::{
    PipelineStore, Result,
    db::{Cell, Db, cells},
    sweep::{ATTEMPTS, RECORDS, successor},
};

/// A page ends once it has this many rows, or has been searched for so long.
const ENOUGH: usize = 4000;
const LONGEST_SEARCH: Duration = Duration::from_secs(1);

/// One delivery or attempt. The fields are the columns of the view `onceward_audit`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditRow {
    /// To the microsecond.
    pub processed_at: String,
    pub pipeline: String,
    pub consumer_group: String,
    pub event_id: String,
    /// Null if the event had none, or it has been erased.
    pub key: Option<String>,
    pub topic: Option<String>,
    pub kafka_partition: Option<i64>,
    pub kafka_offset: i64,
    pub status: String,
    pub attempt: i64,
    pub plugin_version: Option<String>,
    pub duration_us: i64,
    pub code: Option<String>,
    pub reason: Option<String>,
}

/// The rows that meet every condition given.
#[derive(Clone, Debug, Default)]
pub struct Inquiry {
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub key: Option<Name>,
    pub event_id: Option<Name>,
}

impl PipelineStore {
    /// The rows of the events whose ids follow `after`, and the id to go on after, if there may be more. A page can be
    /// empty and not the last.
    pub fn audit(&self, inquiry: &Inquiry, after: Option<&str>) -> Result<(Vec<AuditRow>, Option<String>)> {
        const WANTED: &str =
            "event_id BETWEEN $2 AND $3 AND processed_at >= $4 AND processed_at < $5 AND key = COALESCE($6, key)";
        let micros = |time: Time| time.saturating_mul(1000);
        let (since, until) = (inquiry.since.map_or(i64::MIN, micros), inquiry.until.map_or(i64::MAX, micros));
        let read = |db: &mut Db, first: &str, last: &str| {
            self.audit_rows(db, WANTED, &cells![self.id, first, last, since, until, inquiry.key.as_ref()], "")
        };
        self.pool.read(|db| {
            if let Some(id) = &inquiry.event_id {
                return Ok((read(db, id, id)?, None));
            }
            let (began, mut rows, mut first) = (Instant::now(), Vec::new(), after.map_or(String::new(), successor));
            loop {
                let ends = [RECORDS.page_end(db, self.id, &first)?, ATTEMPTS.page_end(db, self.id, &first)?];
                let Some(last) = ends.into_iter().flatten().min() else { return Ok((rows, None)) };
                rows.extend(read(db, &first, &last)?);
                if rows.len() >= ENOUGH || began.elapsed() > LONGEST_SEARCH {
                    return Ok((rows, Some(last)));
                }
                first = successor(&last);
            }
        })
    }

    /// `$1` is the pipeline. `tail` may order and limit the rows, which it knows as `a`.
    pub(super) fn audit_rows(
        &self,
        db: &mut Db,
        condition: &str,
        parameters: &[Cell],
        tail: &str,
    ) -> Result<Vec<AuditRow>> {
        const COLUMNS: &str = "processed_at, event_id, key, status, source, kafka_offset, deployment, duration_us";
        let query = format!(
            "SELECT a.processed_at, (SELECT consumer_group FROM onceward_pipelines WHERE id = $1), a.event_id, a.key,
                    s.topic, s.kafka_partition, a.kafka_offset, a.status, a.attempt, d.version, a.duration_us,
                    a.code, a.reason
             FROM (SELECT {COLUMNS}, attempt, code, reason FROM onceward_attempts WHERE pipeline = $1 AND {condition}
                   UNION ALL
                   SELECT {COLUMNS}, 1, NULL, NULL FROM onceward_events WHERE pipeline = $1 AND {condition}
                   AND duration_us IS NOT NULL) a
             LEFT JOIN onceward_sources s ON s.id = a.source
             LEFT JOIN onceward_deployments d ON d.id = a.deployment {tail}"
        );
        let rows: Vec<(i64, _, _, _, _, _, _, _, _, _, _, _, _)> = db.all(&query, parameters)?;
        let rows = rows.into_iter().map(|row| AuditRow {
            processed_at: format!("{}{:03}Z", rfc3339(row.0 / 1000).trim_end_matches('Z'), row.0 % 1000),
            pipeline: self.name.to_string(),
            consumer_group: row.1,
            event_id: row.2,
            key: shown(row.3),
            topic: row.4,
            kafka_partition: row.5,
            kafka_offset: row.6,
            status: row.7,
            attempt: row.8,
            plugin_version: row.9,
            duration_us: row.10,
            code: row.11,
            reason: row.12,
        });
        Ok(rows.collect())
    }
}
