//! The docs have every code that the source gives out, each with its cause and its fix.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::rig::*;

/// What comes before a code in the source, with no white space, and the end of the names of the files where it does.
/// A status may stand between.
type Leads = &'static [(&'static str, &'static [&'static str])];

#[rustfmt::skip]
const ERRORS: Leads = &[
    (".rs", &["Problem::new(", "Problem::invalid(", "Problem::not_found(", "Problem::unavailable("]),
    (".rs", &["Problem::conflict("]),
    (".rs", &["Fault::new(", "Unfit::new(", "past_limit(", "reject_because("]),
    (".rs", &[".warning(", ".fault(", "notes.add(level,"]),
    ("src/problem.rs", &["Self::new(", "Self::invalid(", "Self::conflict(", "Self::unavailable(", "BrokenPipe{", "else{"]),
    ("doctor/kafka.rs", &["=>(", "=>{("]),
];
const STATES: Leads =
    &[(".rs", &["Hindrance::new(", "stop("]), ("lane/report.rs", &["{("]), ("lane/mod.rs", &["Fenced{", "else{"])];

/// Codes that are put together from parts, or that come from HTTP's own words.
#[rustfmt::skip]
const MADE: &[&str] = &[
    "id-too-long", "emit-not-granted", "list-not-granted", "lookup-not-granted", "service-not-granted",
    "table-not-granted", "not-found", "method-not-allowed", "payload-too-large",
];

/// The text of each Rust file, by its path, without its tests, its comments and any white space.
struct Source(BTreeMap<String, String>);

impl Source {
    fn read() -> Self {
        let mut source = Self(BTreeMap::new());
        ["host", "sdk/src"].iter().for_each(|folder| source.add(&repository().join(folder)));
        source
    }

    fn add(&mut self, folder: &Path) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if ["tests", "tests.rs", "target", "node_modules", "templates"].iter().any(|name| path.ends_with(name)) {
                continue;
            } else if path.is_dir() {
                self.add(&path);
            } else if path.extension().is_some_and(|it| it == "rs") {
                let text = fs::read_to_string(&path).unwrap();
                let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
                let code = lines.filter(|line| !line.trim_start().starts_with("//"));
                self.0.insert(path.display().to_string(), code.flat_map(str::split_whitespace).collect());
            }
        }
    }

    fn codes(&self, leads: Leads) -> BTreeSet<&str> {
        let constants = self.0.values().flat_map(|text| text.split("const").skip(1)).filter_map(|rest| {
            let (name, rest) = rest.split_once(":&str=\"")?;
            Some((name, rest.split('"').next()?))
        });
        let constants = BTreeMap::from_iter(constants);
        let rests = self.0.iter().flat_map(|(file, text)| {
            let leads = leads.iter().filter(|(end, _)| file.ends_with(end)).flat_map(|(_, leads)| *leads);
            leads.flat_map(|lead| text.split(lead).skip(1))
        });
        let words = rests.filter_map(|rest| {
            let rest = rest.strip_prefix("StatusCode::").and_then(|rest| Some(rest.split_once(',')?.1)).unwrap_or(rest);
            match rest.strip_prefix('"') {
                Some(rest) => rest.split('"').next(),
                None => constants.get(rest.split([',', '}']).next()?.rsplit("::").next()?).copied(),
            }
        });
        words.filter(|word| !word.is_empty() && word.bytes().all(|c| c.is_ascii_lowercase() || c == b'-')).collect()
    }
}

/// The codes in the first cells of the page's tables of three columns, where the other two say something.
fn listed(page: &str) -> BTreeSet<String> {
    let page = fs::read_to_string(repository().join("docs").join(page)).unwrap();
    let rows = page.lines().filter_map(|line| Some(Vec::from_iter(line.strip_prefix("| ")?.split(" | "))));
    let rows = rows.filter(|cells| cells.len() == 3 && cells.iter().all(|cell| cell.contains(char::is_alphabetic)));
    rows.flat_map(|cells| cells[0].split('`').skip(1).step_by(2).map(String::from)).collect()
}

#[test]
fn the_reference_has_every_error_and_dead_letter_code_and_no_other() {
    let (source, listed) = (Source::read(), listed("errors.md"));
    let given = source.codes(ERRORS).into_iter().chain(MADE.iter().copied());
    let missing = Vec::from_iter(given.filter(|code| !listed.contains(*code)));
    assert!(missing.is_empty(), "give each of these a row in docs/errors.md, with its cause and fix: {missing:?}");

    let is_given =
        |code: &str| MADE.contains(&code) || source.0.values().any(|text| text.contains(&format!("{code:?}")));
    let gone = Vec::from_iter(listed.iter().filter(|code| !is_given(code)));
    assert!(gone.is_empty(), "docs/errors.md has codes that the source does not: {gone:?}");
}

#[test]
fn the_runbook_has_every_state_and_alarm() {
    let (source, listed) = (Source::read(), &listed("runbook.md") | &listed("archive.md"));
    let given = source.codes(STATES);
    assert!(["paused", "outage", "data-lost", "archive-paused"].iter().all(|code| given.contains(code)), "{given:?}");
    let missing = Vec::from_iter(given.into_iter().filter(|code| !listed.contains(*code)));
    assert!(missing.is_empty(), "give each of these a row in docs/runbook.md: {missing:?}");
}
