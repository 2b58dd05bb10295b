//! Waiting on conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Polls until `condition` holds, and panics after `timeout`. `what` completes "waited for …".
#[track_caller]
pub fn wait_until(what: &str, timeout: Duration, mut condition: impl FnMut() -> bool) {
    wait_for(what, timeout, || condition().then_some(()));
}

/// Polls until `probe` finds something and returns that, or panics after `timeout`.
#[track_caller]
pub fn wait_for<T>(what: &str, timeout: Duration, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        let waited = started.elapsed();
        assert!(waited < timeout, "waited {timeout:?} in vain for {what}");
        // Short waits end promptly, and long ones leave the cores to what they wait for.
        sleep((waited / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}
