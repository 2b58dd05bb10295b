//! Puts a trap into words for an operator.

use onceward_engine::Fault;
use wasmtime::Trap;

use crate::{
    Host,
    limits::{PastMemoryLimit, STACK},
};

pub fn explain(error: &wasmtime::Error, host: &Host) -> Fault {
    let (policy, last_words) = (host.scope.policy(), host.logs.last_words());
    let limits = &policy.limits;
    if error.is::<PastMemoryLimit>() {
        return policy.past_limit("memory-limit", &format!("the plugin's memory ({})", limits.memory), "memory");
    }
    match error.downcast_ref::<Trap>() {
        Some(Trap::Interrupt) => {
            policy.past_limit("time-limit", &format!("the plugin's running time ({})", limits.time), "time")
        }
        Some(Trap::StackOverflow) => Fault::new(
            "stack-overflow",
            format!("the plugin used up its {STACK} of stack; look for a recursion that does not end"),
        ),
        // This is how Rust, Python and JavaScript all abort, once they have said why.
        Some(Trap::UnreachableCodeReached) if !last_words.is_empty() => Fault::new("panic", last_words),
        _ if last_words.is_empty() => Fault::new("trap", error.root_cause().to_string()),
        _ => Fault::new("trap", format!("{}; before that it said: {last_words}", error.root_cause())),
    }
}
