//! The JSON Lines of an import or an export.

use std::{
    borrow::Cow,
    io::{self, BufRead, Read},
};

use onceward_engine::{Name, Outcome, Policy, Time, rfc3339, scalar};
use onceward_store::Entry;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::contents::{self, WrittenTime, WrittenTimer};

/// What a line may have beside a state of the largest size.
const SLACK: usize = 1 << 20;
const FORMS: &str = r#"a line is {"event_id":…}, {"business_key":…} or {"key":…,"state":…}"#;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    #[serde(borrow)]
    event_id: Option<&'a RawValue>,
    status: Option<Cow<'a, str>>,
    occurred_at: Option<WrittenTime>,
    business_key: Option<&'a RawValue>,
    event_type: Option<Cow<'a, str>>,
    key: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "even_null")]
    state: Option<&'a RawValue>,
    state_version: Option<u32>,
    timers: Option<Vec<WrittenTimer>>,
    horizon: Option<WrittenTime>,
}

fn even_null<'de, D: Deserializer<'de>>(json: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

pub struct Reader<'a> {
    pub policy: &'a Policy,
    /// The live plugin's. No state may give a higher one, and one that gives none has this.
    pub state_version: u32,
    pub now: Time,
}

impl Reader<'_> {
    /// Each with the number of its line. An error starts with that number too.
    pub fn entries(&self, mut text: impl BufRead) -> impl Iterator<Item = Result<(u64, Entry), String>> {
        let (longest, mut line, mut number) = (self.policy.limits.state.0 + SLACK, Vec::new(), 0);
        std::iter::from_fn(move || {
            let entry = loop {
                line.clear();
                number += 1;
                match text.by_ref().take(longest as u64 + 1).read_until(b'\n', &mut line) {
                    Ok(0) => return None,
                    Ok(bytes) if bytes > longest => break Err(format!("it has over {longest} bytes; {FORMS}")),
                    Ok(_) if line.trim_ascii().is_empty() => {}
                    Ok(_) => break self.entry(&line),
                    Err(error) => break Err(format!("it did not arrive whole: {error}")),
                }
            };
            Some(entry.map(|entry| (number, entry)).map_err(|why| format!("line {number}: {why}")))
        })
    }

    fn entry(&self, line: &[u8]) -> Result<Entry, String> {
        if line.starts_with(b"\x1f\x8b") {
            return Err("the file is compressed with gzip; unpack it, or pipe `gunzip -c` into the import".into());
        }
        let text = str::from_utf8(line).map_err(|_| "it is not UTF-8; save the file as UTF-8")?;
        // Files that were joined keep their byte order marks.
        let text = text.trim_start_matches('\u{feff}').trim_ascii();
        if !text.starts_with('{') {
            return Err(format!("it is not a JSON object; {FORMS}, with no header, and no array around them"));
        }
        let line: Line = serde_json::from_str(text).map_err(|error| match error.is_eof() {
            true => "the object does not end on this line; put each on one line of its own".into(),
            false => error.to_string().replace("at line 1 column", "at column"),
        })?;

        let of_id = line.event_id.is_some() || line.status.is_some() || line.occurred_at.is_some();
        let of_business = line.business_key.is_some() || line.event_type.is_some();
        let of_key = line.state.is_some() || line.timers.is_some() || line.state_version.is_some();
        let kinds = [of_id, of_business, of_key, line.horizon.is_some()].into_iter().filter(|is| *is).count();
        match line {
            _ if kinds > 1 => Err(format!("it has the fields of more than one kind of line; {FORMS}")),
            Line { event_id: Some(id), .. } => self.handled(id, &line),
            Line { business_key: Some(values), event_type, key: None, .. } => {
                self.business_key(event_type.as_deref(), values).map(Entry::BusinessKey)
            }
            Line { key: Some(key), state, state_version, timers, .. } if state.is_some() || timers.is_some() => {
                // A plugin's state can be `null` itself. An export then gives its version.
                let state = state.filter(|state| state.get() != "null" || state_version.is_some());
                let version = state_version.unwrap_or(self.state_version);
                if version > self.state_version {
                    return Err(format!(
                        "its state_version is {version}, and the live plugin reads none above {}; deploy the newer \
                         plugin first",
                        self.state_version
                    ));
                }
                Ok(Entry::Key {
                    name: name("key", key)?,
                    state: state.map(|state| contents::state(state, version, &self.policy.limits)).transpose()?,
                    timers: contents::timers(timers.unwrap_or_default(), self.now)?,
                })
            }
            Line { horizon: Some(horizon), key: None, .. } => match horizon.read("horizon")? {
                time if time > self.now => Err("the horizon is in the future, so every event would be too old".into()),
                time => Ok(Entry::Horizon(time)),
            },
            _ => Err(format!("a field is missing or null; {FORMS}")),
        }
    }

    fn handled(&self, id: &RawValue, line: &Line) -> Result<Entry, String> {
        let id = Some(name("event_id", id)?).filter(|id| !id.is_empty()).ok_or("the event_id is empty")?;
        let status = line.status.as_ref().map_or(Ok(Outcome::Applied), |word| {
            Entry::status(&word.to_lowercase()).ok_or_else(|| {
                format!(
                    "the status {word:?} is not applied, skipped, filtered or discarded; leave out the events that \
                     are not finished, so that they are handled"
                )
            })
        })?;
        Ok(Entry::Handled {
            id,
            key: line.key.map(|key| name("key", key)).transpose()?,
            status,
            occurred_at: line.occurred_at.as_ref().map_or(Ok(self.now), |at| at.read("occurred_at"))?,
        })
    }

    fn business_key(&self, event_type: Option<&str>, given: &RawValue) -> Result<Name, String> {
        let Some(event_type) = event_type else {
            let is_hash =
                |text: &str| text.len() == 32 && text.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
            let hash = scalar(given.get()).filter(|text| is_hash(text)).map(|hash| Name::stored(&hash));
            return hash.ok_or_else(|| "a business_key needs its event_type, unless an export wrote it".into());
        };
        let values: Vec<&RawValue> = serde_json::from_str(given.get()).unwrap_or_else(|_| vec![given]);
        let pointers = Vec::from_iter(self.policy.idempotency_key.iter().map(ToString::to_string));
        if pointers.is_empty() {
            return Err("it has a business_key, but no idempotency_key is set for the pipeline".into());
        } else if values.len() != pointers.len() || values.iter().any(|value| value.get() == "null") {
            return Err(format!(
                "a business_key has one value for each of the pipeline's idempotency_key, {pointers:?}"
            ));
        }
        let values = values.iter().map(|value| scalar(value.get()).unwrap_or(value.get().into()));
        Ok(Name::business_key(event_type, &Vec::from_iter(values)))
    }
}

fn name(field: &str, json: &RawValue) -> Result<Name, String> {
    contents::name(field, &scalar(json.get()).ok_or_else(|| format!("the {field} is not a string or a number"))?)
}

pub fn write(entry: Entry, to: &mut Vec<u8>) -> io::Result<()> {
    use io::Write;
    let field = |to: &mut Vec<u8>, field: &str, name: &Name| {
        write!(to, r#"{{"{field}":"#)?;
        serde_json::to_writer(to, name).map_err(io::Error::from)
    };
    match entry {
        Entry::Horizon(time) => write!(to, r#"{{"horizon":"{}""#, rfc3339(time))?,
        Entry::Handled { id, status, occurred_at, .. } => {
            field(to, "event_id", &id)?;
            write!(to, r#","occurred_at":"{}""#, rfc3339(occurred_at))?;
            if status != Outcome::Applied {
                write!(to, r#","status":"{}""#, <&str>::from(status))?;
            }
        }
        Entry::BusinessKey(name) => field(to, "business_key", &name)?,
        Entry::Key { name, state, timers } => {
            field(to, "key", &name)?;
            if let Some(state) = state {
                // In JSON, a line break can only be white space.
                let json = state.json.trim().replace(['\n', '\r'], " ");
                write!(to, r#","state":{json},"state_version":{}"#, state.version)?;
            }
            if !timers.is_empty() {
                to.extend(br#","timers":"#);
                serde_json::to_writer(&mut *to, &Vec::from_iter(timers.into_iter().map(WrittenTimer::from)))?;
            }
        }
    }
    to.write_all(b"}\n")
}
