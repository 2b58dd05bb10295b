//! Waiting on conditions and on futures.

use std::sync::LazyLock;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

/// A timeout that only a fault reaches, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("start tokio"));

/// Runs `future` to its end on another thread, so that async tests may use the harness too.
pub(crate) fn block_on<T: Send>(future: impl Future<Output = T> + Send) -> T {
    let ended = thread::scope(|scope| scope.spawn(|| RUNTIME.block_on(future)).join());
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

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
