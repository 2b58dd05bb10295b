//! A key's state.

use std::{any::type_name, fmt::Display};

use serde::{Serialize, de::DeserializeOwned};

use crate::{Result, json, retry};

/// What a plugin keeps for each key, as JSON. Derive it.
#[diagnostic::on_unimplemented(note = "add `#[derive(State)]` to `{Self}`")]
pub trait State: Serialize + DeserializeOwned + 'static {
    /// Raise it when older versions of the plugin would misread this state, or drop a part of it.
    ///
    /// The version of the handler's own state type is stamped on every key that the plugin writes.
    const VERSION: u32 = 1;

    /// Reads a state that was written under a lower version. By default it is read as the current one.
    fn upgrade(_version: u32, json: &str) -> Result<Self> {
        parse(json)
    }
}

/// For a handler that keeps nothing.
impl State for () {}

/// A state as the host holds it.
#[derive(Clone, PartialEq)]
pub(crate) struct Stored {
    pub version: u32,
    pub json: String,
}

impl Stored {
    pub fn read<S: State>(&self) -> Result<S> {
        read(self.version, &self.json)
    }
}

/// One step of `#[state(from = Earlier)]`. A state that will not convert is a retry, as one that will not parse is.
pub fn migrate<Earlier: State, S: TryFrom<Earlier, Error: Display>>(version: u32, json: &str) -> Result<S> {
    S::try_from(read(version, json)?).or_else(|error| {
        let name = type_name::<S>();
        retry(format!("the stored state cannot become a {name}: {error}; repair the key, or mend the conversion"))
    })
}

fn read<S: State>(version: u32, json: &str) -> Result<S> {
    if version < S::VERSION { S::upgrade(version, json) } else { parse(json) }
}

/// The fault is not the event's, so this is a retry: the key keeps its order until the state or the plugin is mended.
fn parse<S: State>(json: &str) -> Result<S> {
    json::parse_text(json).or_else(|error| {
        let name = type_name::<S>();
        retry(format!("the stored state is not a {name}: {error}; repair the key, or deploy a plugin that reads it"))
    })
}
