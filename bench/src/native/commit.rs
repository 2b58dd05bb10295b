//! One batch, in one transaction of three prepared statements.

use anyhow::Context;
use foldhash::{HashMap, HashMapExt, HashSet};
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::{Connection, Row, query, query_as};

use super::order::{Envelope, Order};

/// The offsets ride along with the records, which saves them a round trip.
const RECORD: &str = "
    WITH moved AS (
        INSERT INTO progress SELECT * FROM unnest($6::int[], $7::bigint[])
        ON CONFLICT (kafka_partition) DO UPDATE SET next_offset = excluded.next_offset
    )
    INSERT INTO records (topic, event_id, key, kafka_partition, kafka_offset)
    SELECT $1, unnest($2::text[]), unnest($3::text[]), unnest($4::int[]), unnest($5::bigint[])
    ON CONFLICT (event_id) DO NOTHING
    RETURNING event_id";

/// No lock is needed: a key belongs to one partition, and a partition to one connection.
const READ: &str = "SELECT key, state, deadline FROM states WHERE key = ANY($1::text[])";

const WRITE: &str = "
    INSERT INTO states SELECT unnest($1::text[]), unnest($2::text[]), unnest($3::bigint[])
    ON CONFLICT (key) DO UPDATE SET state = excluded.state, deadline = excluded.deadline";

/// The outbox rides along with the states.
const WRITE_AND_EMIT: &str = "
    WITH emitted AS (INSERT INTO outbox (key, body) SELECT unnest($4::text[]), unnest($5::bytea[]))
    INSERT INTO states SELECT unnest($1::text[]), unnest($2::text[]), unnest($3::bigint[])
    ON CONFLICT (key) DO UPDATE SET state = excluded.state, deadline = excluded.deadline";

pub async fn connect(url: &str) -> anyhow::Result<PgConnection> {
    // Each statement is planned once, and never as the table scan that suits a table while it is still empty.
    let planning = [("plan_cache_mode", "force_generic_plan"), ("enable_seqscan", "off"), ("jit", "off")];
    Ok(PgConnection::connect_with(&url.parse::<PgConnectOptions>()?.options(planning)).await?)
}

/// The next offset of each partition that has been read before.
pub async fn positions(database: &mut PgConnection) -> anyhow::Result<HashMap<i32, i64>> {
    Ok(query_as("SELECT kafka_partition, next_offset FROM progress").fetch_all(database).await?.into_iter().collect())
}

pub async fn commit(
    database: &mut PgConnection,
    topic: &str,
    batch: &[BorrowedMessage<'_>],
    emits: bool,
) -> anyhow::Result<()> {
    let mut events = Vec::with_capacity(batch.len());
    let mut next_offsets = HashMap::new();
    for message in batch {
        let key = str::from_utf8(message.key().context("an event has no key")?)?;
        let event: Envelope =
            serde_json::from_str(str::from_utf8(message.payload().context("an event has no body")?)?)?;
        events.push((key, event));
        next_offsets.insert(message.partition(), message.offset() + 1);
    }
    let (partitions, next_offsets): (Vec<_>, Vec<_>) = next_offsets.into_iter().unzip();

    let mut transaction = database.begin().await?;
    let recorded = query(RECORD)
        .bind(topic)
        .bind(Vec::from_iter(events.iter().map(|(_, event)| &*event.event_id)))
        .bind(Vec::from_iter(events.iter().map(|(key, _)| *key)))
        .bind(Vec::from_iter(batch.iter().map(Message::partition)))
        .bind(Vec::from_iter(batch.iter().map(Message::offset)))
        .bind(partitions)
        .bind(next_offsets)
        .fetch_all(&mut *transaction)
        .await?;
    if recorded.len() < events.len() {
        // Taking each id out as it is met also drops a second delivery within this batch.
        let mut fresh: HashSet<&str> = recorded.iter().map(|row| row.get_unchecked(0)).collect();
        events.retain(|(_, event)| fresh.remove(&*event.event_id));
    }
    if !events.is_empty() {
        apply(&mut transaction, &events, emits).await?;
    }
    Ok(transaction.commit().await?)
}

/// Reads and writes each key once, however many events it has.
async fn apply(database: &mut PgConnection, events: &[(&str, Envelope<'_>)], emits: bool) -> anyhow::Result<()> {
    let mut orders: HashMap<&str, Option<Order>> = events.iter().map(|(key, _)| (*key, None)).collect();
    let mut keys: Vec<_> = orders.keys().copied().collect();
    // In index order, neighbours share pages.
    keys.sort_unstable();

    for row in query(READ).bind(&keys).fetch_all(&mut *database).await? {
        let order = Order { deadline: row.get_unchecked(2), ..serde_json::from_str(row.get_unchecked(1))? };
        *orders.get_mut(row.get_unchecked::<&str, _>(0)).context("a key that was not asked for")? = Some(order);
    }
    let mut changes = Vec::new();
    for (key, event) in events {
        let order = orders.entry(key).or_default();
        let from = order.as_ref().map(|order| order.status);
        event.apply(order).with_context(|| format!("event {}", event.event_id))?;
        if emits {
            changes.push(event.change(key, from, order.as_ref().context("an event left no state")?)?);
        }
    }

    let (mut states, mut deadlines) = (Vec::with_capacity(keys.len()), Vec::with_capacity(keys.len()));
    for key in &keys {
        let order = orders[key].as_ref().context("an event left no state")?;
        states.push(serde_json::to_string(order)?);
        deadlines.push(order.deadline);
    }
    let mut write = query(if emits { WRITE_AND_EMIT } else { WRITE }).bind(keys).bind(states).bind(deadlines);
    if emits {
        write = write.bind(Vec::from_iter(events.iter().map(|(key, _)| *key))).bind(changes);
    }
    write.execute(database).await?;
    Ok(())
}
