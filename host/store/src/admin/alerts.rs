//! Alerts, which all hosts share: any of them may see a condition, and one of them tells of it.
//!
//! A row lives from when its alert fires until its end has been told.

use onceward_engine::Time;

use crate::{PipelineStore, Result, db::cells};

/// Plugins choose the codes, so there may be any number. Those after these are counted together.
const MOST_CODES: usize = 20;

/// Something that a host finds wrong just now.
#[derive(Clone, Debug)]
pub struct Condition {
    pub name: String,
    /// What tells it from others of its name, if there can be others.
    pub subject: String,
    pub summary: String,
    /// If not, it keeps an alert firing but starts none.
    pub is_due: bool,
}

/// News that the webhook has not had: that an alert fired or, if it has had that, that it was resolved.
#[derive(Clone, Debug)]
pub struct Notice {
    pub alert: i64,
    pub name: String,
    pub subject: String,
    pub summary: String,
    pub fired_at: Time,
    pub resolved_at: Option<Time>,
    pub failures: i64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct AlertCounts {
    pub firing: i64,
    pub undelivered: i64,
    /// Those of them that have been tried.
    pub failing: i64,
}

/// Open dead letters with one code.
#[derive(Clone, Debug)]
pub struct OpenCode {
    pub code: String,
    pub count: i64,
    pub oldest: Time,
}

const UNTOLD: &str = "(announced = 0 OR resolved_at IS NOT NULL)";

impl PipelineStore {
    pub fn alert_counts(&self) -> Result<AlertCounts> {
        let query = format!(
            "SELECT count(*) FILTER (WHERE resolved_at IS NULL), count(*) FILTER (WHERE {UNTOLD}),
                    count(*) FILTER (WHERE failures > 0)
             FROM onceward_alerts WHERE pipeline = $1"
        );
        let (firing, undelivered, failing) = self.store.watch.read(|db| db.one(&query, &cells![self.id]))?;
        Ok(AlertCounts { firing, undelivered, failing })
    }

    /// Fires or renews an alert for each condition, and resolves those that no host has seen since `unseen_since`.
    pub fn review_alerts(&self, conditions: &[Condition], now: Time, unseen_since: Time) -> Result<()> {
        // Hosts take turns, or they would lock the same rows in different orders. The number spells "alrt".
        let turn = format!("SELECT pg_advisory_xact_lock(x'616c7274'::int, {})", self.id as i32);
        self.store.watch.write_after(&turn, |db| {
            for Condition { name, subject, summary, is_due } in conditions {
                let renewed = db.execute(
                    "UPDATE onceward_alerts SET seen_at = $4
                     WHERE pipeline = $1 AND name = $2 AND subject = $3 AND resolved_at IS NULL",
                    &cells![self.id, &**name, &**subject, now],
                )?;
                if *is_due && renewed == 0 {
                    db.execute(
                        "INSERT INTO onceward_alerts (pipeline, name, subject, summary, fired_at, seen_at)
                         VALUES ($1, $2, $3, $4, $5, $5)",
                        &cells![self.id, &**name, &**subject, &**summary, now],
                    )?;
                }
            }
            let resolve =
                "UPDATE onceward_alerts SET resolved_at = $2 WHERE pipeline = $1 AND resolved_at IS NULL AND seen_at < $3";
            db.execute(resolve, &cells![self.id, now, unseen_since]).map(drop)
        })
    }

    /// Takes the first notice that is due, and keeps other hosts from it until `until`. An alert that fires again
    /// waits until its last end has been told.
    pub fn take_notice(&self, now: Time, until: Time) -> Result<Option<Notice>> {
        // The condition stands twice because PostgreSQL checks only the outer one again after waiting for a row.
        let take = format!(
            "UPDATE onceward_alerts SET send_at = $3 WHERE {UNTOLD} AND send_at <= $2 AND id = (
                 SELECT min(id) FROM onceward_alerts a WHERE pipeline = $1 AND {UNTOLD} AND send_at <= $2
                 AND NOT EXISTS (SELECT 1 FROM onceward_alerts b
                                 WHERE b.pipeline = $1 AND b.name = a.name AND b.subject = a.subject AND b.id < a.id))
             RETURNING id, name, subject, summary, fired_at, CASE WHEN announced = 1 THEN resolved_at END, failures"
        );
        let row = self.store.watch.write(|db| db.first(&take, &cells![self.id, now, until]))?;
        Ok(row.map(|(alert, name, subject, summary, fired_at, resolved_at, failures)| Notice {
            alert,
            name,
            subject,
            summary,
            fired_at,
            resolved_at,
            failures,
        }))
    }

    pub fn notice_delivered(&self, notice: &Notice) -> Result<()> {
        let statement = match notice.resolved_at {
            Some(_) => "DELETE FROM onceward_alerts WHERE id = $1",
            None => {
                "UPDATE onceward_alerts SET announced = 1, failures = 0, send_at = 0 WHERE id = $1 AND announced = 0"
            }
        };
        self.store.watch.write(|db| db.execute(statement, &cells![notice.alert]).map(drop))
    }

    pub fn notice_failed(&self, notice: &Notice, retry_at: Time) -> Result<()> {
        let statement =
            "UPDATE onceward_alerts SET failures = failures + 1, send_at = $2 WHERE id = $1 AND announced = $3";
        let parameters = cells![notice.alert, retry_at, notice.resolved_at.is_some()];
        self.store.watch.write(|db| db.execute(statement, &parameters).map(drop))
    }

    /// In the order in which the codes first came, so that a new one does not push an old one out.
    pub fn open_codes(&self) -> Result<Vec<OpenCode>> {
        let query = "SELECT code, count(*), min(failed_at) FROM onceward_items
                     WHERE pipeline = $1 AND standing = 'open' GROUP BY code ORDER BY min(id)";
        let rows = self.store.watch.read(|db| db.all(query, &cells![self.id]))?;
        let mut codes: Vec<_> =
            rows.into_iter().map(|(code, count, oldest)| OpenCode { code, count, oldest }).collect();
        let others = codes.drain(MOST_CODES.min(codes.len())..).reduce(|one, other| OpenCode {
            code: "(others)".into(),
            count: one.count + other.count,
            oldest: one.oldest.min(other.oldest),
        });
        codes.extend(others);
        Ok(codes)
    }
}
