//! The outbox as a relay uses it.

use onceward_engine::{Failure, Outgoing, Stream, Time};
use onceward_runtime::{Leased, Outbox, Pending};

use crate::{PipelineStore, Store, commit::unfenced, db::cells, parcel};

/// A page ends with the parcel that reaches this.
const PAGE_BYTES: i64 = 8 << 20;
const FEWEST_PARCELS: usize = 512;

pub struct StoredOutbox {
    pipeline: PipelineStore,
    stream: Stream,
    /// How many parcels to look at for a page. That depends on their sizes, so it follows the last page.
    parcels: usize,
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
        StoredOutbox { pipeline: self.clone(), stream, parcels: FEWEST_PARCELS }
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
        // With `stream = $2`, the primary key would give this order too, by way of every other pipeline's rows.
        let first = format!(
            "SELECT id, count, CAST(length(messages) AS BIGINT) FROM onceward_outbox
             WHERE pipeline = $1 AND stream BETWEEN $2 AND $2 AND refused IS NULL{exceptions}
             ORDER BY stream, id LIMIT $3"
        );
        let mut parameters = cells![self.pipeline.id, self.name(), most.min(self.parcels) as i64].to_vec();
        parameters.extend(except_topics.iter().map(|topic| (*topic).into()));
        let mut rows: Vec<parcel::Row> = self.pipeline.pool.read(|db| {
            let (mut total, mut bytes) = (0, 0);
            let page = db.all::<(i64, i64, i64)>(&first, &parameters)?.into_iter().take_while(|(_, count, length)| {
                let has_room = total == 0 || (total + count <= most as i64 && bytes < PAGE_BYTES);
                (total, bytes) = (total + count, bytes + length);
                has_room
            });
            // One that has gone between the two reads was sent by another relay.
            let ids = db.within("SELECT id FROM input");
            let query = format!("SELECT {} FROM onceward_outbox WHERE id {ids}", parcel::COLUMNS);
            db.all_over("id", page.map(|(id, ..)| cells![id]), &query)
        })?;
        self.parcels = FEWEST_PARCELS.max(2 * rows.len());
        rows.sort_by_key(|(id, ..)| *id);
        let pending = rows.into_iter().flat_map(parcel::open).take(most);
        Ok(pending.map(|it| Pending { message: Outgoing { stream: self.stream, ..it.message }, ..it }).collect())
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
                "UPDATE onceward_outbox AS o SET send = input.send, sending = input.slots
                 FROM input WHERE o.id {} AND o.slots & input.slots = input.slots",
                db.equals("input.id")
            );
            let parcels = parcel::slots_of(ids);
            let marks = parcels.iter().map(|(id, slots)| cells![*id, *slots, send]);
            unfenced(db.execute_over("id, slots, send", marks, &mark)?, parcels.len())
        })?)
    }

    fn delete(&mut self, ids: &[i64]) -> Result<(), Failure> {
        Ok(self.pipeline.pool.write(|db| parcel::delete(db, &parcel::slots_of(ids)))?)
    }

    fn delete_send(&mut self, send: i64) -> Result<(), Failure> {
        let marked = "SELECT id, sending FROM onceward_outbox
                      WHERE pipeline = $1 AND stream = $2 AND refused IS NULL AND send = $3";
        Ok(self.pipeline.pool.write(|db| {
            let marked = db.all(marked, &cells![self.pipeline.id, self.name(), send])?;
            parcel::delete(db, &marked.into_iter().collect())
        })?)
    }

    fn set_aside(&mut self, id: i64, reason: &str) -> Result<(), Failure> {
        Ok(self.pipeline.pool.write(|db| {
            let (parcel, mut refused) = (parcel::locate(id).0, Vec::new());
            // One that is refused again keeps its place among those that were refused after it.
            let again = "UPDATE onceward_outbox SET refused = $2, send = NULL WHERE id = $1 AND is_retried = 1";
            if db.execute(again, &cells![parcel, reason])? == 0
                && let Some((at,)) =
                    db.first("SELECT created_at FROM onceward_outbox WHERE id = $1", &cells![parcel])?
            {
                parcel::take(
                    db,
                    &[parcel],
                    |it| it.id == id,
                    |it| refused.push(Outgoing { stream: self.stream, ..it }),
                )?;
                parcel::add(db, self.pipeline.id, &refused, at, Some(reason))?;
            }
            Ok(())
        })?)
    }
}
