//! Tables and figures for people. Whatever goes through here stays text in a terminal.

use std::fmt::Display;

use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::text::printable;

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if header.iter().any(|name| !name.is_empty()) {
        table.set_header(header);
    }
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned())));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 1)));
    table.trim_fmt() + "\n"
}

/// Labels and values, leaving out those with no value.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    table(["", ""], facts.into_iter().filter_map(|(label, value)| Some([label.into(), value?])))
}

/// An array of cells, from anything that can be shown.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { [$($cell.to_string()),*] };
}
pub(crate) use row;

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

pub fn count(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

pub fn age(seconds: f64) -> String {
    format!("{:#}", jiff::SignedDuration::from_secs(seconds as i64))
}

/// How to get the rest of a listing.
pub fn more(next: Option<impl Display>) -> String {
    next.map_or(String::new(), |next| format!("There may be more: add --after {}\n", printable(&next.to_string())))
}

/// Each on a line of its own.
pub fn lines(sentences: &[String]) -> String {
    sentences.iter().map(|sentence| format!("{}\n", printable(sentence))).collect()
}

/// Text that keeps its line breaks. It is indented, so that it cannot pass for our own lines.
pub fn indented(text: &str) -> String {
    text.split_terminator('\n').map(|line| format!("  {}\n", printable(line))).collect()
}

/// Drawn on standard error if that is a terminal, and cleared when it is dropped.
pub fn progress(total: u64, things: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:32} {human_pos}/{human_len} {msg}, {eta} left");
    let bar = ProgressBar::new(total).with_style(style.expect("the template is sound"));
    bar.with_message(things).with_finish(ProgressFinish::AndClear)
}

/// The same, where the total is not known.
pub fn tally(things: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {human_pos} {msg}").expect("the template is sound");
    ProgressBar::no_length().with_style(style).with_message(things).with_finish(ProgressFinish::AndClear)
}
