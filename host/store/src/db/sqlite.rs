//! What SQLite does in its own way.

use std::{
    fs,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Row, SqliteConnection, TypeInfo, ValueRef,
    sqlite::{SqliteArguments, SqliteConnectOptions, SqliteJournalMode, SqliteRow, SqliteSynchronous},
};

use super::{Cell, Use};
use crate::{Error, Result, codec::json};

/// SQLite allows a statement this many parameters.
const MOST_PARAMETERS: usize = 32_766;
const MOST_ROWS: usize = 256;

pub(super) struct File {
    options: SqliteConnectOptions,
    /// SQLite's own wait for its one writer is a loop of sleeps, which can starve a pipeline. This is a queue.
    pub writer: Mutex<()>,
    /// Held for as long as this host lives.
    _lock: Option<fs::File>,
}

pub(super) fn path(url: &str) -> Result<&str> {
    let path = url.trim_start_matches("sqlite:").trim_start_matches("//");
    if path.is_empty() || path.contains(":memory:") || path.contains('?') {
        return Err(Error::Unfit(
            "an SQLite database is a file, with no options: write \"sqlite://onceward.db\"".into(),
        ));
    }
    Ok(path)
}

impl File {
    pub fn own(path: &str) -> Result<Self> {
        let unfit = |error| Error::Unfit(format!("cannot open the store {path}: {error}"));
        // Two paths to one file must meet at one lock. The database itself is not opened if it exists: closing
        // any handle to it would drop SQLite's own locks.
        let real = fs::canonicalize(path).or_else(|_| fs::File::create_new(path).and_then(|_| fs::canonicalize(path)));
        let lock = fs::File::create(real.map_err(unfit)?.with_added_extension("lock")).map_err(unfit)?;
        lock.try_lock().map_err(|error| match error {
            fs::TryLockError::WouldBlock => Error::Unfit(format!(
                "another Onceward host is using {path}; an SQLite store has one host, \
                 so stop that one or use PostgreSQL"
            )),
            fs::TryLockError::Error(error) => unfit(error),
        })?;
        let file = Self::foreign(path);
        // Pages of four times the usual size take a backlog in a fifth less time. Larger ones would make small commits
        // write too much.
        let options = file
            .options
            .page_size(16 << 10)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("cache_size", "-32768")
            .pragma("wal_autocheckpoint", "4096")
            .pragma("temp_store", "memory");
        Ok(Self { options, _lock: Some(lock), ..file })
    }

    pub fn foreign(path: &str) -> Self {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .statement_cache_capacity(256)
            .row_buffer_size(1024)
            .disable_statement_logging();
        Self { options, writer: Mutex::default(), _lock: None }
    }

    pub async fn connect(&self, purpose: Use, deadline: Duration) -> sqlx::Result<SqliteConnection> {
        self.options.clone().read_only(matches!(purpose, Use::Lookups)).busy_timeout(deadline / 2).connect().await
    }
}

pub(super) fn bind(cells: &[Cell]) -> sqlx::Result<SqliteArguments> {
    let mut arguments = SqliteArguments::default();
    cells.iter().try_for_each(|cell| cell.add_to(&mut arguments))?;
    Ok(arguments)
}

/// The rows as `VALUES` lists, each made when it is needed. Their lengths are powers of four, so that few statements
/// are ever prepared.
pub(super) fn input<'a, R: AsRef<[Cell<'a>]>>(
    rows: impl IntoIterator<Item = R>,
) -> impl Iterator<Item = sqlx::Result<(String, SqliteArguments)>> {
    let (mut rows, mut next) = (rows.into_iter().fuse(), Vec::<R>::new());
    std::iter::from_fn(move || {
        next.extend(rows.by_ref().take(MOST_ROWS - next.len()));
        let width = next.first()?.as_ref().len();
        let length = 4_usize.pow(next.len().min(MOST_PARAMETERS / width).ilog(4));
        let mut arguments = SqliteArguments::default();
        let mut add = |row: R| row.as_ref().iter().try_for_each(|cell| cell.add_to(&mut arguments));
        let added = next.drain(..length).try_for_each(&mut add);
        let row = format!("({})", vec!["?"; width].join(","));
        Some(added.map(|()| (format!("VALUES {}", vec![&*row; length].join(",")), arguments)))
    })
}

/// Each row as a JSON object, written as PostgreSQL would write it.
pub(super) async fn objects(
    connection: &mut SqliteConnection,
    text: AssertSqlSafe<&str>,
    parameters: &[Cell<'_>],
    deadline: Duration,
) -> sqlx::Result<Vec<String>> {
    // To stop waiting would not stop the query, which runs on a thread of its own.
    let end = Instant::now() + deadline;
    connection.lock_handle().await?.set_progress_handler(10_000, move || Instant::now() < end);
    // A kept statement would keep its column names when the table changes.
    let rows = sqlx::query_with(text, bind(parameters)?).persistent(false).fetch_all(connection).await?;
    let object = |row: &SqliteRow| {
        let fields = row.columns().iter().map(|at| Ok(format!("{}:{}", json(&at.name()), value(row, at.ordinal())?)));
        Ok(format!("{{{}}}", fields.collect::<sqlx::Result<Vec<_>>>()?.join(",")))
    };
    rows.iter().map(object).collect()
}

fn value(row: &SqliteRow, at: usize) -> sqlx::Result<String> {
    let stored = row.try_get_raw(at)?;
    Ok(match stored.type_info().name() {
        _ if stored.is_null() => "null".into(),
        // SQLite has no booleans but in a column's declared type.
        "INTEGER" if row.column(at).type_info().name() == "BOOLEAN" => json(&row.try_get_unchecked::<bool, _>(at)?),
        "INTEGER" => json(&row.try_get_unchecked::<i64, _>(at)?),
        "REAL" => json(&row.try_get_unchecked::<f64, _>(at)?).trim_end_matches(".0").into(),
        "BLOB" => json(&format!("\\x{}", hex::encode(row.try_get_unchecked::<&[u8], _>(at)?))),
        _ => json(&String::from_utf8_lossy(row.try_get_unchecked(at)?)),
    })
}
