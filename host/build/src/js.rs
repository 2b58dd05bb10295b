//! Builds the TypeScript or JavaScript file that `package.json` names, with the jco that it pins.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::{
    process::{command, run, succeeds},
    project::{Identity, Scratch, read},
};

const NEEDED: [&str; 2] = ["onceward", "@bytecodealliance/jco"];
const HAS_NODE: &str = "process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)";
/// jco's own target is older than bigints, and its own `console` needs an import that the host does not offer.
const BUNDLE_CONFIG: &str = r#"export default {
  external: [/^onceward:/],
  transform: { target: "es2024", inject: { console: ["onceward/guest", "console"] } },
};"#;

#[derive(Deserialize)]
struct Manifest {
    #[serde(flatten)]
    identity: Identity,
    main: String,
}

pub fn build(dir: &Path) -> Result<Vec<u8>> {
    let manifest = read(&dir.join("package.json"))?;
    let Manifest { identity: Identity { name, version }, main } = serde_json::from_str(&manifest)
        .context("package.json must give the plugin's `name` and `version`, and the file of its handler as `main`")?;
    ensure!(dir.join(&main).is_file(), "{} has no {main}, which package.json names as `main`", dir.display());
    ensure!(
        succeeds(command("node", dir).args(["-e", HAS_NODE])),
        "a JavaScript plugin needs Node.js on PATH, 26 or later, with npm; install it from https://nodejs.org"
    );
    // npm leaves a folder alone if its name starts with a dot.
    let scratch = Scratch::new(dir.join("node_modules/.onceward"))?;

    let inputs = || Ok(manifest.clone() + &read(&dir.join("package-lock.json")).unwrap_or_default());
    scratch.install(inputs, || {
        eprintln!("Installing the packages of package.json into {}", dir.join("node_modules").display());
        let install = ["install", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"];
        run(command("npm", dir).args(install)).context("npm cannot install the packages of package.json")
    })?;
    for package in NEEDED {
        ensure!(
            dir.join("node_modules").join(package).is_dir(),
            "package.json must depend on {package}, as that of `onceward new --lang js` does. If it does, delete \
             node_modules and build again"
        );
    }

    eprintln!("Building {name} with jco");
    let (source, name_text, version) = (json!(dir.join(main)), json!(name), json!(version));
    let entry = format!(
        "import {{ exported }} from \"onceward/guest\";\nimport plugin from {source};\n\
         export const handler = exported(plugin, {name_text}, {version});\n"
    );
    let mut tool = command(dir.join("node_modules/.bin/jco"), dir);
    tool.arg("componentize").arg(scratch.write("plugin.ts", &entry)?);
    tool.arg("--bundle-config").arg(scratch.write("bundle.config.mjs", BUNDLE_CONFIG)?);
    tool.arg("--wit").arg(scratch.folder.join("plugin.wit"));
    // QuickJS frees as it goes, where the default engine lets tens of megabytes pile up. It is also the faster here.
    tool.args(["--backend", "quickjs", "--backend-qjs-disable-async"]);
    scratch.componentize(tool.args(["--world-name", "plugin", "--out"]), &name)
}
