//! Values for lookups, and writes to the user's tables.

use serde::{Deserialize, Serialize};

use crate::{Host, Result, Timestamp};

/// A value in a SQL row or query. The column's type converts it: write decimals as text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

macro_rules! value_from {
    ($variant:ident: $($type:ty),+) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

value_from!(Boolean: bool);
value_from!(Integer: i32, u32, i64);
value_from!(Float: f64);
value_from!(Text: &str, &String, String);

impl From<Timestamp> for Value {
    fn from(time: Timestamp) -> Self {
        Self::Text(time.to_string())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Columns and their values. [`row!`](crate::row) makes one.
pub type Row = Vec<(String, Value)>;

/// Makes a [`Row`]: `row! { "account" => "a-1", "amount" => 30 }`.
#[macro_export]
macro_rules! row {
    ($($column:expr => $value:expr),* $(,)?) => {
        ::std::vec![$((::std::string::String::from($column), $crate::Value::from($value))),*]
    };
}

/// How a column compares to a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Is {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

pub(crate) type Condition = (String, Is, Value);

pub(crate) enum Write {
    Insert(Row),
    Upsert { key: Row, rest: Row },
    Update { set: Row, add: Row, conditions: Vec<Condition>, expect: u32 },
    Delete { conditions: Vec<Condition>, expect: Option<u32> },
}

/// One of the user's tables. Writes happen at the commit: one that the database refuses, or that meets another
/// number of rows than expected, undoes the whole event and makes it a dead letter.
#[must_use]
pub struct Table<'a> {
    pub(crate) host: &'a mut Host,
    pub(crate) name: &'a str,
}

impl<'a> Table<'a> {
    pub fn insert(self, row: Row) -> Result {
        self.host.write(self.name, Write::Insert(row))
    }

    /// The columns of `key` must have a unique index.
    pub fn upsert(self, key: Row, rest: Row) -> Result {
        self.host.write(self.name, Write::Upsert { key, rest })
    }

    /// Picks the rows that have these values, to update or delete.
    pub fn rows(self, equal: Row) -> Rows<'a> {
        Rows { table: self, conditions: equal.into_iter().map(|(column, value)| (column, Is::Equal, value)).collect() }
    }
}

/// The rows of a table that meet some conditions.
#[must_use]
pub struct Rows<'a> {
    table: Table<'a>,
    conditions: Vec<Condition>,
}

impl Rows<'_> {
    /// Adds a condition.
    pub fn when(mut self, column: impl Into<String>, is: Is, value: impl Into<Value>) -> Self {
        self.conditions.push((column.into(), is, value.into()));
        self
    }

    /// Assigns `set` and increments by `add`, in exactly `expect` rows.
    pub fn update(self, set: Row, add: Row, expect: u32) -> Result {
        self.table.host.write(self.table.name, Write::Update { set, add, conditions: self.conditions, expect })
    }

    /// Deletes exactly `expect` rows, or however many there are.
    pub fn delete(self, expect: Option<u32>) -> Result {
        self.table.host.write(self.table.name, Write::Delete { conditions: self.conditions, expect })
    }
}
