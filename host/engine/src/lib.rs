//! The model, and every decision in it. There is no I/O here, and time is passed in.
//!
//! A [`Key`] is a state and an inbox. Everything unfinished is an [`Item`] in an inbox, with a [`Wait`]. The
//! [`Engine`] turns [`Input`]s into a [`Batch`], which the store commits whole or not at all.

mod batch;
mod breaker;
mod cache;
mod cloudevents;
mod decide;
mod decode;
mod engine;
mod format;
mod grants;
mod guess;
mod handler;
mod inbox;
mod item;
mod json;
mod key;
mod message;
mod name;
mod outgoing;
mod policy;
mod prefetch;
mod printable;
mod rate;
mod request;
mod scope;
mod seen;
mod trace;
mod trial;
mod units;

pub use batch::{Advance, Attempt, Batch, Erasure, Hint, ItemWrite, KeyWrite, Outcome, Record, RowWrites, Wakes};
pub use breaker::BreakerState;
pub use decode::{Decoder, time};
pub use engine::{Action, Command, Engine, Failure, Input, KeyChange, KeyCommand, Position, Reader, Task};
pub use format::{EmitForm, Epoch, Format, Layout, Place, Schemas, Unpacked, Zone};
pub use grants::{Capability, Grants};
pub use handler::{Handler, Plugin, Ran, Returned, StateChange, Trigger};
pub use item::{Fault, Item, Letter, Life, Standing, Wait, Why};
pub use json::{Pointer, scalar};
pub use key::{Key, State, Timer};
pub use message::{Content, Envelope, Event, Header, Message, Partition, Source, SourceId};
pub use name::Name;
pub use outgoing::{DLQ_SUFFIX, Outgoing, Stream, dlq_of};
pub use policy::{BreakerPolicy, Delay, DlqForm, Filter, Limits, OnExhausted, OnOpen, Policy, RetryPolicy};
pub use prefetch::{prefetch, prefetching};
pub use printable::{is_unprintable, printable};
pub use rate::{Load, RatePolicy, Throttle};
pub use request::{Answer, Call, Cell, Comparison, Condition, Question, Reply, Request, RowWrite, Shelf, Value};
pub use scope::{Halt, Scope};
pub use seen::{Digest, Index, NO_DIGEST};
pub use trace::{TraceParent, Traced};
pub use trial::{Aspect, Blame, Case, Differences, DryRun, Example, Guarded, Report, Shadowed};
pub use units::{Clock, Clocks, LAST_TIME, Size, Span, Time, rfc3339};
