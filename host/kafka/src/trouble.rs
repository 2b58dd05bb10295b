//! What keeps a feed from working. Each of its threads knows a part, and the lane is told the most basic.

use onceward_runtime::{Mailbox, Note};
use parking_lot::Mutex;

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// The brokers cannot be reached, or a topic is missing.
    Topics,
    Group,
    Fetching,
    /// It is no fault of Kafka's, so the lane is told of it apart.
    Decoding,
}

pub struct Trouble {
    causes: Mutex<[Option<String>; 4]>,
    mailbox: Mailbox,
}

impl Trouble {
    pub fn new(mailbox: Mailbox) -> Self {
        Self { causes: Mutex::default(), mailbox }
    }

    pub fn set(&self, cause: Cause, reason: Option<String>) {
        let (rivals, note): (_, fn(_) -> _) = match cause {
            Cause::Decoding => (3..4, Note::DecoderTrouble),
            _ => (0..3, Note::GroupTrouble),
        };
        let first = |causes: &[Option<String>; 4]| causes[rivals.clone()].iter().flatten().next().cloned();
        let mut causes = self.causes.lock();
        let before = first(&causes);
        causes[cause as usize] = reason;
        let after = first(&causes);
        if after != before {
            _ = self.mailbox.send(note(after));
        }
    }

    pub fn has(&self, cause: Cause) -> bool {
        self.causes.lock()[cause as usize].is_some()
    }
}
