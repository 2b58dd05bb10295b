//! Writes to the user's own tables. A plugin gives names and values, and never SQL.

use std::collections::{HashMap, HashSet};

use onceward_engine::{Comparison, RowWrite, RowWrites, Value};

use crate::{
    Error, Result,
    codec::json,
    db::{Cell, Db, cells},
};

/// The columns of the tables that a commit writes, with their types. It is not kept from one commit to the next, or
/// a column that has been widened would go on refusing values.
#[derive(Default)]
struct Tables(HashMap<String, HashMap<String, String>>);

/// A write, and the index of the event that made it.
type Write<'a> = (usize, &'a str, &'a RowWrite);

/// Makes the writes in their order. Only neighbours that cannot affect each other share a statement.
pub(crate) fn write(db: &mut Db, events: &[RowWrites]) -> Result<()> {
    let writes = events
        .iter()
        .enumerate()
        .flat_map(|(index, event)| event.writes.iter().map(move |(table, write)| (index, &**table, write)));
    let writes: Vec<Write> = writes.collect();
    let (mut rest, mut tables) = (&writes[..], Tables::default());
    while !rest.is_empty() {
        let group = rest.split_off(..group_length(rest)).expect("a group is part of the rest");
        tables.write_group(db, group).map_err(|error| blame(error, group[0].0, group[group.len() - 1].0))?;
    }
    Ok(())
}

impl Tables {
    fn write_group(&mut self, db: &mut Db, group: &[Write]) -> Result<()> {
        let (_, table, write) = group[0];
        let is_postgres = db.is_postgres();
        let types = self.types(db, table)?;
        // Each column, quoted, with the expression for its value.
        let columns = write.cells().enumerate().map(|(index, (column, _))| match types.get(column) {
            Some(kind) if is_postgres => Ok((quote(column), format!("CAST(input.c{index} AS {kind})"))),
            Some(_) => Ok((quote(column), format!("input.c{index}"))),
            None => Err(Error::Unfit(format!(
                "the table {table:?} has no column {column:?}; add it, or deploy a plugin that does not write it"
            ))),
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let input = list((0..columns.len()).map(|index| format!("c{index}")), ", ");
        let rows = group
            .iter()
            .map(|(_, _, write)| write.cells().map(|(_, value)| cell(value, is_postgres)).collect::<Vec<_>>());

        let met = db.execute_over(&input, rows, &statement(&quote_table(table), write, &columns, is_postgres))?;
        match write {
            RowWrite::Update { expect, .. } | RowWrite::Delete { expect: Some(expect), .. }
                if met != u64::from(*expect) =>
            {
                Err(Error::Data(format!("a write to {table:?} met {met} rows, and expected {expect}")))
            }
            _ => Ok(()),
        }
    }

    fn types(&mut self, db: &mut Db, table: &str) -> Result<&HashMap<String, String>> {
        if !self.0.contains_key(table) {
            // With no length in the type, a value that is too long is refused. A cast to varchar(n) would cut it,
            // and so would one to a domain over it, so a domain gives way to its base type.
            let columns: Vec<(String, String)> = if db.is_postgres() {
                let query = "WITH RECURSIVE columns (name, type, base) AS (
                                 SELECT attname::text, 0::oid, atttypid FROM pg_attribute
                                 WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
                                 UNION ALL
                                 SELECT name, base, typbasetype FROM columns JOIN pg_type t ON t.oid = base)
                             SELECT name, format_type(type, -1) FROM columns WHERE base = 0";
                db.all(query, &cells![quote_table(table)])?
            } else {
                db.all("SELECT name, type FROM pragma_table_info($1)", &cells![table])?
            };
            if columns.is_empty() {
                return Err(Error::Unfit(format!("the store's database has no table {table:?}; create it")));
            }
            self.0.insert(table.into(), columns.into_iter().collect());
        }
        Ok(&self.0[table])
    }
}

/// Lays a refusal on the events from `first` to `last`. If that is more than one, the next batch ends halfway.
pub(crate) fn blame(error: Error, first: usize, last: usize) -> Error {
    match error {
        Error::Duplicate(reason) | Error::Data(reason) => Error::Refused(first + (last - first).div_ceil(2), reason),
        error => error,
    }
}

/// Inserts of one shape go together, and so do upserts until a key comes twice.
fn group_length(writes: &[Write]) -> usize {
    let (_, table, first) = writes[0];
    let mut keys = HashSet::new();
    let joins = |(_, other_table, write): &&Write| {
        let is_alike = match (first, write) {
            (RowWrite::Insert { .. }, RowWrite::Insert { .. }) => true,
            (RowWrite::Upsert { key: first, .. }, RowWrite::Upsert { key, .. }) => {
                first.len() == key.len() && keys.insert(json(key))
            }
            _ => false,
        };
        is_alike
            && table == *other_table
            && first.cells().map(|(column, _)| column).eq(write.cells().map(|(column, _)| column))
    };
    writes.iter().take_while(joins).count().max(1)
}

fn statement(table: &str, write: &RowWrite, columns: &[(String, String)], is_postgres: bool) -> String {
    let names = |columns: &[(String, String)]| list(columns.iter().map(|(name, _)| name.clone()), ", ");
    // The WHERE keeps SQLite from reading ON CONFLICT as the ON of a join.
    let insert = || {
        format!(
            "INSERT INTO {table} ({}) SELECT {} FROM input WHERE true",
            names(columns),
            list(columns.iter().map(|(_, value)| value.clone()), ", ")
        )
    };
    let filter = |conditions: &[onceward_engine::Condition]| {
        let tests =
            conditions.iter().zip(&columns[columns.len() - conditions.len()..]).map(|(condition, (name, value))| {
                let value = format!("(SELECT {value} FROM input)");
                match (condition.comparison, &condition.value) {
                    (Comparison::Equal, Value::Null) => format!("{name} IS NULL"),
                    (Comparison::NotEqual, Value::Null) => format!("{name} IS NOT NULL"),
                    (Comparison::Equal, _) => format!("{name} = {value}"),
                    (Comparison::NotEqual, _) => format!("{name} <> {value}"),
                    (Comparison::Less, _) => format!("{name} < {value}"),
                    (Comparison::AtMost, _) => format!("{name} <= {value}"),
                    (Comparison::Greater, _) => format!("{name} > {value}"),
                    (Comparison::AtLeast, _) => format!("{name} >= {value}"),
                }
            });
        list(tests, " AND ")
    };
    match write {
        RowWrite::Insert { .. } => insert(),
        RowWrite::Upsert { key, rest } if rest.is_empty() => {
            format!("{} ON CONFLICT ({}) DO NOTHING", insert(), names(&columns[..key.len()]))
        }
        RowWrite::Upsert { key, .. } => {
            let (key, rest) = columns.split_at(key.len());
            let changes = list(rest.iter().map(|(name, _)| format!("{name} = excluded.{name}")), ", ");
            format!("{} ON CONFLICT ({}) DO UPDATE SET {changes}", insert(), names(key))
        }
        RowWrite::Update { set, add, conditions, .. } => {
            let changes = columns[..set.len() + add.len()].iter().enumerate().map(|(index, (name, value))| {
                let base = if index < set.len() { String::new() } else { format!("{name} + ") };
                format!("{name} = {base}(SELECT {value} FROM input)")
            });
            // SQLite would turn a sum that overflows into a float. This way it meets no row, and is refused.
            let sums = columns[set.len()..][..add.len()]
                .iter()
                .zip(add)
                .filter(|(_, (_, value))| !is_postgres && matches!(value, Value::Integer(_)));
            let guards = sums.map(|((name, value), _)| {
                format!(" AND typeof({name} + (SELECT {value} FROM input)) = typeof({name})")
            });
            format!("UPDATE {table} SET {} WHERE {}{}", list(changes, ", "), filter(conditions), list(guards, ""))
        }
        RowWrite::Delete { conditions, .. } => format!("DELETE FROM {table} WHERE {}", filter(conditions)),
    }
}

/// PostgreSQL is given text, which it converts as it would a literal. SQLite's columns convert by themselves.
pub(crate) fn cell(value: &Value, is_postgres: bool) -> Cell<'_> {
    match value {
        Value::Null => Cell::Text(None),
        Value::Text(text) => text.as_str().into(),
        _ if is_postgres => json(value).into(),
        Value::Boolean(boolean) => (*boolean).into(),
        Value::Integer(integer) => (*integer).into(),
        Value::Float(float) => (*float).into(),
    }
}

fn quote(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

fn quote_table(table: &str) -> String {
    list(table.split('.').map(quote), ".")
}

fn list(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}
