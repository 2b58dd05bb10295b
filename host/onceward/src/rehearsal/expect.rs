//! Compares a report with what was expected of it. Numbers are compared by their digits, so no amount is rounded.

use std::{collections::BTreeMap, fmt};

use onceward_engine::Pointer;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Report, fixtures::json, script::bad};
use crate::{
    output::shorten,
    problem::Result,
    text::{nearest, printable},
};

type Members<'a> = BTreeMap<String, &'a RawValue>;

/// Some parts of a report, by name.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Pattern(BTreeMap<String, Box<RawValue>>);

#[derive(Serialize)]
pub struct Mismatch {
    /// The file and line of the expectation.
    at: String,
    /// A JSON pointer into the report.
    path: String,
    expected: String,
    found: String,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { at, path, expected, found } = self;
        let (expected, found) = (shorten(expected, 400), shorten(found, 400));
        f.write_str(&printable(&format!("{at}: {path} should be {expected}, and is {found}")))
    }
}

impl Pattern {
    /// The report may have more than an object of the pattern names.
    pub fn within(&self, report: &Report, at: &str) -> Result<Vec<Mismatch>> {
        self.compare(report, at, false)
    }

    /// The report's parts must be just as the pattern has them.
    pub fn exactly(&self, report: &Report, at: &str) -> Result<Vec<Mismatch>> {
        self.compare(report, at, true)
    }

    /// The names that it asks about in one part, unless it takes all of that part to judge.
    pub(super) fn names(&self, part: &str) -> Option<Vec<String>> {
        let Some(pattern) = self.0.get(part) else { return Some(Vec::new()) };
        members(pattern.get()).filter(|members| !members.is_empty()).map(|members| members.into_keys().collect())
    }

    fn compare(&self, report: &Report, at: &str, is_exact: bool) -> Result<Vec<Mismatch>> {
        let report = json(report);
        let parts = members(&report).expect("a report is an object");
        let mut comparison = Comparison { at, is_exact, mismatches: Vec::new() };
        if self.0.is_empty() {
            return Err(bad("this expects nothing"));
        }
        for (name, expected) in &self.0 {
            let Some(found) = parts.get(name) else {
                let meant = nearest(name, parts.keys().map(String::as_str)).unwrap_or_default();
                return Err(bad(format!("a report has no part {name:?}")).fix(format!("did you mean {meant:?}?")));
            };
            comparison.walk(format!("/{name}"), expected.get(), found.get());
        }
        Ok(comparison.mismatches)
    }
}

/// Whether the value is as the pattern says.
pub fn fits(pattern: &str, value: &str) -> bool {
    let mut comparison = Comparison { at: "", is_exact: false, mismatches: Vec::new() };
    comparison.walk(String::new(), pattern, value);
    comparison.mismatches.is_empty()
}

struct Comparison<'a> {
    at: &'a str,
    is_exact: bool,
    mismatches: Vec<Mismatch>,
}

impl Comparison<'_> {
    fn walk(&mut self, path: String, expected: &str, found: &str) {
        let items = |json| serde_json::from_str::<Vec<&RawValue>>(json).ok();
        if let Some((expected, found)) = members(expected).zip(members(found)) {
            // An empty pattern would otherwise be a check that cannot fail.
            let others =
                found.keys().filter(|name| (self.is_exact || expected.is_empty()) && !expected.contains_key(*name));
            for name in expected.keys().chain(others).collect::<Vec<_>>() {
                let [expected, found] = [&expected, &found].map(|it| it.get(name).map_or("null", |json| json.get()));
                self.walk(Pointer::below(&path, name), expected, found);
            }
        } else if let Some((expected, found)) = items(expected).zip(items(found)).filter(|(a, b)| a.len() == b.len()) {
            for (index, (expected, found)) in expected.into_iter().zip(found).enumerate() {
                self.walk(format!("{path}/{index}"), expected.get(), found.get());
            }
        } else if scalar(expected) != scalar(found) {
            self.mismatches.push(Mismatch { at: self.at.into(), path, expected: expected.into(), found: found.into() });
        }
    }
}

pub(super) fn members(json: &str) -> Option<Members<'_>> {
    serde_json::from_str(json).ok()
}

/// One spelling for each string, and for a decimal with or without zeros at its end.
fn scalar(text: &str) -> String {
    match serde_json::from_str::<String>(text) {
        Ok(string) => json(&string),
        Err(_) if text.contains('.') && !text.contains(['e', 'E']) => {
            text.trim_end_matches('0').trim_end_matches('.').into()
        }
        Err(_) => text.into(),
    }
}

#[test]
fn a_pattern_names_only_what_matters() {
    for (pattern, value) in
        [(r#"{"a":[{"b":1.50}],"c":null}"#, r#"{"a":[{"b":1.5,"z":0}],"y":2}"#), (r#""\u00e9""#, r#""é""#)]
    {
        assert!(fits(pattern, value), "{pattern}");
    }
    for (pattern, value) in [
        ("9007199254740993", "9007199254740992"),
        ("0.10000000000000001", "0.1"),
        ("10", "1.0"),
        ("1", r#""1""#),
        ("[1]", "[1,1]"),
        ("{}", r#"{"a":1}"#),
        (r#"{"a":{}}"#, "{}"),
        (r#"{"a":null}"#, r#"{"a":0}"#),
    ] {
        assert!(!fits(pattern, value), "{pattern}");
    }
}
