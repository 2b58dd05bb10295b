//! Stores the commands that replay, discard or resolve dead letters. Those of one request make a job.

use std::num::NonZeroU32;

use onceward_engine::{Action, Decoder, Fault, Item, rfc3339};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Actor, Error, PipelineStore, Result, Selection, codec,
    db::{Cell, Db, cells},
};

/// How many dead letters are in memory at once while they are corrected.
const PAGE: usize = 200;
pub(super) const OURS: &str = "source IN (SELECT id FROM onceward_sources WHERE pipeline = $1)";

/// What to do with each of the chosen dead letters.
pub struct Order<'a> {
    pub action: Action,
    /// The most commands that fall due in a second.
    pub rate: Option<NonZeroU32>,
    /// Count and check, and store nothing.
    pub dry_run: bool,
    pub corrector: Option<&'a dyn Corrector>,
}

impl From<Action> for Order<'_> {
    fn from(action: Action) -> Self {
        Self { action, rate: None, dry_run: false, corrector: None }
    }
}

pub trait Corrector {
    fn decoder(&self) -> &Decoder;

    /// The body to handle in place of this one's, or why there can be none. One refusal refuses the whole order.
    fn correct(&self, letter: &Item) -> std::result::Result<String, String>;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Queued {
    /// How many the command was stored for, or in a dry run would be.
    pub queued: u64,
    /// How many were left alone, because replaying them needs `force`.
    pub need_force: i64,
    /// Names these commands until they have run. Null if none was stored.
    pub job: Option<String>,
}

/// The commands of one request that have not run yet.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    pub id: String,
    pub action: String,
    pub left: i64,
    /// When the last of them falls due, if the job has a rate.
    pub last_due_at: Option<String>,
}

impl PipelineStore {
    /// Stores a command for each, which its partition's owner will run. One that has a command already keeps it.
    pub fn command<'a>(&self, order: impl Into<Order<'a>>, selection: &Selection, actor: &Actor) -> Result<Queued> {
        let Order { action, rate, dry_run, corrector } = order.into();
        let (condition, parameters) = selection.condition(self.id);
        let free = format!(
            "{condition} AND i.standing IN ('open', 'redriving')
             AND NOT EXISTS (SELECT 1 FROM onceward_commands c WHERE c.item = i.id)"
        );
        let is_doubtful = format!("i.code IN ('{}', '{}')", Fault::ID_CONFLICT, Fault::TOO_OLD);
        let needs_force = if action == Action::Replay { &is_doubtful } else { "false" };
        let chosen = format!("{free} AND NOT ({needs_force})");
        let count = |db: &mut Db, condition: &str| -> Result<i64> {
            Ok(db.one::<(i64,)>(&format!("SELECT count(*) FROM onceward_items i WHERE {condition}"), &parameters)?.0)
        };
        let need_force = self.store.pool.read(|db| count(db, &format!("{free} AND {needs_force}")))?;
        if dry_run {
            return self.store.pool.read(|db| {
                corrector.map(|it| correct(db, it, &chosen, &parameters, |_, _| Ok(()))).transpose()?;
                Ok(Queued { queued: count(db, &chosen)? as u64, need_force, job: None })
            });
        }

        let (job, verb) = (format!("{:08x}", fastrand::u32(..)), <&str>::from(action));
        let due = rate.map_or("0".into(), |rate| {
            format!("{} + (row_number() OVER (ORDER BY i.id) - 1) * 1000 / {rate}", onceward_runtime::now())
        });
        self.store.pool.write(|db| {
            let insert = format!(
                "INSERT INTO onceward_commands (source, item, action, job, due)
                 SELECT i.source, i.id, '{verb}', '{job}', {due} FROM onceward_items i WHERE {chosen}
                 ORDER BY i.id ON CONFLICT DO NOTHING"
            );
            let queued = db.execute(&insert, &parameters)?;
            if let Some(corrector) = corrector {
                let stored = "(SELECT c.job FROM onceward_commands c WHERE c.item = i.id) = $1";
                correct(
                    db,
                    corrector,
                    &format!("{stored} AND i.pipeline = $2"),
                    &cells![&*job, self.id],
                    |db, page| {
                        let update =
                            "UPDATE onceward_commands SET correction = input.body FROM input WHERE item = input.id";
                        db.execute_over("id, body", page.into_iter().map(|(id, body)| cells![id, body]), update)
                            .map(drop)
                    },
                )?;
            }
            let detail = json!({
                "selection": selection, "count": queued, "force": action == Action::Force,
                "corrected": corrector.is_some(), "rate": rate, "job": job,
            });
            self.log(db, actor, if action == Action::Force { "replay" } else { verb }, detail)?;
            Ok(Queued { queued, need_force, job: (queued > 0).then(|| job.clone()) })
        })
    }

    /// The oldest first.
    pub fn jobs(&self) -> Result<Vec<Job>> {
        let query = format!(
            "SELECT job, action, count(*), max(due) FROM onceward_commands WHERE {OURS}
             GROUP BY job, action ORDER BY min(id)"
        );
        let rows = self.store.watch.read(|db| db.all(&query, &cells![self.id]))?;
        let job = |(id, action, left, due)| Job { id, action, left, last_due_at: (due > 0).then(|| rfc3339(due)) };
        Ok(rows.into_iter().map(job).collect())
    }

    /// Drops the job's commands, and returns how many. A batch that was running one is made again without it.
    pub fn cancel_job(&self, job: &str, actor: &Actor) -> Result<u64> {
        self.store.pool.write(|db| {
            let delete = format!("DELETE FROM onceward_commands WHERE {OURS} AND job = $2");
            let count = db.execute(&delete, &cells![self.id, job])?;
            if count > 0 {
                self.log(db, actor, "cancel", json!({ "job": job, "count": count }))?;
            }
            Ok(count)
        })
    }
}

/// Hands `keep` the corrections of the items that meet the condition, by id, a page at a time.
fn correct(
    db: &mut Db,
    corrector: &dyn Corrector,
    condition: &str,
    parameters: &[Cell],
    mut keep: impl FnMut(&mut Db, Vec<(i64, String)>) -> Result<()>,
) -> Result<()> {
    let ids: Vec<(i64,)> =
        db.all(&format!("SELECT i.id FROM onceward_items i WHERE {condition} ORDER BY i.id"), parameters)?;
    for page in ids.chunks(PAGE) {
        let query = format!(
            "SELECT i.id, '', {} FROM onceward_items i JOIN onceward_sources s ON s.id = i.source
             WHERE {} ORDER BY i.id",
            codec::ITEM,
            super::among("i.id", &Vec::from_iter(page.iter().map(|(id,)| *id)))
        );
        let corrections = db.all::<codec::ItemRow>(&query, &[])?.into_iter().map(|row| {
            let id = row.0;
            let refused = |why| Error::Data(format!("dead letter {id} cannot be corrected: {why}; nothing was queued"));
            let letter = codec::item(row, corrector.decoder()).map_err(|error| error.to_string());
            Ok((id, letter.and_then(|letter| corrector.correct(&letter)).map_err(refused)?))
        });
        let corrections = corrections.collect::<Result<_>>()?;
        keep(db, corrections)?;
    }
    Ok(())
}
