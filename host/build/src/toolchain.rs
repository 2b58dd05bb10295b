//! Finds or installs a Rust that can build for Wasm.

use std::{
    env, fmt, fs, iter,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::{
    cache_dir,
    process::{self, lock, stdout, succeeds},
};

pub const TARGET: &str = "wasm32-unknown-unknown";
const PRIVATE_VERSION: &str = "1.96.0";

pub enum Toolchain {
    /// The cargo on PATH.
    Users,
    /// A conda environment in the cache folder.
    Private(PathBuf),
}

impl Toolchain {
    /// Asks in the plugin's folder, where a `rust-toolchain.toml` may choose the user's toolchain.
    pub fn find(dir: &Path) -> Result<Self> {
        let cache = cache_dir()?;
        let prefix = cache.join(format!("rust-{PRIVATE_VERSION}"));
        let unfinished = cache.join(format!("rust-{PRIVATE_VERSION}.unfinished"));
        let _lock = lock(&cache.join("toolchain.lock"), "another build to find its toolchain")?;

        if has_target(dir) {
            return Ok(Self::Users);
        }
        // It is there only because rustup failed before, and rustup can take minutes to fail again.
        if prefix.join("bin/cargo").is_file() && !unfinished.exists() {
            return Ok(Self::Private(prefix));
        }
        if runs("rustup", dir) {
            eprintln!("Adding the {TARGET} target with rustup");
            if stdout(command("rustup", dir).args(["target", "add", TARGET])).is_ok() && has_target(dir) {
                return Ok(Self::Users);
            }
        }
        ensure!(
            runs("micromamba", dir),
            "there is no Rust with the {TARGET} target; install Rust from https://rustup.rs and run \
             `rustup target add {TARGET}`, or put micromamba on PATH to have a private toolchain installed"
        );

        eprintln!("Installing Rust {PRIVATE_VERSION} for {TARGET} from conda-forge into {}", prefix.display());
        // A conda environment cannot be moved into place, so a mark tells an interrupted one from a whole one.
        fs::write(&unfinished, "")?;
        if prefix.exists() {
            fs::remove_dir_all(&prefix).with_context(|| format!("cannot remove {}", prefix.display()))?;
        }
        let mut create = command("micromamba", dir);
        create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        create.arg(&prefix).args([format!("rust={PRIVATE_VERSION}"), format!("rust-std-{TARGET}={PRIVATE_VERSION}")]);
        stdout(&mut create).with_context(|| format!("cannot install Rust into {}", prefix.display()))?;
        fs::remove_file(&unfinished)?;
        Ok(Self::Private(prefix))
    }

    pub fn cargo(&self, dir: &Path) -> Command {
        let Self::Private(prefix) = self else { return command("cargo", dir) };
        let (bin, inherited) = (prefix.join("bin"), env::var_os("PATH").unwrap_or_default());
        let mut cargo = command(bin.join("cargo"), dir);
        cargo.env("RUSTC", bin.join("rustc"));
        // Build scripts and macros are linked by the environment's own C compiler.
        cargo.env("PATH", env::join_paths(iter::once(bin).chain(env::split_paths(&inherited))).unwrap_or(inherited));
        cargo
    }
}

impl fmt::Display for Toolchain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Users => f.write_str("the cargo on PATH"),
            Self::Private(prefix) => write!(f, "the toolchain in {}", prefix.display()),
        }
    }
}

fn has_target(dir: &Path) -> bool {
    // rustc prints where the target's library would be, whether or not it is installed.
    let output = command("rustc", dir).args(["--print", "target-libdir", "--target", TARGET]).output();
    output.is_ok_and(|output| Path::new(String::from_utf8_lossy(&output.stdout).trim_end()).is_dir())
}

fn runs(program: &str, dir: &Path) -> bool {
    succeeds(command(program, dir).arg("--version"))
}

fn command(program: impl AsRef<Path>, dir: &Path) -> Command {
    let mut command = process::command(program, dir);
    // Under `cargo run` or `cargo test`, these describe the build of the host. Otherwise they are the user's wish.
    if env::var_os("CARGO").is_some() {
        for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(shapes_a_build)) {
            command.env_remove(name);
        }
    }
    command
}

fn shapes_a_build(variable: &str) -> bool {
    let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| variable.starts_with(prefix));
    // Where crates come from, and how cargo talks, hold for any build.
    starts_with(&["CARGO", "RUSTC", "RUSTFLAGS", "RUSTUP_TOOLCHAIN"])
        && !starts_with(&["CARGO_HOME", "CARGO_HTTP_", "CARGO_NET_", "CARGO_REGISTR", "CARGO_TERM_"])
}
