//! A component that is compiled, and whose imports are all offered.

use std::sync::Arc;

use onceward_engine::{Plugin, Policy};
use wasmparser::{Parser, Payload};
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};

use crate::{
    Guest, Host, Unfit,
    instance::Instance,
    limits::MEMORIES,
    runtimes::{Runtime, Runtimes},
    split,
};

pub(crate) const HANDLER: &str = "onceward:plugin/handler@0.1.0";

/// Cheap to clone.
#[derive(Clone)]
pub struct Compiled {
    pub(crate) linked: InstancePre<Host>,
    pub(crate) describe: ComponentExportIndex,
    pub(crate) init: ComponentExportIndex,
    pub(crate) handle: ComponentExportIndex,
    /// Other components find these for as long as they are held.
    _runtimes: Vec<Arc<Runtime>>,
}

impl Compiled {
    pub(crate) fn new(linker: &Linker<Host>, runtimes: &Runtimes, wasm: &[u8]) -> Result<Self, Unfit> {
        check_preamble(wasm)?;
        check_memories(wasm)?;
        // Whatever is wrong with the parts, only the whole can be judged in the terms of its author.
        match Self::from_parts(linker, runtimes, wasm) {
            Ok(Some(compiled)) => return Ok(compiled),
            Ok(None) => {}
            Err(error) => tracing::debug!("compiling the component whole, since its parts failed: {error:#}"),
        }
        let component = Component::from_binary(linker.engine(), wasm)
            .map_err(|error| Unfit::new("invalid-wasm", format!("the component does not compile: {error:#}")))?;
        Self::link(linker, &component, Vec::new())
    }

    fn from_parts(linker: &Linker<Host>, runtimes: &Runtimes, wasm: &[u8]) -> wasmtime::Result<Option<Self>> {
        let parts = split::split(wasm)?;
        if parts.runtimes.is_empty() {
            return Ok(None);
        }
        let component = Component::from_binary(linker.engine(), parts.component.as_slice())?;
        let (mut linker, mut held) = (linker.clone(), Vec::new());
        for (name, wasm) in parts.runtimes {
            let (runtime, module) = runtimes.compile(linker.engine(), wasm)?;
            linker.root().module(&name, &module)?;
            held.push(runtime);
        }
        Ok(Some(Self::link(&linker, &component, held)?))
    }

    fn link(linker: &Linker<Host>, component: &Component, runtimes: Vec<Arc<Runtime>>) -> Result<Self, Unfit> {
        let missing = |export: &str| {
            let fix = "mark a function with #[handler], or build against the `plugin` world of wit/plugin.wit";
            Unfit::new("missing-export", format!("the component does not export {export}; {fix}"))
        };
        let handler = component.get_export_index(None, HANDLER).ok_or_else(|| missing(HANDLER))?;
        let function = |name| {
            component.get_export_index(Some(&handler), name).ok_or_else(|| missing(&format!("`{name}` in {HANDLER}")))
        };
        let (describe, init, handle) = (function("describe")?, function("init")?, function("handle")?);

        let linked = linker.instantiate_pre(component).map_err(|error| {
            let offered = "this host offers the imports of wit/plugin.wit, and WASI 0.2 without HTTP";
            Unfit::new("unknown-import", format!("{error:#}; {offered}"))
        })?;
        Ok(Self { linked, describe, init, handle, _runtimes: runtimes })
    }

    /// What the plugin says of itself, under the default limits. Its `init` is not called.
    pub fn describe(&self) -> Result<Plugin, Unfit> {
        Instance::new(self, Arc::default(), "")?.describe()
    }

    /// Proves that the plugin can run under this policy with these settings, which are a JSON object.
    pub fn start(&self, policy: Arc<Policy>, settings: &str) -> Result<Guest, Unfit> {
        Guest::start(self.clone(), policy, settings)
    }
}

fn check_preamble(wasm: &[u8]) -> Result<(), Unfit> {
    // The magic number, then two bytes of version and two of layer.
    match wasm {
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => Err(Unfit::new(
            "not-a-component",
            "this is a core WebAssembly module, not a component; make one from the source with `onceward build`",
        )),
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => Err(Unfit::new("not-wasm", "this is not binary WebAssembly; use the file that `onceward build` writes")),
    }
}

/// Counts those of nested modules too. What cannot be parsed is left for the compiler to explain.
fn check_memories(wasm: &[u8]) -> Result<(), Unfit> {
    let counts = Parser::new(0).parse_all(wasm).map_while(Result::ok).map(|payload| match payload {
        Payload::MemorySection(memories) => memories.count() as usize,
        _ => 0,
    });
    let count: usize = counts.sum();
    if count > MEMORIES {
        let reason = format!("the component has {count} memories, and the limit is {MEMORIES}; link fewer modules");
        return Err(Unfit::new("invalid-wasm", reason));
    }
    Ok(())
}
