//! Time, memory and stack.

use std::{io, thread, time::Duration};

use onceward_engine::{Size, Span};
use wasmtime::{Enabled, Engine, PoolingAllocationConfig, ResourceLimiter};

/// Guests run on their caller's stack, so this stays well under the 2 MiB of a Rust thread.
pub const STACK: Size = Size(512 << 10);

/// Even an empty one reserves address space, and a nearly empty one can take a large image to compile.
pub const MEMORIES: usize = 16;

const TABLES: usize = 16;
const TABLE_ELEMENTS: usize = 65_536;
/// In one host at one time. Most plugins have one memory, and two or three tables.
const ALL_MEMORIES: usize = 512;

pub const NO_ADDRESS_SPACE: &str =
    "cannot reserve address space for plugins, which takes a little over 2 TiB and no memory; raise `ulimit -v`";

const TICK_MILLIS: u64 = 20;

/// Each trap costs a fresh instance. To map one and unmap it again takes the kernel as long as dozens of events take us,
/// so instances take turns in slots that stay mapped, and only the pages that one has written are wiped after it.
pub fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_memories(ALL_MEMORIES as u32).total_tables(3 * ALL_MEMORIES as u32).total_core_instances(u32::MAX);
    pool.max_memories_per_module(MEMORIES as u32).max_tables_per_module(TABLES as u32).table_elements(TABLE_ELEMENTS);
    pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(256 << 10).table_keep_resident(64 << 10);
    // These reserve nothing, and by default would refuse a plugin with many functions.
    pool.max_core_instance_size(64 << 20).max_component_instance_size(256 << 20);
    pool.max_unused_warm_slots(16);
    pool
}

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

    fn tables(&self) -> usize {
        TABLES
    }
}
