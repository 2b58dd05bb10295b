//! Text from people's files, and text for their terminals.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
};

use jiff::Timestamp;
pub use onceward_engine::printable;
use onceward_engine::{Span, is_unprintable};

use crate::problem::{Problem, Result};

/// Reads a file as UTF-8, or as whatever its byte order mark says.
pub fn open(path: &Path) -> Result<impl BufRead + use<>> {
    let file = File::open(path).map_err(|error| unreadable(path, &error))?;
    Ok(decode(file))
}

/// For every `--since` and `--until`: a time with its zone, the start of a day in UTC, or a length of time before now.
pub fn time(text: &str) -> Result<Timestamp, &'static str> {
    let day = || format!("{text}T00:00Z").parse().ok();
    let ago = || Timestamp::from_millisecond(Timestamp::now().as_millisecond() - text.parse::<Span>().ok()?.0).ok();
    let time = text.parse().ok().or_else(day).or_else(ago);
    time.ok_or("write a time with its zone like 2027-01-02T09:00:00Z, a day like 2027-01-02, or a length like 2h")
}

/// The same, as the API takes it.
pub fn api_time(text: &str) -> Result<String, &'static str> {
    time(text).map(|time| time.to_string())
}

pub fn decode<R: io::Read>(bytes: R) -> impl BufRead {
    BufReader::new(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

pub fn read(path: &Path) -> Result<String> {
    io::read_to_string(open(path)?).map_err(|error| unreadable(path, &error))
}

/// With `\n` for every kind of line end.
pub fn plain_lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The lines that are not blank, trimmed, each with its number. They may end in any way, and files that were joined
/// may have left their byte order marks at the start of any.
pub fn filled_lines(text: impl BufRead) -> impl Iterator<Item = (usize, io::Result<String>)> {
    let tidy = |line: &str| Ok(line.trim_start_matches('\u{feff}').trim().to_owned());
    let lines = text.lines().flat_map(move |line| match line {
        Ok(line) => line.split('\r').map(tidy).collect(),
        Err(error) => vec![Err(error)],
    });
    (1..).zip(lines).filter(|(_, line)| !line.as_ref().is_ok_and(String::is_empty))
}

/// Why a line of a `.jsonl` file is not a JSON object, if it is not.
pub fn why_no_object(line: &str) -> Option<String> {
    let why = match serde_json::from_str::<serde::de::IgnoredAny>(line) {
        _ if line.starts_with('[') => "it starts an array, which `jq -c '.[]'` turns into lines".into(),
        _ if line.starts_with(['#', '/', '`']) => "JSON has no comments or fences".into(),
        Err(error) if error.is_eof() => "it ends too soon, or goes on in the next line, which `jq -c .` mends".into(),
        Err(_) if line.ends_with(',') => "it has a trailing comma".into(),
        // Only a reader that keeps the values knows a trailing comma within them for what it is.
        Err(error) => line.parse::<serde_json::Value>().err().unwrap_or(error).to_string().replace(" line 1", ""),
        Ok(_) if line.starts_with('{') => return None,
        Ok(_) => "it is another kind of value".into(),
    };
    Some(format!("this line is not a JSON object: {why}"))
}

pub fn unreadable(path: &Path, error: &io::Error) -> Problem {
    let problem = Problem::invalid("unreadable-file", format!("cannot read {}: {error}", path.display()));
    if error.kind() == io::ErrorKind::InvalidData { problem.fix("save it as UTF-8") } else { problem }
}

pub fn unwritable(path: &Path, error: &io::Error) -> Problem {
    Problem::invalid("unwritable-file", format!("cannot write {}: {error}", path.display()))
}

/// [`printable`] for JSON, which escapes only the ASCII ones by itself. It still means the same.
pub fn printable_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c > '~' && is_unprintable(c) { safe += &format!("\\u{:04x}", c as u32) } else { safe.push(c) }
    }
    safe
}

/// The name that is most like what was typed.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |name: &str| strsim::jaro_winkler(&typed.to_lowercase(), name);
    names.into_iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
}
