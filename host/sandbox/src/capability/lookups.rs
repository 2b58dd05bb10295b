use crate::{
    Host,
    bindings::{
        lookups,
        types::{Halt, Value},
    },
};

impl lookups::Host for Host {
    fn get(&mut self, lookup: String, arguments: Vec<Value>, max_age_ms: Option<u32>) -> Result<String, Halt> {
        let arguments: Vec<_> = arguments.into_iter().map(Into::into).collect();
        Ok(self.scope.look_up(lookup, &arguments, max_age_ms)?.as_ref().into())
    }
}
