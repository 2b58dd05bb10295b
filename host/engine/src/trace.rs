//! W3C Trace Context: which attempts belong to a trace that is being recorded.

use std::sync::Arc;

use crate::{Attempt, Source};

/// An attempt at an event whose `traceparent` is sampled.
#[derive(Clone, Debug)]
pub struct Traced {
    pub parent: TraceParent,
    pub source: Arc<Source>,
    pub attempt: Attempt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceParent {
    pub trace: [u8; 16],
    pub span: [u8; 8],
}

impl TraceParent {
    /// None unless the header is valid, and its sender is recording.
    pub(crate) fn sampled(header: &[u8]) -> Option<Self> {
        fn field<const N: usize>(header: &[u8], at: usize) -> Option<[u8; N]> {
            let (digits, mut bytes) = (header.get(at..at + 2 * N)?, [0; N]);
            let is_apart = header.get(at + 2 * N).is_none_or(|next| *next == b'-');
            hex::decode_to_slice(digits, &mut bytes).ok().filter(|()| is_apart).map(|()| bytes)
        }
        field(header, 53).filter(|[flags]| flags & 1 == 1)?;
        // Versions after the first may have more fields.
        field(header, 0).filter(|[version]| *version != 0xff && (*version != 0 || header.len() == 55))?;
        let trace = field(header, 3).filter(|id| *id != [0; 16])?;
        Some(Self { trace, span: field(header, 36).filter(|id| *id != [0; 8])? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_and_sampled_parent_counts() {
        let (trace, span) = ("ab".repeat(16), "cd".repeat(8));
        for header in [format!("00-{trace}-{span}-01"), format!("01-{trace}-{span}-03-more")] {
            let expected = TraceParent { trace: [0xab; 16], span: [0xcd; 8] };
            assert_eq!(TraceParent::sampled(header.as_bytes()), Some(expected), "{header}");
        }
        for header in [
            String::new(),
            format!("00-{trace}-{span}-00"),
            format!("00-{trace}-{span}-01-more"),
            format!("ff-{trace}-{span}-01"),
            format!("00-{trace}_{span}-01"),
            format!("00-{}-{span}-01", "0".repeat(32)),
            format!("00-{trace}-{}-01", "0".repeat(16)),
            format!("00-{}-{span}-01", "é".repeat(16)),
        ] {
            assert_eq!(TraceParent::sampled(header.as_bytes()), None, "{header}");
        }
    }
}
