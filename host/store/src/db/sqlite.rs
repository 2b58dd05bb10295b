//! What SQLite does in its own way.

use std::{fs, time::Duration};

use parking_lot::Mutex;
use sqlx::{
    ConnectOptions, SqliteConnection,
    sqlite::{SqliteArguments, SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};

use super::Cell;
use crate::{Error, Result};

/// SQLite allows a statement this many parameters.
const MOST_PARAMETERS: usize = 32_766;
const MOST_ROWS: usize = 256;

pub(super) struct File {
    options: SqliteConnectOptions,
    /// SQLite's own wait for its one writer is a loop of sleeps, which can starve a pipeline. This is a queue.
    pub writer: Mutex<()>,
    /// Held for as long as this host lives.
    _lock: fs::File,
}

impl File {
    /// Returns where the file is, and the file, locked against other hosts.
    pub fn open(url: &str) -> Result<(String, Self)> {
        let path = url.trim_start_matches("sqlite:").trim_start_matches("//");
        if path.is_empty() || path.contains(":memory:") || path.contains('?') {
            return Err(Error::Unfit(
                "an SQLite store is a file, with no options: write \"sqlite://onceward.db\"".into(),
            ));
        }
        let unfit = |error| Error::Unfit(format!("cannot open the store {path}: {error}"));
        // Two paths to one file must meet at one lock. The database itself is not opened if it exists: closing
        // any handle to it would drop SQLite's own locks.
        let real = fs::canonicalize(path).or_else(|_| fs::File::create_new(path).and_then(|_| fs::canonicalize(path)));
        let lock = fs::File::create(real.map_err(unfit)?.with_added_extension("lock")).map_err(unfit)?;
        lock.try_lock().map_err(|error| match error {
            fs::TryLockError::WouldBlock => Error::Unfit(format!(
                "another Onceward host is using {path}; an SQLite store has one host, so stop that one or use PostgreSQL"
            )),
            fs::TryLockError::Error(error) => unfit(error),
        })?;
        let options = SqliteConnectOptions::new()
            .filename(path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("cache_size", "-32768")
            .pragma("wal_autocheckpoint", "16384")
            .pragma("temp_store", "memory")
            .statement_cache_capacity(256)
            .row_buffer_size(1024)
            .disable_statement_logging();
        Ok((format!("sqlite://{path}"), Self { options, writer: Mutex::default(), _lock: lock }))
    }

    pub async fn connect(&self, deadline: Duration) -> sqlx::Result<SqliteConnection> {
        self.options.clone().busy_timeout(deadline / 2).connect().await
    }
}

pub(super) fn bind(cells: &[Cell]) -> sqlx::Result<SqliteArguments> {
    let mut arguments = SqliteArguments::default();
    cells.iter().try_for_each(|cell| cell.add_to(&mut arguments))?;
    Ok(arguments)
}

/// The rows as `VALUES` lists. Their lengths are powers of four, so that few statements are ever prepared.
pub(super) fn input<'a, R: AsRef<[Cell<'a>]>>(
    rows: impl IntoIterator<Item = R>,
) -> sqlx::Result<Vec<(String, SqliteArguments)>> {
    let rows: Vec<R> = rows.into_iter().collect();
    let (mut rest, mut lists) = (&rows[..], Vec::new());
    while let Some(first) = rest.first() {
        let width = first.as_ref().len();
        let length = 4_usize.pow(rest.len().min(MOST_ROWS).min(MOST_PARAMETERS / width).ilog(4));
        let mut arguments = SqliteArguments::default();
        rest[..length].iter().flat_map(AsRef::as_ref).try_for_each(|cell| cell.add_to(&mut arguments))?;
        let row = format!("({})", vec!["?"; width].join(","));
        lists.push((format!("VALUES {}", vec![row; length].join(",")), arguments));
        rest = &rest[length..];
    }
    Ok(lists)
}
