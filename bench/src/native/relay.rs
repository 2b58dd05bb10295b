//! Sends the outbox to Kafka, in order and at least once, on a thread and a connection of its own.

use std::thread::sleep;
use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};
use sqlx::{Connection, Row, query};

use super::{commit, exit_on_error};

/// One statement reads a page and deletes it. Its transaction commits once Kafka has the page.
const TAKE: &str = "
    DELETE FROM outbox WHERE id = ANY(ARRAY(SELECT id FROM outbox ORDER BY id LIMIT 10000))
    RETURNING id, key, body";

struct ExitOnFailure;

impl ClientContext for ExitOnFailure {}

impl ProducerContext for ExitOnFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        exit_on_error(result.as_ref().map(drop).map_err(|(error, _)| error.clone().into()));
    }
}

pub fn run(database: &str, brokers: &str, topic: &str) -> anyhow::Result<()> {
    let producer: BaseProducer<_> = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("enable.idempotence", "true")
        .set("compression.type", "lz4")
        .set("partitioner", "murmur2_random")
        .create_with_context(ExitOnFailure)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut database = commit::connect(database).await?;
        loop {
            let mut transaction = database.begin().await?;
            let mut rows = query(TAKE).fetch_all(&mut *transaction).await?;
            rows.sort_by_cached_key(|row| row.get_unchecked::<i64, _>(0));
            for row in &rows {
                let record = BaseRecord::<str, [u8]>::to(topic).key(row.get_unchecked(1)).payload(row.get_unchecked(2));
                producer.send(record).map_err(|(error, _)| error)?;
            }
            while producer.in_flight_count() > 0 {
                producer.poll(Duration::from_millis(1));
            }
            transaction.commit().await?;
            if rows.is_empty() {
                sleep(Duration::from_millis(5));
            }
        }
    })
}
