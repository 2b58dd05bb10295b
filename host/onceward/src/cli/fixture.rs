//! `onceward dlq export`: a dead letter as a file for `onceward test`, which fails until the plugin is mended.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use onceward_engine::{Message, Timer};
use onceward_store::{KeyReport, WholeDeadLetter};
use serde::Serialize;
use serde_json::{json, value::RawValue};

use super::client::Client;
use crate::{
    problem::{Problem, Result},
    rehearsal::script::{Moment, Seed, Sent},
    text::printable_json,
};

pub fn export(pipeline: &str, id: i64, client: &Client) -> Result<()> {
    let get = |kind, name: &str| client.get(&["pipelines", pipeline, kind, name]);
    let WholeDeadLetter { letter, sent_at, headers, .. } = client.send(get("dead-letters", &id.to_string()))?;
    let key: Option<KeyReport> = match letter.key.as_ref().map(|key| client.send(get("keys", key))) {
        Some(Err(problem)) if problem.code == "unknown-key" => None,
        found => found.transpose()?,
    };
    let moment = |text: String| Moment::try_from(text).map_err(|why| Problem::unavailable("not-a-host", why));
    let is_timer = letter.offset == Message::TIMER_OFFSET;

    let note = format!("Dead letter {id} of {pipeline}, {}: {}. The state is of now.", letter.code, letter.reason);
    step("note", note)?;
    step("clock", &letter.failed_at)?;
    if let Some(KeyReport { key, state, state_version: version, timers, .. }) = key {
        let timers = timers.into_iter().map(|timer| Ok((timer.name, moment(timer.due_at)?)));
        let mut timers: BTreeMap<_, _> = timers.collect::<Result<_>>()?;
        let fired = letter.body.body.as_ref().filter(|_| is_timer).and_then(|body| Timer::fired(body.as_bytes()).ok());
        timers.extend(fired.map(|timer| (timer.name, Moment(timer.due))));
        // A line break in JSON is never within a string.
        let state = state.and_then(|json| RawValue::from_string(json.get().replace(['\n', '\r'], " ")).ok());
        step("state", Seed { key, state, version, timers })?;
    }
    if is_timer {
        step("advance", "1ms")?;
    } else {
        // The body is written as JSON only where that keeps each of its bytes.
        let is_exact =
            |text: &String| text.starts_with('{') && !text.contains(['\n', '\r']) && printable_json(text) == *text;
        let body = letter.body.body.clone().filter(is_exact).and_then(|text| RawValue::from_string(text).ok());
        let body = body.filter(|json| Some(json.get()) == letter.body.body.as_deref());
        let sent = Sent {
            topic: Some(letter.topic),
            partition: letter.partition as i32,
            offset: Some(letter.offset),
            sent_at: Some(moment(sent_at)?),
            key: letter.key,
            headers: headers.into_iter().map(|header| (header.name, header.value)).collect(),
            text: letter.body.body.filter(|_| body.is_none()),
            base64: letter.body.body_base64,
            body,
            is_bare: false,
        };
        step("message", sent)?;
    }
    step("expect", json!({ "dead_letters": {}, "waiting": {} }))
}

fn step(name: &str, value: impl Serialize) -> Result<()> {
    let value = serde_json::to_string(&value).map_err(io::Error::from)?;
    Ok(writeln!(io::stdout(), "{{\"${name}\":{}}}", printable_json(&value))?)
}
