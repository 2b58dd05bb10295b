//! The plugins that come with Onceward.

use std::path::Path;

use crate::problem::{Problem, Result};

pub const PLUGINS: [&str; 3] = ["trade-state", "risk-feature", "reconcile"];

/// Built from the checkout that this binary was built from, as a user's plugin would be.
pub fn component(name: &str) -> Result<Vec<u8>> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../plugins").join(name);
    onceward_build::build(&source, &[]).map_err(|error| Problem::invalid("build-failed", error))
}
