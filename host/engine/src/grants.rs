//! What a plugin may use, and what it is told when it may not.

use std::collections::BTreeSet;

use crate::{Fault, Policy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Capability {
    Emit,
    Service,
    List,
    Lookup,
    Table,
}

pub type Grants = BTreeSet<(Capability, String)>;

impl Policy {
    pub fn grants(&self, capability: Capability, name: &str) -> bool {
        self.grants_all || self.grants.iter().any(|(granted, to)| *granted == capability && to == name)
    }

    /// Says that a grant is missing, and which line of config gives it.
    pub fn denial(&self, capability: Capability, name: &str) -> Fault {
        let list = |setting: &str| {
            let granted = self.grants.iter().filter(|(granted, _)| *granted == capability);
            format!("{setting} = {:?}", granted.map(|(_, name)| name.as_str()).chain([name]).collect::<Vec<_>>())
        };
        let (code, verb, line) = match capability {
            Capability::Emit => ("emit", "emit to", list("emit")),
            Capability::List => ("list", "read the list", list("lists")),
            Capability::Table => ("table", "write the table", list("tables")),
            Capability::Service => ("service", "call", format!("services.{name:?} = {{ url = \"https://…\" }}")),
            Capability::Lookup => {
                ("lookup", "use the lookup", format!("lookups.{name:?} = {{ query = \"SELECT …\" }}"))
            }
        };
        let reason = format!("the plugin may not {verb} {name:?}; {}, add: {line}", self.under());
        Fault::new(&format!("{code}-not-granted"), reason)
    }
}
