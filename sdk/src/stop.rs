//! The ways in which a handler ends without applying its event.

/// What a handler returns. `Ok` applies the event.
pub type Result<T = (), E = Stop> = std::result::Result<T, E>;

/// Why an event was not applied. All that the handler did before it stopped is thrown away.
///
/// `?` turns any error into a retry. The other endings are spelled out: [`skip`], [`not_yet`] and [`reject`].
#[derive(Debug)]
pub struct Stop(pub(crate) Why);

#[derive(Debug)]
pub(crate) enum Why {
    Skip,
    Retry(String),
    NotYet(String),
    Reject { code: String, reason: String },
}

impl<E: std::error::Error> From<E> for Stop {
    fn from(error: E) -> Self {
        let mut reason = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            reason = format!("{reason}: {cause}");
        }
        Self(Why::Retry(reason))
    }
}

/// The handler has no use for this event.
pub fn skip<T>() -> Result<T> {
    Err(Stop(Why::Skip))
}

/// A passing fault. The event is tried again with back-off, and its key's later events wait.
pub fn retry<T>(reason: impl Into<String>) -> Result<T> {
    Err(Stop(Why::Retry(reason.into())))
}

/// The event came too early. It is tried again when its key's state changes, and later events go on.
pub fn not_yet<T>(reason: impl Into<String>) -> Result<T> {
    Err(Stop(Why::NotYet(reason.into())))
}

/// The event can never apply, and becomes a dead letter. The code is a short stable word for operators to group by.
pub fn reject<T>(code: impl Into<String>) -> Result<T> {
    reject_because(code, "the plugin rejected this event")
}

/// [`reject`], with a reason for the operator who reads the dead letter.
pub fn reject_because<T>(code: impl Into<String>, reason: impl Into<String>) -> Result<T> {
    Err(Stop(Why::Reject { code: code.into(), reason: reason.into() }))
}
