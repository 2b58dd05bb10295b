//! `onceward new`
//!
//! A project is `templates/common`, then `templates/LANG` over it, with `{{name}}` filled in and `.in` taken off the
//! ends of file names. Its language's SDK and the WIT go into `vendor/`, at the paths that they have in the repository.

use std::{borrow::Cow, collections::BTreeMap, path, path::PathBuf};

use clap::builder::PossibleValuesParser;

use crate::{
    problem::{Problem, Result},
    shipped::{sources, unpack},
    text::{printable, unwritable},
};

/// Each with the parts of the repository that are its SDK.
const LANGUAGES: &[(&str, &[&str])] =
    &[("rust", &["sdk/Cargo.toml", "sdk/src", "sdk/macros"]), ("python", &["sdk/python"]), ("js", &["sdk/js"])];
/// Every language has the first. The others are the Rust plugins in `plugins/`, with `templates/NAME` around them.
const TEMPLATES: [&str; 4] = ["gift-card", "trade-state", "risk-feature", "reconcile"];

#[derive(clap::Args)]
pub struct New {
    /// The folder to make. Its last part names the plugin
    name: PathBuf,
    /// The language to write it in
    #[arg(long, default_value = "rust", value_parser = PossibleValuesParser::new(LANGUAGES.iter().map(|it| it.0)))]
    lang: String,
    /// The rule to start from. All but the first are for Rust alone
    #[arg(long, default_value = TEMPLATES[0], value_parser = TEMPLATES)]
    template: String,
}

type Files = BTreeMap<String, Cow<'static, [u8]>>;

impl New {
    pub fn run(self) -> Result<()> {
        let folder = path::absolute(&self.name)?;
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.chars().all(is_plain) || name.len() > 64 {
            return Err(Problem::invalid("bad-name", format!("{name:?} cannot name a plugin"))
                .fix("use up to 64 letters, digits, dashes and underscores, with a letter first, as in gift-card"));
        } else if folder.exists() {
            return Err(Problem::invalid("already-exists", format!("{} exists already", self.name.display()))
                .fix("choose another name; nothing was changed"));
        }
        unpack(&folder, self.files(&name)?).map_err(|error| unwritable(&self.name, &error))?;

        let folder = self.name.display().to_string();
        println!("Made {name}, in {}, from the {} template. Next:\n", self.lang, self.template);
        println!("  cd {}\n  onceward build", printable(&folder));
        println!("  onceward test {name}.wasm events.jsonl\n  onceward dev");
        Ok(())
    }

    fn files(&self, name: &str) -> Result<Files> {
        let Self { lang, template, .. } = self;
        let mut files: Files =
            filled("templates/common", name).chain(filled(&format!("templates/{lang}"), name)).collect();
        if template != TEMPLATES[0] {
            if lang != "rust" {
                return Err(Problem::invalid("bad-template", format!("the {template} template is in Rust"))
                    .fix("leave out --lang or --template"));
            }
            files.retain(|path, _| !path.starts_with("tests/"));
            files.extend(filled(&format!("templates/{template}"), name));
            for (path, bytes) in filled(&format!("plugins/{template}"), name).filter(|(path, _)| path != "Cargo.toml") {
                files.insert(if path == "README.md" { "RULES.md".into() } else { path }, bytes);
            }
        }
        if lang == "rust" {
            // The versions that the SDK is tested with. Cargo adds the plugin, and drops what it does not use.
            files.extend(sources("plugins/Cargo.lock").map(|(_, bytes)| ("Cargo.lock".into(), bytes.into())));
        }
        let sdk = LANGUAGES.iter().filter(|(language, _)| language == lang).flat_map(|(_, sdk)| *sdk);
        let vendored = sdk.chain(&["wit", "LICENSE-APACHE", "LICENSE-MIT"]).flat_map(|path| sources(path));
        files.extend(vendored.map(|(path, bytes)| (format!("vendor/{path}"), bytes.into())));
        Ok(files)
    }
}

/// A folder's files, by their paths within it. A manifest ends in `.in` so that no tool takes it for a package.
fn filled(folder: &str, name: &str) -> impl Iterator<Item = (String, Cow<'static, [u8]>)> {
    sources(folder).map(|(path, bytes)| {
        let path = &path[folder.len() + 1..];
        let text = String::from_utf8_lossy(bytes).replace("{{name}}", name);
        (path.trim_suffix(".in").into(), text.into_bytes().into())
    })
}
