//! Commands for a key. They are stored like those for dead letters, and the audit says what came of each.

use onceward_engine::{Command, KeyChange, KeyCommand, Name, Outcome, State, Task, Timer};
use serde_json::json;

use super::commands::OURS;
use crate::{
    Actor, Error, PipelineStore, Result, codec,
    db::{Cell, Db, cells},
    fresh_token,
    named::read_keys,
};

/// The key commands of one request.
#[derive(Clone, Debug)]
pub struct KeyJob {
    pub id: String,
    /// The partition whose owner runs them.
    pub(crate) source: i64,
}

pub struct Repair {
    pub key: Name,
    /// With none, the key must not be in the store.
    pub expected: Option<i64>,
    pub state: Option<State>,
    /// With none, the key keeps those that it has.
    pub timers: Option<Vec<Timer>>,
}

impl PipelineStore {
    /// A job with no commands yet. There is none while no partition has a position, and so no lane would run it.
    pub fn key_job(&self) -> Result<Option<KeyJob>> {
        let query = "SELECT min(id) FROM onceward_sources WHERE pipeline = $1 AND next_offset IS NOT NULL";
        let (source,): (Option<i64>,) = self.store.pool.read(|db| db.one(query, &cells![self.id]))?;
        Ok(source.map(|source| KeyJob { id: format!("{:016x}", fresh_token()), source }))
    }

    pub fn repair(&self, job: &KeyJob, Repair { key, expected, state, timers }: &Repair, actor: &Actor) -> Result<()> {
        let (state_version, state) = state.as_ref().map(|state| (state.version, &*state.json)).unzip();
        let timers = timers.as_ref().map(codec::json);
        self.store.pool.write(|db| {
            let row = cells![job.source, "repair", &*job.id, 0, key, *expected, state_version, state, timers];
            db.insert("onceward_commands", REPAIR, [row])?;
            // The command takes effect only on this version, so this is the state that it would replace.
            let stored = read_keys(db, self.id, std::slice::from_ref(key))?.pop();
            let old = stored.filter(|(_, key)| key.version == *expected).and_then(|(_, key)| key.state);
            let digest = |state: &str| hex::encode(codec::sha256(state));
            let detail = json!({
                "key": key, "job": job.id, "version": expected.map(|version| format!("{version:016x}")),
                "old_sha256": old.map(|old| digest(&old.json)), "new_sha256": state.map(digest),
            });
            self.log(db, actor, "repair", detail)
        })
    }

    /// How many of its commands have not run yet.
    pub fn left_of(&self, job: &KeyJob) -> Result<i64> {
        let query = format!("SELECT count(*) FROM onceward_commands WHERE {OURS} AND job = $2");
        Ok(self.store.pool.read(|db| db.one::<(i64,)>(&query, &cells![self.id, &*job.id]))?.0)
    }

    /// The keys for which its commands came to this.
    pub fn keys_of(&self, job: &KeyJob, outcome: Outcome) -> Result<Vec<Name>> {
        let query = "SELECT key FROM onceward_attempts WHERE pipeline = $1 AND event_id = $2 AND status = $3";
        let parameters = cells![self.id, audit_id(&job.id), <&str>::from(outcome)];
        let rows: Vec<(String,)> = self.store.pool.read(|db| db.all(query, &parameters))?;
        Ok(rows.iter().map(|(key,)| Name::stored(key)).collect())
    }
}

/// The columns of a command that sets a key's state.
pub(crate) const REPAIR: &str = "source, action, job, due, key, expected, state_version, state, timers";

pub(crate) fn audit_id(job: &str) -> String {
    format!("job-{job}")
}

type Text = Option<String>;
type Row = (i64, String, String, String, Option<i64>, Option<i64>, Text, Text, i64, String, i64);

/// Those of the commands with these ids that are for keys.
pub(crate) fn read(db: &mut Db, ids: &[[Cell; 1]]) -> Result<Vec<Command>> {
    let query = format!(
        "SELECT c.id, c.action, c.job, c.key, c.expected, c.state_version, c.state, c.timers,
                s.id, s.topic, s.kafka_partition
         FROM input CROSS JOIN onceward_commands c CROSS JOIN onceward_sources s
         WHERE c.id {} AND c.key IS NOT NULL AND s.id {}",
        db.equals("input.id"),
        db.equals("c.source")
    );
    let rows: Vec<Row> = db.all_over("id", ids, &query)?;
    let commands = rows.into_iter().map(|row| {
        let (id, action, job, key, expected, state_version, state, timers, source, topic, number) = row;
        let change = match &*action {
            "repair" | "adopt" => {
                let state = state.zip(state_version);
                let state = state.map(|(json, version)| State { version: version as u32, json: json.into() });
                KeyChange::Repair { expected, state, timers: codec::parse(timers)? }
            }
            "erase" => KeyChange::Erase,
            _ => return Err(Error::Unfit(format!("the store has an unknown command, {action:?}"))),
        };
        let (key, audit_id) = (Name::stored(&key), Name::stored(&audit_id(&job)));
        let home = codec::source(source, topic, number);
        Ok(Command { id, task: Task::Key(KeyCommand { key, home, audit_id, change }) })
    });
    commands.collect()
}
