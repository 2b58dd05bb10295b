//! The config as a file: its syntax, its `${VARIABLES}`, and the lines that errors point to.

use std::{borrow::Cow, ops::Range, path::Path};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use crate::{
    problem::{Problem, Result},
    text::nearest,
};

pub struct Document<'a> {
    text: &'a str,
    path: &'a Path,
    root: Spanned<DeTable<'a>>,
    /// The values that came from the environment. Errors show their names in their place.
    secrets: Vec<(String, String)>,
}

const BACKSLASH_FIX: &str = "write the path with / for each \\, or in 'single quotes'";
/// How the names of the files that a config refers to end.
const FILES: [&str; 6] = [".wasm", ".json", ".pem", ".crt", ".key", ".db"];

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

impl<'a> Document<'a> {
    /// `edit` comes before the variables are filled in, so those in what it removes need not be set.
    pub fn parse(
        text: &'a str,
        path: &'a Path,
        environment: Environment,
        edit: impl FnOnce(&mut DeTable<'a>),
    ) -> Result<Self> {
        let mut document = Self { text, path, root: Spanned::new(0..0, DeTable::new()), secrets: Vec::new() };
        let mut root = DeTable::parse(text).map_err(|error| {
            let problem = document.explain(&error);
            let line = text.lines().nth(line_of(text, error.span().unwrap_or(0..0)) - 1);
            Problem { fix: line.filter(|line| DeTable::parse(line).is_err()).and_then(slip).map(Box::from), ..problem }
        })?;
        edit(root.get_mut());
        root.get_mut().iter_mut().try_for_each(|(_, value)| document.expand(value, environment))?;
        Ok(Self { root, ..document })
    }

    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(toml::de::Deserializer::from(self.root.clone())).map_err(|error| self.explain(&error))
    }

    /// Where its relative paths start from.
    pub fn folder(&self) -> &'a Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// The line of a key, or of as much of its path as is there.
    pub fn locate(&self, path: &[&str]) -> String {
        let (mut table, mut span) = (Some(self.root.get_ref()), 0..0);
        for step in path {
            let Some((key, value)) = table.and_then(|table| table.get_key_value(*step)) else { continue };
            (table, span) = (value.get_ref().as_table(), key.span());
        }
        self.line(span)
    }

    pub fn problem(&self, at: String, detail: &str) -> Problem {
        let detail = self.secrets.iter().fold(detail.to_owned(), |detail, (name, value)| {
            let mask = format!("${{{name}}}");
            // A short value is masked only where it stands alone, or it would be found in every other word.
            let within = (value.len() >= 6).then(|| [value.clone(), encode(value)]).into_iter().flatten();
            [format!("{value:?}"), format!("`{value}`")]
                .into_iter()
                .chain(within)
                .fold(detail, |detail, secret| detail.replace(&secret, &mask))
        });
        Problem::invalid("bad-config", detail).at(at)
    }

    fn line(&self, span: Range<usize>) -> String {
        format!("{}:{}", self.path.display(), line_of(self.text, span))
    }

    /// Never quotes the line itself, which may hold a password.
    fn explain(&self, error: &toml::de::Error) -> Problem {
        let (at, message) = (self.line(error.span().unwrap_or(0..0)), error.message().trim());
        if let Some((found, expected)) =
            message.strip_prefix("invalid type: ").and_then(|it| it.rsplit_once(", expected "))
        {
            let found = match found.split(' ').next() {
                Some("string") => "a string",
                Some("integer" | "floating") => "a number",
                Some("boolean") => "true or false",
                Some("sequence") => "a list",
                _ => "a table",
            };
            return self.problem(at, &format!("this is {found}, and should be {}", plainly(expected)));
        }
        // serde quotes the name at fault, and then the valid ones, in backticks.
        let mut names = message.split('`').skip(1).step_by(2);
        let Some(name) = names.next() else { return self.problem(at, message) };
        if message.starts_with("missing field") {
            return self
                .problem(at, &format!("this table has no `{name}`"))
                .fix(format!("add a line `{name} = …` to it"));
        }
        let kind = match message {
            _ if message.starts_with("unknown field") => "key",
            _ if message.starts_with("unknown variant") => "value",
            _ => return self.problem(at, message),
        };
        let valid: Vec<_> = names.collect();
        let problem = self.problem(at, &format!("unknown {kind} `{name}`"));
        match nearest(name, valid.iter().copied()) {
            Some(meant) => problem.fix(format!("did you mean `{meant}`? Valid here: {}", valid.join(", "))),
            None => problem.fix("remove it"),
        }
    }

    fn expand(&mut self, value: &mut Spanned<DeValue<'a>>, environment: Environment) -> Result<()> {
        let span = value.span();
        match value.get_mut() {
            DeValue::Table(table) => table.iter_mut().try_for_each(|(_, value)| self.expand(value, environment)),
            DeValue::Array(values) => values.iter_mut().try_for_each(|value| self.expand(value, environment)),
            DeValue::String(text) if text.contains("${") => {
                *text = Cow::Owned(self.substitute(text, environment).map_err(|problem| problem.at(self.line(span)))?);
                Ok(())
            }
            DeValue::String(text) if text.contains(char::is_control) && FILES.iter().any(|end| text.ends_with(end)) => {
                Err(self.problem(self.line(span), "a backslash in this path was read as an escape").fix(BACKSLASH_FIX))
            }
            // A time may be written with or without quotes.
            DeValue::Datetime(time) => {
                *value.get_mut() = DeValue::String(time.to_string().into());
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Fills in `${NAME}` and `${NAME:-default}`. `$${` stands for `${`.
    fn substitute(&mut self, mut rest: &str, environment: Environment) -> Result<String> {
        let mut filled = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            filled += before;
            if filled.ends_with('$') && !before.is_empty() {
                filled.push('{');
                rest = after;
                continue;
            }
            let unclosed =
                || Problem::invalid("bad-config", "a ${ is not closed").fix("add the }, or write $${ for a plain ${");
            let (variable, after) = after.split_once('}').ok_or_else(unclosed)?;
            let (name, default) =
                variable.split_once(":-").map_or((variable, None), |(name, default)| (name, Some(default)));
            let value = environment(name).inspect(|value| self.secrets.push((name.into(), value.clone())));
            let value = value.or(default.map(String::from)).ok_or_else(|| {
                Problem::invalid("bad-config", format!("the environment variable {name} is not set"))
                    .fix(format!("set it, or give a default: ${{{name}:-value}}"))
            })?;
            // A password may hold any character, and in a URL most would be read as something else.
            let is_password =
                filled.split_once("://").is_some_and(|(_, user)| user.ends_with(':')) && after.starts_with('@');
            filled += &if is_password { encode(&value) } else { value };
            rest = after;
        }
        Ok(filled + rest)
    }
}

fn line_of(text: &str, span: Range<usize>) -> usize {
    1 + text.bytes().take(span.start).filter(|byte| *byte == b'\n').count()
}

/// The fix for a line that is no TOML, if it has one of the usual slips. The parser's own words seldom name them.
fn slip(line: &str) -> Option<&'static str> {
    let is_unseen = |c: char| !c.is_ascii() && c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}');
    let is_bare = |value: &str| value.trim().starts_with(|c: char| c.is_alphanumeric() || "$/.".contains(c));
    Some(match line.split_once('=') {
        _ if line.trim().starts_with("```") => "remove the lines of ``` that were copied with the config",
        _ if line.contains(is_unseen) => "it has a no-break space or another unseen character; type the line again",
        _ if line.contains(['“', '”', '„', '‘', '’']) => "it has curly quotes; write straight ones",
        _ if line.contains('\\') => BACKSLASH_FIX,
        None if line.contains(':') => "write name = value, with no colon",
        Some((_, value)) if is_bare(value) => "put text in \"quotes\", and times and sizes too",
        _ => return None,
    })
}

/// What serde expected, in the words of someone who writes TOML.
fn plainly(expected: &str) -> &str {
    match expected {
        "u8" | "u16" | "u32" | "u64" | "usize" | "i32" | "i64" | "a nonzero u16" | "a nonzero u32" => {
            "a whole number, without quotes"
        }
        "a boolean" => "true or false, without quotes",
        "a sequence" => "a list, in [brackets]",
        "a string" | "path string" => "text in quotes; write a time or a size with its unit, as \"7d\"",
        other => other,
    }
}

fn encode(password: &str) -> String {
    utf8_percent_encode(password, NON_ALPHANUMERIC).to_string()
}
