//! Write an Onceward plugin in Rust, and test it natively.
//!
//! A handler is a function of an event and its key's state. What it does takes effect only if it returns `Ok`.
//!
//! ```
//! use onceward_sdk::prelude::*;
//!
//! #[derive(Event)]
//! enum Card { Issued { amount: u64 }, Spent { amount: u64 } }
//! #[derive(State)]
//! struct Balance { left: u64 }
//!
//! #[handler]
//! fn gift_card(cx: &mut Context, event: Card, state: &mut Option<Balance>) -> Result {
//!     let left = match (event, state.as_ref()) {
//!         (Card::Issued { amount }, None) => amount,
//!         (Card::Issued { .. }, Some(_)) => return reject("issued-twice"),
//!         (Card::Spent { .. }, None) => return not_yet("not issued"),
//!         (Card::Spent { amount }, Some(b)) if amount > b.left => return reject("overspent"),
//!         (Card::Spent { amount }, Some(b)) => b.left - amount,
//!     };
//!     *state = Some(Balance { left });
//!     cx.emit("balances", "BalanceChanged", state)?;
//!     Ok(())
//! }
//!
//! # fn main() {
//! let mut key = TestKey::new(gift_card);
//! assert!(key.send(Card::Spent { amount: 30 }).is_not_yet());
//! assert!(key.send(Card::Issued { amount: 100 }).is_applied()); // wakes the spend
//! assert!(key.send(Card::Spent { amount: 71 }).is_rejected("overspent"));
//! assert_eq!(key.state().unwrap().left, 70);
//! assert_eq!(key.emitted("balances").len(), 2);
//! # }
//! ```

mod context;
mod event;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod guest;
mod handler;
mod json;
mod service;
mod settings;
mod sql;
mod state;
mod stop;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod time;

pub use context::{Context, Level};
pub use event::{Event, RawEvent};
pub use handler::Handler;
pub use onceward_sdk_macros::{Data, Event, Settings, State, handler};
pub use serde;
pub use serde_json::{self, json};
pub use service::{Method, Reply, Request, Unavailable};
pub use settings::{Capability, Init, NoSettings, Settings};
pub use sql::{Is, Row, Rows, Value};
pub use state::State;
pub use stop::{Result, Stop, not_yet, reject, reject_because, retry, skip};
pub use time::{Duration, Timestamp};

// The two hosts have the same methods. Choosing here, and not through a trait object, keeps the imports that a
// plugin never calls out of its component.
#[cfg(target_arch = "wasm32")]
use guest::Host;
#[cfg(not(target_arch = "wasm32"))]
use testing::Host;

/// All that most plugins need.
pub mod prelude {
    #[cfg(not(target_arch = "wasm32"))]
    pub use crate::testing::{Outcome, TestKey};
    pub use crate::{
        Capability, Context, Data, Duration, Event, Init, Is, Level, RawEvent, Reply, Request, Result, Rows, Settings,
        State, Timestamp, json, not_yet, reject, reject_because, retry, row, skip,
    };
    pub use onceward_sdk_macros::handler;
}

/// For the macros alone.
#[doc(hidden)]
pub mod __private {
    #[cfg(target_arch = "wasm32")]
    pub use crate::guest;
    #[cfg(not(target_arch = "wasm32"))]
    pub use crate::json::encode;
    pub use crate::json::{parse, parse_object};
    pub use crate::state::migrate;

    pub const fn check<Signature>(_: &impl crate::Handler<Signature>) {}
}
