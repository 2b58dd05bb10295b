//! The threads that send a pipeline's outbox, one for each stream.

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
};

use onceward_engine::{Outgoing, Partition, Stream, Time};
use onceward_kafka::Transactional;
use onceward_runtime::{Relay, now, until};
use parking_lot::Mutex;

use super::{Pipeline, panics::outlast};
use crate::config::EmitMode;

/// How long a host that is stopping goes on sending. What is left waits in the store.
const LAST_SENDS: Time = 2000;

#[derive(Default)]
pub struct Relays {
    threads: Mutex<Vec<(Stream, JoinHandle<()>)>>,
    troubles: Mutex<BTreeMap<Stream, String>>,
    is_stopping: AtomicBool,
}

impl Relays {
    pub fn start(&self, pipeline: &Arc<Pipeline>) -> io::Result<()> {
        for stream in [Stream::Emits, Stream::DeadLetters] {
            let pipeline = pipeline.clone();
            let thread = thread::Builder::new().name("relay".into()).spawn(move || {
                let _span = tracing::error_span!("pipeline", name = pipeline.name).entered();
                // Until a commit or the watch says that there are rows, it has no use for a connection.
                thread::park();
                outlast(
                    || relay(&pipeline, stream),
                    |reason| _ = pipeline.relays.troubles.lock().insert(stream, reason),
                );
            })?;
            self.threads.lock().push((stream, thread));
        }
        Ok(())
    }

    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.wake_all();
        let threads = std::mem::take(&mut *self.threads.lock());
        threads.into_iter().for_each(|(_, thread)| _ = thread.join());
    }

    pub fn wake_for(&self, committed: &[Outgoing]) {
        self.wake(|stream| committed.iter().any(|message| message.stream == stream));
    }

    pub fn wake_all(&self) {
        self.wake(|_| true);
    }

    pub fn troubles(&self) -> Vec<String> {
        self.troubles.lock().values().cloned().collect()
    }

    fn wake(&self, has_rows: impl Fn(Stream) -> bool) {
        self.threads
            .lock()
            .iter()
            .filter(|(stream, _)| has_rows(*stream))
            .for_each(|(_, thread)| thread.thread().unpark());
    }
}

fn relay(pipeline: &Pipeline, stream: Stream) {
    let is_transactional = stream == Stream::Emits && pipeline.config.emit_mode == EmitMode::Transactional;
    let transactional = is_transactional.then(|| Transactional {
        id: format!("{}{}", Transactional::prefix(pipeline.config.group(&pipeline.name)), pipeline.store.store().id()),
        marker: Partition { topic: pipeline.config.topics.iter().min().map_or("", String::as_str).into(), number: 0 },
    });
    let (outbox, publisher) = (pipeline.store.outbox(stream), pipeline.cluster.publisher(transactional));
    let mut relay = Relay::new(Box::new(outbox), Box::new(publisher), is_transactional, fastrand::u64(..));

    let relays = &pipeline.relays;
    while !relays.is_stopping.load(Ordering::Relaxed) {
        let next = relay.turn(now());
        match relay.trouble() {
            Some(trouble) => relays.troubles.lock().insert(stream, trouble.into()),
            None => relays.troubles.lock().remove(&stream),
        };
        // Waiting on a channel, as a turn may, can use up the wake-up of a stop.
        match relay.is_idle() && !relays.is_stopping.load(Ordering::Relaxed) {
            true => thread::park(),
            false => thread::park_timeout(until(next)),
        }
    }
    let deadline = now() + LAST_SENDS;
    while relay.trouble().is_none() && now() < deadline && relay.turn(now()) <= now() {}
    relay.leave(now());
}
