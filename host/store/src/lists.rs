//! Named sets of values. They belong to the store, and any of its pipelines may be granted one.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Actor, Error, Result, Store,
    admin::log,
    db::{Db, Pool, Use, cells},
    fresh_token,
};

/// The longest value, in bytes. It fits a PostgreSQL index entry.
const LONGEST_VALUE: usize = 1024;
const LONGEST_NAME: usize = 256;
/// A host that falls further behind than this loads the list again.
const CHANGES_KEPT: i64 = 10_000;

/// The id of the list named `$1`.
const LIST: &str = "(SELECT id FROM onceward_lists WHERE name = $1)";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ListHead {
    pub name: String,
    pub entries: i64,
    #[serde(skip)]
    pub revision: Revision,
}

/// A list at one moment. The default is a list that has never been written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Revision {
    version: i64,
    /// Two reads with the same stamp saw the same entries.
    pub stamp: i64,
}

pub struct StoredLists {
    writes: Arc<Pool>,
    reads: Pool,
}

impl Store {
    pub fn lists(&self) -> StoredLists {
        let reads = Pool::new(self.database.clone(), Use::Lists, Duration::from_secs(5));
        StoredLists { writes: self.pool.clone(), reads }
    }
}

impl StoredLists {
    /// Returns whether the value is new.
    pub fn add(&self, name: &str, value: &str, actor: &Actor) -> Result<bool> {
        check("the value", value, LONGEST_VALUE)?;
        self.change(name, |db, list| {
            let insert = "INSERT INTO onceward_list_entries VALUES ($1, $2) ON CONFLICT DO NOTHING";
            let is_new = db.execute(insert, &cells![list, value])? == 1;
            if is_new {
                revise(db, list, 1, Some(value))?;
                log(db, None, actor, "list-add", json!({ "list": name, "value": value }))?;
            }
            Ok(is_new)
        })
    }

    /// Returns whether the value was there.
    pub fn remove(&self, name: &str, value: &str, actor: &Actor) -> Result<bool> {
        check("the value", value, LONGEST_VALUE)?;
        self.change(name, |db, list| {
            let delete = "DELETE FROM onceward_list_entries WHERE list = $1 AND value = $2";
            let was_there = db.execute(delete, &cells![list, value])? == 1;
            if was_there {
                revise(db, list, -1, None)?;
                log(db, None, actor, "list-remove", json!({ "list": name, "value": value }))?;
            }
            Ok(was_there)
        })
    }

    /// Takes a value from each line that is not blank, and returns how many distinct ones there are.
    pub fn replace(&self, name: &str, text: &str, actor: &Actor) -> Result<usize> {
        let mut values = Vec::new();
        for (index, line) in text.lines().flat_map(|line| line.split('\r')).enumerate() {
            // Files that were joined have a byte order mark at the start of each.
            let value = line.trim_start_matches('\u{feff}').trim();
            if !value.is_empty() {
                check(format_args!("line {}", index + 1), value, LONGEST_VALUE)?;
                values.push(value);
            }
        }
        values.sort_unstable();
        values.dedup();
        self.change(name, |db, list| {
            let before = db.execute("DELETE FROM onceward_list_entries WHERE list = $1", &cells![list])?;
            db.execute("DELETE FROM onceward_list_changes WHERE list = $1", &cells![list])?;
            for values in values.chunks(65_536) {
                db.insert("onceward_list_entries", "list, value", values.iter().map(|value| cells![list, *value]))?;
            }
            revise(db, list, values.len() as i64 - before as i64, None)?;
            log(db, None, actor, "list-replace", json!({ "list": name, "before": before, "entries": values.len() }))?;
            Ok(values.len())
        })
    }

    /// Of all lists, in the order of their names.
    pub fn heads(&self) -> Result<Vec<ListHead>> {
        let query = "SELECT name, entries, version, stamp FROM onceward_lists WHERE version > 0 ORDER BY name";
        let rows = self.reads.read(|db| db.all(query, &[]))?;
        let head = |(name, entries, version, stamp)| ListHead { name, entries, revision: Revision { version, stamp } };
        Ok(rows.into_iter().map(head).collect())
    }

    /// A page of the values that come after this one, in the order of their bytes.
    pub fn entries(&self, name: &str, after: &str, most: u32) -> Result<Vec<String>> {
        let query = format!(
            "SELECT value FROM onceward_list_entries WHERE list = {LIST} AND value > $2 ORDER BY value LIMIT $3"
        );
        let rows: Vec<(String,)> = self.reads.read(|db| db.all(&query, &cells![name, after, most]))?;
        Ok(rows.into_iter().map(|(value,)| value).collect())
    }

    /// The latest revision and the values added on the way to it, or none if the list must be loaded again.
    pub fn added_since(&self, name: &str, known: Revision) -> Result<Option<(Revision, Vec<String>)>> {
        let query = format!(
            "SELECT version, stamp, added FROM onceward_list_changes WHERE list = {LIST} AND version >= $2
             ORDER BY version"
        );
        let rows: Vec<(i64, i64, Option<String>)> =
            self.reads.read(|db| db.all(&query, &cells![name, known.version]))?;
        let mut revisions = rows.iter().map(|&(version, stamp, _)| Revision { version, stamp });
        let latest = (revisions.next() == Some(known)).then(|| revisions.next_back().unwrap_or(known));
        Ok(latest.map(|latest| (latest, rows.into_iter().skip(1).filter_map(|(.., added)| added).collect())))
    }

    /// For each value, whether the list has it, and the stamp of the revision that says so.
    pub fn contains(&self, name: &str, values: &[&str]) -> Result<Vec<(bool, i64)>> {
        // PostgreSQL would refuse a NUL, and no list has a value with one.
        let asked = values.iter().zip(0_i64..).filter(|(value, _)| !value.contains('\0'));
        let rows: Vec<(i64, bool, i64)> = self.reads.read(|db| {
            let query = format!(
                "SELECT input.place,
                        (SELECT 1 FROM onceward_list_entries e
                         WHERE e.list = l.id AND e.value = input.value) IS NOT NULL,
                        l.stamp
                 FROM input CROSS JOIN onceward_lists l WHERE l.name {}",
                db.equals("input.name")
            );
            db.all_over("place, name, value", asked.map(|(value, place)| cells![place, name, *value]), &query)
        })?;
        let mut answers = vec![(false, Revision::default().stamp); values.len()];
        rows.into_iter().for_each(|(place, is_listed, stamp)| answers[place as usize] = (is_listed, stamp));
        Ok(answers)
    }

    /// Makes the list if it is new, and holds its row, so that its changes commit in the order of their versions.
    fn change<T>(&self, name: &str, work: impl FnOnce(&mut Db, i64) -> Result<T>) -> Result<T> {
        check("the list's name", name, LONGEST_NAME)?;
        self.writes.write(|db| {
            let (list,) = db.one(
                "INSERT INTO onceward_lists AS l (name, version, stamp, entries) VALUES ($1, 0, 0, 0)
                 ON CONFLICT (name) DO UPDATE SET version = l.version RETURNING id",
                &cells![name],
            )?;
            work(db, list)
        })
    }
}

fn revise(db: &mut Db, list: i64, growth: i64, added: Option<&str>) -> Result<()> {
    let stamp = fresh_token();
    let (version,): (i64,) = db.one(
        "UPDATE onceward_lists SET version = version + 1, stamp = $1, entries = entries + $2 WHERE id = $3
         RETURNING version",
        &cells![stamp, growth, list],
    )?;
    db.execute("INSERT INTO onceward_list_changes VALUES ($1, $2, $3, $4)", &cells![list, version, stamp, added])?;
    let prune = "DELETE FROM onceward_list_changes WHERE list = $1 AND version = $2";
    db.execute(prune, &cells![list, version - CHANGES_KEPT]).map(drop)
}

/// Refuses what could not be a line of a list's text.
fn check(what: impl std::fmt::Display, text: &str, longest: usize) -> Result<()> {
    let flaw = match text {
        "" => "is empty".into(),
        _ if text.len() > longest => format!("has more than {longest} bytes"),
        _ if text.contains('\0') => "holds a NUL; if it comes from a file, save that as UTF-8".into(),
        _ if text.contains(['\n', '\r']) => "holds a line break".into(),
        _ if text.trim() != text => "starts or ends with a space".to_owned(),
        _ => return Ok(()),
    };
    Err(Error::Data(format!("{what} {flaw}")))
}
