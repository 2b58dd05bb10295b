//! A dry run's services, which are never called.

use onceward_engine::{Call, Reply};

use crate::{Calls, Mailbox, Note};

pub struct NoCalls(pub Mailbox);

impl Calls for NoCalls {
    fn send(&mut self, call: Call) {
        let reply = Reply::Unavailable(format!("a dry run does not call {:?}", call.request.service));
        _ = self.0.send(Note::Reply((call, reply).into()));
    }

    fn congested(&self) -> Option<String> {
        None
    }

    fn latency(&mut self) -> Option<f64> {
        None
    }
}
