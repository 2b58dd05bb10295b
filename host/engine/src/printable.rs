//! Text that is safe to show.

use std::borrow::Cow;

/// Spells out control characters, so that the text can neither steer a terminal nor forge a line of a log.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    text.chars().map(|c| if is_unprintable(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// The two ranges change the direction in which the rest of a line is shown.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
