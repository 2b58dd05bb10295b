//! A host's database, PostgreSQL or SQLite alike, as its users see it: through the views.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Broker, Connection, PATIENCE, Postgres, Workdir, sql, wait_until};

pub struct Store {
    url: String,
    _folder: Option<Workdir>,
}

impl Store {
    /// An empty database on [`Postgres::shared`].
    pub fn postgres() -> Self {
        Self::on(Postgres::shared())
    }

    /// An empty database on `server`.
    pub fn on(server: &Postgres) -> Self {
        Self { url: server.database(), _folder: None }
    }

    /// A SQLite file that does not exist yet.
    pub fn sqlite() -> Self {
        let folder = Workdir::new("sqlite");
        Self { url: format!("sqlite://{}/onceward.db", folder.path().display()), _folder: Some(folder) }
    }

    /// One of each, for a test that must hold on both.
    pub fn both() -> [Self; 2] {
        [Self::postgres(), Self::sqlite()]
    }

    /// A copy, as a restored backup would be. No host may be running on this store, nor may it be on a server of
    /// the caller's own.
    pub fn backup(&self) -> Self {
        if self.url.starts_with("sqlite:") {
            let copy = Self::sqlite();
            self.query(&format!("VACUUM INTO {}", quote(copy.url.trim_start_matches("sqlite://"))));
            return copy;
        }
        self.copy_on(Postgres::shared())
    }

    /// A copy of a store that is on `server`.
    pub fn copy_on(&self, server: &Postgres) -> Self {
        Self { url: server.copy_database(&self.url), _folder: None }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    #[track_caller]
    pub fn connect(&self) -> Connection {
        Connection::open(&self.url).expect("connect to the store")
    }

    /// Runs `sql`, and gives its rows as [`Connection::query`] does.
    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<Value> {
        match self.try_query(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql}\non {}: {error}", self.url),
        }
    }

    pub fn try_query(&self, sql: &str) -> sqlx::Result<Vec<Value>> {
        sql::query(&self.url, sql)
    }

    /// Counts the rows of what follows `FROM`, such as `onceward_records WHERE status = 'applied'`.
    #[track_caller]
    pub fn count(&self, from: &str) -> usize {
        self.query(&format!("SELECT count(*) AS n FROM {from}"))[0]["n"].as_u64().expect("a count") as usize
    }

    /// A pipeline's rows in a view, such as `onceward_dead_letters`, in no particular order.
    #[track_caller]
    pub fn rows(&self, view: &str, pipeline: &str) -> Vec<Value> {
        self.query(&format!("SELECT * FROM {view} WHERE pipeline = {}", quote(pipeline)))
    }

    #[track_caller]
    pub fn state(&self, pipeline: &str, key: &str) -> Option<Value> {
        let (pipeline, key) = (quote(pipeline), quote(key));
        let rows =
            self.query(&format!("SELECT state FROM onceward_states WHERE pipeline = {pipeline} AND key = {key}"));
        rows.first().map(state)
    }

    /// Every state of a pipeline, by key.
    #[track_caller]
    pub fn states(&self, pipeline: &str) -> BTreeMap<String, Value> {
        let key = |row: &Value| row["key"].as_str().expect("a key is text").to_owned();
        self.rows("onceward_states", pipeline).iter().map(|row| (key(row), state(row))).collect()
    }

    /// The sum of a pipeline's next offsets in `topic`: how many records it has put behind it.
    #[track_caller]
    pub fn position(&self, pipeline: &str, topic: &str) -> i64 {
        let partitions = self.rows("onceward_progress", pipeline);
        partitions.iter().filter(|row| row["topic"] == topic).filter_map(|row| row["next_offset"].as_i64()).sum()
    }

    /// Waits until each record now in `topic` is finished, or is stored to wait for something.
    #[track_caller]
    pub fn wait_consumed(&self, pipeline: &str, broker: &Broker, topic: &str) {
        let end: i64 = broker.watermarks(topic).iter().map(|(_, end)| end).sum();
        let what = format!("{pipeline} to consume the {end} records of {topic}");
        wait_until(&what, PATIENCE, || self.position(pipeline, topic) >= end);
    }
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn state(row: &Value) -> Value {
    serde_json::from_str(row["state"].as_str().expect("a state is text")).expect("a state is JSON")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_stores_give_the_same_values() {
        for (store, bytes) in Store::both().iter().zip([r"'\x00ff'::bytea", "x'00ff'"]) {
            let rows = store.query(&format!("SELECT sum(7) a, 1.5 b, 'é' c, NULL d, 1 < 2 e, {bytes} f"));
            assert_eq!(rows, [json!({"a": 7, "b": 1.5, "c": "é", "d": null, "e": 1, "f": [0, 255]})]);
        }
    }
}
