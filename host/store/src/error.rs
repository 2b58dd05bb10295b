//! What a store's errors mean.

use onceward_engine::Failure;
use sqlx::error::ErrorKind;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Someone else committed first, and the same work may succeed on fresh reads.
    #[error("another writer got there first: {0}")]
    Conflict(String),
    /// A unique index refused the row. In our tables that is a conflict, and in the user's a refusal.
    #[error("{0}")]
    Duplicate(String),
    /// The values were at fault, and other values would pass.
    #[error("{0}")]
    Data(String),
    #[error("the partition or lease has passed to someone else")]
    Fenced,
    /// See [`Failure::Refused`].
    #[error("{1}")]
    Refused(usize, String),
    /// The store cannot be reached, or will not do this for anyone just now.
    #[error("{0}")]
    Unavailable(String),
    /// The URL, or the database that it names, will never do.
    #[error("{0}")]
    Unfit(String),
}

const SERVERS_OWN: &str = "03 08 0A 0B 25 26 28 2D 2F 34 38 39 3B 3D 3F 40 42 53 55 57 58 72 F0 HV XX";

impl Error {
    pub(crate) fn from_driver(error: sqlx::Error, location: &str) -> Self {
        let sqlx::Error::Database(error) = error else {
            return Self::Unavailable(format!("cannot reach the store at {location}: {error}"));
        };
        let (code, message) = (error.code().unwrap_or_default(), error.message().to_owned());
        // SQLSTATEs have five characters. SQLite's codes are numbers of up to four digits, the kind in the low byte.
        let sqlite_kind = code.parse::<u32>().ok().filter(|_| code.len() < 5).map(|code| code & 0xff);
        match (&*code, sqlite_kind) {
            _ if error.kind() == ErrorKind::UniqueViolation => Self::Duplicate(message),
            ("40001" | "40P01", _) => Self::Conflict(message),
            // Too big, a constraint, a type mismatch.
            (_, Some(18..=20)) => Self::Data(message),
            // A trigger can raise any code, so the values are blamed for all but the server's own classes: connection,
            // support, transaction, access, schema, resources, state, intervention, system and internal errors.
            (_, None) if !SERVERS_OWN.split(' ').any(|class| code.starts_with(class)) => Self::Data(message),
            _ => Self::Unavailable(format!("the store at {location} said: {message}")),
        }
    }

    /// Whether the server answered, and the connection can be trusted afterwards.
    pub(crate) fn leaves_connection_fit(&self) -> bool {
        !matches!(self, Self::Unavailable(_) | Self::Unfit(_))
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Unfit(format!("a row of the store is not as Onceward wrote it: {error}"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Conflict(_) | Error::Duplicate(_) => Self::Conflict,
            Error::Fenced => Self::Fenced,
            Error::Refused(index, reason) => Self::Refused(index, reason),
            Error::Data(reason) | Error::Unavailable(reason) | Error::Unfit(reason) => Self::Outage(reason),
        }
    }
}
