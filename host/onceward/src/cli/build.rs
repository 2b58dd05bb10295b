//! `onceward build`

use std::{fs, path::PathBuf};

use crate::{
    host,
    problem::{Problem, Result},
    text::{printable, unwritable},
};

#[derive(clap::Args)]
pub struct Build {
    /// The folder of the plugin's source
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Where to write the component. By default, NAME.wasm in the present folder
    #[arg(long, short)]
    out: Option<PathBuf>,
    /// Cargo features to turn on
    #[arg(long, value_delimiter = ',')]
    features: Vec<String>,
}

impl Build {
    pub fn run(self) -> Result<()> {
        let features: Vec<_> = self.features.iter().map(String::as_str).collect();
        let wasm =
            onceward_build::build(&self.dir, &features).map_err(|error| Problem::invalid("build-failed", error))?;
        let plugin = host::sandbox()?.compile(&wasm)?.describe()?;

        let out = self.out.unwrap_or_else(|| format!("{}.wasm", plugin.name.replace('/', "-")).into());
        let written = out.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&out, &wasm));
        written.map_err(|error| unwritable(&out, &error))?;
        let built =
            format!("Built {} {} as {} ({} KiB)", plugin.name, plugin.version, out.display(), wasm.len() / 1024);
        println!("{}", printable(&built));
        Ok(())
    }
}
