//! What a pipeline holds, as people write, read and compare it.

pub mod contents;
pub mod difference;
pub mod lines;
