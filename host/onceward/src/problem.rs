//! The one form of error that people see: what failed, where, and the fix. The API sends it as an RFC 9457 problem.

use std::{fmt, io};

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::printable;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

pub const BROKEN_PIPE: &str = "broken-pipe";
pub const AWAITING_APPROVAL: &str = "awaiting-approval";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub status: u16,
    /// A stable word, for scripts.
    pub code: String,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<Box<str>>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &str, detail: impl fmt::Display) -> Self {
        Self { status: status.as_u16(), code: code.into(), detail: format!("{detail:#}"), at: None, fix: None }
    }

    /// What was asked for is at fault.
    pub fn invalid(code: &str, detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, detail)
    }

    pub fn not_found(code: &str, detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, code, detail)
    }

    /// What was asked for cannot be done as things stand.
    pub fn conflict(code: &str, detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::CONFLICT, code, detail)
    }

    /// Something that the host needs is at fault.
    pub fn unavailable(code: &str, detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, code, detail)
    }

    pub fn broker(detail: String) -> Self {
        Self::unavailable("broker-unreachable", detail)
    }

    pub fn archive(detail: String) -> Self {
        Self::unavailable("archive-unreachable", detail)
    }

    pub fn at(self, at: impl fmt::Display) -> Self {
        Self { at: Some(at.to_string().into()), ..self }
    }

    pub fn fix(self, fix: impl fmt::Display) -> Self {
        Self { fix: Some(fix.to_string().into()), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error[{}]: {}", printable(&self.code), printable(&self.detail))?;
        for (label, text) in [("at", &self.at), ("fix", &self.fix)] {
            if let Some(text) = text {
                write!(f, "\n  {label}: {}", printable(text))?;
            }
        }
        Ok(())
    }
}

impl From<onceward_store::Error> for Problem {
    fn from(error: onceward_store::Error) -> Self {
        use onceward_store::Error;
        match error {
            Error::Unavailable(_) => Self::unavailable("store-unreachable", error),
            Error::Unfit(_) => Self::unavailable("store-unfit", error),
            Error::Data(_) => Self::invalid("bad-value", error),
            _ => Self::conflict("conflict", error).fix("try again"),
        }
    }
}

impl From<onceward_sandbox::Unfit> for Problem {
    fn from(unfit: onceward_sandbox::Unfit) -> Self {
        let is_ours = unfit.code == onceward_sandbox::Unfit::NO_INSTANCE;
        Self::new(
            if is_ours { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::UNPROCESSABLE_ENTITY },
            &unfit.code,
            unfit.reason,
        )
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        let code = if error.kind() == io::ErrorKind::BrokenPipe { BROKEN_PIPE } else { "io" };
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, code, error)
    }
}
