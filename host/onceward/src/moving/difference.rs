//! Where two states differ. Spacing and the order of an object's members do not count, and no number is rounded.

use std::collections::{BTreeMap, BTreeSet};

use onceward_engine::Pointer;
use serde_json::{from_str, value::RawValue};

/// Below this, values are compared as text.
const DEEPEST: usize = 32;

/// The JSON pointers of the values that differ, but for those at or below one of `ignored`.
pub fn fields(ours: Option<&str>, theirs: Option<&str>, ignored: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    compare(String::new(), ours.map(str::trim), theirs.map(str::trim), ignored, &mut found);
    found
}

fn compare(at: String, ours: Option<&str>, theirs: Option<&str>, ignored: &[&str], found: &mut Vec<String>) {
    if ours == theirs || ignored.contains(&&*at) {
        return;
    }
    let both = ours.zip(theirs).filter(|(ours, theirs)| ours.bytes().next() == theirs.bytes().next());
    let both = both.filter(|_| at.matches('/').count() < DEEPEST);
    if let Some((ours, theirs)) = both.and_then(|(ours, theirs)| members(ours).zip(members(theirs))) {
        for name in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
            let below = Pointer::below(&at, name);
            let [ours, theirs] = [&ours, &theirs].map(|members| members.get(name).map(|value| value.get()));
            compare(below, ours, theirs, ignored, found);
        }
    } else if !both.is_some_and(|(ours, theirs)| is_same_string(ours, theirs)) {
        found.push(at);
    }
}

/// Of an object, or of an array by their indexes.
fn members(json: &str) -> Option<BTreeMap<String, &RawValue>> {
    match json.bytes().next()? {
        b'{' => from_str(json).ok(),
        b'[' => Some((0_usize..).map(|index| index.to_string()).zip(from_str::<Vec<_>>(json).ok()?).collect()),
        _ => None,
    }
}

fn is_same_string(ours: &str, theirs: &str) -> bool {
    matches!((from_str::<String>(ours), from_str::<String>(theirs)), (Ok(ours), Ok(theirs)) if ours == theirs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_values_count() {
        let fields = |ours, theirs| fields(Some(ours), Some(theirs), &["/at"]);
        assert!(fields(r#"{"a":[1,"é"],"b":{},"at":1}"#, r#" { "b": { }, "a": [1, "\u00e9"] }"#).is_empty());
        assert_eq!(fields(r#"{"a/b":[1,2],"c":null,"d":[]}"#, r#"{"a/b":[1],"d":{}}"#), ["/a~1b/1", "/c", "/d"]);
        assert_eq!(fields("[100000000000000000000001]", "[100000000000000000000002]"), ["/0"]);
        assert_eq!(super::fields(None, Some("null"), &[]), [""]);
    }
}
