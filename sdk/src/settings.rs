//! A pipeline's settings, and the grants that follow from them.

use serde::{Deserialize, de::DeserializeOwned};

use crate::{Host, Level};

/// The `settings` table of a pipeline's config. Derive it.
#[diagnostic::on_unimplemented(note = "add `#[derive(Settings)]` to `{Self}`")]
pub trait Settings: DeserializeOwned + 'static {
    /// Runs once, before any event. An error refuses the deploy, with that message.
    fn init(&mut self, _host: &mut Init) -> Result<(), String> {
        Ok(())
    }
}

/// The settings of a handler that takes none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

impl Settings for NoSettings {}

/// A kind of thing that a pipeline's config can grant, by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    Emit,
    Service,
    List,
    Lookup,
    Table,
}

/// What a plugin can ask of the host as it starts.
pub struct Init<'a>(pub(crate) &'a mut Host);

impl Init<'_> {
    /// Refuses the deploy if the grant is missing, with the config line that adds it.
    pub fn require(&mut self, capability: Capability, name: &str) {
        self.0.require(capability, name);
    }

    /// For a grant that the plugin can do without. Keep the answer in a `#[serde(skip)]` field.
    pub fn granted(&self, capability: Capability, name: &str) -> bool {
        self.0.granted(capability, name)
    }

    pub fn log(&mut self, level: Level, message: impl AsRef<str>) {
        self.0.log(level, message.as_ref());
    }
}
