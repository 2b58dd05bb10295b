//! The table of workloads, with the target of each.

use crate::contender::Contender::{self, Batch500, Batch20000, Onceward, OncewardSqlite, PerEvent};

pub struct Workload {
    /// For `--workload`.
    pub name: &'static str,
    pub title: &'static str,
    pub kind: Kind,
    /// Events that each contender has consumed, and then been killed, before its rounds begin.
    pub history: usize,
    pub partitions: i32,
    pub entries: &'static [Entry],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Orders of about three events, 5,000 of them open at once, with 1% recent duplicates.
    Orders,
    Uuids,
    /// The history creates orders, and each later event is for another of them.
    ColdKeys,
    /// This share of what follows the history repeats it.
    OldDuplicates(f64),
    Emits,
    /// This many milliseconds are added to each round trip to the database.
    Delay(u64),
    /// The events come at this many a second, and what counts is how long each takes.
    Steady(u32),
    /// What counts is the history itself, and how soon a host starts on top of it.
    Long,
    /// No events at all.
    Idle,
}

/// A contender in a workload.
#[derive(Clone, Copy)]
pub struct Entry {
    pub contender: Contender,
    /// Distinct events in each round. A slow contender gets fewer, which only keeps its tables smaller.
    pub events: usize,
    /// The bound on Onceward's figure over this one's: the least for a pace, and the most for a latency.
    pub target: Option<f64>,
}

const fn ours(events: usize) -> Entry {
    Entry { contender: Onceward, events, target: None }
}

const fn against(contender: Contender, events: usize, target: f64) -> Entry {
    Entry { contender, events, target: Some(target) }
}

#[rustfmt::skip]
pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "orders", title: "Order backlog", kind: Kind::Orders, history: 0, partitions: 24,
        entries: &[
            ours(900_000), against(Batch500, 900_000, 2.0), against(Batch20000, 900_000, 1.2),
            against(PerEvent, 30_000, 60.0), against(OncewardSqlite, 900_000, 1.0),
        ],
    },
    Workload {
        name: "uuids", title: "Random UUIDs", kind: Kind::Uuids, history: 0, partitions: 24,
        entries: &[ours(600_000), against(Batch500, 600_000, 1.5)],
    },
    Workload {
        name: "cold", title: "A million cold keys", kind: Kind::ColdKeys, history: 1_000_000, partitions: 48,
        entries: &[ours(400_000), against(Batch500, 400_000, 1.5)],
    },
    Workload {
        name: "duplicates", title: "30% old duplicates", kind: Kind::OldDuplicates(0.3), history: 300_000, partitions: 24,
        entries: &[ours(400_000), against(Batch500, 400_000, 1.5)],
    },
    Workload {
        name: "emits", title: "An emit per event", kind: Kind::Emits, history: 0, partitions: 24,
        entries: &[ours(300_000), against(Batch500, 300_000, 1.5)],
    },
    Workload {
        name: "delay", title: "10 ms to the database", kind: Kind::Delay(10), history: 0, partitions: 24,
        entries: &[ours(600_000), against(Batch500, 30_000, 5.0)],
    },
    Workload {
        name: "steady-1000", title: "1,000 events a second", kind: Kind::Steady(1000), history: 0, partitions: 4,
        entries: &[ours(3000), against(Batch500, 3000, 1.5)],
    },
    Workload {
        name: "steady-20000", title: "20,000 events a second", kind: Kind::Steady(20_000), history: 0, partitions: 4,
        entries: &[ours(60_000), against(Batch500, 60_000, 1.5)],
    },
    Workload {
        name: "long", title: "10 million events", kind: Kind::Long, history: 10_000_000, partitions: 200,
        entries: &[ours(20_000)],
    },
    Workload { name: "idle", title: "Idle", kind: Kind::Idle, history: 0, partitions: 4, entries: &[] },
];

impl Kind {
    pub fn steady_rate(self) -> Option<u32> {
        if let Self::Steady(rate) = self { Some(rate) } else { None }
    }
}
