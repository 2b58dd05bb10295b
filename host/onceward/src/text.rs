//! Text from people's files, and text for their terminals.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
};

use crate::problem::{Problem, Result};

/// Reads a file as UTF-8, or as whatever its byte order mark says.
pub fn open(path: &Path) -> Result<impl BufRead + use<>> {
    let file = File::open(path).map_err(|error| unreadable(path, &error))?;
    Ok(decode(file))
}

pub fn decode<R: io::Read>(bytes: R) -> impl BufRead {
    BufReader::new(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

pub fn read(path: &Path) -> Result<String> {
    io::read_to_string(open(path)?).map_err(|error| unreadable(path, &error))
}

pub fn unreadable(path: &Path, error: &io::Error) -> Problem {
    let problem = Problem::invalid("unreadable-file", format!("cannot read {}: {error}", path.display()));
    if error.kind() == io::ErrorKind::InvalidData { problem.fix("save it as UTF-8") } else { problem }
}

pub fn unwritable(path: &Path, error: &io::Error) -> Problem {
    Problem::invalid("unwritable-file", format!("cannot write {}: {error}", path.display()))
}

/// Spells out the characters that a terminal would act on.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(acts) {
        return text.into();
    }
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// The same for JSON, which escapes only the ASCII ones by itself. It still means the same.
pub fn printable_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c > '~' && acts(c) { safe += &format!("\\u{:04x}", c as u32) } else { safe.push(c) }
    }
    safe
}

fn acts(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The name that is most like what was typed.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |name: &str| strsim::jaro_winkler(&typed.to_lowercase(), name);
    names.into_iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
}
