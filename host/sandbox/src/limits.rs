//! Time, memory and stack.

use std::{io, thread, time::Duration};

use onceward_engine::{Size, Span};
use wasmtime::{Engine, ResourceLimiter};

/// Guests run on their caller's stack, so this stays well under the 2 MiB of a Rust thread.
pub const STACK: Size = Size(512 << 10);

/// Even an empty one reserves address space, and a nearly empty one can take a large image to compile.
pub const MEMORIES: usize = 16;

pub const NO_ADDRESS_SPACE: &str = "cannot make an instance of a plugin, each of which reserves a little over 4 GiB \
    of address space; raise `ulimit -v`, or free some memory";

const TICK_MILLIS: u64 = 20;

/// Advances the engine's epoch for as long as the engine lives. Time is counted in these ticks, not by a clock, so a
/// process that was frozen does not blame the guest that it was running.
pub fn keep_time(engine: &Engine) -> io::Result<()> {
    let engine = engine.weak();
    let tick = move || {
        while engine.upgrade().map(|engine| engine.increment_epoch()).is_some() {
            thread::sleep(Duration::from_millis(TICK_MILLIS));
        }
    };
    thread::Builder::new().name("epoch".into()).spawn(tick).map(drop)
}

/// The deadline that allows at least this long. The first tick may come at once.
pub fn ticks(time: Span) -> u64 {
    time.0.unsigned_abs().div_ceil(TICK_MILLIS) + 1
}

/// Counts all of an instance's memories and tables against one limit.
pub struct Memory {
    limit: usize,
    used: usize,
    /// What the instance had when it was ready for its first event.
    at_start: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("the memory limit was passed")]
pub struct PastMemoryLimit;

impl Memory {
    pub fn new(limit: Size) -> Self {
        Self { limit: limit.0, used: 0, at_start: 0 }
    }

    pub fn mark_start(&mut self) {
        self.at_start = self.used;
    }

    /// Whether half of the room that it started with is gone. Wasm memory never shrinks.
    pub fn has_grown_far(&self) -> bool {
        self.used - self.at_start > (self.limit - self.at_start) / 2
    }

    /// Traps at the limit. A mere refusal would end in some abort of the guest's own, which would hide the cause.
    fn grow(&mut self, current: usize, desired: usize, most: Option<usize>, unit: usize) -> wasmtime::Result<bool> {
        let used = self.used.saturating_add(desired.saturating_sub(current).saturating_mul(unit));
        if used > self.limit {
            return Err(PastMemoryLimit.into());
        } else if most.is_some_and(|most| desired > most) {
            return Ok(false);
        }
        if self.at_start > 0 {
            tracing::debug!(bytes = used - self.at_start, "a plugin's memory has grown since its start");
        }
        self.used = used;
        Ok(true)
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(&mut self, current: usize, desired: usize, most: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, most, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, most: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, most, size_of::<usize>())
    }

    fn memories(&self) -> usize {
        MEMORIES
    }
}
