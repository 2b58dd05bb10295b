//! The guest is not told of a refusal here. The scope remembers it, and the run ends with it all the same.

use crate::{Host, bindings::timers};

impl timers::Host for Host {
    fn set(&mut self, name: String, due_at: i64) {
        _ = self.scope.set_timer(name, Some(due_at));
    }

    fn cancel(&mut self, name: String) {
        _ = self.scope.set_timer(name, None);
    }
}
