//! The lines of a test's file. One whose only member starts with `$` is a step, and any other is an event.

use std::{collections::BTreeMap, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use onceward_engine::{Header, Name, Pointer, Span, Time};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use strum::VariantNames;

use super::{
    Pattern,
    expect::members,
    fixtures::{List, Rows, ServiceReply},
};
use crate::{
    problem::{Problem, Result},
    text::{self, nearest},
};

#[derive(Deserialize, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Step {
    Message(Sent),
    State(Seed),
    Service(ServiceReply),
    List(List),
    Lookup(Rows),
    Clock(Moment),
    Advance(Span),
    Expect(Pattern),
    Note(serde::de::IgnoredAny),
}

/// A Kafka message. Its key and headers spell other bytes than text as the API does: `\x` and hex.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sent {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    pub partition: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_at: Option<Moment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Option<String>>,
    /// With none of these three, it is a tombstone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
    /// Whether it was written as an event alone, which has no way to give a Kafka key.
    #[serde(skip)]
    pub is_bare: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seed {
    pub key: String,
    pub state: Option<Box<RawValue>>,
    /// By default, the plugin's state version.
    pub version: Option<u32>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub timers: BTreeMap<String, Moment>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Moment(pub Time);

impl TryFrom<String> for Moment {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let time = text.parse().map(jiff::Timestamp::as_millisecond);
        time.map(Self).map_err(|_| format!("{text:?} is not a time with a zone, like \"2027-01-02T09:00:00Z\""))
    }
}

impl From<Moment> for String {
    fn from(moment: Moment) -> Self {
        onceward_engine::rfc3339(moment.0)
    }
}

impl Sent {
    pub fn key(&self) -> Option<Vec<u8>> {
        self.key.as_deref().map(unspell)
    }

    pub fn headers(&self) -> Vec<Header> {
        let headers = self.headers.iter();
        headers.map(|(name, value)| Header { name: unspell(name), value: value.as_deref().map(unspell) }).collect()
    }

    pub fn body(&self) -> Result<Option<Vec<u8>>> {
        match (&self.body, &self.text, &self.base64) {
            (None, None, None) => Ok(None),
            (Some(json), None, None) => Ok(Some(json.get().into())),
            (None, Some(text), None) => Ok(Some(text.as_bytes().into())),
            (None, None, Some(text)) => {
                BASE64_STANDARD.decode(text).map(Some).map_err(|error| bad(format!("this is not base64: {error}")))
            }
            _ => Err(bad("a message has one of body, text and base64")),
        }
    }
}

fn unspell(text: &str) -> Vec<u8> {
    Name::parse(text).to_bytes().into_owned()
}

/// Where bare events get their Kafka keys.
#[derive(Clone)]
pub enum Keys {
    At(Pointer),
    /// The pipeline finds the key by itself.
    Unneeded,
    /// Nobody has said, so the first event decides.
    Unknown,
}

impl Keys {
    pub fn give(&mut self, mut sent: Sent) -> Sent {
        let Some(json) = sent.body.as_deref().filter(|_| sent.is_bare).map(RawValue::get) else { return sent };
        if let Self::Unknown = self
            && let Some(pointer) = first_field(json)
        {
            eprintln!("Events are keyed by their first field, {}. --key names another.", text::printable(&pointer));
            *self = pointer.try_into().map_or(Self::Unknown, Self::At);
        }
        if let Self::At(pointer) = self {
            sent.key = pointer.text(json).map(|key| Name::from_bytes(key.as_bytes()).to_string());
        }
        sent
    }
}

/// The pointer to the first string in an envelope's payload.
fn first_field(json: &str) -> Option<String> {
    let fields = members(members(json)?.get("payload")?.get())?;
    let strings = fields.into_iter().filter(|(_, value)| value.get().starts_with('"'));
    // The values are slices of one text, so their addresses are in its order.
    let (name, _) = strings.min_by_key(|(_, value)| value.get().as_ptr())?;
    Some(Pointer::below("/payload", &name))
}

/// Each step, with its file and line.
pub fn read(file: &Path) -> Result<impl Iterator<Item = Result<(String, Step)>>> {
    Ok(text::filled_lines(text::open(file)?).map(move |(number, line)| {
        let at = format!("{}:{number}", file.display());
        let step = line.map_err(|error| text::unreadable(file, &error)).and_then(|line| parse(&line));
        Ok((at.clone(), step.map_err(|problem| problem.at(at))?))
    }))
}

fn parse(line: &str) -> Result<Step> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(line).map_err(|error| {
        let why = text::why_no_object(line).unwrap_or(error.to_string());
        bad(&why).fix(match why.contains("trailing comma") {
            true => "remove that comma",
            false => r#"put each event on one line of its own; for other bytes, write {"$message":{"text":"…"}}"#,
        })
    })?;
    let is_step = |name: &str| Step::VARIANTS.contains(&name);
    if let Some(name) = members.keys().find(|name| members.len() == 1 && is_step(name)) {
        return Err(bad(format!("{name:?} is a step's name without its $"))
            .fix(format!(r#"write "${name}"; if this is an event, send it as {{"$message":{{"body":…}}}}"#)));
    }
    let mut marked = members.iter().filter_map(|(name, value)| Some((name.strip_prefix('$')?, value)));
    match marked.find(|(name, _)| members.len() == 1 || is_step(name)) {
        None => {
            let body = RawValue::from_string(line.into()).ok();
            Ok(Step::Message(Sent { body, is_bare: true, ..Sent::default() }))
        }
        Some((name, _)) if members.len() > 1 => Err(bad(format!("${name} must be alone on its line"))),
        Some((name, _)) if !is_step(name) => {
            let meant = nearest(name, Step::VARIANTS.iter().copied()).unwrap_or_default();
            Err(bad(format!("there is no step ${name}")).fix(format!("did you mean ${meant}?")))
        }
        Some(("advance", value)) if !value.get().starts_with('"') => {
            Err(bad(r#"$advance takes a length of time with its unit, such as "30m""#))
        }
        Some((name, value)) => serde_json::from_str(&format!("{{\"{name}\":{value}}}")).map_err(|error| {
            let error = error.to_string();
            bad(format!("${name} will not do: {}", error.rsplit_once(" at line ").map_or(&*error, |it| it.0)))
        }),
    }
}

pub fn bad(detail: impl std::fmt::Display) -> Problem {
    Problem::invalid("bad-line", detail)
}
