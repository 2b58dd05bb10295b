//! The outbox as a relay uses it.

use std::collections::BTreeMap;

use bytes::Bytes;
use onceward_engine::{Failure, Outgoing, Stream, Time};
use onceward_runtime::{Leased, Outbox, Pending};

use crate::{
    PipelineStore, Store,
    codec::unpack_headers,
    commit::{self, unfenced},
    db::cells,
};

/// A page ends with the row that reaches this.
const PAGE_BYTES: i64 = 8 << 20;
/// A row up to this size is read at once. A larger one is read only when it is known to fit the page.
const SMALL: i64 = 1024;
const SIZE: &str = "COALESCE(length(kafka_key), 0) + COALESCE(length(headers), 0) + COALESCE(length(body), 0)";

type Blob = Option<Vec<u8>>;

pub struct StoredOutbox {
    pipeline: PipelineStore,
    stream: Stream,
}

impl Store {
    /// The pipelines that have messages to send, by name.
    pub fn with_unsent(&self) -> crate::Result<Vec<String>> {
        // In the index's order, so that it ends at the first row.
        let query = "SELECT name FROM onceward_pipelines p
                     WHERE (SELECT id FROM onceward_outbox WHERE pipeline = p.id AND refused IS NULL
                            ORDER BY stream, id LIMIT 1) IS NOT NULL";
        Ok(self.watch.read(|db| db.all(query, &[]))?.into_iter().map(|(name,)| name).collect())
    }
}

impl PipelineStore {
    pub fn outbox(&self, stream: Stream) -> StoredOutbox {
        StoredOutbox { pipeline: self.clone(), stream }
    }
}

impl StoredOutbox {
    fn name(&self) -> &'static str {
        self.stream.into()
    }
}

impl Outbox for StoredOutbox {
    fn stream(&self) -> Stream {
        self.stream
    }

    fn pending(&mut self, most: usize, except_topics: &[&str]) -> Result<Vec<Pending>, Failure> {
        let exceptions: String =
            (0..except_topics.len()).map(|index| format!(" AND topic <> ${}", index + 4)).collect();
        let small = ["kafka_key", "headers", "body"].map(|blob| format!("CASE WHEN {SIZE} <= {SMALL} THEN {blob} END"));
        // With `stream = $2`, the primary key would give this order too, by way of every other pipeline's rows.
        let query = format!(
            "SELECT id, CAST({SIZE} AS BIGINT), topic, {} FROM onceward_outbox
             WHERE pipeline = $1 AND stream BETWEEN $2 AND $2 AND refused IS NULL{exceptions}
             ORDER BY stream, id LIMIT $3",
            small.join(", ")
        );
        let mut parameters = cells![self.pipeline.id, self.name(), most as i64].to_vec();
        parameters.extend(except_topics.iter().map(|topic| (*topic).into()));
        let (rows, large) = self.pipeline.pool.read(|db| {
            let (mut rows, mut bytes) = (db.all::<(i64, i64, String, Blob, Blob, Blob)>(&query, &parameters)?, 0);
            rows.retain(|(_, size, ..)| {
                bytes += size;
                bytes - size < PAGE_BYTES
            });
            let ids = db.within("SELECT id FROM input");
            let large: Vec<(i64, Blob, Blob, Blob)> = db.all_over(
                "id",
                rows.iter().filter(|(_, size, ..)| *size > SMALL).map(|(id, ..)| cells![*id]),
                &format!("SELECT id, kafka_key, headers, body FROM onceward_outbox WHERE id {ids}"),
            )?;
            Ok((rows, large))
        })?;

        let mut large =
            BTreeMap::from_iter(large.into_iter().map(|(id, key, headers, body)| (id, (key, headers, body))));
        let pending = rows.into_iter().filter_map(|(id, size, topic, key, headers, body)| {
            // One that has gone between the two reads was sent by another relay.
            let (key, headers, body) = if size > SMALL { large.remove(&id)? } else { (key, headers, body) };
            let (key, headers, body) = (key.map(Bytes::from), unpack_headers(headers), body.map(Bytes::from));
            Some(Pending { id, message: Outgoing { stream: self.stream, ..Outgoing::new(topic, key, headers, body) } })
        });
        Ok(pending.collect())
    }

    fn lease(&mut self, holder: i64, now: Time, until: Time) -> Result<Leased, Failure> {
        let lease = cells![self.pipeline.id, self.name(), holder, until];
        Ok(self.pipeline.pool.write(|db| {
            let extend =
                "UPDATE onceward_leases SET expires_at = $4 WHERE pipeline = $1 AND stream = $2 AND holder = $3";
            if db.execute(extend, &lease)? == 1 {
                return Ok(Leased::Still);
            }
            let take = "INSERT INTO onceward_leases AS l (pipeline, stream, holder, expires_at) VALUES ($1, $2, $3, $4)
                        ON CONFLICT (pipeline, stream) DO UPDATE SET holder = $3, expires_at = $4
                        WHERE l.expires_at <= $5";
            let taken = db.execute(take, &[&lease[..], &cells![now]].concat())?;
            Ok(if taken == 1 { Leased::Newly } else { Leased::No })
        })?)
    }

    fn mark(&mut self, ids: &[i64], send: i64, holder: i64) -> Result<(), Failure> {
        Ok(self.pipeline.pool.write(|db| {
            // The update locks the lease, so that it cannot change hands until the marks are in.
            let hold = "UPDATE onceward_leases SET holder = holder WHERE pipeline = $1 AND stream = $2 AND holder = $3";
            unfenced(db.execute(hold, &cells![self.pipeline.id, self.name(), holder])?, 1)?;
            let mark = format!(
                "UPDATE onceward_outbox AS o SET send = input.send FROM input WHERE o.id {}",
                db.equals("input.id")
            );
            unfenced(db.execute_over("id, send", ids.iter().map(|id| cells![*id, send]), &mark)?, ids.len())
        })?)
    }

    fn delete(&mut self, ids: &[i64]) -> Result<(), Failure> {
        Ok(self.pipeline.pool.write(|db| commit::delete(db, "onceward_outbox", ids).map(drop))?)
    }

    fn delete_send(&mut self, send: i64) -> Result<(), Failure> {
        let delete =
            "DELETE FROM onceward_outbox WHERE pipeline = $1 AND stream = $2 AND refused IS NULL AND send = $3";
        Ok(self.pipeline.pool.write(|db| db.execute(delete, &cells![self.pipeline.id, self.name(), send]).map(drop))?)
    }

    fn set_aside(&mut self, id: i64, reason: &str) -> Result<(), Failure> {
        let update = "UPDATE onceward_outbox SET refused = $1, send = NULL WHERE id = $2";
        Ok(self.pipeline.pool.write(|db| db.execute(update, &cells![reason, id]).map(drop))?)
    }
}
