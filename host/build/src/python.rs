//! Builds `src/plugin.py` with componentize-py, which comes into the project's `.venv` with the SDK.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::{
    process::{command, run, stdout, succeeds},
    project::{Identity, Scratch, read},
};

const SOURCE: [&str; 2] = ["src/plugin.py", "src/plugin/__init__.py"];
/// The folders of the environment's packages, those installed with `-e` included. The component has its own library.
const PACKAGE_FOLDERS: &str = "import json, sys, sysconfig; \
    print(json.dumps(sys.path[sys.path.index(sysconfig.get_path('purelib')):]))";

#[derive(Deserialize)]
struct Manifest {
    project: Identity,
}

pub fn build(dir: &Path) -> Result<Vec<u8>> {
    let Manifest { project: Identity { name, version } } = toml::from_str(&read(&dir.join("pyproject.toml"))?)
        .context("pyproject.toml must give the plugin's `name` and `version` under [project]")?;
    ensure!(
        SOURCE.iter().any(|file| dir.join(file).is_file()),
        "{} has no {}, which is where the @handler goes",
        dir.display(),
        SOURCE[0]
    );
    let scratch = Scratch::new(dir.join(".venv/onceward"))?;
    let python = || command(dir.join(".venv/bin/python"), dir);

    // An environment holds the project's path and the tool that the SDK pins, and is installed again if they change.
    let sdk = read(&dir.join("vendor/sdk/python/pyproject.toml")).unwrap_or_default();
    let inputs = || Ok(format!("{}\n{sdk}\n{}", dir.display(), read(&dir.join("requirements.txt"))?));
    scratch.install(inputs, || {
        eprintln!("Installing requirements.txt into {}", dir.join(".venv").display());
        if !succeeds(python().args(["-m", "pip", "--version"])) {
            make_environment(dir)?;
        }
        let pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", "requirements.txt"];
        run(python().args(pip)).context("pip cannot install requirements.txt")
    })?;
    ensure!(
        succeeds(python().args(["-I", "-c", "import componentize_py, onceward"])),
        "the SDK is not in .venv; requirements.txt must name its folder, as in `-e ./vendor/sdk/python`. If it does, \
         delete .venv and build again"
    );
    let packages: Vec<PathBuf> = serde_json::from_slice(&stdout(python().args(["-I", "-c", PACKAGE_FOLDERS]))?)?;

    eprintln!("Building {name} with componentize-py");
    // JSON's strings are Python's too.
    let entry = format!("Handler = export(plugin, {}, {})", json!(name), json!(version));
    scratch.write("onceward_entry.py", &format!("from onceward._guest import export\nimport plugin\n{entry}\n"))?;
    let mut tool = python();
    tool.args(["-I", "-c", "import componentize_py; componentize_py.script()", "--quiet", "--world", "plugin"]);
    tool.arg("--wit-path").arg(scratch.folder.join("plugin.wit")).args(["componentize", "onceward_entry"]);
    for folder in [scratch.folder.clone(), dir.join("src")].into_iter().chain(packages) {
        tool.arg("--python-path").arg(folder);
    }
    // Otherwise it would add the packages of whichever environment is active.
    scratch.componentize(tool.env("VIRTUAL_ENV", dir.join(".venv")).arg("--output"), &name)
}

fn make_environment(dir: &Path) -> Result<()> {
    let check = "import ensurepip, sys; assert sys.version_info >= (3, 11)";
    ensure!(
        succeeds(command("python3", dir).args(["-c", check])),
        "a Python plugin needs python3 on PATH, 3.11 or later and with its venv module; install it from \
         https://python.org, or with `apt install python3-venv` or `brew install python`"
    );
    run(command("python3", dir).args(["-m", "venv", ".venv"]))
}
