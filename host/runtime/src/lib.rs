//! The loops that drive the engine: a pipeline's lane, and its outbox relay. They know the world through traits.

mod note;
mod ports;

pub use note::{Control, Interruption, Mailbox, Note};
pub use ports::{
    Aborted, Agenda, Calls, Claim, Delivery, End, Feed, Leased, Log, Mark, Origin, Outbox, Pending, Publisher, Stop,
    Store,
};
