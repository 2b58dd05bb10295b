//! Why a plugin cannot be deployed.

use onceward_engine::{Fault, printable};

/// The reason is one line, bounded, and safe to print.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Unfit {
    pub code: String,
    pub reason: String,
}

impl Unfit {
    /// The host could not make an instance, which may be no fault of the plugin's.
    pub const NO_INSTANCE: &str = "no-instance";

    pub(crate) fn new(code: &str, reason: impl AsRef<str>) -> Self {
        Fault::new(code, reason).into()
    }
}

impl From<Fault> for Unfit {
    fn from(fault: Fault) -> Self {
        Self { code: fault.code, reason: printable(&fault.reason).into() }
    }
}
