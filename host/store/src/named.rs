//! Ids and keys in bulk: the order that they go to the store in, and reads by their names.

use onceward_engine::{Digest, Index, Key, Name, prefetch};

use crate::{
    Result, codec,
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
    let names = in_index_order(names.iter().collect(), |name| name);
    db.all_over("pipeline, name", names.map(|name| cells![pipeline, name]), &format!("SELECT {what} FROM {rows}"))
}

/// In this order neighbours share pages, and two hosts cannot wait for each other.
pub(crate) fn in_index_order<T>(rows: Vec<&T>, name: impl Fn(&T) -> &Name) -> impl ExactSizeIterator<Item = &T> {
    // The first 32 bytes, as numbers, settle nearly every comparison without a look at the row.
    let start = |name: &str| {
        let (mut bytes, length) = ([[0; 16]; 2], name.len().min(32));
        bytes.as_flattened_mut()[..length].copy_from_slice(&name.as_bytes()[..length]);
        bytes.map(u128::from_be_bytes).into()
    };
    let mut rows: Vec<((u128, u128), _)> = rows.into_iter().map(|row| (start(name(row)), row)).collect();
    rows.sort_by(|(one, row), (other, next)| one.cmp(other).then_with(|| name(row).cmp(name(next))));
    (0..rows.len()).map(move |index| {
        rows.get(index + 8).inspect(|(_, row)| prefetch(*row));
        rows[index].1
    })
}
