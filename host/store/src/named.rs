//! Reads ids and keys in bulk, by their names.

use onceward_engine::{Digest, Index, Key, Name};

use crate::{
    Result, codec, commit,
    db::{Db, Row, cells},
};

pub(crate) fn read_digests(db: &mut Db, pipeline: i64, index: Index, names: &[Name]) -> Result<Vec<(Name, Digest)>> {
    let (table, column) = match index {
        Index::EventIds => ("onceward_events", "event_id"),
        Index::BusinessKeys => ("onceward_business_keys", "business_key"),
    };
    let rows: Vec<(String, i64)> = named(db, &format!("k.{column}, k.digest"), (table, column), pipeline, names)?;
    Ok(rows.into_iter().map(|(name, digest)| (Name::stored(&name), digest)).collect())
}

pub(crate) fn read_keys(db: &mut Db, pipeline: i64, names: &[Name]) -> Result<Vec<(Name, Key)>> {
    named(db, codec::KEY, ("onceward_keys", "key"), pipeline, names)?.into_iter().map(codec::key).collect()
}

/// Selects from a table, as `k`, the pipeline's rows that have one of the names in the column.
fn named<T: Row>(
    db: &mut Db,
    what: &str,
    (table, column): (&str, &str),
    pipeline: i64,
    names: &[Name],
) -> Result<Vec<T>> {
    let rows = if db.walks_lists() {
        let names = db.within("SELECT name FROM input");
        format!("{table} k WHERE k.pipeline = (SELECT pipeline FROM input LIMIT 1) AND k.{column} {names}")
    } else {
        format!(
            "input CROSS JOIN {table} k WHERE k.pipeline {} AND k.{column} = input.name",
            db.equals("input.pipeline")
        )
    };
    let names = commit::in_index_order(names.iter().collect(), |name| name);
    db.all_over("pipeline, name", names.map(|name| cells![pipeline, name]), &format!("SELECT {what} FROM {rows}"))
}
