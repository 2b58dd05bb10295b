//! Real components, driven through the real engine.

mod building;
mod component;
mod limits;
mod logs;
mod rig;
mod runtimes;
mod traps;
mod unfit;
mod wasi;
