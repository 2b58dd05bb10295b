use wasmtime::{Result, component::Resource};
use wasmtime_wasi::p2::{
    DynPollable,
    bindings::clocks::{
        monotonic_clock,
        wall_clock::{self, Datetime},
    },
};

use super::poll::pollable;
use crate::Host;

/// It stands still for the whole of an attempt.
impl wall_clock::Host for Host {
    fn now(&mut self) -> Result<Datetime> {
        Ok(datetime(self.scope.now().max(0).unsigned_abs()))
    }

    fn resolution(&mut self) -> Result<Datetime> {
        Ok(datetime(1))
    }
}

fn datetime(millis: u64) -> Datetime {
    Datetime { seconds: millis / 1000, nanoseconds: (millis % 1000) as u32 * 1_000_000 }
}

/// Nanoseconds since the instance was made.
impl monotonic_clock::Host for Host {
    fn now(&mut self) -> Result<u64> {
        Ok(self.wasi.born.elapsed().as_nanos().try_into()?)
    }

    fn resolution(&mut self) -> Result<u64> {
        Ok(1)
    }

    fn subscribe_instant(&mut self, when: u64) -> Result<Resource<DynPollable>> {
        Ok(pollable(when <= monotonic_clock::Host::now(self)?))
    }

    fn subscribe_duration(&mut self, duration: u64) -> Result<Resource<DynPollable>> {
        Ok(pollable(duration == 0))
    }
}
