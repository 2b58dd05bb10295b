//! Reads single values out of JSON text without building a tree, and without changing their digits.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer as _,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// An RFC 6901 JSON pointer, such as `/payload/orderId`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Pointer {
    text: String,
    steps: Vec<String>,
}

impl TryFrom<String> for Pointer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let Some(path) = text.strip_prefix('/') else {
            let meant = text.trim_start_matches(['$', '.']).replace('.', "/");
            return Err(format!("{text:?} is not a JSON pointer; write it with slashes, as \"/{meant}\""));
        };
        let steps = path.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
        Ok(Self { text, steps })
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Pointer {
    /// The string or number that the pointer names, as text.
    pub fn text<'a>(&self, json: &'a str) -> Option<Cow<'a, str>> {
        scalar(self.find(json)?)
    }

    /// The JSON of the value that the pointer names. A null counts as absent.
    pub(crate) fn find<'a>(&self, json: &'a str) -> Option<&'a str> {
        let found = self.steps.iter().try_fold(json, |json, step| {
            let child = if json.trim_start().starts_with('[') {
                let index = step.parse::<usize>().ok().filter(|index| index.to_string() == *step)?;
                serde_json::from_str::<Vec<&RawValue>>(json).ok()?.get(index).copied()
            } else {
                serde_json::Deserializer::from_str(json).deserialize_map(Member(step)).ok()?
            };
            child.map(RawValue::get)
        });
        found.filter(|json| *json != "null")
    }
}

/// A JSON string's contents, or a JSON number as it was written.
pub(crate) fn scalar(json: &str) -> Option<Cow<'_, str>> {
    match json.as_bytes().first()? {
        b'"' if !json.contains('\\') => Some(Cow::Borrowed(&json[1..json.len() - 1])),
        b'"' => serde_json::from_str(json).ok().map(Cow::Owned),
        b'-' | b'0'..=b'9' => Some(Cow::Borrowed(json)),
        _ => None,
    }
}

pub(crate) fn check(json: &str) -> serde_json::Result<()> {
    serde_json::from_str::<IgnoredAny>(json).map(drop)
}

/// Picks one member of an object.
struct Member<'a>(&'a str);

impl<'de> Visitor<'de> for Member<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some((name, value)) = members.next_entry::<&RawValue, &RawValue>()? {
            if scalar(name.get()).is_some_and(|name| name == self.0) {
                found = Some(value);
            }
        }
        Ok(found)
    }
}
