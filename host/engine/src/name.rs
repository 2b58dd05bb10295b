//! Keys and ids. On the wire they are arbitrary bytes; everywhere else they are text that spells those bytes.

use std::{borrow::Borrow, borrow::Cow, fmt, ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::{Digest, SourceId};

/// A key or an id, as text that both stores accept.
///
/// Ordinary text stands for itself. A leading backslash marks the rest: `\x` and hex for other bytes, and two
/// spellings of our own that no producer can collide with. The stores' views know those two.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name(Arc<str>);

impl Name {
    /// The longest key or id, in bytes. Spelled in hex, it still fits a PostgreSQL index entry.
    pub const MAX: usize = 1024;

    pub fn from_bytes(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) if !text.starts_with('\\') && !text.contains('\0') => Self(text.into()),
            _ => Self(format!("\\x{}", hex::encode(bytes)).into()),
        }
    }

    /// Reads a name as plugins and operators write it.
    pub fn parse(text: &str) -> Self {
        Self::from_bytes(&unspell(text))
    }

    /// Takes back a name that was stored.
    pub fn stored(text: &str) -> Self {
        Self(text.into())
    }

    pub fn to_bytes(&self) -> Cow<'_, [u8]> {
        unspell(&self.0)
    }

    /// The inbox for a partition's events that have no key. It never has a state.
    pub(crate) fn keyless(source: SourceId) -> Self {
        Self(format!("\\-{source}").into())
    }

    /// The id under which an event is recorded when another payload has its own id, so that it too is
    /// deduplicated.
    pub(crate) fn rival(&self, digest: Digest) -> Self {
        Self(format!("\\+{digest:016x}/{self}").into())
    }

    pub(crate) fn is_rival(&self) -> bool {
        self.0.starts_with("\\+")
    }

    /// A stable id that only these parts give.
    pub(crate) fn derive(parts: &[&str]) -> Self {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        }
        Self(hex::encode(&hash.finalize()[..16]).into())
    }
}

fn unspell(text: &str) -> Cow<'_, [u8]> {
    text.strip_prefix("\\x").and_then(|hex| hex::decode(hex).ok()).map_or(Cow::Borrowed(text.as_bytes()), Cow::Owned)
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
