//! Each pipeline's advisory lock in PostgreSQL, which is held until its transaction ends.

use crate::PipelineStore;

/// The first half of every such lock's key. It spells "once".
const LOCKS: i32 = 0x6f6e_6365;

pub(crate) enum Lock {
    /// As every commit has it.
    Shared,
    Exclusive,
    /// Gives up after so many seconds, since commits queue behind one who waits.
    ExclusiveWithin(u32),
}

impl PipelineStore {
    /// The statements that take it.
    pub(crate) fn lock(&self, lock: Lock) -> String {
        let take = |kind| format!("SELECT pg_advisory_xact_lock{kind}({LOCKS}, {})", self.id);
        match lock {
            Lock::Shared => take("_shared"),
            Lock::Exclusive => take(""),
            Lock::ExclusiveWithin(seconds) => format!("SET LOCAL lock_timeout = '{seconds}s'; {}", take("")),
        }
    }
}
