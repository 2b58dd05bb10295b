//! Blocking SQL on either store, with rows as JSON.

use std::future::ready;
use std::time::Duration;

use futures_util::TryStreamExt;
use serde_json::{Value, json};
use sqlx::postgres::{PgConnection, PgRow};
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteRow};
use sqlx::{AssertSqlSafe, Column, Connection as _, Row, TypeInfo, ValueRef, raw_sql};

use crate::wait::block_on;

/// One connection, for holding a transaction open or for polling cheaply.
pub struct Connection(Driver);

enum Driver {
    Postgres(PgConnection),
    Sqlite(SqliteConnection),
}

impl Connection {
    pub fn open(url: &str) -> sqlx::Result<Self> {
        Ok(Self(if url.starts_with("sqlite:") {
            let options = url.parse::<SqliteConnectOptions>()?.create_if_missing(true);
            Driver::Sqlite(block_on(SqliteConnection::connect_with(&options.busy_timeout(Duration::from_secs(30))))?)
        } else {
            Driver::Postgres(block_on(PgConnection::connect(url))?)
        }))
    }

    /// Runs one statement or several, and gives each row as an object.
    ///
    /// Both stores give the same values: a boolean is 0 or 1, and bytes are a string if they are UTF-8, else an array.
    pub fn query(&mut self, sql: &str) -> sqlx::Result<Vec<Value>> {
        let sql = raw_sql(AssertSqlSafe(sql));
        match &mut self.0 {
            Driver::Postgres(connection) => objects(&block_on(sql.fetch_all(connection))?, postgres_value),
            Driver::Sqlite(connection) => objects(&block_on(sql.fetch_all(connection))?, sqlite_value),
        }
    }

    /// Shows `see` each row of two text columns as it comes, for results that are too large to hold.
    pub(crate) fn each_pair(&mut self, sql: &str, mut see: impl FnMut(&str, &str) + Send) -> sqlx::Result<()> {
        let sql = raw_sql(AssertSqlSafe(sql));
        let mut see = |first: &str, second: &str| {
            see(first, second);
            ready(Ok(()))
        };
        match &mut self.0 {
            Driver::Postgres(connection) => {
                block_on(sql.fetch(connection).try_for_each(|row| see(row.get(0), row.get(1))))
            }
            Driver::Sqlite(connection) => {
                block_on(sql.fetch(connection).try_for_each(|row| see(row.get(0), row.get(1))))
            }
        }
    }

    fn close(self) -> sqlx::Result<()> {
        match self.0 {
            Driver::Postgres(connection) => block_on(connection.close()),
            Driver::Sqlite(connection) => block_on(connection.close()),
        }
    }
}

/// Runs `sql` on a connection of its own, which no crash or restart before it can have spoilt.
pub(crate) fn query(url: &str, sql: &str) -> sqlx::Result<Vec<Value>> {
    let mut connection = Connection::open(url)?;
    let rows = connection.query(sql);
    connection.close().and(rows)
}

fn objects<R: Row>(rows: &[R], value: fn(&R, usize) -> sqlx::Result<Value>) -> sqlx::Result<Vec<Value>> {
    let object = |row: &R| row.columns().iter().map(|at| Ok((at.name(), value(row, at.ordinal())?))).collect();
    rows.iter().map(object).collect()
}

fn postgres_value(row: &PgRow, at: usize) -> sqlx::Result<Value> {
    // Unprepared statements are answered in text, whatever the type.
    let Some(text) = row.try_get_unchecked::<Option<&str>, _>(at)? else { return Ok(Value::Null) };
    Ok(match row.column(at).type_info().name() {
        "INT2" | "INT4" | "INT8" | "FLOAT4" | "FLOAT8" | "NUMERIC" => text.parse().unwrap_or_else(|_| json!(text)),
        "BOOL" => json!(i64::from(text == "t")),
        "BYTEA" => bytes(row.try_get(at)?),
        _ => json!(text),
    })
}

fn sqlite_value(row: &SqliteRow, at: usize) -> sqlx::Result<Value> {
    let value = row.try_get_raw(at)?;
    Ok(match value.type_info().name() {
        _ if value.is_null() => Value::Null,
        "INTEGER" => json!(row.try_get_unchecked::<i64, _>(at)?),
        "REAL" => json!(row.try_get_unchecked::<f64, _>(at)?),
        _ => bytes(row.try_get_unchecked(at)?),
    })
}

fn bytes(bytes: Vec<u8>) -> Value {
    String::from_utf8(bytes).map_or_else(|error| json!(error.as_bytes()), Value::String)
}
