//! One instance of a plugin, and calls into it under the limits. After a trap it is of no further use.

use std::{mem, sync::Arc};

use onceward_engine::{Fault, Plugin, Policy, Returned, Scope};
use wasmtime::{
    PoolConcurrencyLimitError, Store, Trap,
    component::{ComponentNamedList, Lift, Lower, TypedFunc},
};

use crate::{
    Compiled, Host, Unfit,
    bindings::{Outcome, State, Trigger, handler::Description, log::Level},
    compiled::HANDLER,
    limits::{self, PastMemoryLimit},
    trap,
};

const LONGEST_NAME: usize = 128;
const MOST_SCHEMA_VERSIONS: usize = 256;

pub struct Instance {
    store: Store<Host>,
    ticks: u64,
    describe: TypedFunc<(), (Description,)>,
    init: TypedFunc<(&'static str,), (Result<(), String>,)>,
    handle: TypedFunc<(Trigger<'static>, Option<State<'static>>), (Outcome,)>,
}

impl Instance {
    /// The version is for its logs.
    pub fn new(compiled: &Compiled, policy: Arc<Policy>, version: &str) -> Result<Self, Unfit> {
        let (ticks, memory) = (limits::ticks(policy.limits.time), policy.limits.memory);
        let mut store = Store::new(compiled.linked.engine(), Host::new(policy, version));
        store.limiter(|host| &mut host.memory);
        // Whatever fits the guest's memory gets as far as the scope, whose refusal names the limit that it passed.
        // This stops the rest: a list that names the same bytes over and over.
        store.set_hostcall_fuel(memory.0);
        store.set_epoch_deadline(ticks);

        let instance = compiled.linked.instantiate(&mut store).map_err(|error| {
            if error.is::<Trap>() || error.is::<PastMemoryLimit>() {
                trapped("as it was instantiated", trap::explain(&error, store.data()))
            } else if error.is::<PoolConcurrencyLimitError>() {
                let fix = "give some of its pipelines to other hosts";
                Unfit::new(Unfit::NO_INSTANCE, format!("this host has no room for another plugin: {error:#}; {fix}"))
            } else {
                Unfit::new(Unfit::NO_INSTANCE, format!("cannot make an instance of the plugin: {error:#}"))
            }
        })?;
        let mismatch = |name| {
            move |error| Unfit::new("wrong-export", format!("`{name}` does not have its type in {HANDLER}: {error:#}"))
        };
        Ok(Self {
            describe: instance.get_typed_func(&mut store, compiled.describe).map_err(mismatch("describe"))?,
            init: instance.get_typed_func(&mut store, compiled.init).map_err(mismatch("init"))?,
            handle: instance.get_typed_func(&mut store, compiled.handle).map_err(mismatch("handle"))?,
            store,
            ticks,
        })
    }

    pub fn describe(&mut self) -> Result<Plugin, Unfit> {
        let Description { name, version, state_version, schema_versions, has_fallback } =
            self.call(self.describe, ()).map_err(|fault| trapped("in `describe`", fault))?;
        for (what, text) in [("name", &name), ("version", &version)] {
            if text.is_empty() || text.len() > LONGEST_NAME || text.contains(char::is_control) {
                let reason = format!("a plugin's {what} must have 1 to {LONGEST_NAME} bytes and no control character");
                return Err(Unfit::new("invalid-description", reason));
            }
        }
        if schema_versions.len() > MOST_SCHEMA_VERSIONS {
            let reason = format!("a plugin may list {MOST_SCHEMA_VERSIONS} schema versions; give it a fallback");
            return Err(Unfit::new("invalid-description", reason));
        }
        self.set_version(&version);
        Ok(Plugin { deployment: 0, name, version, state_version, schema_versions, has_fallback })
    }

    pub fn set_version(&mut self, version: &str) {
        self.store.data_mut().logs.version = version.into();
    }

    pub fn init(&mut self, settings: &str) -> Result<(), Unfit> {
        let answer = self.call(self.init, (settings,));
        let host = self.store.data_mut();
        // Whatever else went wrong may follow from the missing grant.
        if let Some(denial) = host.denial.take() {
            return Err(denial.into());
        }
        answer
            .map_err(|fault| trapped("in `init`", fault))?
            .map_err(|reason| Unfit::new("init-refused", format!("the plugin refused to start: {reason}")))?;
        host.memory.mark_start();
        Ok(())
    }

    /// An `Err` is a trap.
    pub fn handle(&mut self, scope: &mut Scope, trigger: Trigger, state: Option<State>) -> Result<Returned, Fault> {
        let host = self.store.data_mut();
        mem::swap(&mut host.scope, scope);
        host.wasi.begin_run();
        let outcome = self.call(self.handle, (trigger, state));
        mem::swap(&mut self.store.data_mut().scope, scope);
        outcome.map(Returned::from)
    }

    pub fn has_grown_far(&self) -> bool {
        self.store.data().memory.has_grown_far()
    }

    fn call<P, R>(&mut self, function: TypedFunc<P, (R,)>, arguments: P) -> Result<R, Fault>
    where
        P: ComponentNamedList + Lower,
        R: Lift,
    {
        self.store.set_epoch_deadline(self.ticks);
        self.store.data_mut().logs.begin_call();
        let result = function.call(&mut self.store, arguments);
        let host = self.store.data_mut();
        host.logs.end_call(&host.scope);
        result.map(|(returned,)| returned).map_err(|error| {
            // This has the guest's backtrace.
            host.logs.note(&host.scope, Level::Debug, &format!("{error:#}"));
            trap::explain(&error, host)
        })
    }
}

fn trapped(when: &str, fault: Fault) -> Unfit {
    Unfit::new(&fault.code, format!("the plugin trapped {when}: {}", fault.reason))
}
