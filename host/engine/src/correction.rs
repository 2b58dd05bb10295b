//! An operator's correction of a dead letter. It is read in place of the body, and the store keeps both.

use crate::{Decoder, Event, Message};

impl Decoder {
    /// Under its old id the event keeps its old digest, so a redelivery of the original is still a duplicate.
    pub fn decode_corrected(&self, message: Message, correction: Option<&str>) -> Event {
        let original = self.decode(message);
        let Some(correction) = correction else { return original };
        let corrected = self.decode(Message { body: Some(correction.to_owned().into()), ..original.message });
        if corrected.id == original.id { Event { digest: original.digest, ..corrected } } else { corrected }
    }
}
