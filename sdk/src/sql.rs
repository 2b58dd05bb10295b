//! Values for lookups, and writes to the user's tables.

use serde::{Deserialize, Serialize};

use crate::{Context, Result, Timestamp};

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

/// The rows of a table that meet some conditions.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows(Vec<Condition>);

impl Rows {
    /// The rows that have these values.
    pub fn with(equal: Row) -> Self {
        Self(equal.into_iter().map(|(column, value)| (column, Is::Equal, value)).collect())
    }

    pub fn and(mut self, column: impl Into<String>, is: Is, value: impl Into<Value>) -> Self {
        self.0.push((column.into(), is, value.into()));
        self
    }
}

/// Writes to the user's SQL tables. They happen in the event's transaction: one that the database refuses, or that
/// meets another number of rows than expected, undoes the whole event and makes it a dead letter.
impl Context<'_> {
    pub fn insert_row(&mut self, table: &str, row: Row) -> Result {
        self.host.write(table, Write::Insert(row))
    }

    /// The columns of `key` must have a unique index.
    pub fn upsert_row(&mut self, table: &str, key: Row, rest: Row) -> Result {
        self.host.write(table, Write::Upsert { key, rest })
    }

    /// Assigns `set` and increments by `add`, in exactly `expect` rows.
    pub fn update_rows(&mut self, table: &str, rows: Rows, set: Row, add: Row, expect: u32) -> Result {
        self.host.write(table, Write::Update { set, add, conditions: rows.0, expect })
    }

    /// Deletes exactly `expect` rows, or however many there are.
    pub fn delete_rows(&mut self, table: &str, rows: Rows, expect: Option<u32>) -> Result {
        self.host.write(table, Write::Delete { conditions: rows.0, expect })
    }
}
