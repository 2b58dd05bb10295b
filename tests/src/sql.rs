//! Blocking SQL on either store, with rows as JSON.

use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Value, json};
use sqlx::postgres::{PgConnection, PgRow};
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteRow};
use sqlx::{AssertSqlSafe, Column, Connection, Row, TypeInfo, ValueRef, raw_sql};
use tokio::runtime::{Builder, Runtime};

/// Runs `future` to its end on another thread, so that async tests may call this too.
pub(crate) fn block_on<T: Send>(future: impl Future<Output = T> + Send) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("start tokio"));
    let ended = std::thread::scope(|scope| scope.spawn(|| RUNTIME.block_on(future)).join());
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs `sql` on a connection of its own, which no crash or restart before it can have spoilt.
pub(crate) fn query(url: &str, sql: &str) -> sqlx::Result<Vec<Value>> {
    let sql = raw_sql(AssertSqlSafe(sql));
    block_on(async {
        if url.starts_with("sqlite:") {
            let options = url.parse::<SqliteConnectOptions>()?.create_if_missing(true);
            let mut connection = SqliteConnection::connect_with(&options.busy_timeout(Duration::from_secs(30))).await?;
            let rows = sql.fetch_all(&mut connection).await.and_then(|rows| objects(&rows, sqlite_value));
            connection.close().await.and(rows)
        } else {
            let mut connection = PgConnection::connect(url).await?;
            let rows = objects(&sql.fetch_all(&mut connection).await?, postgres_value);
            connection.close().await.and(rows)
        }
    })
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
