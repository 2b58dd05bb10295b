//! A pollable is ready from the start or never, and waiting for one that is not ready is a trap. The time limit could
//! not end such a wait, because it is checked only while the guest's own code runs.

use wasmtime::{Result, component::Resource, ensure};
use wasmtime_wasi::p2::{DynPollable, bindings::sync::io::poll};

use crate::Host;

pub fn pollable(is_ready: bool) -> Resource<DynPollable> {
    Resource::new_own(is_ready.into())
}

fn is_ready(pollable: &Resource<DynPollable>) -> bool {
    pollable.rep() != 0
}

impl poll::Host for Host {
    fn poll(&mut self, pollables: Vec<Resource<DynPollable>>) -> Result<Vec<u32>> {
        let ready: Vec<_> = (0..).zip(&pollables).filter(|(_, it)| is_ready(it)).map(|(index, _)| index).collect();
        ensure!(!ready.is_empty(), "a plugin cannot sleep or wait; set a timer, or ask for a retry");
        Ok(ready)
    }
}

impl poll::HostPollable for Host {
    fn ready(&mut self, pollable: Resource<DynPollable>) -> Result<bool> {
        Ok(is_ready(&pollable))
    }

    fn block(&mut self, pollable: Resource<DynPollable>) -> Result<()> {
        poll::Host::poll(self, vec![pollable]).map(drop)
    }

    fn drop(&mut self, _: Resource<DynPollable>) -> Result<()> {
        Ok(())
    }
}
