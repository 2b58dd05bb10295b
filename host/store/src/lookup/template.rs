//! Finds the parameters in an operator's query.

use std::ops::Range;

use crate::{Error, Result};

pub(super) struct Template {
    /// Without its closing semicolon.
    text: String,
    /// Where each `$n` stands, and its n.
    parameters: Vec<(Range<usize>, usize)>,
}

impl Template {
    pub fn parse(text: &str) -> Result<Self> {
        let (mut parameters, mut at, mut end) = (Vec::new(), 0, None);
        while at < text.len() {
            let length = token_length(&text[at..])
                .ok_or_else(|| Error::Unfit("its query has a quote or a comment that is never closed".into()))?;
            let token = &text[at..at + length];
            let is_blank = token.trim().is_empty() || token.starts_with("--") || token.starts_with("/*");
            match token.strip_prefix('$').and_then(|number| number.parse::<u8>().ok()) {
                _ if token == ";" => end = end.or(Some(at)),
                _ if end.is_some() && !is_blank => return Err(Error::Unfit("its query must be one statement".into())),
                Some(number @ 1..) => parameters.push((at..at + length, number.into())),
                _ => {}
            }
            at += length;
        }
        let template = Self { text: text[..end.unwrap_or(at)].into(), parameters };
        match (1..template.arity()).find(|number| template.parameters.iter().all(|(_, used)| used != number)) {
            Some(unused) => Err(Error::Unfit(format!("its query has no ${unused}; number the parameters from $1 up"))),
            None => Ok(template),
        }
    }

    /// How many arguments it takes.
    pub fn arity(&self) -> usize {
        self.parameters.iter().map(|(_, number)| *number).max().unwrap_or(0)
    }

    /// The query in brackets, with `fill(n)` for each `$n`.
    pub fn subquery(&self, fill: impl Fn(usize) -> String) -> String {
        let mut text = self.text.clone();
        self.parameters.iter().rev().for_each(|(place, number)| text.replace_range(place.clone(), &fill(*number)));
        // The line break ends a last comment.
        format!("({text}\n)")
    }
}

/// The length of the word, quotation, comment or single character that the text starts with.
fn token_length(text: &str) -> Option<usize> {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let run = |from: usize, goes_on: &dyn Fn(char) -> bool| {
        text[from..].find(|c| !goes_on(c)).map_or(text.len(), |at| from + at)
    };
    let through = |from: usize, close: &str| text[from..].find(close).map(|at| from + at + close.len());
    match text.as_bytes() {
        // A doubled quote reads as two quotations in a row, which comes to the same.
        [b'\'' | b'"', ..] => through(1, &text[..1]),
        [b'E' | b'e', b'\'', ..] => {
            let mut at = 2;
            loop {
                match text.as_bytes().get(at..)? {
                    [b'\\', ..] | [b'\'', b'\'', ..] => at += 2,
                    [b'\'', ..] => return Some(at + 1),
                    _ => at += 1,
                }
            }
        }
        [b'-', b'-', ..] => Some(run(2, &|c| c != '\n')),
        [b'/', b'*', ..] => through(2, "*/"),
        [b'$', b'0'..=b'9', ..] => Some(run(1, &|c| c.is_ascii_digit())),
        [b'$', ..] => match run(1, &is_letter) {
            tag if text[tag..].starts_with('$') => through(tag + 1, &text[..=tag]),
            word => Some(word),
        },
        _ if text.starts_with(is_letter) => Some(run(0, &|c| is_letter(c) || c == '$')),
        _ => text.chars().next().map(char::len_utf8),
    }
}
