//! Waits that double, with jitter, so that hosts that failed together do not return together.

use onceward_engine::Time;

pub struct Backoff {
    first: Time,
    longest: Time,
    failures: u32,
    random: fastrand::Rng,
}

impl Backoff {
    pub fn new(first: Time, longest: Time, seed: u64) -> Self {
        Self { first, longest, failures: 0, random: fastrand::Rng::with_seed(seed) }
    }

    /// Counts a failure, and returns the milliseconds to wait.
    pub fn fail(&mut self) -> Time {
        let wait = (self.first << self.failures.min(20)).min(self.longest);
        self.failures += 1;
        self.random.i64(wait / 2..=wait)
    }

    pub fn succeed(&mut self) {
        self.failures = 0;
    }
}
