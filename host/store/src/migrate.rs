//! Makes the tables, and brings those of an earlier release up to date.

use crate::{
    Error, Result,
    db::{Db, cells},
    fresh_token,
};

/// A released migration is never edited. Add another.
pub(crate) const MIGRATIONS: &[&str] = &[include_str!("../migrations/0001_schema.sql")];

/// Each word in braces, for PostgreSQL and for SQLite.
const WORDS: &[(&str, [&str; 2])] = &[
    ("id", ["BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT"]),
    // Compared byte by byte, which is the quickest, and the same in both.
    ("name", ["TEXT COLLATE \"C\"", "TEXT"]),
    ("bytes", ["BYTEA", "BLOB"]),
    // Room in each page for new versions of its rows, so that an update touches no index.
    ("updated", ["WITH (fillfactor = 70)", ""]),
    // A row is left as it is, and in its page, for as long as it fits one.
    ("roomy", ["WITH (toast_tuple_target = 8160)", ""]),
    ("clustered", ["", "WITHOUT ROWID"]),
    // Its argument, in microseconds since the epoch, goes in place of each @.
    (
        "time",
        [
            "(TIMESTAMPTZ 'epoch' + (@) * INTERVAL '1 microsecond')",
            "(strftime('%Y-%m-%dT%H:%M:%S', (@) / 1000000, 'unixepoch') || printf('.%06dZ', (@) % 1000000))",
        ],
    ),
];

/// Runs within a transaction, and returns the store's id.
pub(crate) fn migrate(db: &mut Db) -> Result<String> {
    if db.is_postgres() {
        // Hosts that start together take turns. The number spells "onceward".
        db.script("SELECT pg_advisory_xact_lock(x'6f6e636577617264'::bigint)")?;
        let (encoding,): (String,) = db.one("SELECT current_setting('server_encoding')", &[])?;
        if !["UTF8", "SQL_ASCII"].contains(&&*encoding) {
            let fix = "make one with CREATE DATABASE … ENCODING 'UTF8' TEMPLATE template0";
            return Err(Error::Unfit(format!(
                "the database's encoding is {encoding}, which cannot hold every key; {fix}"
            )));
        }
    }
    db.script("CREATE TABLE IF NOT EXISTS onceward_store (id TEXT NOT NULL, migrations BIGINT NOT NULL)")?;
    let stored: Option<(String, i64)> = db.first("SELECT id, migrations FROM onceward_store", &[])?;
    let (id, done) = stored.unwrap_or_else(|| (format!("{:016x}", fresh_token()), 0));
    let Some(pending) = MIGRATIONS.get(done as usize..) else {
        let known = MIGRATIONS.len();
        return Err(Error::Unfit(format!(
            "the store has schema {done}, and this release knows {known}; run a newer Onceward"
        )));
    };
    if !pending.is_empty() {
        for migration in pending {
            db.script(&fill_in(migration, db.is_postgres()))?;
        }
        db.script("DELETE FROM onceward_store")?;
        db.execute("INSERT INTO onceward_store VALUES ($1, $2)", &cells![&*id, MIGRATIONS.len() as i64])?;
    }
    Ok(id)
}

fn fill_in(migration: &str, is_postgres: bool) -> String {
    let mut pieces = migration.split('{');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |filled, piece| {
        let (braced, rest) = piece.split_once('}').expect("braces are paired");
        let (word, argument) = braced.split_once(' ').unwrap_or((braced, ""));
        let (_, meanings) = WORDS.iter().find(|(known, _)| *known == word).expect("the word is known");
        filled + &meanings[usize::from(!is_postgres)].replace('@', argument) + rest
    })
}
