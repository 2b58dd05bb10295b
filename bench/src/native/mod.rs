//! The baseline: the order consumer as a good engineer would write it by hand, with no sandbox and no framework.
//!
//! It is to be as fast as its design allows. Where it differs from Onceward, it does less: it has no dead letters,
//! fence, version check or metrics, it checks no CRCs, and it stores deadlines but never looks for those that are due.

mod commit;
mod order;
mod relay;

use std::time::{Duration, Instant};
use std::{process, thread};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

pub const SCHEMA: &str = include_str!("schema.sql");

/// Under a backlog, how long a batch waits to be filled.
const LINGER: Duration = Duration::from_millis(5);

/// The embedded broker keeps an empty fetch waiting for its full time, even if a message comes. Where latency is
/// measured, every contender sets `fetch.wait.max.ms` to this.
pub const SHORT_FETCH_WAIT: &str = "1";

#[derive(clap::Args)]
pub struct Options {
    database: String,
    brokers: String,
    topic: String,
    partitions: i32,
    batch: usize,
    connections: usize,
    /// Emit each change to this topic, through an outbox.
    #[arg(long)]
    changes: Option<String>,
    /// Tune for latency: commit whatever has come, with no linger.
    #[arg(long)]
    prompt: bool,
}

/// Consumes until it is killed. Each connection has a thread and a share of the partitions, so none waits for another.
pub fn run(options: &Options) {
    thread::scope(|scope| {
        for worker in 0..options.connections {
            scope.spawn(move || exit_on_error(work(options, worker)));
        }
        if let Some(topic) = &options.changes {
            exit_on_error(relay::run(&options.database, &options.brokers, topic));
        }
    });
}

fn exit_on_error(result: anyhow::Result<()>) {
    if let Err(error) = result {
        eprintln!("error: {error:#}");
        process::exit(1);
    }
}

fn work(options: &Options, worker: usize) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut database = runtime.block_on(commit::connect(&options.database))?;
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", &options.brokers)
        .set("group.id", "native")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        // With the default of a second, a full prefetch queue runs dry before the next fetch.
        .set("fetch.queue.backoff.ms", "10")
        .set("fetch.wait.max.ms", if options.prompt { SHORT_FETCH_WAIT } else { "100" })
        .create()?;

    let stored = runtime.block_on(commit::positions(&mut database))?;
    let mut share = TopicPartitionList::new();
    for partition in (0..options.partitions).skip(worker).step_by(options.connections) {
        share.add_partition_offset(&options.topic, partition, Offset::Offset(*stored.get(&partition).unwrap_or(&0)))?;
    }
    consumer.assign(&share)?;

    let mut batch = Vec::with_capacity(options.batch);
    loop {
        fill(&consumer, &mut batch, options.batch, if options.prompt { Duration::ZERO } else { LINGER })?;
        runtime.block_on(commit::commit(&mut database, &options.topic, &batch, options.changes.is_some()))?;
        batch.clear();
    }
}

fn fill<'a>(
    consumer: &'a BaseConsumer,
    batch: &mut Vec<BorrowedMessage<'a>>,
    size: usize,
    linger: Duration,
) -> anyhow::Result<()> {
    let mut dry_since = None;
    while batch.len() < size {
        match consumer.poll(if batch.is_empty() { LINGER } else { linger }) {
            Some(message) => {
                batch.push(message?);
                dry_since = None;
            }
            // `poll` can come back empty before its time.
            None if !batch.is_empty() && dry_since.get_or_insert_with(Instant::now).elapsed() >= linger => break,
            None => {}
        }
    }
    Ok(())
}
