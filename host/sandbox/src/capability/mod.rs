//! One module for each import of the WIT. They only translate: grants, limits and suspension are the scope's.

mod context;
mod emits;
mod grants;
mod keys;
mod lists;
mod log;
mod lookups;
mod services;
mod tables;
mod timers;

impl crate::bindings::types::Host for crate::Host {}
