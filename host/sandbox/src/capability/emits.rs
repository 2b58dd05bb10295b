use crate::{
    Host,
    bindings::{emits, types::Halt},
};

impl emits::Host for Host {
    fn emit(&mut self, topic: String, key: Option<String>, event_type: String, payload: String) -> Result<(), Halt> {
        Ok(self.scope.emit(topic, key.as_deref(), &event_type, &payload)?)
    }
}
