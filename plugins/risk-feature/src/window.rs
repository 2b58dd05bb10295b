//! A user's recent events, and exact features over them.
//!
//! The window notes the latest time among the events that it has forgotten. So, whatever it chooses to forget, it
//! can tell whether an answer is exact.

use onceward_sdk::prelude::*;

/// Bounds the state's size, and the time to parse it.
pub const MAX_EVENTS: usize = 4096;
/// A user's clock has reached a time only once this many events in a row are at or past it. Otherwise one event
/// with a wrong date would make the window forget all that it holds.
pub const WITNESSES: usize = 16;

#[derive(Data, Clone, Copy)]
pub enum Kind {
    Viewed,
    Clicked,
    AddedToCart,
    Paid,
    OrderPlaced,
}

#[derive(State, Default)]
#[serde(default)]
pub struct Window {
    /// Time, type and amount, in the order of their arrival.
    pub events: Vec<(Timestamp, Kind, i64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    forgotten_through: Option<Timestamp>,
}

#[derive(Data, Default)]
pub struct Features {
    views: u32,
    clicks: u32,
    cart_adds: u32,
    payments: u32,
    pub orders: u32,
    amount_ordered: i128,
    /// If not, the counts may be too low.
    pub complete: bool,
}

impl Window {
    pub fn add(&mut self, at: Timestamp, kind: Kind, amount: i64) {
        self.events.push((at, kind, amount));
    }

    /// Over `(end − length, end]`.
    pub fn features(&self, end: Timestamp, length: Duration) -> Features {
        let start = end - length;
        let mut features = Features { complete: self.forgotten_through <= Some(start), ..Features::default() };
        for &(_, kind, amount) in self.events.iter().filter(|&&(at, ..)| start < at && at <= end) {
            features.amount_ordered += i128::from(amount);
            *match kind {
                Kind::Viewed => &mut features.views,
                Kind::Clicked => &mut features.clicks,
                Kind::AddedToCart => &mut features.cart_adds,
                Kind::Paid => &mut features.payments,
                Kind::OrderPlaced => &mut features.orders,
            } += 1;
        }
        features
    }

    /// Drops the events that only an order later than `allow_late` could need, and the oldest beyond the cap.
    pub fn forget(&mut self, now: Timestamp, length: Duration, allow_late: Duration) {
        let times = || self.events.iter().map(|&(at, ..)| at);
        let clock = times().rev().take(WITNESSES).fold(now, Timestamp::min);
        let mut cut = clock - allow_late - length;
        if self.events.len() > MAX_EVENTS {
            cut = cut.max(times().min().unwrap_or(cut));
        }
        self.forgotten_through = self.forgotten_through.max(times().filter(|&at| at <= cut).max());
        self.events.retain(|&(at, ..)| at > cut);
    }
}
