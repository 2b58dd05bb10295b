//! Lists the sources that the binary carries, for `new` and `demo`. A folder cannot simply be included whole, since
//! builds and editors leave things in it.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

const CARRIED: [&str; 6] = ["LICENSE-APACHE", "LICENSE-MIT", "plugins", "sdk", "templates", "wit"];

fn main() -> io::Result<()> {
    let variable = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let root = variable("CARGO_MANIFEST_DIR").join("../..").canonicalize()?;
    let mut list = String::new();
    CARRIED.into_iter().try_for_each(|path| walk(&root, Path::new(path), &mut list))?;
    // Cargo watches a folder with all below it, so the others would have each build of a plugin rebuild the host. A
    // new file in those comes with a change to one that names it.
    println!("cargo::rerun-if-changed={}", root.join("templates").display());
    fs::write(variable("OUT_DIR").join("sources.rs"), format!("[{list}]"))
}

fn walk(root: &Path, path: &Path, list: &mut String) -> io::Result<()> {
    let whole = root.join(path);
    if whole.is_file() {
        println!("cargo::rerun-if-changed={}", whole.display());
        *list += &format!("({path:?}, include_bytes!({whole:?})),\n");
        return Ok(());
    }
    let mut names = fs::read_dir(whole)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort();
    let mut names = names.iter().filter_map(|name| name.to_str()).filter(|name| is_source(path, name));
    names.try_for_each(|name| walk(root, &path.join(name), list))
}

fn is_source(folder: &Path, name: &str) -> bool {
    let is_left_behind = ["target", "node_modules", "__pycache__"].contains(&name)
        || [".wasm", ".egg-info", "~"].iter().any(|end| name.ends_with(end))
        || (name.starts_with('.') && ![".gitignore", ".npmrc"].contains(&name));
    !(is_left_behind || (folder.starts_with("sdk") && name == "tests"))
}
