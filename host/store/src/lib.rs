//! PostgreSQL and SQLite. Each statement is written once, and [`db`] supplies what the two do differently.
//!
//! Every call blocks, with a deadline. Call from a thread of your own, never from an async task.

mod admin;
mod ahead;
mod archive;
mod codec;
mod commit;
mod db;
mod erasure;
mod error;
mod examine;
mod lane;
mod lists;
mod lock;
mod lookup;
mod migrate;
mod moving;
mod named;
mod outbox;
mod parcel;
mod retention;
mod sweep;
mod tables;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub use admin::*;
pub use archive::{ArchiveMove, ArchivePosition};
pub use erasure::{ErasureReport, Found, Offsets};
pub use error::Error;
pub use examine::{Examination, Schema, Server};
pub use lane::LaneStore;
pub use lists::{ListHead, Revision, StoredLists};
pub use lookup::Query;
pub use moving::{Adoption, Entry, Extent, Imported, Objection, StoredPipeline, TouchedKey, same_timers};
use onceward_engine::Time;
pub use outbox::StoredOutbox;
use parking_lot::Mutex;
pub use sweep::Pace;

use crate::db::{Database, Pool, Use, cells};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Store {
    id: Arc<str>,
    database: Arc<Database>,
    /// For operators' requests. Pipelines have their own.
    pool: Arc<Pool>,
    /// For the reads that show how things stand, which must say soon if the store is away.
    watch: Arc<Pool>,
}

/// One pipeline's part of a store.
#[derive(Clone)]
pub struct PipelineStore {
    store: Store,
    id: i64,
    name: Arc<str>,
    created_at: Time,
    pool: Arc<Pool>,
    /// When the lane asked what it is now waiting for.
    asked_at: Arc<Mutex<Option<Instant>>>,
}

impl Store {
    /// Connects, and makes or migrates the tables. Several hosts may do so at once.
    pub fn open(url: &str) -> Result<Self> {
        let database = Arc::new(Database::new(url)?);
        let pool = Arc::new(Pool::new(database.clone(), Use::Operators, Duration::from_secs(120)));
        let id = pool.write(migrate::migrate)?.into();
        let watch = Arc::new(Pool::new(database.clone(), Use::Operators, Duration::from_secs(5)));
        Ok(Self { id, database, pool, watch })
    }

    /// Drawn when the tables were made. A restored backup has the same one.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Where it is, without the password.
    pub fn location(&self) -> &str {
        self.database.location()
    }

    /// Registers the pipeline if it is new.
    pub fn pipeline(&self, name: &str, consumer_group: &str) -> Result<PipelineStore> {
        let (id, created_at) = self.pool.write(|db| {
            db.one(
                "INSERT INTO onceward_pipelines (name, consumer_group, created_at, salt) VALUES ($1, $2, $3, $4)
                 ON CONFLICT (name) DO UPDATE SET consumer_group = excluded.consumer_group
                 RETURNING id, created_at",
                &cells![name, consumer_group, onceward_runtime::now(), fresh_token()],
            )
        })?;
        Ok(self.part(name, id, created_at))
    }

    /// For reading alone, and registers nothing. A pipeline that is new, or not named, reads as empty.
    pub fn peek(&self, name: Option<&str>) -> Result<PipelineStore> {
        Ok(self.find(name)?.unwrap_or_else(|| self.part(name.unwrap_or_default(), 0, 0)))
    }

    fn find(&self, name: Option<&str>) -> Result<Option<PipelineStore>> {
        let query = "SELECT id, created_at FROM onceward_pipelines WHERE name = $1";
        let row = self.watch.read(|db| db.first(query, &cells![name]))?;
        Ok(name.zip(row).map(|(name, (id, created_at))| self.part(name, id, created_at)))
    }

    fn part(&self, name: &str, id: i64, created_at: Time) -> PipelineStore {
        let pool = Arc::new(Pool::new(self.database.clone(), Use::Pipeline(id), Duration::from_secs(15)));
        PipelineStore { store: self.clone(), id, name: name.into(), created_at, pool, asked_at: Arc::default() }
    }
}

impl PipelineStore {
    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The partitions of any other topic that it has read count as retired.
    pub fn set_topics(&self, topics: &[String]) -> Result<()> {
        let update = "UPDATE onceward_pipelines SET topics = $1 WHERE id = $2";
        self.store.pool.write(|db| db.execute(update, &cells![codec::json(&topics), self.id]).map(drop))
    }

    /// When any host first ran this pipeline.
    pub fn created_at(&self) -> Time {
        self.created_at
    }
}

/// A token or a version: never zero, and for all purposes never drawn twice.
fn fresh_token() -> i64 {
    fastrand::i64(1..)
}
