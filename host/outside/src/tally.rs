//! Counts for metrics.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use strum::IntoEnumIterator;

/// A count for each variant of an enum.
pub(crate) struct Tally<K>(Vec<(K, AtomicU64)>);

impl<K: IntoEnumIterator> Default for Tally<K> {
    fn default() -> Self {
        Self(K::iter().map(|kind| (kind, AtomicU64::new(0))).collect())
    }
}

impl<K: Copy + PartialEq> Tally<K> {
    pub fn add(&self, kind: K) {
        if let Some((_, count)) = self.0.iter().find(|(counted, _)| *counted == kind) {
            count.fetch_add(1, Relaxed);
        }
    }

    pub fn read(&self) -> Vec<(K, u64)> {
        self.0.iter().map(|(kind, count)| (*kind, count.load(Relaxed))).collect()
    }
}
