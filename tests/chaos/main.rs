//! Real processes, killed, frozen and cut off.
//!
//! Sessions and outages are short unless `ONCEWARD_CHAOS=full`. Timings are printed, and never asserted on.

mod breaker;
mod group;
mod guards;
mod load;
mod meeting_keys;
mod operators;
mod outages;
mod random;
mod rig;
mod store;
mod traps;
mod verdict;
