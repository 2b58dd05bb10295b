//! The loops that drive the engine: a pipeline's lane, and its outbox relay. They know the world through traits.
//!
//! Each is a state machine that is handed the time and says when it wants its next turn, so that a simulation can
//! run the very code that runs in production.

mod backoff;
mod following;
mod horizon;
mod lane;
mod no_calls;
mod note;
pub mod origin;
mod ports;
mod relay;
mod standby;
mod status;
mod tally;

use std::{
    any::Any,
    time::{Duration, SystemTime},
};

pub use backoff::Backoff;
pub use following::Following;
pub use lane::{Lane, Ports, Settings, Turn};
pub use no_calls::NoCalls;
pub use note::{Control, Interruption, Mailbox, Note};
use onceward_engine::Time;
pub use ports::{
    Aborted, Agenda, Calls, Claim, Delivery, End, Feed, Leased, Log, Mark, Origin, Outbox, Pending, Publisher, Stop,
    Store,
};
pub use relay::Relay;
pub use standby::{Standby, StandbyPolicy};
pub use status::{Hindrance, Observer, Status};
pub use tally::{Histogram, Tally};

/// The wall clock.
pub fn now() -> Time {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as Time)
}

/// How long it is until then.
pub fn until(time: Time) -> Duration {
    Duration::from_millis((time - now()).max(0).unsigned_abs())
}

/// The message of a panic that was caught.
pub fn panic_text(panic: &Box<dyn Any + Send>) -> &str {
    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied()).unwrap_or("no message")
}
