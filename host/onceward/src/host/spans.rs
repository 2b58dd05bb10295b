//! Sends a span for each committed attempt at a sampled event, by OTLP over HTTP, in JSON.
//!
//! Tracing is a luxury: a span that finds the queue full, or the collector away, is dropped and counted.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use onceward_engine::{Outcome, Time, Traced};
use onceward_outside::Endpoint;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::panics::caught;

const MOST_QUEUED: usize = 4096;
const MOST_IN_A_REQUEST: usize = 512;
const INTERVAL: Duration = Duration::from_millis(500);

/// One pipeline's.
pub struct Spans {
    collector: Arc<Endpoint>,
    host: Arc<str>,
    pipeline: String,
    group: String,
    /// Each with the time of its commit.
    queue: Mutex<Vec<(Traced, Time)>>,
    exported: AtomicU64,
    dropped: AtomicU64,
    exporter: Mutex<Option<(mpsc::Sender<()>, JoinHandle<()>)>>,
}

impl Spans {
    pub fn new(collector: Arc<Endpoint>, host: Arc<str>, pipeline: &str, group: &str) -> Arc<Self> {
        let (pipeline, group, (queue, exported, dropped, exporter)) =
            (pipeline.into(), group.into(), Default::default());
        Arc::new(Self { collector, host, pipeline, group, queue, exported, dropped, exporter })
    }

    pub fn start(self: &Arc<Self>) -> std::io::Result<()> {
        let (spans, (stop, stopped)) = (self.clone(), mpsc::channel());
        let thread = thread::Builder::new().name("spans".into()).spawn(move || {
            let (mut is_last, mut trouble) = (false, None);
            while !is_last {
                is_last = stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
                _ = caught(|| spans.export(&mut trouble));
            }
        })?;
        *self.exporter.lock() = Some((stop, thread));
        Ok(())
    }

    /// Sends what is left.
    pub fn stop(&self) {
        if let Some((stop, thread)) = self.exporter.lock().take() {
            drop(stop);
            _ = thread.join();
        }
    }

    pub fn committed(&self, traced: &[Traced], now: Time) {
        let mut queue = self.queue.lock();
        let taken = traced.len().min(MOST_QUEUED - queue.len());
        queue.extend(traced[..taken].iter().map(|traced| (traced.clone(), now)));
        self.dropped.fetch_add((traced.len() - taken) as u64, Relaxed);
    }

    pub fn counts(&self) -> [(&'static str, u64); 2] {
        [("exported", self.exported.load(Relaxed)), ("dropped", self.dropped.load(Relaxed))]
    }

    /// `trouble` is why the last request failed, so that a lasting failure is logged once.
    fn export(&self, trouble: &mut Option<String>) {
        let queued = mem::take(&mut *self.queue.lock());
        let mut sent = 0;
        for spans in queued.chunks(MOST_IN_A_REQUEST) {
            let before = mem::replace(trouble, self.collector.post(&self.request(spans), None).err());
            if let Some(reason) = trouble {
                if before.as_ref() != Some(reason) {
                    tracing::warn!(pipeline = self.pipeline, "dropping spans, for the collector fails: {reason}");
                }
                break;
            }
            sent += spans.len();
        }
        self.exported.fetch_add(sent as u64, Relaxed);
        self.dropped.fetch_add((queued.len() - sent) as u64, Relaxed);
    }

    fn request(&self, spans: &[(Traced, Time)]) -> Value {
        let version = env!("CARGO_PKG_VERSION");
        let resource = [
            text("service.name", "onceward"),
            text("service.version", version),
            text("service.instance.id", &self.host),
        ];
        let spans: Vec<_> = spans.iter().map(|(traced, committed_at)| self.span(traced, *committed_at)).collect();
        json!({"resourceSpans": [{
            "resource": {"attributes": resource},
            "scopeSpans": [{"scope": {"name": "onceward", "version": version}, "spans": spans}],
        }]})
    }

    fn span(&self, Traced { parent, source, attempt }: &Traced, committed_at: Time) -> Value {
        const CONSUMER: u8 = 5;
        const ERROR: u8 = 2;
        let (topic, outcome) = (&source.partition.topic, <&str>::from(attempt.outcome));
        let mut attributes = vec![
            text("messaging.system", "kafka"),
            text("messaging.operation.type", "process"),
            text("messaging.operation.name", "process"),
            text("messaging.destination.name", topic),
            text("messaging.destination.partition.id", &source.partition.number.to_string()),
            text("messaging.consumer.group.name", &self.group),
            text("messaging.message.id", &attempt.id),
            number("messaging.kafka.offset", attempt.offset),
            text("onceward.pipeline", &self.pipeline),
            text("onceward.outcome", outcome),
            number("onceward.attempt", attempt.number.into()),
            number("onceward.deployment", attempt.deployment),
            number("onceward.handler_us", attempt.micros.into()),
        ];
        attributes.extend((!attempt.key.is_keyless()).then(|| text("messaging.kafka.message.key", &attempt.key)));
        // A fault's reason may quote the event, so it stays in the store.
        let error = match attempt.outcome {
            Outcome::Dead => Some(attempt.fault.as_ref().map_or(outcome, |fault| &fault.code)),
            Outcome::Retry => Some(outcome),
            _ => None,
        };
        attributes.extend(error.map(|error| text("error.type", error)));
        let end = (committed_at * 1000).max(attempt.at + i64::from(attempt.micros));
        json!({
            "traceId": hex::encode(parent.trace),
            "parentSpanId": hex::encode(parent.span),
            "spanId": format!("{:016x}", fastrand::u64(1..)),
            "name": format!("process {topic}"),
            "kind": CONSUMER,
            "startTimeUnixNano": (attempt.at * 1000).to_string(),
            "endTimeUnixNano": (end * 1000).to_string(),
            "attributes": attributes,
            "status": {"code": error.map_or(0, |_| ERROR)},
        })
    }
}

fn text(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}

/// OTLP's JSON writes 64-bit numbers as strings.
fn number(key: &str, value: i64) -> Value {
    json!({"key": key, "value": {"intValue": value.to_string()}})
}
