//! One way to talk to both databases.
//!
//! Besides plain statements there are bulk ones, which are written against a relation named `input`. PostgreSQL
//! gets it as arrays, and SQLite as rows of `VALUES`.

mod cell;
mod pool;
mod postgres;
mod sqlite;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

pub(crate) use cell::{Cell, cells};
pub(crate) use pool::{Pool, Transaction};
use sqlx::{
    AssertSqlSafe, FromRow, PgConnection, SqliteConnection,
    postgres::{PgConnectOptions, PgRow},
    sqlite::SqliteRow,
};

use crate::{Error, Result};

/// Drives the sockets and timers. The futures themselves run on the threads that wait for them.
static IO: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("store-io").enable_all().build();
    runtime.expect("a thread can be started")
});

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

pub(crate) struct Database {
    location: Arc<str>,
    backend: Backend,
}

enum Backend {
    Postgres(Box<PgConnectOptions>),
    Sqlite(Box<sqlite::File>),
}

/// What a connection is for, which decides how it is set up.
#[derive(Clone, Copy)]
pub(crate) enum Use {
    Operators,
    Pipeline(i64),
    Lists,
    /// A transaction that waits for a caller between its statements.
    Bulk,
    /// It can write nothing.
    Lookups,
}

impl Database {
    /// A store. An SQLite file is made if it is missing, and locked against other hosts.
    pub fn new(url: &str) -> Result<Self> {
        Self::with(url, sqlite::File::own)
    }

    /// Someone else's database.
    pub fn foreign(url: &str) -> Result<Self> {
        Self::with(url, |path| Ok(sqlite::File::foreign(path)))
    }

    fn with(url: &str, file: fn(&str) -> Result<sqlite::File>) -> Result<Self> {
        let (location, backend) = match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => {
                postgres::parse(url).map(|(at, options)| (at, Backend::Postgres(options.into())))?
            }
            Some(("sqlite", _)) => {
                let path = sqlite::path(url)?;
                (format!("sqlite://{path}"), Backend::Sqlite(file(path)?.into()))
            }
            _ => return Err(Error::Unfit("a database's url must start with postgres:// or sqlite://".into())),
        };
        Ok(Self { location: location.into(), backend })
    }

    pub fn location(&self) -> &str {
        &self.location
    }

    fn connect(&self, purpose: Use, deadline: Duration) -> Result<Db> {
        let wire = wait(&self.location, CONNECT_DEADLINE, async {
            Ok(match &self.backend {
                Backend::Postgres(options) => Wire::Postgres(postgres::connect(options, purpose, deadline).await?),
                Backend::Sqlite(file) => Wire::Sqlite(file.connect(purpose, deadline).await?),
            })
        })?;
        Ok(Db { wire, location: self.location.clone(), deadline })
    }
}

/// A connection.
pub(crate) struct Db {
    wire: Wire,
    location: Arc<str>,
    deadline: Duration,
}

enum Wire {
    Postgres(PgConnection),
    Sqlite(SqliteConnection),
}

/// A tuple that a row of either database can be read into.
pub(crate) trait Row: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin> Row for T {}

/// Statements are made of our own text and quoted identifiers. Values are always bound.
fn sql<'a>(location: &str, text: &'a str) -> AssertSqlSafe<&'a str> {
    tracing::trace!(store = location, statement = text);
    AssertSqlSafe(text)
}

/// sqlx has no keepalive, so nothing is awaited without a deadline.
fn wait<T>(location: &str, deadline: Duration, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    match IO.block_on(async { tokio::time::timeout(deadline, work).await }) {
        Ok(result) => result.map_err(|error| Error::from_driver(error, location)),
        Err(_) => Err(Error::Unavailable(format!("the store at {location} did not answer within {deadline:?}"))),
    }
}

/// Runs the same code on either kind of connection, with that dialect's module as `$dialect`.
macro_rules! on_either {
    ($db:ident, |$wire:ident, $dialect:ident| $work:expr) => {
        match &mut $db.wire {
            Wire::Postgres($wire) => {
                #[allow(unused_imports)]
                use postgres as $dialect;
                wait(&$db.location, $db.deadline, async { $work })
            }
            Wire::Sqlite($wire) => {
                #[allow(unused_imports)]
                use sqlite as $dialect;
                wait(&$db.location, $db.deadline, async { $work })
            }
        }
    };
}

impl Db {
    pub fn is_postgres(&self) -> bool {
        matches!(self.wire, Wire::Postgres(_))
    }

    /// `= value`, for the first column of the index that a join must look its rows up in.
    ///
    /// Given a plain `=` and a table that is nearly empty, PostgreSQL walks the whole index instead, and keeps that
    /// plan while the table grows. It considers no such walk for a comparison that a merge join could not use.
    pub fn equals(&self, value: &str) -> String {
        if self.is_postgres() { format!("= ANY (ARRAY[{value}])") } else { format!("= {value}") }
    }

    /// `IN (query)`, in the same spirit.
    pub fn within(&self, query: &str) -> String {
        if self.is_postgres() { format!("= ANY (ARRAY({query}))") } else { format!("IN ({query})") }
    }

    /// Whether [`Db::within`] is safe for a later column of an index. PostgreSQL then finds all the values in one walk,
    /// which is several times as quick as a join. Before version 17 it may plan to filter by them instead.
    pub fn walks_lists(&self) -> bool {
        matches!(&self.wire, Wire::Postgres(wire) if wire.server_version_num() >= Some(170_000))
    }

    /// Several statements, with no parameters.
    pub fn script(&mut self, text: &str) -> Result<()> {
        on_either!(self, |wire, _dialect| sqlx::raw_sql(sql(&self.location, text)).execute(wire).await.map(drop))
    }

    /// Returns the number of rows that it met.
    pub fn execute(&mut self, text: &str, parameters: &[Cell]) -> Result<u64> {
        on_either!(self, |wire, dialect| {
            Ok(sqlx::query_with(sql(&self.location, text), dialect::bind(parameters)?)
                .execute(wire)
                .await?
                .rows_affected())
        })
    }

    pub fn all<T: Row>(&mut self, text: &str, parameters: &[Cell]) -> Result<Vec<T>> {
        on_either!(self, |wire, dialect| sqlx::query_as_with(sql(&self.location, text), dialect::bind(parameters)?)
            .fetch_all(wire)
            .await)
    }

    pub fn first<T: Row>(&mut self, text: &str, parameters: &[Cell]) -> Result<Option<T>> {
        Ok(self.all(text, parameters)?.into_iter().next())
    }

    pub fn one<T: Row>(&mut self, text: &str, parameters: &[Cell]) -> Result<T> {
        self.first(text, parameters)?
            .ok_or_else(|| Error::Unfit("a row that Onceward wrote is gone from the store".into()))
    }

    /// On SQLite, each row as a JSON object. PostgreSQL makes those itself.
    pub fn objects(&mut self, text: &str, parameters: &[Cell]) -> Result<Vec<String>> {
        let Wire::Sqlite(wire) = &mut self.wire else { unreachable!("only SQLite is asked") };
        wait(&self.location, self.deadline, sqlite::objects(wire, sql(&self.location, text), parameters, self.deadline))
    }

    /// [`Db::execute`] over `input`, whose columns are named with commas between. With no rows it does nothing.
    pub fn execute_over<'a, R: AsRef<[Cell<'a>]>>(
        &mut self,
        columns: &str,
        rows: impl IntoIterator<Item = R>,
        text: &str,
    ) -> Result<u64> {
        on_either!(self, |wire, dialect| {
            let mut met = 0;
            for statement in dialect::input(rows) {
                let (input, arguments) = statement?;
                let text = format!("WITH input ({columns}) AS ({input}) {text}");
                met +=
                    sqlx::query_with(sql(&self.location, &text), arguments).execute(&mut *wire).await?.rows_affected();
            }
            Ok(met)
        })
    }

    /// [`Db::all`] over `input`. A long input may be split, so a `LIMIT` in the text is only a rough bound.
    pub fn all_over<'a, T: Row, R: AsRef<[Cell<'a>]>>(
        &mut self,
        columns: &str,
        rows: impl IntoIterator<Item = R>,
        text: &str,
    ) -> Result<Vec<T>> {
        on_either!(self, |wire, dialect| {
            let mut found = Vec::new();
            for statement in dialect::input(rows) {
                let (input, arguments) = statement?;
                let text = format!("WITH input ({columns}) AS ({input}) {text}");
                found.extend(
                    sqlx::query_as_with::<_, T, _>(sql(&self.location, &text), arguments).fetch_all(&mut *wire).await?,
                );
            }
            Ok(found)
        })
    }

    /// Inserts the rows in order, in the fastest way that there is.
    pub fn insert<'a, R: AsRef<[Cell<'a>]>>(
        &mut self,
        table: &str,
        columns: &str,
        rows: impl IntoIterator<Item = R>,
    ) -> Result<()> {
        let rows = rows.into_iter();
        match &mut self.wire {
            Wire::Postgres(wire) if rows.size_hint().0 >= postgres::WORTH_A_COPY => {
                wait(&self.location, self.deadline, postgres::copy(wire, table, columns, rows))
            }
            _ => self
                .execute_over(columns, rows, &format!("INSERT INTO {table} ({columns}) SELECT * FROM input"))
                .map(drop),
        }
    }
}
