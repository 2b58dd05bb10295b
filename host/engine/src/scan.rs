//! Checks JSON and finds where its values end, in one pass that builds nothing. It accepts just what serde_json does,
//! which is still asked for the wording of an error.

use std::ops::Range;

use serde::de::IgnoredAny;

/// Deeper values are left to serde_json, which does not recurse.
const DEEPEST: u32 = 48;

/// A member of an object, as places in the text.
pub(crate) struct Member {
    /// With its quotes.
    pub name: Range<usize>,
    pub is_name_escaped: bool,
    pub value: Range<usize>,
}

/// Whether the text is one JSON value. If that is an object, `visit` is shown its members.
pub(crate) fn scan(text: &str, visit: impl FnMut(Member)) -> bool {
    let json = text.as_bytes();
    let start = space(json, 0);
    let end = if json.get(start) == Some(&b'{') { object(json, start, 0, visit) } else { value(json, start, 0) };
    end.is_some_and(|end| space(json, end) == json.len())
}

// Each of these is given where something starts, and returns where it ends.

#[inline(always)]
fn space(json: &[u8], mut at: usize) -> usize {
    while matches!(json.get(at), Some(b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    at
}

#[inline(always)]
fn value(json: &[u8], at: usize, depth: u32) -> Option<usize> {
    let word = |word: &[u8]| json[at..].starts_with(word).then(|| at + word.len());
    match json.get(at)? {
        b'"' => string(json, at).map(|(end, _)| end),
        b'{' | b'[' => container(json, at, depth + 1),
        b't' => word(b"true"),
        b'f' => word(b"false"),
        b'n' => word(b"null"),
        _ => number(json, at),
    }
}

fn container(json: &[u8], at: usize, depth: u32) -> Option<usize> {
    if depth > DEEPEST {
        let mut values = serde_json::Deserializer::from_slice(&json[at..]).into_iter::<IgnoredAny>();
        values.next()?.ok().map(|_| at + values.byte_offset())
    } else if json[at] == b'{' {
        object(json, at, depth, |_| {})
    } else {
        sequence(json, at, b']', |at| value(json, at, depth))
    }
}

#[inline(always)]
fn object(json: &[u8], at: usize, depth: u32, mut visit: impl FnMut(Member)) -> Option<usize> {
    sequence(json, at, b'}', |name| {
        let (name_end, is_name_escaped) = string(json, json.get(name).filter(|byte| **byte == b'"').and(Some(name))?)?;
        let colon = Some(space(json, name_end)).filter(|at| json.get(*at) == Some(&b':'))?;
        let start = space(json, colon + 1);
        let end = value(json, start, depth)?;
        visit(Member { name: name..name_end, is_name_escaped, value: start..end });
        Some(end)
    })
}

#[inline(always)]
fn sequence(json: &[u8], at: usize, close: u8, mut element: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
    let mut at = space(json, at + 1);
    if *json.get(at)? == close {
        return Some(at + 1);
    }
    loop {
        at = space(json, element(at)?);
        match *json.get(at)? {
            b',' => at = space(json, at + 1),
            byte => return (byte == close).then_some(at + 1),
        }
    }
}

/// Also says whether the string has escapes.
#[inline(always)]
fn string(json: &[u8], mut at: usize) -> Option<(usize, bool)> {
    let mut is_escaped = false;
    loop {
        at = plain(json, at + 1);
        match (*json.get(at)?, json.get(at + 1)) {
            (b'"', _) => return Some((at + 1, is_escaped)),
            (b'\\', Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't')) => at += 1,
            (b'\\', Some(b'u')) if json.get(at + 2..at + 6)?.iter().all(u8::is_ascii_hexdigit) => at += 5,
            _ => return None,
        }
        is_escaped = true;
    }
}

/// Up to a quote, a backslash or a control character, eight bytes at a time.
#[inline(always)]
fn plain(json: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    while let Some(word) = json[at..].first_chunk().copied().map(u64::from_le_bytes) {
        // A byte that is below `limit` borrows, and so sets its high bit. Only later bytes can be set in error.
        let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
        let [quotes, backslashes] = [b'"', b'\\'].map(|byte| below(word ^ (ONES * u64::from(byte)), 1));
        let stops = below(word, 0x20) | quotes | backslashes;
        if stops != 0 {
            return at + stops.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + json[at..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)).count()
}

fn number(json: &[u8], mut at: usize) -> Option<usize> {
    let digits = |from: usize| {
        Some(from + json.get(from..)?.iter().take_while(|byte| byte.is_ascii_digit()).count()).filter(|end| *end > from)
    };
    at += usize::from(json[at] == b'-');
    at = if json.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
    if json.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if matches!(json.get(at), Some(b'e' | b'E')) {
        at = digits(at + 1 + usize::from(matches!(json.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_accepts_just_what_serde_json_does() {
        let sound =
            r#" {"a" : [1, -0.5e+10, 0, true, false, null, {}, [ ]], "é\n\u00e9": {"b": "a long 語 string\\"}} "#;
        let pieces = [
            "\"", "\\", "\\u", "\\ud800", "0", "1", "-", "+", ".", "E", ",", ":", "{", "}", "[", "]", " ", "\n",
            "\u{c}", "\u{1f}", "\u{7f}", "é", "null",
        ];
        let mut accepted = 0;
        for seed in 0..30_000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let depth = if seed % 8 == 0 { random.usize(40..56) } else { 0 };
            let mut text = "[".repeat(depth) + sound + &"]".repeat(depth);
            for _ in 0..random.usize(1..3) {
                let at = random.usize(..=text.len());
                let range = text.floor_char_boundary(at)..text.floor_char_boundary(at + random.usize(..3));
                text.replace_range(range, if random.bool() { pieces[random.usize(..pieces.len())] } else { "" });
            }
            let is_json = serde_json::from_str::<IgnoredAny>(&text).is_ok();
            assert_eq!(scan(&text, |_| {}), is_json, "seed {seed}: {text}");
            accepted += usize::from(is_json);
        }
        assert!((3_000..27_000).contains(&accepted), "{accepted}");
    }
}
