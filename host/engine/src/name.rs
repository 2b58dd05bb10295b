//! Keys and ids. On the wire they are arbitrary bytes; everywhere else they are text that spells those bytes.

use std::{
    borrow::Borrow,
    borrow::Cow,
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

use arrayvec::ArrayString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest as _, Sha256};

use crate::{Digest, SourceId};

/// A key or an id, as text that both stores accept.
///
/// Ordinary text stands for itself. A leading backslash marks the rest: `\x` and hex for other bytes, and two
/// spellings of our own that no producer can collide with. The stores' views know those two.
#[derive(Clone)]
pub struct Name(Text);

/// Names are copied, hashed and compared several times for each event. Most fit in place, a UUID among them, and then
/// none of that leaves the cache.
#[derive(Clone)]
enum Text {
    Short(ArrayString<40>),
    Long(Arc<str>),
}

impl Name {
    /// The longest key or id, in bytes. Spelled in hex, it still fits a PostgreSQL index entry.
    pub const MAX: usize = 1024;

    pub fn from_bytes(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) if !text.starts_with('\\') && !text.contains('\0') => Self::stored(text),
            _ => Self::stored(&format!("\\x{}", hex::encode(bytes))),
        }
    }

    /// Reads a name as plugins and operators write it.
    pub fn parse(text: &str) -> Self {
        Self::from_bytes(&unspell(text))
    }

    /// Takes back a name that was stored.
    pub fn stored(text: &str) -> Self {
        Self(ArrayString::from(text).map_or_else(|_| Text::Long(text.into()), Text::Short))
    }

    pub fn to_bytes(&self) -> Cow<'_, [u8]> {
        unspell(self)
    }

    /// The inbox for a partition's events that have no key. It never has a state.
    pub fn keyless(source: SourceId) -> Self {
        Self::stored(&format!("\\-{source}"))
    }

    pub fn is_keyless(&self) -> bool {
        self.starts_with("\\-")
    }

    /// The id under which an event is recorded when another payload has its own id, so that it too is
    /// deduplicated.
    pub(crate) fn rival(&self, digest: Digest) -> Self {
        Self::stored(&format!("\\+{digest:016x}/{self}"))
    }

    pub fn is_rival(&self) -> bool {
        self.starts_with("\\+")
    }

    /// For an event of this type, with these values at the pipeline's `idempotency_key`.
    pub fn business_key(event_type: &str, values: &[Cow<str>]) -> Self {
        Self::derive(&Vec::from_iter([event_type].into_iter().chain(values.iter().map(|value| &**value))))
    }

    /// A stable id that only these parts give.
    pub(crate) fn derive(parts: &[&str]) -> Self {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        }
        let mut digits = [0; 32];
        hex::encode_to_slice(&hash.finalize()[..16], &mut digits).expect("there are two digits for each byte");
        Self::from_bytes(&digits)
    }
}

fn unspell(text: &str) -> Cow<'_, [u8]> {
    text.strip_prefix("\\x").and_then(|hex| hex::decode(hex).ok()).map_or(Cow::Borrowed(text.as_bytes()), Cow::Owned)
}

impl Deref for Name {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match &self.0 {
            Text::Short(text) => text,
            Text::Long(text) => text,
        }
    }
}

impl Borrow<str> for Name {
    #[inline]
    fn borrow(&self) -> &str {
        self
    }
}

impl PartialEq for Name {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Name {}

impl Ord for Name {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (**self).hash(hasher);
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self::stored(&text))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}
