//! What a handler can ask of the world outside its pipeline's keys.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Digest, Failure, Name, Source, Time};

/// An HTTP request to a granted service.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Request {
    pub service: String,
    pub label: String,
    pub method: &'static str,
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// A request that goes out once its batch has committed.
#[derive(Clone, Debug)]
pub struct Call {
    pub request: Request,
    pub idempotency_key: Name,
    pub traceparent: Option<Vec<u8>>,
    /// The item that awaits the reply: its key, its place, and when its attempt began.
    pub item: (Name, i64, Time),
    pub digest: Digest,
    pub home: Arc<Source>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    Response {
        status: u16,
        #[serde(with = "hex")]
        body: Vec<u8>,
    },
    Unavailable(String),
}

/// A read that is answered at once if it can be, and else in bulk for the batch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    Listed {
        list: String,
        value: String,
    },
    /// The arguments are a JSON array.
    Lookup {
        name: String,
        arguments: String,
        max_age_ms: Option<u32>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Listed(bool),
    /// A JSON array of objects.
    Rows(Arc<str>),
    /// This question cannot be answered, though others can: an argument does not fit the query, say.
    Refused(String),
}

/// The pipeline's lists and lookups.
pub trait Shelf: Send + Sync {
    /// The answer, if it is at hand with no I/O.
    fn peek(&self, question: &Question) -> Option<Answer>;
    /// An answer to each question, in order.
    fn fetch(&self, questions: &[Question]) -> Result<Vec<Answer>, Failure>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

/// A column, and a value for it.
pub type Cell = (String, Value);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Condition {
    pub column: String,
    pub comparison: Comparison,
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// A write to one of the user's tables. `expect` is the number of rows that it must meet.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RowWrite {
    Insert { row: Vec<Cell> },
    Upsert { key: Vec<Cell>, rest: Vec<Cell> },
    Update { set: Vec<Cell>, add: Vec<Cell>, conditions: Vec<Condition>, expect: u32 },
    Delete { conditions: Vec<Condition>, expect: Option<u32> },
}

impl RowWrite {
    /// Every column that it names, with its value, in the order of the fields.
    pub fn cells(&self) -> impl Iterator<Item = (&str, &Value)> {
        let (first, second, conditions): (&[Cell], &[Cell], &[Condition]) = match self {
            Self::Insert { row } => (row, &[], &[]),
            Self::Upsert { key, rest } => (key, rest, &[]),
            Self::Update { set, add, conditions, .. } => (set, add, conditions),
            Self::Delete { conditions, .. } => (&[], &[], conditions),
        };
        let cells = first.iter().chain(second).map(|(column, value)| (column.as_str(), value));
        cells.chain(conditions.iter().map(|condition| (condition.column.as_str(), &condition.value)))
    }

    /// What keeps it from being a statement at all.
    pub(crate) fn flaw(&self) -> Option<&'static str> {
        let assigned = match self {
            Self::Insert { row } => row.len(),
            Self::Upsert { key, .. } if key.is_empty() => return Some("has no key"),
            Self::Upsert { key, rest } => key.len() + rest.len(),
            Self::Update { conditions, .. } | Self::Delete { conditions, .. } if conditions.is_empty() => {
                return Some("has no condition");
            }
            Self::Update { set, add, .. } => set.len() + add.len(),
            Self::Delete { .. } => return None,
        };
        let columns: std::collections::BTreeSet<_> = self.cells().take(assigned).map(|(column, _)| column).collect();
        match columns.len() {
            0 => Some("sets no column"),
            distinct if distinct < assigned => Some("sets a column twice"),
            _ if self.cells().any(|(_, value)| matches!(value, Value::Float(float) if !float.is_finite())) => {
                Some("has a number that is not finite")
            }
            _ => None,
        }
    }
}
