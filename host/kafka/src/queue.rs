//! Where the fetcher and the lane meet: decoded events go one way, and orders the other.

use std::{collections::VecDeque, mem, sync::Arc, time::Duration};

use onceward_engine::{Input, Source};
use onceward_runtime::{Histogram, Mailbox, Note};
use parking_lot::{Condvar, Mutex};

/// In bytes, by [`Message::weight`](onceward_engine::Message::weight). One more chunk may land on top.
const CAPACITY: usize = 6 << 20;

const STILL: Duration = Duration::from_secs(3);

pub enum Order {
    Read(Vec<(Arc<Source>, i64)>),
    Stop,
}

/// Inputs that are handed over under one lock, each with its weight.
#[derive(Default)]
pub struct Chunk {
    inputs: VecDeque<(Input, usize)>,
    weight: usize,
}

impl Chunk {
    pub fn push(&mut self, input: Input, weight: usize) {
        self.inputs.push_back((input, weight));
        self.weight += weight;
    }

    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty()
    }

    /// A few hundred ordinary events: a fraction of a millisecond's work.
    pub fn is_full(&self) -> bool {
        self.weight >= 256 << 10
    }
}

pub struct Queue {
    state: Mutex<State>,
    has_room: Condvar,
    mailbox: Mailbox,
    pub poll_micros: Arc<Mutex<Histogram>>,
}

#[derive(Default)]
struct State {
    ready: Chunk,
    /// While there is one, whatever the fetcher brings is from the read before it.
    order: Option<Order>,
}

impl State {
    fn is_full(&mut self) -> bool {
        self.ready.weight >= CAPACITY
    }
}

impl Queue {
    pub fn new(mailbox: Mailbox) -> Self {
        Self { state: Mutex::default(), has_room: Condvar::new(), mailbox, poll_micros: Arc::default() }
    }

    pub fn take(&self, most: usize, inputs: &mut VecDeque<Input>) {
        let ready = &mut self.state.lock().ready;
        let count = most.min(ready.inputs.len());
        inputs.extend(ready.inputs.drain(..count).map(|(input, weight)| {
            ready.weight -= weight;
            input
        }));
        if ready.weight < CAPACITY {
            self.has_room.notify_one();
        }
    }

    /// Drops all that is queued, and replaces any order that the fetcher has not yet seen.
    pub fn order(&self, order: Order) {
        let outdated = mem::replace(&mut *self.state.lock(), State { ready: Chunk::default(), order: Some(order) });
        self.has_room.notify_one();
        drop(outdated);
    }

    /// Waits for room, and returns false if the lane has stopped taking anything.
    pub fn is_moving(&self) -> bool {
        let mut state = self.state.lock();
        loop {
            let before = state.ready.weight;
            if !self.has_room.wait_while_for(&mut state, State::is_full, STILL).timed_out() {
                return true;
            } else if state.ready.weight == before {
                return false;
            }
        }
    }

    /// Empties the chunk into the queue once there is room, and then sends the note. If there is an order, it drops
    /// them both and returns that.
    pub fn hand_over(&self, chunk: &mut Chunk, note: Option<Note>) -> Option<Order> {
        let mut state = self.state.lock();
        self.has_room.wait_while(&mut state, State::is_full);
        if let Some(order) = state.order.take() {
            *chunk = Chunk::default();
            return Some(order);
        }
        let nudge = (state.ready.is_empty() && !chunk.is_empty()).then_some(Note::Nudge);
        state.ready.inputs.append(&mut chunk.inputs);
        state.ready.weight += mem::take(&mut chunk.weight);
        // Sent under the lock, so that no note of an earlier read is sent after a later one was ordered.
        nudge.into_iter().chain(note).for_each(|note| _ = self.mailbox.send(note));
        None
    }
}
