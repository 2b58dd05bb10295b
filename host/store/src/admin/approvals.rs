//! Requests to the admin API that wait for a second person.

use onceward_engine::{Time, rfc3339};
use onceward_runtime::now;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::log;
use crate::{
    Actor, Error, Result, Role, Store, codec,
    db::{Cell, Db, cells},
};

/// What is asked for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    /// `deploy`, `seek`, `discard` or `grants`.
    pub change: String,
    /// The pipeline on which an approver needs `role`, or `*` for all.
    pub pipeline: String,
    pub role: Role,
    pub method: String,
    /// With its query, below `/v1`.
    pub path: String,
    /// The body, if it is short text and the caller has `role`.
    pub body: Option<String>,
    pub body_bytes: usize,
    pub body_sha256: String,
    pub asked_by: String,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub id: i64,
    pub status: ApprovalStatus,
    #[serde(flatten)]
    pub proposal: Proposal,
    pub asked_at: String,
    pub expires_at: String,
    pub decided_by: Option<String>,
    pub decided_at: Option<String>,
    /// What the route answered, once the request has run.
    pub answer: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ApprovalStatus {
    Pending,
    /// It is running, or its host ended before the answer was stored.
    Approved,
    Done,
    Failed,
    Refused,
    Expired,
}

/// The approvals as they stand at the time `$1`.
const SELECT: &str = "SELECT * FROM (
    SELECT id, CASE WHEN status = 'pending' AND expires_at <= $1 THEN 'expired' ELSE status END AS status,
           pipeline, proposal, asked_at, expires_at, decided_by, decided_at, answer
    FROM onceward_approvals) a";

type Row = (i64, String, String, String, Time, Time, Option<String>, Option<Time>, Option<String>);

fn approval((id, status, _, proposal, asked_at, expires_at, decided_by, decided_at, answer): Row) -> Result<Approval> {
    Ok(Approval {
        id,
        status: status.parse().map_err(|_| Error::Unfit(format!("an approval has the unknown status {status:?}")))?,
        proposal: serde_json::from_str(&proposal)?,
        asked_at: rfc3339(asked_at),
        expires_at: rfc3339(expires_at),
        decided_by,
        decided_at: decided_at.map(rfc3339),
        answer: codec::parse(answer)?,
    })
}

fn read(db: &mut Db, id: i64) -> Result<Approval> {
    approval(db.one(&format!("{SELECT} WHERE id = $2"), &cells![now(), id])?)
}

fn note(db: &mut Db, approval: &Approval, actor: &Actor, action: &str) -> Result<()> {
    let Proposal { change, pipeline, method, path, body_sha256, asked_by, .. } = &approval.proposal;
    let detail = json!({
        "approval": approval.id, "change": change, "asked_by": asked_by,
        "request": format!("{method} {path}"), "body_sha256": body_sha256,
    });
    log(db, Some(&**pipeline).filter(|pipeline| *pipeline != "*"), actor, action, detail)
}

impl Store {
    /// `lifetime` is in milliseconds.
    pub fn propose(&self, proposal: &Proposal, body: &[u8], lifetime: Time) -> Result<Approval> {
        let (now, actor) = (now(), Actor { name: proposal.asked_by.clone(), reason: proposal.reason.clone() });
        self.pool.write(|db| {
            db.execute(
                "UPDATE onceward_approvals SET status = 'expired', body = NULL
                 WHERE status = 'pending' AND expires_at <= $1",
                &cells![now],
            )?;
            let (id,) = db.one(
                "INSERT INTO onceward_approvals (status, pipeline, proposal, asked_at, expires_at, body)
                 VALUES ('pending', $1, $2, $3, $4, $5) RETURNING id",
                &cells![&*proposal.pipeline, codec::json(proposal), now, now + lifetime, body],
            )?;
            let approval = read(db, id)?;
            note(db, &approval, &actor, "approval-ask").map(|()| approval)
        })
    }

    pub fn approval(&self, id: i64) -> Result<Option<Approval>> {
        let query = format!("{SELECT} WHERE id = $2");
        self.watch.read(|db| db.first(&query, &cells![now(), id]))?.map(approval).transpose()
    }

    /// The latest first, of these pipelines or of all.
    pub fn approvals(
        &self,
        pipelines: Option<&[&str]>,
        status: Option<ApprovalStatus>,
        before: i64,
        most: u32,
    ) -> Result<Vec<Approval>> {
        let mut parameters = cells![now(), status.map(|status| status.to_string()), before, most].to_vec();
        let mut query = format!("{SELECT} WHERE status = COALESCE($2, status) AND id < $3");
        if let Some(pipelines) = pipelines {
            let places: String = (0..pipelines.len()).map(|n| format!(", ${}", parameters.len() + 1 + n)).collect();
            query += &format!(" AND pipeline IN (''{places})");
            parameters.extend(pipelines.iter().copied().map(Cell::from));
        }
        query += " ORDER BY id DESC LIMIT $4";
        self.watch.read(|db| db.all(&query, &parameters))?.into_iter().map(approval).collect()
    }

    /// Returns the request's body, or none if it is not pending. Of several who decide at once, one succeeds.
    pub fn decide(&self, id: i64, approved: bool, actor: &Actor) -> Result<Option<Vec<u8>>> {
        let (status, action) = if approved { ("approved", "approval-give") } else { ("refused", "approval-refuse") };
        self.pool.write(|db| {
            let body: Option<(Vec<u8>,)> = db.first(
                "UPDATE onceward_approvals SET status = $1, decided_by = $2, decided_at = $3
                 WHERE id = $4 AND status = 'pending' AND expires_at > $3 RETURNING body",
                &cells![status, &*actor.name, now(), id],
            )?;
            let Some((body,)) = body else { return Ok(None) };
            db.execute("UPDATE onceward_approvals SET body = NULL WHERE id = $1", &cells![id])?;
            let approval = read(db, id)?;
            note(db, &approval, actor, action).map(|()| Some(body))
        })
    }

    /// Stores what the route answered to an approved request.
    pub fn conclude(&self, id: i64, succeeded: bool, answer: &Value) -> Result<Approval> {
        self.pool.write(|db| {
            db.execute(
                "UPDATE onceward_approvals SET status = $1, answer = $2 WHERE id = $3",
                &cells![if succeeded { "done" } else { "failed" }, answer.to_string(), id],
            )?;
            read(db, id)
        })
    }
}
