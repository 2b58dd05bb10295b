//! The counts behind the metrics. They are plain numbers, so that whoever keeps them locks once for a whole batch.

use onceward_engine::{Attempt, Batch, Outcome, Time};
use strum::{EnumCount, IntoEnumIterator};

/// Counts whole numbers by the least power of two that is not below them.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// The last one takes all that is too large for the others.
    buckets: [u64; 32],
    pub sum: u64,
}

impl Histogram {
    #[inline]
    pub fn observe(&mut self, value: u64) {
        let power = u64::BITS - value.saturating_sub(1).leading_zeros();
        self.buckets[(power as usize).min(self.buckets.len() - 1)] += 1;
        self.sum = self.sum.wrapping_add(value);
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    /// How many were at most 2 to this power, which is at most 30.
    pub fn count_within(&self, power: usize) -> u64 {
        self.buckets[..=power].iter().sum()
    }
}

/// What committed batches have done.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    outcomes: [u64; Outcome::COUNT],
    pub future_dated: u64,
    /// Emits, and copies of dead letters.
    pub messages: u64,
    /// For each run of the handler.
    pub processing_micros: Histogram,
    /// From the Kafka timestamp to the commit, for applied events.
    pub end_to_end_millis: Histogram,
    pub commit_millis: Histogram,
    pub batch_events: Histogram,
}

impl Tally {
    /// Counts a batch that was committed at `now`, in `took` milliseconds.
    pub fn add(&mut self, batch: &Batch, took: Time, now: Time) {
        for record in &batch.records {
            if !record.audited {
                self.attempted(&record.last);
            }
            // A message may have no timestamp.
            if record.last.outcome == Outcome::Applied && record.sent_at > 0 {
                self.end_to_end_millis.observe((now - record.sent_at).max(0).unsigned_abs());
            }
        }
        batch.attempts.iter().for_each(|attempt| self.attempted(attempt));
        self.future_dated += batch.future_dated;
        self.messages += batch.outbox.len() as u64;
        self.commit_millis.observe(took.max(0).unsigned_abs());
        self.batch_events.observe(batch.records.len() as u64);
    }

    /// Deliveries and attempts.
    pub fn outcomes(&self) -> impl Iterator<Item = (Outcome, u64)> {
        Outcome::iter().zip(self.outcomes)
    }

    fn attempted(&mut self, attempt: &Attempt) {
        self.outcomes[attempt.outcome as usize] += 1;
        if attempt.micros > 0 {
            self.processing_micros.observe(attempt.micros.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_includes_its_bound() {
        let mut histogram = Histogram::default();
        [0, 1, 2, 3, 4, 5, 1 << 30, (1 << 30) + 1, u64::MAX].into_iter().for_each(|value| histogram.observe(value));
        assert_eq!([0, 1, 2, 3, 29, 30].map(|power| histogram.count_within(power)), [2, 3, 5, 6, 6, 7]);
        assert_eq!(histogram.count(), 9);
    }
}
