//! The outbox as a relay uses it.

use onceward_engine::{Failure, Stream, Time};
use onceward_runtime::{Leased, Outbox, Pending};

use super::{Port, World};

const PAGE: usize = 100;

pub struct StoredOutbox {
    pub port: Port,
    pub stream: Stream,
}

impl Outbox for StoredOutbox {
    fn stream(&self) -> Stream {
        self.stream
    }

    fn pending(&mut self, most: usize, except_topics: &[&str]) -> Result<Vec<Pending>, Failure> {
        self.port.poll(|World { db, .. }| {
            let rows = db.outbox.iter().map(|(id, row)| (*id, &row.message));
            let rows = rows.filter(|(_, row)| row.stream == self.stream && !except_topics.contains(&&*row.topic));
            rows.take(most.min(PAGE)).map(|(id, message)| Pending { id, message: message.clone() }).collect()
        })
    }

    fn lease(&mut self, holder: i64, now: Time, until: Time) -> Result<Leased, Failure> {
        self.port.store(|World { db, .. }| {
            let leased = match db.leases.get(&self.stream) {
                Some((other, _)) if *other == holder => Leased::Still,
                Some((_, expires_at)) if now < *expires_at => return Ok(Leased::No),
                _ => Leased::Newly,
            };
            db.leases.insert(self.stream, (holder, until));
            Ok(leased)
        })
    }

    fn mark(&mut self, ids: &[i64], send: i64, holder: i64) -> Result<(), Failure> {
        self.port.store(|World { db, .. }| {
            if db.leases[&self.stream].0 != holder || ids.iter().any(|id| !db.outbox.contains_key(id)) {
                return Err(Failure::Fenced);
            }
            ids.iter().for_each(|id| _ = db.outbox.entry(*id).and_modify(|row| row.send = Some(send)));
            Ok(())
        })
    }

    fn delete(&mut self, ids: &[i64]) -> Result<(), Failure> {
        self.port.store(|World { db, .. }| {
            ids.iter().for_each(|id| _ = db.outbox.remove(id));
            Ok(())
        })
    }

    fn delete_send(&mut self, send: i64) -> Result<(), Failure> {
        self.port.store(|World { db, .. }| {
            db.outbox.retain(|_, row| row.send != Some(send));
            Ok(())
        })
    }

    fn set_aside(&mut self, id: i64, _: &str) -> Result<(), Failure> {
        self.port.store(|World { db, .. }| {
            db.set_aside.extend(db.outbox.remove(&id).map(|row| row.message));
            Ok(())
        })
    }
}
