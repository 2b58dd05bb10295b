//! One librdkafka producer: it sends a page of messages, and waits for their reports.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use onceward_engine::Outgoing;
use rdkafka::{
    ClientConfig,
    error::RDKafkaErrorCode as Code,
    producer::{Producer as _, PurgeConfig},
};

use crate::{
    Cluster,
    client::{Client, DEADLINE, IDLE},
    native::{self, Event},
    properties,
    threads::Threads,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Report {
    Sent,
    /// This message will never be taken.
    Refused(Code),
    /// The broker refused its batch, which may be another message's fault.
    Suspect(Code),
    Failed(Code),
}

type Delivered = Vec<(usize, Result<(), Code>)>;

pub struct Producer {
    pub client: Arc<Client<native::Producer>>,
    delivered: mpsc::Receiver<Delivered>,
    stop: Arc<AtomicBool>,
    is_overdue: bool,
    batch_messages: usize,
    batch_bytes: usize,
    // Declared last, so that the fields above have let go of the client before this closes it.
    _threads: Threads,
}

impl Producer {
    pub fn new(cluster: &Cluster, config: &ClientConfig) -> Result<Self, String> {
        let client = Arc::new(Client::new(cluster, config)?);
        let (reports, delivered) = mpsc::channel();
        let (stop, threads) = (Arc::<AtomicBool>::default(), Threads::new(client.clone()));
        // A flush is what cuts the linger short, and it needs another thread to take the reports.
        let poller = Poller { client: client.clone(), reports, stop: stop.clone() };
        threads.spawn("kafka-producer", poller, Poller::run, |reason| tracing::error!("{reason}"))?;
        let native = config.create_native_config().map_err(properties::reason)?;
        let number = |name| native.get(name).ok().and_then(|value| value.parse().ok()).unwrap_or(0_usize);
        let batch_messages = number("batch.num.messages");
        // The request's own fields count too.
        let batch_bytes = number("batch.size").min(number("message.max.bytes")).saturating_sub(1024);
        Ok(Self { client, delivered, stop, is_overdue: false, batch_messages, batch_bytes, _threads: threads })
    }

    /// How many of the first messages are sure to fit one batch, even if all are for one partition. At least one.
    pub fn batchful(&self, messages: &[&Outgoing]) -> usize {
        let mut bytes = 0;
        let fits = |message: &&&Outgoing| {
            bytes += encoded_size(message);
            bytes <= self.batch_bytes
        };
        messages.iter().take(self.batch_messages).take_while(fits).count().max(1)
    }

    /// A producer that gave up waiting still holds those messages, and would send them among later ones.
    pub fn is_usable(&self) -> bool {
        !self.is_overdue && self.client.safe().client().fatal_error().is_none()
    }

    /// A new producer asks for its id when metadata comes from a broker that stays connected, as a bootstrap address
    /// does not, or else after half a second.
    pub fn hurry(&self, topic: &str) {
        let fetch = || self.client.safe().client().fetch_metadata(Some(topic), Duration::from_millis(250));
        _ = (0..3).find(|_| !fetch().is_ok_and(|metadata| metadata.orig_broker_id() < 0));
    }

    /// Waits for as long as reports keep coming. Each partition takes a request, and an idempotent producer has only
    /// five under way to a broker, so no fixed time would do for every topic and network.
    pub fn send(&mut self, messages: &[&Outgoing], partition: Option<i32>) -> Vec<Report> {
        let mut reports = vec![Report::Failed(Code::MessageTimedOut); messages.len()];
        if messages.is_empty() || self.is_overdue {
            return reports;
        }
        // Once one message of a topic cannot be queued, a later one must not slip past it.
        let mut failed_topics = HashMap::new();
        for (index, message) in messages.iter().enumerate() {
            if let Some(&code) = failed_topics.get(&message.topic) {
                reports[index] = Report::Failed(code);
                continue;
            }
            match self.client.produce(message, partition, index) {
                Ok(()) => {}
                Err(code) if is_refusal(code) => reports[index] = Report::Refused(code),
                Err(code) => {
                    reports[index] = Report::Failed(code);
                    failed_topics.insert(&message.topic, code);
                }
            }
        }
        let (mut heard_at, mut is_flushed) = (Instant::now(), false);
        while !is_flushed && !self.is_overdue {
            is_flushed = self.client.flush(DEADLINE / 10);
            for (index, result) in self.delivered.try_iter().flatten() {
                reports[index] = match result {
                    Ok(()) => Report::Sent,
                    Err(code) if !is_refusal(code) => Report::Failed(code),
                    Err(code) if messages.len() == 1 => Report::Refused(code),
                    Err(code) => Report::Suspect(code),
                };
                heard_at = Instant::now();
            }
            self.is_overdue = !is_flushed && heard_at.elapsed() >= DEADLINE;
        }
        if self.is_overdue {
            self.client.safe().purge(PurgeConfig::default().queue().inflight().non_blocking());
        }
        reports
    }

    pub fn explain(&self, message: &Outgoing, code: Code) -> String {
        let action = format_args!("write to topic {}", message.topic);
        match code {
            Code::UnknownTopic | Code::UnknownTopicOrPartition => self.client.explain(action, "it does not exist"),
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => self.client.explain(
                action,
                "the message is too large for the topic's `max.message.bytes`, or for our `message.max.bytes`",
            ),
            code => match self.client.safe().client().fatal_error() {
                Some((_, fatal)) => self.client.explain(action, fatal),
                None => self.client.explain(action, code),
            },
        }
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Release);
        self.client.wake();
    }
}

/// An upper bound, with every number in the record at its longest.
fn encoded_size(message: &Outgoing) -> usize {
    let headers =
        message.headers.iter().map(|header| 10 + header.name.len() + header.value.as_ref().map_or(0, Vec::len));
    64 + message.key.iter().chain(&message.body).map(Bytes::len).chain(headers).sum::<usize>()
}

fn is_refusal(code: Code) -> bool {
    matches!(
        code,
        Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidRecord
            | Code::InvalidTopic
            | Code::InvalidArgument
    )
}

struct Poller {
    client: Arc<Client<native::Producer>>,
    reports: mpsc::Sender<Delivered>,
    stop: Arc<AtomicBool>,
}

impl Poller {
    fn run(&mut self) -> Result<(), String> {
        while !self.stop.load(Ordering::Acquire) {
            // The reports are passed on before they are dropped, which is what ends a flush.
            if let Some(Event::Delivered(reports)) = self.client.next(IDLE) {
                _ = self.reports.send(reports.read());
            }
        }
        Ok(())
    }
}
