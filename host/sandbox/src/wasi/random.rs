//! Every run of one attempt draws the same numbers, so that a request with a random part still finds its reply.
//! They follow from the event's id and the time, so they are not fit for secrets.

use wasmtime::{Result, ensure};
use wasmtime_wasi::p2::bindings::random::{insecure, insecure_seed, random};

use crate::Host;

const MOST_BYTES: u64 = 1 << 20;

impl Host {
    fn random(&mut self) -> &mut fastrand::Rng {
        self.wasi.random.get_or_insert_with(|| fastrand::Rng::with_seed(self.scope.random_seed()))
    }
}

impl random::Host for Host {
    fn get_random_bytes(&mut self, len: u64) -> Result<Vec<u8>> {
        ensure!(len <= MOST_BYTES, "a plugin may draw {MOST_BYTES} random bytes at a time");
        let mut bytes = vec![0; len as usize];
        self.random().fill(&mut bytes);
        Ok(bytes)
    }

    fn get_random_u64(&mut self) -> Result<u64> {
        Ok(self.random().u64(..))
    }
}

impl insecure::Host for Host {
    fn get_insecure_random_bytes(&mut self, len: u64) -> Result<Vec<u8>> {
        random::Host::get_random_bytes(self, len)
    }

    fn get_insecure_random_u64(&mut self) -> Result<u64> {
        random::Host::get_random_u64(self)
    }
}

impl insecure_seed::Host for Host {
    /// An instance asks once, for its hash maps. A draw here would shift the numbers of that one run.
    fn insecure_seed(&mut self) -> Result<(u64, u64)> {
        let seed = self.scope.random_seed();
        Ok((seed, !seed))
    }
}
