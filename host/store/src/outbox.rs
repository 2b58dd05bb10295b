//! The outbox as a relay uses it.

use bytes::Bytes;
use onceward_engine::{Failure, Outgoing, Stream, Time};
use onceward_runtime::{Leased, Outbox, Pending};

use crate::{
    PipelineStore,
    codec::unpack_headers,
    commit::{self, unfenced},
    db::cells,
};

const MOST_ROWS: usize = 8192;
const PAGE_BYTES: usize = 8 << 20;

pub struct StoredOutbox {
    pipeline: PipelineStore,
    stream: Stream,
    /// Follows the size of the messages, so that a page stays near `PAGE_BYTES`.
    page: usize,
}

impl PipelineStore {
    pub fn outbox(&self, stream: Stream) -> StoredOutbox {
        StoredOutbox { pipeline: self.clone(), stream, page: 16 }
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

    fn pending(&mut self, except_topics: &[&str]) -> Result<Vec<Pending>, Failure> {
        type Blob = Option<Vec<u8>>;
        let exceptions: String =
            (0..except_topics.len()).map(|index| format!(" AND topic <> ${}", index + 4)).collect();
        // With `stream = $2`, the primary key would give this order too, by way of every other pipeline's rows.
        let query = format!(
            "SELECT id, topic, kafka_key, headers, body FROM onceward_outbox
             WHERE pipeline = $1 AND stream BETWEEN $2 AND $2 AND refused IS NULL{exceptions}
             ORDER BY stream, id LIMIT $3"
        );
        let mut parameters = cells![self.pipeline.id, self.name(), self.page as i64].to_vec();
        parameters.extend(except_topics.iter().map(|topic| (*topic).into()));
        let rows: Vec<(i64, String, Blob, Blob, Blob)> = self.pipeline.pool.read(|db| db.all(&query, &parameters))?;

        if let Some(largest) = rows.iter().map(|row| 256 + row.4.as_ref().map_or(0, Vec::len)).max() {
            self.page = (PAGE_BYTES / largest).clamp(1, MOST_ROWS.min(4 * self.page));
        }
        let pending = rows.into_iter().map(|(id, topic, key, headers, body)| {
            let (key, headers, body) = (key.map(Bytes::from), unpack_headers(headers), body.map(Bytes::from));
            Pending { id, message: Outgoing { stream: self.stream, topic, key, headers, body } }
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
