//! Stops calling a service that keeps failing, and tries it again with one call at a time.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::config::ServiceBreaker;

pub(super) struct Breaker {
    settings: ServiceBreaker,
    state: State,
    /// Rises with each change of state, so that a call which began before one is no evidence after it.
    era: u64,
}

enum State {
    /// Whether each of the latest calls failed.
    Closed(VecDeque<bool>),
    Open(Instant),
    Probing,
}

/// Leave to send one call.
pub(super) struct Pass(u64);

impl Breaker {
    pub fn new(settings: ServiceBreaker) -> Self {
        Self { settings, state: State::Closed(VecDeque::new()), era: 0 }
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.state, State::Closed(_))
    }

    pub fn admit(&mut self) -> Option<Pass> {
        match self.state {
            State::Closed(_) => {}
            State::Open(since) if since.elapsed() >= Duration::from(self.settings.open_for) => {
                self.enter(State::Probing)
            }
            State::Open(_) | State::Probing => return None,
        }
        Some(Pass(self.era))
    }

    pub fn observe(&mut self, Pass(era): Pass, failed: bool) {
        let (window, percent) = (usize::from(self.settings.window.get()), usize::from(self.settings.percent));
        match &mut self.state {
            _ if era != self.era => {}
            State::Closed(latest) => {
                latest.truncate(window - 1);
                latest.push_front(failed);
                let failures = || latest.iter().filter(|failed| **failed).count();
                if failed && latest.len() >= window.div_ceil(5) && failures() * 100 >= latest.len() * percent {
                    self.enter(State::Open(Instant::now()));
                }
            }
            _ if failed => self.enter(State::Open(Instant::now())),
            _ => self.enter(State::Closed(VecDeque::new())),
        }
    }

    fn enter(&mut self, state: State) {
        self.state = state;
        self.era += 1;
    }
}
