//! What comes with Onceward: the sources of the SDKs, the templates and the plugins, and those plugins as components.

use std::{env, fs, io, path::Path};

use sha2::{Digest, Sha256};

use crate::{
    problem::{Problem, Result},
    text::{unreadable, unwritable},
};

pub const PLUGINS: [&str; 3] = ["trade-state", "risk-feature", "reconcile"];

/// Each by its path in the repository.
static SOURCES: &[(&str, &[u8])] = &include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// The file at this path of the repository, or all files below it.
pub fn sources(path: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    SOURCES.iter().copied().filter(move |(file, _)| Path::new(file).starts_with(path))
}

/// A package has it beside the binary. Otherwise it is built, as a user's plugin would be.
pub fn component(name: &str) -> Result<Vec<u8>> {
    let packaged = env::current_exe()?.with_file_name("plugins").join(format!("{name}.wasm"));
    if packaged.is_file() {
        return fs::read(&packaged).map_err(|error| unreadable(&packaged, &error));
    }
    let failed = |error| Problem::invalid("build-failed", error);
    let files: Vec<_> = ["plugins", "sdk", "wit"].into_iter().flat_map(sources).collect();
    let digest = files.iter().fold(Sha256::new(), |hash, (path, bytes)| hash.chain_update(path).chain_update(bytes));
    let cache = onceward_build::cache_dir().map_err(failed)?;
    let folder = cache.join(format!("shipped-{}", hex::encode(&digest.finalize()[..8])));
    if !folder.exists() {
        match unpack(&folder, files) {
            // Another process may have got there first.
            Err(error) if !folder.exists() => return Err(unwritable(&folder, &error)),
            _ => {}
        }
    }
    onceward_build::build(&folder.join("plugins").join(name), &[]).map_err(failed)
}

/// Makes a folder of these files, whole or not at all. An empty one may be in its place.
pub fn unpack(folder: &Path, files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>) -> io::Result<()> {
    let parent = folder.parent().unwrap_or(folder);
    fs::create_dir_all(parent)?;
    let scratch = tempfile::TempDir::with_prefix_in(".onceward-", parent)?;
    // A temporary folder is for its owner alone, and one inside it has the usual permissions.
    let whole = scratch.path().join("whole");
    for (path, bytes) in files {
        let path = whole.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&whole))?;
        fs::write(path, bytes)?;
    }
    fs::rename(whole, folder)
}

#[test]
fn nothing_that_a_build_left_behind_is_carried() {
    assert!(sources("sdk/src/lib.rs").next().is_some());
    let bytes: usize = SOURCES.iter().map(|(_, bytes)| bytes.len()).sum();
    assert!(bytes < 2 << 20, "the sources have {bytes} bytes; see is_source in build.rs");
}
