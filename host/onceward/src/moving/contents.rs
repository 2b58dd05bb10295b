//! A key's state and timers as people write them, in a repair or an import, and the limits that they must meet.

use std::collections::BTreeSet;

use onceward_engine::{Limits, Name, State, Time, Timer, rfc3339};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const LONGEST_TIMER_NAME: usize = 256;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WrittenTimer {
    pub name: String,
    pub due_at: WrittenTime,
    /// By default, now. The timer waits until all that was produced by then has been handled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_at: Option<WrittenTime>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a time must be RFC 3339 text or whole epoch milliseconds")]
pub enum WrittenTime {
    Millis(i64),
    Text(String),
}

impl WrittenTime {
    /// By the rules for an event's time. `name` is the field's.
    pub fn read(&self, name: &str) -> Result<Time, String> {
        match self {
            Self::Millis(millis) => onceward_engine::time(name, &millis.to_string()),
            Self::Text(text) => onceward_engine::time(name, text),
        }
        .map_err(|fault| fault.reason)
    }
}

impl From<Timer> for WrittenTimer {
    fn from(Timer { name, due, set_at }: Timer) -> Self {
        Self { name, due_at: WrittenTime::Text(rfc3339(due)), set_at: Some(WrittenTime::Text(rfc3339(set_at))) }
    }
}

pub fn name(what: &str, text: &str) -> Result<Name, String> {
    let name = Name::parse(text);
    match name.to_bytes().len() {
        ..=Name::MAX => Ok(name),
        bytes => Err(format!("the {what} has {bytes} bytes, and the limit is {}", Name::MAX)),
    }
}

pub fn state(json: &RawValue, version: u32, limits: &Limits) -> Result<State, String> {
    let json = json.get();
    if json.len() > limits.state.0 {
        Err(format!("the state has {} bytes, and limits.state is {}", json.len(), limits.state))
    } else if json.starts_with("\"{") {
        Err("the state is a string that holds JSON; give the JSON itself (in PostgreSQL, state::json)".into())
    } else {
        Ok(State { version, json: json.into() })
    }
}

pub fn timers(written: Vec<WrittenTimer>, now: Time) -> Result<Vec<Timer>, String> {
    if written.len() > Timer::MOST_PER_KEY {
        return Err(format!("a key may have {} timers", Timer::MOST_PER_KEY));
    }
    let mut names = BTreeSet::new();
    let timers = written.into_iter().map(|WrittenTimer { name, due_at, set_at }| {
        if name.len() > LONGEST_TIMER_NAME || name.contains('\0') {
            return Err(format!("a timer's name holds a NUL or has more than {LONGEST_TIMER_NAME} bytes"));
        } else if !names.insert(name.clone()) {
            return Err(format!("two timers are named {name:?}"));
        }
        Ok(Timer { name, due: due_at.read("due_at")?, set_at: set_at.map_or(Ok(now), |at| at.read("set_at"))? })
    });
    timers.collect()
}
