use crate::{
    Host,
    bindings::{lists, types::Halt},
};

impl lists::Host for Host {
    fn contains(&mut self, list: String, value: String) -> Result<bool, Halt> {
        Ok(self.scope.is_listed(list, value)?)
    }
}
