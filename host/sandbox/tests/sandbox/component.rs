//! Fills in `component.wat`, for what the SDK cannot be made to do.

use onceward_engine::Limits;
use onceward_sandbox::Compiled;
use serde_json::json;

use crate::rig::{Rig, SANDBOX};

pub struct Component<'a> {
    /// Four bytes.
    pub name: &'a str,
    /// What `$print` writes to stderr.
    pub text: &'a str,
    pub init: &'a str,
    pub handle: &'a str,
}

impl Default for Component<'_> {
    fn default() -> Self {
        Self { name: "tiny", text: "", init: "", handle: "" }
    }
}

impl<'a> Component<'a> {
    pub fn handling(handle: &'a str) -> Self {
        Self { handle, ..Self::default() }
    }

    pub fn wat(&self) -> String {
        let parts = [("NAME", self.name), ("TEXT", self.text), ("INIT", self.init), ("HANDLE", self.handle)];
        parts.iter().fold(include_str!("component.wat").into(), |wat, (place, part)| wat.replace(place, part))
    }

    pub fn compile(&self) -> Compiled {
        SANDBOX.compile(&wat::parse_str(self.wat()).unwrap()).unwrap()
    }

    /// Runs this many events, each of its own key.
    pub fn run(&self, events: usize) -> Rig {
        let mut rig = Rig::new(&self.compile(), Limits::default(), "{}");
        (0..events).for_each(|key| _ = rig.send(&key.to_string(), "Any", json!({})));
        rig.run();
        rig
    }
}
