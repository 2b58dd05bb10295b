//! What a pipeline holds, as people write, read and compare it.

pub mod contents;
