//! Builds a plugin's source folder into a component.

mod js;
mod process;
mod project;
mod python;
mod rust;
mod toolchain;

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

/// Builds the plugin in `dir` and returns the component. Progress and the compiler's diagnostics go to stderr.
///
/// Any number of threads and processes may call this at once.
pub fn build(dir: &Path, features: &[&str]) -> Result<Vec<u8>> {
    let has = |manifest| dir.join(manifest).is_file();
    let build = match () {
        () if has("Cargo.toml") => return rust::build(dir, features),
        () if has("pyproject.toml") => python::build,
        () if has("package.json") => js::build,
        () => bail!(
            "{} has no Cargo.toml, pyproject.toml or package.json; name the folder of a plugin's source",
            dir.display()
        ),
    };
    ensure!(features.is_empty(), "only a Rust plugin has features");
    build(&dir.canonicalize()?)
}

/// Onceward's folder in the user's cache: `$XDG_CACHE_HOME/onceward`, or `~/.cache/onceward`. It may not exist yet.
pub fn cache_dir() -> Result<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let cache = named.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(cache.context("this user has no cache folder; set XDG_CACHE_HOME or HOME")?.join("onceward"))
}
