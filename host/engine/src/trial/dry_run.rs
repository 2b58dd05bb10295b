//! A handler whose state and timers are kept, and whose emits and rows are thrown away.

use crate::{Failure, Handler, Plugin, Ran, Scope, State, Trigger};

pub struct DryRun<F> {
    pub handler: Box<dyn Handler>,
    /// Is told once, before the commit, that the plugin writes to keys other than the event's.
    pub on_shared_keys: Option<F>,
}

impl<F: Fn() -> Result<(), Failure> + Send> Handler for DryRun<F> {
    fn plugin(&self) -> &Plugin {
        self.handler.plugin()
    }

    fn handle(&mut self, scope: &mut Scope, trigger: Trigger, state: Option<&State>) -> Result<Ran, Failure> {
        let ran = self.handler.handle(scope, trigger, state)?;
        scope.effects.emits.clear();
        scope.effects.rows.clear();
        if let Some(tell) = self.on_shared_keys.as_ref().filter(|_| !scope.effects.written.is_empty()) {
            tell()?;
            self.on_shared_keys = None;
        }
        Ok(ran)
    }
}
