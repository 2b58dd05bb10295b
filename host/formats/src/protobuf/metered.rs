//! A limit on the memory that decoding takes. The library has none, and spends about a kilobyte on each message, which
//! can be two bytes on the wire.

use bytes::{Buf, Bytes};
use prost_reflect::{DynamicMessage, MessageDescriptor};

use crate::output::Result;

/// How many more tags, lengths and values may be read of one body.
pub struct Meter(usize);

impl Meter {
    /// For a body whose JSON may have this many bytes.
    pub fn new(limit: usize) -> Self {
        Self(limit / 8)
    }

    pub fn decode(&mut self, kind: &MessageDescriptor, bytes: Bytes) -> Result<DynamicMessage> {
        let message = DynamicMessage::decode(kind.clone(), Metered { bytes, left: &mut self.0 });
        if self.0 == 0 {
            return Err("it has more fields than limits.event allows".into());
        }
        message.map_err(|error| error.to_string())
    }
}

/// A buffer cannot fail. So once its reads are spent, the rest of it is bytes that no tag can be, and the decoder stops.
struct Metered<'a> {
    bytes: Bytes,
    left: &'a mut usize,
}

impl Buf for Metered<'_> {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        if *self.left > 0 { &self.bytes } else { &[0xff; 16][..self.bytes.len().min(16)] }
    }

    fn advance(&mut self, count: usize) {
        *self.left = self.left.saturating_sub(1);
        self.bytes.advance(count);
    }

    /// With no copy, or each `Any` within an `Any` would hold the body once more.
    fn copy_to_bytes(&mut self, count: usize) -> Bytes {
        self.bytes.split_to(count)
    }
}
