//! Keeps the manual true. Some pages are made here, and `./x docs` writes them. The others are checked.

mod api;
mod commands;
mod config;
mod sdk;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use onceward_tests::repository;

/// Fails if the page is not this text, or under `./x docs` makes it so.
fn keep(page: &str, text: &str) {
    let text = format!("<!-- Made from the code by `./x docs`. Edit that, not this. -->\n{}\n", text.trim_end());
    if env::var_os("ONCEWARD_WRITE_DOCS").is_some() {
        fs::write(repository().join(page), &text).unwrap();
    }
    assert!(read(page) == text, "{page} is behind the code; run `./x docs`");
}

fn read(path: impl AsRef<Path>) -> String {
    let path = repository().join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}

fn pages() -> Vec<PathBuf> {
    let files = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|end| end == "md")).collect()
}

fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let cell = |text: String| text.replace('|', "\\|").replace('\n', " ");
    let rows: String = rows.into_iter().map(|row| format!("| {} |\n", row.map(cell).join(" | "))).collect();
    if rows.is_empty() { rows } else { format!("| {} |\n{}|\n{rows}\n", header.join(" | "), "|---".repeat(N)) }
}

/// The lines that are not in a block of code.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").step_by(2).flat_map(str::lines)
}

/// What a link to this heading ends in.
fn anchor(heading: &str) -> String {
    let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn the_index_has_every_page() {
    let index = read("docs/README.md");
    let names = pages().into_iter().map(|page| page.file_name().unwrap().display().to_string());
    let missing: Vec<_> = names.filter(|name| name != "README.md" && !index.contains(&format!("({name})"))).collect();
    assert!(missing.is_empty(), "add {missing:?} to docs/README.md");
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in pages().into_iter().chain(["README.md", "ARCHITECTURE.md"].map(|name| repository().join(name))) {
        let text = read(&page);
        let links = prose(&text).flat_map(|line| line.split("](").skip(1)).filter_map(|rest| rest.split_once(')'));
        for (link, _) in links.filter(|(link, _)| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || prose(&read(&file)).any(|line| line.starts_with('#') && anchor(line) == heading);
            if !file.exists() || !(heading.is_empty() || has_heading()) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
