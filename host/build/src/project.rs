//! What the builds of Python and JavaScript share. Each keeps its tools inside the project.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::process::{lock, run};

/// A plugin is built against the interface of the host that builds it.
const WIT: &str = include_str!("../../../wit/plugin.wit");

/// As operators will see them.
#[derive(Deserialize)]
pub struct Identity {
    pub name: String,
    pub version: String,
}

/// A build's own files, in a folder that the project ignores. One build has it at a time.
pub struct Scratch {
    pub folder: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn new(folder: PathBuf) -> Result<Self> {
        let scratch = Self { _lock: lock(&folder.join("lock"), "another build")?, folder };
        scratch.write("plugin.wit", WIT)?;
        Ok(scratch)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Installs the project's tools, unless that was last done from the same `inputs`.
    pub fn install(&self, inputs: impl Fn() -> Result<String>, install: impl FnOnce() -> Result<()>) -> Result<()> {
        if fs::read_to_string(self.folder.join("installed")).ok() != Some(inputs()?) {
            // One that is cut short may leave neither the old tools nor the new.
            self.write("installed", "")?;
            install()?;
            self.write("installed", &inputs()?)?;
        }
        Ok(())
    }

    /// Runs a tool whose last option takes the file to write, and gives that file.
    pub fn componentize(&self, tool: &mut Command, name: &str) -> Result<Vec<u8>> {
        let path = self.folder.join("plugin.wasm");
        run(tool.arg(&path)).with_context(|| format!("{name} did not build"))?;
        fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
    }
}

/// Without the mark that Windows may put first.
pub fn read(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
