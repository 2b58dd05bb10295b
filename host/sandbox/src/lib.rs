//! Compiles, links, limits and calls plugins.
//!
//! A [`Sandbox`] turns a component's bytes into a [`Compiled`], and that starts any number of [`Guest`]s, each the
//! [`Handler`](onceward_engine::Handler) of one lane. Grants and the limits on effects are the engine's
//! [`Scope`](onceward_engine::Scope)'s to enforce. Time, memory, stack and logs are limited here.

mod bindings;
mod capability;
mod compiled;
mod guest;
mod host;
mod instance;
mod limits;
mod logs;
mod runtimes;
mod split;
mod trap;
mod unfit;
mod wasi;

use std::{path::Path, sync::Arc};

pub use compiled::Compiled;
pub use guest::Guest;
use host::Host;
use runtimes::Runtimes;
pub use unfit::Unfit;
use wasmtime::{
    Cache, CacheConfig, Config, Engine, WasmBacktraceDetails,
    component::{HasSelf, Linker},
    error::Context,
};

/// One serves a whole process.
#[derive(Clone)]
pub struct Sandbox {
    linker: Arc<Linker<Host>>,
    runtimes: Arc<Runtimes>,
}

impl Sandbox {
    /// With a folder, compiled plugins are cached there. They are native code, so only the host may write to it.
    pub fn new(cache: Option<&Path>) -> Result<Self, String> {
        let linker = engine(cache).and_then(|engine| linker(&engine)).map_err(|error| format!("{error:#}"))?;
        Ok(Self { linker: linker.into(), runtimes: Arc::default() })
    }

    /// The first component of an interpreted language takes many seconds, on all cores. Later ones share its runtime.
    pub fn compile(&self, wasm: &[u8]) -> Result<Compiled, Unfit> {
        Compiled::new(&self.linker, &self.runtimes, wasm)
    }
}

fn engine(cache: Option<&Path>) -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(limits::STACK.0).allocation_strategy(limits::pool());
    config.wasm_backtrace_details(WasmBacktraceDetails::Disable);
    // Only the debug log shows a trap's backtrace, and a flood of poison would pay for each.
    if !tracing::enabled!(target: "plugin", tracing::Level::DEBUG) {
        config.wasm_backtrace_max_frames(None);
    }
    // An interpreter's heap has gaps. Only as one image is it mapped into a fresh instance, and not copied.
    config.memory_guaranteed_dense_image_size(64 << 20);
    if let Some(folder) = cache {
        let mut settings = CacheConfig::new();
        settings.with_directory(std::path::absolute(folder)?);
        let cache = Cache::new(settings).with_context(|| format!("cannot cache plugins in {}", folder.display()))?;
        config.cache(Some(cache));
    }
    let engine = Engine::new(&config).context(limits::NO_ADDRESS_SPACE)?;
    limits::keep_time(&engine).context("cannot start the thread that times plugins")?;
    Ok(engine)
}

fn linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;
    wasi::link(&mut linker)?;
    Ok(linker)
}
