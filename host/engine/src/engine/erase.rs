//! Erases keys. An erasure counts as the last thing in its batch, so it takes with it all that the batch did to the key.

use super::Engine;
use crate::{Batch, Erasure, Key, Outcome, inbox::Inbox};

/// The store searches its hints and its outbox for each.
const MOST_IN_A_BATCH: usize = 16;

impl Engine {
    /// For a key that the open batch has touched.
    pub(super) fn erase(&mut self, erasure: Erasure) -> Outcome {
        self.scope.keys.entry(&erasure.key).changed = true;
        self.open.bytes += Self::MOST_BYTES / MOST_IN_A_BATCH;
        self.open.batch.erasures.push(erasure);
        Outcome::Erased
    }

    /// Leaves the next batch to find these keys absent, as they will be by the time that it commits.
    pub(super) fn seal_erasures(&mut self, Batch { erasures, calls, .. }: &mut Batch) {
        for Erasure { key, .. } in erasures {
            calls.retain(|call| call.item.0 != *key);
            let slot = self.scope.keys.find(key);
            self.scope.keys.update(slot, |_, entry| (entry.key, entry.inbox) = (Key::default(), Inbox::stored(0..0)));
        }
    }

    /// Drops every key that is in memory only to save a read, for when another lane has erased one.
    pub fn drop_cached(&mut self) {
        let committed = self.number - 1 - u64::from(self.sealed.is_some());
        self.scope.keys.drop_until(committed);
    }
}
