//! Reads single values out of JSON text without building a tree, and without changing their digits.

use std::{borrow::Cow, fmt, marker::PhantomData};

use arrayvec::ArrayVec;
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
    /// The text of the pointer to a member of the object at `path`.
    pub fn below(path: &str, name: &str) -> String {
        format!("{path}/{}", name.replace('~', "~0").replace('/', "~1"))
    }

    /// The string or number that the pointer names, as text.
    pub fn text<'a>(&self, json: &'a str) -> Option<Cow<'a, str>> {
        scalar(self.json(json)?)
    }

    /// The JSON of the value that the pointer names. A null counts as absent.
    pub fn json<'a>(&self, json: &'a str) -> Option<&'a str> {
        descend(json, &self.steps)
    }
}

/// A JSON text, and where the members of its top level are. One scan then serves all of a pipeline's pointers.
#[derive(Default)]
pub(crate) struct Document<'a> {
    text: &'a str,
    members: ArrayVec<(&'a str, &'a str), 48>,
    /// If so, `members` lacks some, and each search scans the text again.
    is_partial: bool,
}

/// A member that is there twice. Readers differ on which one counts.
pub(crate) struct Repeated<'a>(pub &'a str);

impl<'a> Document<'a> {
    /// In place, because a document is too large to be moved for each event. If this fails, it stays empty.
    pub fn read(&mut self, text: &'a str) -> serde_json::Result<()> {
        self.is_partial = !text.starts_with('{');
        let read = match self.is_partial {
            true => check(text),
            false => members(text, |Word(name), value| match name {
                Cow::Borrowed(name) if !self.members.is_full() => self.members.push((name, value)),
                _ => self.is_partial = true,
            }),
        };
        read.inspect_err(|_| *self = Self::default())?;
        self.text = text;
        Ok(())
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    /// The JSON of the value that the pointer names. A null counts as absent.
    #[inline]
    pub fn find<'p>(&self, pointer: &'p Pointer) -> Result<Option<&'a str>, Repeated<'p>> {
        Ok(self.member(&pointer.steps[0])?.and_then(|json| descend(json, &pointer.steps[1..])))
    }

    #[inline]
    pub fn member<'p>(&self, name: &'p str) -> Result<Option<&'a str>, Repeated<'p>> {
        let (mut found, mut count) = (None, 0);
        let mut take = |json| (found, count) = (Some(json), count + 1);
        if self.is_partial {
            children(self.text, name, take);
        } else {
            self.members.iter().filter(|member| member.0 == name).for_each(|member| take(member.1));
        }
        if count > 1 { Err(Repeated(name)) } else { Ok(found.filter(|json| *json != "null")) }
    }
}

#[inline]
fn descend<'a>(json: &'a str, steps: &[String]) -> Option<&'a str> {
    let found = steps.iter().try_fold(json, |json, step| {
        let mut last = None;
        children(json, step, |child| last = Some(child)).then_some(last)?
    });
    found.filter(|json| *json != "null")
}

/// Shows `take` each value that one step of a pointer leads to. Returns whether the text is JSON.
fn children<'a>(json: &'a str, step: &str, mut take: impl FnMut(&'a str)) -> bool {
    if json.trim_ascii_start().starts_with('[') {
        let index = step.parse::<usize>().ok().filter(|index| index.to_string() == step);
        let Ok(elements) = serde_json::from_str::<Vec<&RawValue>>(json) else { return false };
        index.and_then(|index| elements.get(index)).into_iter().for_each(|element| take(element.get()));
        return true;
    }
    members(json, |name: &RawValue, value| {
        if scalar(name.get()).is_some_and(|name| name == step) {
            take(value);
        }
    })
    .is_ok()
}

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
#[serde(transparent)]
struct Word<'a>(#[serde(borrow)] Cow<'a, str>);

/// Shows `visit` each name in an object, and the JSON of its value.
fn members<'a, N: Deserialize<'a>>(json: &'a str, visit: impl FnMut(N, &'a str)) -> serde_json::Result<()> {
    struct Members<N, F>(F, PhantomData<N>);

    impl<'de, N: Deserialize<'de>, F: FnMut(N, &'de str)> Visitor<'de> for Members<N, F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
            while let Some((name, value)) = members.next_entry::<N, &RawValue>()? {
                self.0(name, value.get());
            }
            Ok(())
        }
    }

    let mut reader = serde_json::Deserializer::from_str(json);
    reader.deserialize_map(Members(visit, PhantomData))?;
    reader.end()
}

/// A JSON string's contents, or a JSON number as it was written.
#[inline]
pub fn scalar(json: &str) -> Option<Cow<'_, str>> {
    match json.as_bytes().first()? {
        b'"' if !json.bytes().fold(false, |found, byte| found | (byte == b'\\')) => {
            Some(Cow::Borrowed(&json[1..json.len() - 1]))
        }
        b'"' => serde_json::from_str(json).ok().map(Cow::Owned),
        b'-' | b'0'..=b'9' => Some(Cow::Borrowed(json)),
        _ => None,
    }
}

pub(crate) fn check(json: &str) -> serde_json::Result<()> {
    serde_json::from_str::<IgnoredAny>(json).map(drop)
}
