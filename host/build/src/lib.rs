//! Builds a plugin's source folder into a component.

mod js;
mod project;
mod python;
mod toolchain;

use std::{
    env,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use toolchain::{TARGET, Toolchain};
use wit_component::ComponentEncoder;

/// Builds the plugin in `dir` and returns the component. Progress and the compiler's diagnostics go to stderr.
///
/// Any number of threads and processes may call this at once.
pub fn build(dir: &Path, features: &[&str]) -> Result<Vec<u8>> {
    let has = |manifest| dir.join(manifest).is_file();
    let build = match () {
        () if has("Cargo.toml") => return build_rust(dir, features),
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

fn build_rust(dir: &Path, features: &[&str]) -> Result<Vec<u8>> {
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
    let component = ComponentEncoder::default().validate(true).module(&module).and_then(|mut it| it.encode());
    component.with_context(|| {
        format!("{} cannot become a component; a plugin imports nothing but what onceward-sdk offers", package.name)
    })
}

/// Onceward's folder in the user's cache: `$XDG_CACHE_HOME/onceward`, or `~/.cache/onceward`. It may not exist yet.
pub fn cache_dir() -> Result<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let cache = named.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(cache.context("this user has no cache folder; set XDG_CACHE_HOME or HOME")?.join("onceward"))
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

/// Runs the command to its end, with its stderr on ours.
fn stdout(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed ({}); its messages are above", output.status);
    Ok(output.stdout)
}

/// Held until the file is dropped or the process ends.
fn lock(path: &Path, holder: &str) -> Result<File> {
    let take = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::create(path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                eprintln!("Waiting for {holder}");
                file.lock()?;
            }
            other => other?,
        }
        std::io::Result::Ok(file)
    };
    take().with_context(|| format!("cannot lock {}", path.display()))
}
