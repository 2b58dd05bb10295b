//! What PostgreSQL does in its own way.

use std::time::Duration;

use sqlx::{
    Arguments, AssertSqlSafe, ConnectOptions, PgConnection,
    postgres::{PgArguments, PgConnectOptions},
};

use super::{Cell, Use};
use crate::{Error, Result};

/// Below this many rows, one statement over arrays beats the two round trips of a `COPY`.
pub(super) const WORTH_A_COPY: usize = 200;

/// Returns where the URL leads, in words that hold no secret, and how to get there.
pub(super) fn parse(url: &str) -> Result<(String, PgConnectOptions)> {
    let invalid = |why: &dyn std::fmt::Display| {
        Error::Unfit(format!("the database's url is not valid ({why}); percent-encode any @, /, ? or # in its values"))
    };
    // A password with a bare / in it would be taken for a port and a database, and be shown as those.
    let authority_and_rest = url.split_once("//").and_then(|(_, rest)| rest.split_once(['/', '?', '#']));
    if authority_and_rest.is_some_and(|(_, rest)| rest.contains('@')) {
        return Err(invalid(&"it has an @ after its host"));
    }
    // sqlx logs a parameter that it does not know, with its value.
    if url.split_once('?').is_some_and(|(_, query)| query.to_lowercase().contains("sslpassword=")) {
        return Err(Error::Unfit(
            "the url has `sslpassword`, which is not supported; use a key with no password".into(),
        ));
    }
    let options: PgConnectOptions = url.parse().map_err(|error| invalid(&error))?;
    let database = options.get_database().unwrap_or(options.get_username());
    let location = format!("postgres://{}:{}/{database}", options.get_host(), options.get_port());
    Ok((location, options.statement_cache_capacity(256).disable_statement_logging()))
}

pub(super) async fn connect(
    options: &PgConnectOptions,
    purpose: Use,
    deadline: Duration,
) -> sqlx::Result<PgConnection> {
    // A frozen host's locks must end, and a commit must be durable whatever the server's default.
    let settings = format!(
        "SET idle_in_transaction_session_timeout = '10s'; SET statement_timeout = {}; SET jit = off;
         SET standard_conforming_strings = on; SET client_min_messages = warning;
         SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';",
        deadline.as_millis()
    );
    // Every row is reached through an index. These tables grow from nothing to millions of rows between two runs of
    // ANALYZE, and a plan that suited the empty table would be kept.
    const BY_INDEX: &str =
        "SET lock_timeout = '5s'; SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;
                            SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;";
    let (name, more) = match purpose {
        Use::Operators => ("onceward".into(), ""),
        Use::Pipeline(id) => (format!("onceward pipeline {id}"), BY_INDEX),
        Use::Lists => ("onceward lists".into(), BY_INDEX),
        Use::Bulk => {
            ("onceward bulk".into(), &*format!("{BY_INDEX} SET idle_in_transaction_session_timeout = '5min';"))
        }
        Use::Lookups => ("onceward lookups".into(), "SET default_transaction_read_only = on;"),
    };
    let mut connection = options.clone().application_name(&name).connect().await?;
    sqlx::raw_sql(AssertSqlSafe(settings + more)).execute(&mut connection).await?;
    Ok(connection)
}

pub(super) fn bind(cells: &[Cell]) -> sqlx::Result<PgArguments> {
    let mut arguments = PgArguments::default();
    cells.iter().try_for_each(|cell| cell.add_to(&mut arguments))?;
    Ok(arguments)
}

/// The rows as one array for each column: one statement, or none for no rows.
pub(super) fn input<'a, R: AsRef<[Cell<'a>]>>(
    rows: impl IntoIterator<Item = R>,
) -> impl Iterator<Item = sqlx::Result<(String, PgArguments)>> {
    let rows: Vec<R> = rows.into_iter().collect();
    (!rows.is_empty()).then(|| arrays(&rows)).into_iter()
}

fn arrays<'a, R: AsRef<[Cell<'a>]>>(rows: &[R]) -> sqlx::Result<(String, PgArguments)> {
    let mut arguments = PgArguments::default();
    for (index, cell) in rows[0].as_ref().iter().enumerate() {
        macro_rules! column {
            ($variant:ident, $value:ident => $element:expr) => {{
                let elements = rows.iter().map(|row| match &row.as_ref()[index] {
                    Cell::$variant($value) => $element,
                    _ => unreachable!("a column's cells have one type"),
                });
                arguments.add(elements.collect::<Vec<_>>())
            }};
        }
        match cell {
            Cell::Integer(_) => column!(Integer, value => *value),
            Cell::Real(_) => column!(Real, value => *value),
            Cell::Text(_) => column!(Text, value => value.as_deref()),
            Cell::Bytes(_) => column!(Bytes, value => value.as_deref()),
        }
        .map_err(sqlx::Error::Encode)?;
    }
    // Here they yield a row at a time. After `FROM`, each array would first be copied into a table of its own.
    let columns: Vec<_> = (1..=arguments.len()).map(|number| format!("unnest(${number})")).collect();
    Ok((format!("SELECT {}", columns.join(", ")), arguments))
}

/// `COPY` in its binary format. It is sent in pieces, so that the server works on one while the next is written.
pub(super) async fn copy<'a, R: AsRef<[Cell<'a>]>>(
    connection: &mut PgConnection,
    table: &str,
    columns: &str,
    rows: impl Iterator<Item = R>,
) -> sqlx::Result<()> {
    const PIECE: usize = 128 << 10;
    let mut copy = connection.copy_in_raw(&format!("COPY {table} ({columns}) FROM STDIN (FORMAT binary)")).await?;
    let mut piece = Vec::with_capacity(2 * PIECE);
    piece.extend(b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0");
    for row in rows {
        encode(row.as_ref(), &mut piece);
        if piece.len() >= PIECE {
            copy.send(&*piece).await?;
            piece.clear();
        }
    }
    piece.extend((-1_i16).to_be_bytes());
    copy.send(piece).await?;
    copy.finish().await.map(drop)
}

fn encode(row: &[Cell], piece: &mut Vec<u8>) {
    piece.extend_from_slice(&(row.len() as i16).to_be_bytes());
    for cell in row {
        match cell {
            Cell::Integer(Some(integer)) => field(&integer.to_be_bytes(), piece),
            Cell::Real(Some(real)) => field(&real.to_be_bytes(), piece),
            Cell::Text(Some(text)) => field(text.as_bytes(), piece),
            Cell::Bytes(Some(bytes)) => field(bytes, piece),
            _ => piece.extend_from_slice(&(-1_i32).to_be_bytes()),
        }
    }
}

/// Inlined, so that a number is copied without a call.
#[inline(always)]
fn field(bytes: &[u8], piece: &mut Vec<u8>) {
    piece.extend_from_slice(&(bytes.len() as i32).to_be_bytes());
    piece.extend_from_slice(bytes);
}
