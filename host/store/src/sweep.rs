//! Goes through all of a pipeline's rows in a table, a page to a transaction.
//!
//! Records have no index by time or by key, which is what keeps them cheap to write. Work that needs one reads them
//! all instead, in steps so short that no commit waits for it.

use std::fmt;

use crate::{
    Error, PipelineStore, Result,
    db::{Cell, Db, cells},
};

/// Is told how each step ended. It rests for as long as it sees fit, and says whether to go on. A step that failed
/// is taken again.
pub type Pace<'a> = &'a mut dyn FnMut(Option<&Error>) -> bool;

/// A table, the column that follows `pipeline` in an index of it, and the rows to a page.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Table(&'static str, &'static str, i64);

pub(crate) const RECORDS: Table = Table("onceward_events", "event_id", 4000);
pub(crate) const ATTEMPTS: Table = Table("onceward_attempts", "event_id", 4000);
pub(crate) const ITEMS: Table = Table("onceward_items", "key", 1000);
pub(crate) const KEYS: Table = Table("onceward_keys", "key", 500);

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl Table {
    /// The last name of the page that starts at this one, unless no row is left.
    pub fn page_end(self, db: &mut Db, pipeline: i64, first: &str) -> Result<Option<String>> {
        let Self(table, column, rows) = self;
        let query = format!(
            "SELECT max({column}) FROM (SELECT {column} FROM {table} WHERE pipeline = $1 AND {column} >= $2
                                        ORDER BY {column} LIMIT {rows}) page"
        );
        Ok(db.one::<(Option<String>,)>(&query, &cells![pipeline, first])?.0)
    }
}

/// The first name that sorts after this one. No name holds a NUL.
pub(crate) fn successor(name: &str) -> String {
    format!("{name}\u{1}")
}

impl PipelineStore {
    /// `work` is given the pipeline and the page's first and last names, followed by `more`, as a statement's
    /// parameters. Returns the sum of its counts.
    pub(crate) fn sweep(
        &self,
        table: Table,
        more: &[Cell],
        pace: Pace,
        mut work: impl FnMut(&mut Db, &[Cell]) -> Result<u64>,
    ) -> Result<u64> {
        let (mut first, mut total) = (String::new(), 0);
        loop {
            let step = self.pool.read(|db| table.page_end(db, self.id, &first)).and_then(|last| {
                let Some(last) = last else { return Ok(None) };
                let page = [&cells![self.id, &*first, &*last], more].concat();
                Ok(Some((self.pool.write(|db| work(db, &page))?, successor(&last))))
            });
            match &step {
                Ok(None) => return Ok(total),
                Ok(Some((count, next))) => (total, first) = (total + count, next.clone()),
                Err(_) => {}
            }
            if !pace(step.as_ref().err()) {
                return Err(step.err().unwrap_or(Error::Unavailable("the pipeline is stopping".into())));
            }
        }
    }
}
