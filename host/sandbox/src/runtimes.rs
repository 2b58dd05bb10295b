//! The compiled code of interpreters. All the plugins that are built on one share it, in memory and in the cache.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmtime::{Engine, Module};

/// Locked while it compiles, so that pipelines which start together wait for one compilation.
pub type Runtime = Mutex<Option<Module>>;

/// By the digest of their Wasm.
#[derive(Default)]
pub struct Runtimes(Mutex<HashMap<[u8; 32], Weak<Runtime>>>);

impl Runtimes {
    pub fn compile(&self, engine: &Engine, wasm: &[u8]) -> wasmtime::Result<(Arc<Runtime>, Module)> {
        let runtime = self.find(Sha256::digest(wasm).into());
        let module = match &mut *runtime.lock() {
            Some(module) => module.clone(),
            empty => {
                tracing::debug!(bytes = wasm.len(), "loading a language's runtime");
                empty.insert(Module::from_binary(engine, wasm)?).clone()
            }
        };
        Ok((runtime, module))
    }

    fn find(&self, digest: [u8; 32]) -> Arc<Runtime> {
        let mut all = self.0.lock();
        all.retain(|_, runtime| runtime.strong_count() > 0);
        let runtime = all.get(&digest).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(digest, Arc::downgrade(&runtime));
        runtime
    }
}
