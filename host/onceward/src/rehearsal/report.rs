//! What a test came to, as JSON and in words. `dev` tells of each batch in the same words.

use std::collections::BTreeMap;

use onceward_engine::{Batch, Name, Outcome, Request, RowWrite, Stream, rfc3339};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{Mismatch, fixtures::json, logs::Line};
use crate::output::{row, table};

#[derive(Default, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub happened: Happened,
    /// By event id: its record's status, what it waits for, and its code if it is dead.
    pub events: BTreeMap<String, &'static str>,
    pub waiting: BTreeMap<String, &'static str>,
    pub dead_letters: BTreeMap<String, String>,
    /// By key.
    pub states: BTreeMap<String, Box<RawValue>>,
    pub timers: BTreeMap<String, BTreeMap<String, String>>,
    #[serde(skip)]
    pub expectations: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mismatches: Vec<Mismatch>,
}

/// Each in its order.
#[derive(Default, Serialize)]
pub struct Happened {
    pub outcomes: Vec<Attempted>,
    pub emits: Vec<Emitted>,
    pub calls: Vec<Called>,
    pub rows: Vec<Written>,
    pub logs: Vec<Line>,
}

#[derive(Serialize)]
pub struct Attempted {
    event_id: Name,
    key: Option<Name>,
    outcome: &'static str,
    attempt: u32,
    at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(Serialize)]
pub struct Emitted {
    topic: String,
    key: Option<Name>,
    headers: BTreeMap<Name, Option<Name>>,
    body: Box<RawValue>,
}

#[derive(Serialize)]
pub struct Called {
    service: String,
    label: String,
    method: &'static str,
    path: String,
    headers: BTreeMap<String, String>,
    body: Box<RawValue>,
}

#[derive(Serialize)]
pub struct Written {
    event_id: Name,
    table: String,
    write: RowWrite,
}

impl Called {
    pub fn of(request: &Request) -> Self {
        let Request { service, label, method, path, headers, body } = request.clone();
        Self { service, label, method, path, headers: headers.into_iter().collect(), body: raw(&body) }
    }
}

/// JSON as it is, and any other bytes as a string.
pub fn raw(bytes: &[u8]) -> Box<RawValue> {
    serde_json::from_slice(bytes).or_else(|_| to_raw_value(&Name::from_bytes(bytes))).expect("a string is JSON")
}

impl Happened {
    pub fn of(batch: &Batch) -> Self {
        // A clean first try has its record, and no attempt beside it.
        let clean = batch.records.iter().filter(|record| !record.audited).map(|record| &record.last);
        let mut attempts: Vec<_> = clean.filter(|it| it.outcome != Outcome::Parked).chain(&batch.attempts).collect();
        attempts.sort_by_key(|attempt| attempt.at);
        let outcomes = attempts.into_iter().map(|attempt| Attempted {
            event_id: attempt.id.clone(),
            key: Some(attempt.key.clone()).filter(|key| !key.is_keyless()),
            outcome: attempt.outcome.into(),
            attempt: attempt.number,
            at: rfc3339(attempt.at / 1000),
            code: attempt.fault.as_ref().filter(|_| attempt.outcome == Outcome::Dead).map(|it| it.code.clone()),
            reason: attempt.fault.as_ref().map(|fault| fault.reason.clone()),
        });
        let emits = batch.outbox.iter().filter(|message| message.stream == Stream::Emits).map(|message| Emitted {
            topic: message.topic.clone(),
            key: message.key.as_deref().map(Name::from_bytes),
            headers: BTreeMap::from_iter(
                message
                    .headers
                    .iter()
                    .map(|it| (Name::from_bytes(&it.name), it.value.as_deref().map(Name::from_bytes))),
            ),
            body: raw(message.body.as_deref().unwrap_or(b"null")),
        });
        let rows = batch.rows.iter().flat_map(|rows| {
            rows.writes.iter().cloned().map(|(table, write)| Written { event_id: rows.event.clone(), table, write })
        });
        Self {
            outcomes: outcomes.collect(),
            emits: emits.collect(),
            calls: batch.calls.iter().map(|call| Called::of(&call.request)).collect(),
            rows: rows.collect(),
            logs: Vec::new(),
        }
    }

    pub fn append(&mut self, later: Self) {
        self.outcomes.extend(later.outcomes);
        self.emits.extend(later.emits);
        self.calls.extend(later.calls);
        self.rows.extend(later.rows);
        self.logs.extend(later.logs);
    }

    /// For each kind of thing: what it is, whom it concerns, and the rest.
    pub fn lines(&self) -> [(&'static str, Vec<[String; 3]>); 5] {
        let key = |key: &Option<Name>| key.as_deref().unwrap_or("-").to_owned();
        let outcomes = self.outcomes.iter().map(|it| {
            let reason = it.reason.iter().filter(|reason| !reason.is_empty() && Some(*reason) != it.code.as_ref());
            let why: String = it.code.iter().chain(reason).map(|why| format!(": {why}")).collect();
            row![it.event_id, key(&it.key), format!("{}{why}", it.outcome)]
        });
        let calls = self.calls.iter().map(|it| row![it.service, format!("{} {}", it.method, it.path).trim(), it.body]);
        [
            ("outcome", outcomes.collect()),
            ("log", self.logs.iter().map(|it| row![it.event_id, it.level, it.message]).collect()),
            ("call", calls.collect()),
            ("row", self.rows.iter().map(|it| row![it.event_id, it.table, json(&it.write)]).collect()),
            ("emit", self.emits.iter().map(|it| row![it.topic, key(&it.key), it.body]).collect()),
        ]
    }
}

impl Report {
    pub fn words(&self) -> String {
        let timers = self.timers.iter().flat_map(|(key, all)| all.iter().map(move |(name, due)| row![key, name, due]));
        let standing = [
            ("state", self.states.iter().map(|(key, state)| row![key, state, ""]).collect()),
            ("timer", timers.collect()),
            ("waiting event", self.waiting.iter().map(|(id, why)| row![id, why, ""]).collect()),
        ];
        let parts = self.happened.lines().into_iter().chain(standing).filter(|(_, rows)| !rows.is_empty());
        let parts = parts.map(|(kind, rows)| format!("{}S\n{}", kind.to_uppercase(), table([""; 3], rows)));
        parts.collect::<Vec<_>>().join("\n")
    }
}
