//! Builds a crate with cargo, and makes a component of its module.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use wit_component::ComponentEncoder;

use crate::{
    process::{lock, stdout},
    toolchain::{TARGET, Toolchain},
};

pub fn build(dir: &Path, features: &[&str]) -> Result<Vec<u8>> {
    let dir = dir.canonicalize()?;
    let toolchain = Toolchain::find(&dir)?;

    let metadata = stdout(toolchain.cargo(&dir).args(["metadata", "--no-deps", "--format-version=1"]))
        .with_context(|| format!("cargo cannot read the crate in {}", dir.display()))?;
    let workspace: Workspace = serde_json::from_slice(&metadata).context("cannot read cargo's metadata")?;
    let package = workspace.plugin(&dir)?;

    // Cargo writes every set of features to the same file, and its own lock ends before that file is read.
    let _lock = lock(&workspace.target_directory.join("onceward-build.lock"), "another build")?;
    eprintln!("Building {} for {TARGET} with {toolchain}", package.name);
    let mut cargo = toolchain.cargo(&dir);
    cargo.args(["build", "--release", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    cargo.args(["--package", &package.id, "--features", &features.join(",")]);
    let messages = stdout(&mut cargo).with_context(|| format!("{} did not compile", package.name))?;

    let path = artifact(&messages, package).context("cargo named no .wasm file among what it built")?;
    let module = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let component = ComponentEncoder::default().validate(true).module(&module).and_then(|it| it.encode());
    component.with_context(|| {
        format!("{} cannot become a component; a plugin imports nothing but what onceward-sdk offers", package.name)
    })
}

#[derive(Deserialize)]
struct Workspace {
    packages: Vec<Package>,
    target_directory: PathBuf,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    manifest_path: PathBuf,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    crate_types: Vec<String>,
}

impl Workspace {
    fn plugin(&self, dir: &Path) -> Result<&Package> {
        let manifest = dir.join("Cargo.toml");
        let Some(package) = self.packages.iter().find(|package| package.manifest_path == manifest) else {
            let members = self.packages.iter().filter_map(|package| package.manifest_path.parent());
            let members: Vec<_> = members.map(|dir| dir.display().to_string()).collect();
            bail!("{} is a workspace; name one plugin's folder: {}", dir.display(), members.join(", "));
        };
        ensure!(
            package.targets.iter().flat_map(|target| &target.crate_types).any(|kind| kind == "cdylib"),
            "{} is not a cdylib; in {}, under [lib], add: crate-type = [\"cdylib\"]",
            package.name,
            manifest.display()
        );
        Ok(package)
    }
}

/// The package's core module, from cargo's JSON messages.
fn artifact(messages: &[u8], package: &Package) -> Option<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        package_id: String,
        filenames: Vec<PathBuf>,
    }

    let lines = messages.split(|&byte| byte == b'\n');
    lines
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        .filter(|artifact| artifact.package_id == package.id)
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
}
