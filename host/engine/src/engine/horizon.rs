//! The horizon of retention. Records of events that occurred before it may be gone, so the store cannot say whether
//! such an event is a duplicate, and it is not handled unless an operator says so.

use super::Engine;
use crate::{Fault, Item, Time, rfc3339};

impl Engine {
    /// It may lag behind the store's: a commit is fenced if that would have changed a verdict.
    pub fn set_horizon(&mut self, horizon: Time) {
        self.horizon = horizon;
    }

    /// For an item whose id was just found to be new. From here on its own record stands guard, so the horizon that
    /// counts for it is this one, however long it waits.
    pub(super) fn date(&mut self, item: &mut Item) {
        item.life.horizon = self.horizon;
        // What cannot be read now may be replayed later, and turn out to be of any time.
        let time = item.event.envelope().map_or(self.horizon, |envelope| envelope.occurred_at);
        if time >= self.horizon {
            let oldest = &mut self.open.batch.oldest;
            *oldest = Some(oldest.map_or(time, |oldest| oldest.min(time)));
        }
    }
}

impl Item {
    pub(crate) fn too_old(&self) -> Option<Fault> {
        let occurred_at = Some(self.event.envelope()?.occurred_at).filter(|time| *time < self.life.horizon)?;
        let reason = format!(
            "it occurred at {}, and records from before {} are pruned, so it may have been applied already",
            rfc3339(occurred_at),
            rfc3339(self.life.horizon)
        );
        Some(Fault::new(Fault::TOO_OLD, reason))
    }
}
