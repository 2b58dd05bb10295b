use crate::{Host, bindings::context};

impl context::Host for Host {
    fn key(&mut self) -> String {
        self.scope.key().into()
    }

    fn event_id(&mut self) -> String {
        self.scope.event_id().into()
    }

    fn header(&mut self, name: String) -> Option<Vec<u8>> {
        self.scope.header(&name).map(Vec::from)
    }

    fn now(&mut self) -> i64 {
        self.scope.now()
    }

    fn attempt(&mut self) -> u32 {
        self.scope.attempt()
    }
}
