//! A steady load, and the time from handing each event to the producer until its commit can be seen in the store.

use std::hash::BuildHasher;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;
use onceward_tests::{PATIENCE, Record, Store};
use sqlx::{Connection, PgConnection};

use crate::backlog::Backlog;

/// The pause between two looks at the store.
pub const POLL: Duration = Duration::from_millis(1);

pub struct Load<'a> {
    backlog: &'a Backlog<'a>,
    rate: u32,
    /// Each names its partition, so that its offset is known beforehand.
    records: Vec<Record>,
}

impl<'a> Load<'a> {
    /// Sends the first record alone. Its commit shows that the consumer is ready for the others.
    pub fn prime(backlog: &'a Backlog, rate: u32) -> Self {
        let partition = |key: &str| (FixedState::default().hash_one(key) % backlog.partitions as u64) as i32;
        let records =
            Vec::from_iter(backlog.orders.events().map(|event| event.record().partition(partition(&event.key))));
        backlog.broker.produce(&backlog.topic, [records[0].clone()]);
        Self { backlog, rate, records }
    }

    /// Sends the others, and gives the 99th percentile of their latencies.
    pub fn send(self, store: &Store) -> Duration {
        let Self { backlog, rate, records } = self;
        let partitions = Vec::from_iter(records.iter().map(|record| record.partition.unwrap_or(0) as usize));
        let mut sent = vec![Instant::now()];
        let committed = thread::scope(|scope| {
            let watcher = scope.spawn(|| watch(store.url(), backlog.partitions as usize, partitions.len()));
            let records = paced(rate, records.into_iter().skip(1)).inspect(|_| sent.push(Instant::now()));
            // An idempotent producer would hold back its first half second of records, for want of an id.
            backlog.broker.produce_with(
                &[("linger.ms", "1"), ("enable.idempotence", "false")],
                &backlog.topic,
                records,
            );
            watcher.join().expect("watch the store").expect("ask the store")
        });

        let mut committed = Vec::from_iter(committed.into_iter().map(Vec::into_iter));
        let latency = |(partition, sent): (usize, _)| committed[partition].next().expect("it was committed") - sent;
        // The first sixth, in which the producer connects and statements are prepared, is left out.
        let mut latencies = Vec::from_iter(partitions.into_iter().zip(sent).map(latency));
        latencies.drain(..latencies.len() / 6);
        latencies.sort();
        latencies[latencies.len() * 99 / 100]
    }
}

/// The items, no faster than this many a second.
pub fn paced<T>(rate: u32, items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let began = Instant::now();
    items.zip(0..).map(move |(item, index)| {
        sleep((Duration::from_secs(1) * index / rate).saturating_sub(began.elapsed()));
        item
    })
}

/// When each offset of each partition was first seen to be committed.
fn watch(url: &str, partitions: usize, records: usize) -> anyhow::Result<Vec<Vec<Instant>>> {
    const PROGRESS: &str = "SELECT kafka_partition::bigint, next_offset FROM onceward_progress";
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (mut store, began) = (PgConnection::connect(url).await?, Instant::now());
        let mut committed = vec![Vec::new(); partitions];
        while committed.iter().map(Vec::len).sum::<usize>() < records {
            anyhow::ensure!(began.elapsed() < PATIENCE, "the consumer has not kept up");
            sleep(POLL);
            let progress: Vec<(i64, i64)> = sqlx::query_as(PROGRESS).fetch_all(&mut store).await?;
            let now = Instant::now();
            progress.into_iter().for_each(|(partition, next)| committed[partition as usize].resize(next as usize, now));
        }
        Ok(committed)
    })
}
