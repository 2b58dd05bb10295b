use crate::{Host, bindings::log};

impl log::Host for Host {
    fn log(&mut self, level: log::Level, message: String) {
        self.logs.log(&self.scope, level, &message);
    }
}
