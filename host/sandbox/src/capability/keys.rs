use crate::{
    Host,
    bindings::{
        keys,
        types::{Halt, State},
    },
};

impl keys::Host for Host {
    fn get(&mut self, key: String) -> Result<Option<State>, Halt> {
        Ok(self.scope.get(&key)?.map(|state| State { version: state.version, json: state.json.as_ref().into() }))
    }

    fn put(&mut self, key: String, json: Option<String>) -> Result<(), Halt> {
        Ok(self.scope.put(&key, json)?)
    }
}
