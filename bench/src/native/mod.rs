//! The baseline: the order consumer as a good engineer would write it by hand, with no sandbox and no framework.
//!
//! It is to be as fast as its design allows. Where it differs from Onceward, it does less: it has no dead letters,
//! fence, version check or metrics, it checks no CRCs, and it stores deadlines but never looks for those that are due.

mod commit;
mod order;

use std::time::{Duration, Instant};
use std::{process, thread};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

pub const SCHEMA: &str = include_str!("schema.sql");

/// How long a batch waits to be filled.
const LINGER: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
pub struct Options {
    database: String,
    brokers: String,
    topic: String,
    partitions: i32,
    batch: usize,
    connections: usize,
}

/// Consumes until it is killed. Each connection has a thread and a share of the partitions, so none waits for another.
pub fn run(options: &Options) {
    thread::scope(|scope| {
        for worker in 0..options.connections {
            scope.spawn(move || {
                if let Err(error) = work(options, worker) {
                    eprintln!("error: {error:#}");
                    process::exit(1);
                }
            });
        }
    });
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
        .set("fetch.wait.max.ms", "100")
        .create()?;

    let stored = runtime.block_on(commit::positions(&mut database))?;
    let mut share = TopicPartitionList::new();
    for partition in (0..options.partitions).skip(worker).step_by(options.connections) {
        share.add_partition_offset(&options.topic, partition, Offset::Offset(*stored.get(&partition).unwrap_or(&0)))?;
    }
    consumer.assign(&share)?;

    let mut batch = Vec::with_capacity(options.batch);
    loop {
        fill(&consumer, &mut batch, options.batch)?;
        runtime.block_on(commit::commit(&mut database, &options.topic, &batch))?;
        batch.clear();
    }
}

fn fill<'a>(consumer: &'a BaseConsumer, batch: &mut Vec<BorrowedMessage<'a>>, size: usize) -> anyhow::Result<()> {
    let mut dry_since = None;
    while batch.len() < size {
        match consumer.poll(LINGER) {
            Some(message) => {
                batch.push(message?);
                dry_since = None;
            }
            // `poll` can come back empty before its time.
            None if !batch.is_empty() && dry_since.get_or_insert_with(Instant::now).elapsed() >= LINGER => break,
            None => {}
        }
    }
    Ok(())
}
