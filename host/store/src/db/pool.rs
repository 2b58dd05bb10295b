//! Connections, and transactions on them.
//!
//! A connection comes back only after work that ended cleanly, so one that was cut short in a `BEGIN` or a `COPY` is
//! never used again. The last one in is the first out, so an idle pipeline keeps just one.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};

use super::{Backend, Database, Db, Use};
use crate::Result;

const KEPT_IDLE: Duration = Duration::from_secs(20);

pub(crate) struct Pool {
    database: Arc<Database>,
    purpose: Use,
    deadline: Duration,
    idle: Mutex<Vec<(Db, Instant)>>,
}

/// Dropping it closes its connection, which rolls it back.
pub(crate) struct Transaction {
    db: Db,
}

impl Pool {
    pub fn new(database: Arc<Database>, purpose: Use, deadline: Duration) -> Self {
        Self { database, purpose, deadline, idle: Mutex::default() }
    }

    /// For work that changes nothing.
    pub fn read<T>(&self, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        let mut db = self.take()?;
        let result = work(&mut db);
        self.give_back(db, result)
    }

    /// For reads that must all see the store as it was at one moment.
    pub fn snapshot<T>(&self, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        let mut db = self.take()?;
        db.script(if db.is_postgres() { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" } else { "BEGIN" })?;
        self.finish(Transaction { db }, work)
    }

    /// Does the work in one transaction.
    pub fn write<T>(&self, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        self.write_after("", work)
    }

    /// The same, with statements for PostgreSQL alone that go out together with the `BEGIN`.
    pub fn write_after<T>(&self, prelude: &str, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        let _turn = self.turn();
        self.finish(self.begin(prelude)?, work)
    }

    /// For a single statement, which is its own transaction and so takes one round trip.
    pub fn write_alone<T>(&self, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        let _turn = self.turn();
        self.read(work)
    }

    pub fn begin(&self, prelude: &str) -> Result<Transaction> {
        let mut db = self.take()?;
        let begin = if db.is_postgres() {
            &format!("BEGIN ISOLATION LEVEL READ COMMITTED; {prelude}")
        } else {
            "BEGIN IMMEDIATE"
        };
        db.script(begin).inspect_err(|_| self.idle.lock().clear())?;
        Ok(Transaction { db })
    }

    /// Commits if the work succeeds. It never goes on after an error: PostgreSQL would answer that `COMMIT` by
    /// rolling back, and call it a success.
    pub fn finish<T>(&self, Transaction { mut db }: Transaction, work: impl FnOnce(&mut Db) -> Result<T>) -> Result<T> {
        let result = work(&mut db).and_then(|value| db.script("COMMIT").map(|()| value));
        if result.as_ref().is_err_and(|error| error.leaves_connection_fit() && db.script("ROLLBACK").is_err()) {
            return result;
        }
        self.give_back(db, result)
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.database.backend, Backend::Postgres(_))
    }

    /// SQLite has one writer at a time.
    fn turn(&self) -> Option<MutexGuard<'_, ()>> {
        match &self.database.backend {
            Backend::Sqlite(file) => Some(file.writer.lock()),
            Backend::Postgres(_) => None,
        }
    }

    fn take(&self) -> Result<Db> {
        let kept = {
            let mut idle = self.idle.lock();
            idle.retain(|(_, since)| since.elapsed() < KEPT_IDLE);
            idle.pop()
        };
        kept.map_or_else(|| self.database.connect(self.purpose, self.deadline), |(db, _)| Ok(db))
    }

    fn give_back<T>(&self, db: Db, result: Result<T>) -> Result<T> {
        match &result {
            // After a failover, the others lead to the wrong server too.
            Err(error) if !error.leaves_connection_fit() => self.idle.lock().clear(),
            _ => self.idle.lock().push((db, Instant::now())),
        }
        result
    }
}
