//! The host's side of one instance.

use std::sync::Arc;

use onceward_engine::{Fault, Policy, Scope};

use crate::{limits::Memory, logs::Logs, wasi::Wasi};

pub struct Host {
    /// The engine's own while the handler runs, and otherwise a stand-in with no event in hand.
    pub scope: Scope,
    pub memory: Memory,
    pub logs: Logs,
    pub wasi: Wasi,
    /// The first grant that the plugin required and lacks.
    pub denial: Option<Fault>,
}

impl Host {
    pub fn new(policy: Arc<Policy>, version: &str) -> Self {
        let memory = Memory::new(policy.limits.memory);
        Self { scope: Scope::new(policy, None), memory, logs: Logs::new(version), wasi: Wasi::new(), denial: None }
    }
}
