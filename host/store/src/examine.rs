//! A look at a store from outside any host. It migrates nothing, takes no lock, and cannot write.

use std::{sync::Arc, time::Duration};

use crate::{
    PipelineStore, Result, Store,
    db::{Database, Pool, Use},
    migrate::MIGRATIONS,
};

pub struct Examination {
    /// Where it is, without the password.
    pub location: String,
    pub server: Option<Server>,
    pub schema: Schema,
}

pub enum Schema {
    /// No host has run on it.
    Absent,
    /// The next host to start will migrate it.
    Older,
    Newer,
    Current(Store),
}

/// What decides whether PostgreSQL keeps what it has acknowledged.
pub struct Server {
    pub fsync: bool,
    pub full_page_writes: bool,
    pub is_read_only: bool,
    pub may_create_tables: bool,
    /// Ours that a crash would empty.
    pub unlogged_tables: Vec<String>,
    /// It has replicas, and waits for none of them.
    pub replicates_asynchronously: bool,
}

impl Store {
    pub fn examine(url: &str, deadline: Duration) -> Result<Examination> {
        let database = Arc::new(Database::foreign(url)?);
        let pool = Arc::new(Pool::new(database.clone(), Use::Lookups, deadline));
        let (server, stored) = pool.read(|db| {
            let mut server = None;
            let mut exists = "SELECT 1 FROM sqlite_schema WHERE name = 'onceward_store'";
            if db.is_postgres() {
                exists = "SELECT 1::bigint WHERE to_regclass('onceward_store') IS NOT NULL";
                // `reset_val` is what the setting was before this connection made itself read-only.
                let (fsync, full_page_writes, is_read_only, may_create_tables, replicates_asynchronously) = db.one(
                    "SELECT current_setting('fsync')::bool, current_setting('full_page_writes')::bool,
                            pg_is_in_recovery()
                                OR (SELECT reset_val::bool FROM pg_settings WHERE name = 'default_transaction_read_only'),
                            coalesce(has_schema_privilege(current_schema(), 'CREATE'), false),
                            current_setting('synchronous_standby_names') = '' AND EXISTS (SELECT FROM pg_stat_replication)",
                    &[],
                )?;
                let unlogged: Vec<(String,)> = db.all(
                    "SELECT relname::text FROM pg_class WHERE relkind = 'r' AND relpersistence = 'u'
                     AND starts_with(relname, 'onceward_') AND pg_table_is_visible(oid) ORDER BY 1",
                    &[],
                )?;
                server = Some(Server {
                    fsync,
                    full_page_writes,
                    is_read_only,
                    may_create_tables,
                    unlogged_tables: unlogged.into_iter().map(|(name,)| name).collect(),
                    replicates_asynchronously,
                });
            }
            let stored: Option<(String, i64)> = match db.first::<(i64,)>(exists, &[])? {
                Some(_) => db.first("SELECT id, migrations FROM onceward_store", &[])?,
                None => None,
            };
            Ok((server, stored))
        })?;
        let location = database.location().into();
        let schema = match stored {
            None => Schema::Absent,
            Some((_, done)) if done < MIGRATIONS.len() as i64 => Schema::Older,
            Some((_, done)) if done > MIGRATIONS.len() as i64 => Schema::Newer,
            Some((id, _)) => Schema::Current(Self { id: id.into(), database, watch: pool.clone(), pool }),
        };
        Ok(Examination { location, server, schema })
    }

    /// For reading. None if no host has run the pipeline.
    pub fn find_pipeline(&self, name: &str) -> Result<Option<PipelineStore>> {
        Ok(self.find(Some(name))?.map(|found| PipelineStore { pool: self.watch.clone(), ..found }))
    }
}
