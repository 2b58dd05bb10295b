use onceward_engine::Capability;

use crate::{Host, bindings::grants};

impl grants::Host for Host {
    fn granted(&mut self, capability: grants::Capability, name: String) -> bool {
        self.scope.policy().grants(capability.into(), &name)
    }

    fn require(&mut self, capability: grants::Capability, name: String) {
        let (policy, capability) = (self.scope.policy(), capability.into());
        if !policy.grants(capability, &name) {
            self.denial.get_or_insert_with(|| policy.denial(capability, &name));
        }
    }
}

impl From<grants::Capability> for Capability {
    fn from(capability: grants::Capability) -> Self {
        match capability {
            grants::Capability::Emit => Self::Emit,
            grants::Capability::Service => Self::Service,
            grants::Capability::List => Self::List,
            grants::Capability::Lookup => Self::Lookup,
            grants::Capability::Table => Self::Table,
        }
    }
}
