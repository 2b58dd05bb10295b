//! Threads that use Kafka clients. Closing a client has no deadline, so nobody waits for these without one.

use std::{
    convert::Infallible,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc,
    thread,
    time::Duration,
};

use onceward_runtime::panic_text;

/// Dropping this waits for the threads to end and the clients to close. After three seconds it leaves them to it.
pub struct Threads {
    /// Held to the last, so that the owner's own references are never the ones that close a client.
    clients: Option<Box<dyn Send>>,
    alive: Option<mpsc::Sender<Infallible>>,
    ended: mpsc::Receiver<Infallible>,
}

impl Threads {
    pub fn new(clients: impl Send + 'static) -> Self {
        let (alive, ended) = mpsc::channel();
        Self { clients: Some(Box::new(clients)), alive: Some(alive), ended }
    }

    /// An error or a panic goes to `failed` before `state` is dropped, which may take long.
    pub fn spawn<S: Send + 'static>(
        &self,
        name: &'static str,
        mut state: S,
        run: fn(&mut S) -> Result<(), String>,
        failed: impl FnOnce(String) + Send + 'static,
    ) -> Result<(), String> {
        let (alive, span) = (self.alive.clone(), tracing::Span::current());
        let body = move || {
            let _entered = span.enter();
            let result = catch_unwind(AssertUnwindSafe(|| run(&mut state)))
                .unwrap_or_else(|panic| Err(format!("the {name} thread panicked: {}", panic_text(&panic))));
            result.unwrap_or_else(failed);
            drop(state);
            drop(alive);
        };
        let spawned = thread::Builder::new().name(name.into()).spawn(body);
        spawned.map(drop).map_err(|error| format!("cannot start the {name} thread: {error}"))
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let clients = self.clients.take();
        _ = self.spawn("kafka-closer", clients, |_| Ok(()), drop);
        self.alive = None;
        _ = self.ended.recv_timeout(Duration::from_secs(3));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_reported_with_its_message() {
        let (sender, failures) = mpsc::channel();
        Threads::new(()).spawn("test", 7, |n| panic!("bad {n}"), move |why| sender.send(why).unwrap()).unwrap();
        assert_eq!(failures.recv().unwrap(), "the test thread panicked: bad 7");
    }
}
