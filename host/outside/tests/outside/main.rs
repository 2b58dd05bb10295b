//! Services, lists and lookups against real servers.

mod caches;
mod grants;
mod http;
mod lists;
mod lookups;
mod rig;
mod services;
