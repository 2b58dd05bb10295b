//! A started plugin. It outlives its instances, which it replaces when they trap or grow.

use std::{sync::Arc, time::Instant};

use onceward_engine::{Failure, Fault, Handler, Plugin, Policy, Ran, Returned, Scope, State, Trigger};

use crate::{Compiled, Unfit, instance::Instance};

pub struct Guest {
    compiled: Compiled,
    policy: Arc<Policy>,
    settings: String,
    plugin: Plugin,
    /// With none, the next run makes one.
    instance: Option<Instance>,
}

impl Guest {
    pub(crate) fn start(compiled: Compiled, policy: Arc<Policy>, settings: &str) -> Result<Self, Unfit> {
        let mut instance = Instance::new(&compiled, policy.clone(), "")?;
        let plugin = instance.describe()?;
        instance.init(settings)?;
        Ok(Self { compiled, policy, settings: settings.into(), plugin, instance: Some(instance) })
    }

    /// From here on, its logs name the version as its records do.
    pub fn set_deployment(&mut self, deployment: i64, version: &str) {
        (self.plugin.deployment, self.plugin.version) = (deployment, version.into());
        self.instance.iter_mut().for_each(|instance| instance.set_version(version));
    }

    /// The inner `Err` is a trap.
    fn run(
        &mut self,
        scope: &mut Scope,
        trigger: Trigger,
        state: Option<&State>,
    ) -> Result<Result<Returned, Fault>, Failure> {
        let instance = match &mut self.instance {
            Some(instance) => instance,
            // The same plugin and settings have started before, so this is no fault of the event's.
            None => self.instance.insert(self.fresh().map_err(|unfit| Failure::Outage(unfit.reason))?),
        };
        let result = instance.handle(scope, trigger.into(), state.map(Into::into));
        if result.is_err() || instance.has_grown_far() {
            self.instance = None;
        }
        Ok(result)
    }

    fn fresh(&self) -> Result<Instance, Unfit> {
        tracing::debug!(pipeline = self.policy.pipeline, "making a fresh instance of the plugin");
        let mut instance = Instance::new(&self.compiled, self.policy.clone(), &self.plugin.version)?;
        instance.init(&self.settings)?;
        Ok(instance)
    }
}

impl Handler for Guest {
    fn plugin(&self) -> &Plugin {
        &self.plugin
    }

    fn handle(&mut self, scope: &mut Scope, trigger: Trigger, state: Option<&State>) -> Result<Ran, Failure> {
        let began = Instant::now();
        let is_used = self.instance.is_some();
        let mut result = self.run(scope, trigger, state)?;
        // What earlier events left in the instance may be the cause. Once the scope is halted, its verdict stands.
        if result.is_err() && is_used && !scope.is_halted() {
            scope.restart();
            result = self.run(scope, trigger, state)?;
        }
        // Rounded, because most runs take a microsecond or two and the engine adds them up.
        let micros = (began.elapsed().as_secs_f64() * 1e6 + 0.5) as u32;
        Ok(Ran { returned: result.unwrap_or_else(Returned::Trapped), micros })
    }
}
