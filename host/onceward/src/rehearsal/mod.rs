//! Plays a file of events, fixtures and expectations through the real engine and the real sandbox, with memory for a
//! store and a clock of its own. Each event is committed by itself, and all that it sets off runs before the next.

mod expect;
mod fixtures;
mod logs;
mod memory;
mod report;
pub mod script;

use std::{collections::VecDeque, mem, path::Path, sync::Arc};

pub use expect::{Mismatch, Pattern};
use fixtures::Fixtures;
use logs::Logs;
use memory::Memory;
use onceward_engine::{
    Clocks, Content, Decoder, Engine, Failure, Handler, Input, Message, Policy, Span, Time, rfc3339,
};
use onceward_sandbox::{Compiled, Guest};
pub use report::{Happened, Report};
use script::{Keys, Sent, Step};

use crate::problem::{Problem, Result};

/// The first day of 2000. The clock stands there until an event or a step moves it.
const DAWN: Time = 946_684_800_000;
/// How often keys may be woken in one move of the clock.
const MOST_WAKES: usize = 1_000_000;

/// The pipeline that a file is played in.
pub struct Stage {
    pub policy: Policy,
    pub settings: String,
    pub topic: String,
    pub keys: Keys,
}

struct Rehearsal {
    engine: Engine,
    decoder: Decoder,
    guest: Guest,
    memory: Memory,
    fixtures: Arc<Fixtures>,
    logs: Logs,
    now: Time,
    /// Until a step sets the clock, it follows the events' times.
    is_clock_set: bool,
    /// What came before the last expectation, and what has come since.
    earlier: Happened,
    lately: Happened,
}

/// Returns the report, which has what the file expected in vain.
pub fn play(compiled: &Compiled, stage: Stage, file: &Path) -> Result<Report> {
    let Stage { mut policy, settings, topic, mut keys } = stage;
    // A test of failures is no outage, and its times are the same on each run.
    (policy.breaker.percent, policy.retry.jitter) = (101, Span(0));
    let (policy, fixtures, logs) = (Arc::new(policy), Arc::<Fixtures>::default(), Logs::default());
    let _capturing = logs.capture();
    let decoder = Decoder(policy.clone());
    let mut rehearsal = Rehearsal {
        engine: Engine::new(policy.clone(), Some(fixtures.clone()), 0),
        guest: compiled.start(policy, &settings)?,
        memory: Memory::new(decoder.clone()),
        decoder,
        fixtures,
        now: DAWN,
        is_clock_set: false,
        earlier: Happened { logs: logs.take(), ..Happened::default() },
        lately: Happened::default(),
        logs,
    };

    let (mut expectations, mut mismatches, mut has_input) = (0, Vec::new(), false);
    for line in script::read(file)? {
        let (at, step) = line?;
        // A state may have timers, which need no event.
        has_input |= matches!(step, Step::Message(_) | Step::State(_));
        let played = match step {
            Step::Message(sent) => rehearsal.send(keys.give(sent), &topic),
            Step::State(seed) => rehearsal.seed(seed, &topic),
            Step::Service(reply) => rehearsal.fixtures.add_reply(reply),
            Step::List(list) => {
                rehearsal.fixtures.set_list(list);
                continue;
            }
            Step::Lookup(rows) => {
                rehearsal.fixtures.add_rows(rows);
                continue;
            }
            Step::Clock(time) => rehearsal.set_clock(time.0),
            Step::Advance(span) => rehearsal.advance(rehearsal.now + span.0),
            Step::Note(_) => continue,
            Step::Expect(pattern) => {
                let report = rehearsal.memory.report(mem::take(&mut rehearsal.lately), Some(&pattern));
                let found = pattern.within(&report, &at);
                rehearsal.earlier.append(report.happened);
                expectations += 1;
                found.map(|found| mismatches.extend(found))
            }
        };
        played.map_err(|problem| problem.at(at))?;
    }
    if !has_input {
        let problem = script::bad("it has no events, so nothing was tested").fix("put an event on each line");
        return Err(problem.at(file.display()));
    }
    rehearsal.earlier.append(rehearsal.lately);
    Ok(Report { expectations, mismatches, ..rehearsal.memory.report(rehearsal.earlier, None) })
}

impl Rehearsal {
    fn send(&mut self, sent: Sent, topic: &str) -> Result<()> {
        let position = self.memory.position(sent.topic.as_deref().unwrap_or(topic), sent.partition);
        let offset = sent.offset.unwrap_or(position.next_offset);
        if !(position.next_offset..i64::MAX).contains(&offset) {
            return Err(script::bad(format!("the offset must be {} or more", position.next_offset)));
        }
        let (sent_at, key, headers) = (sent.sent_at.map(|at| at.0), sent.key(), sent.headers());
        let (source, timestamp) = (position.source, sent_at.unwrap_or(self.now));
        let body = sent.body()?.map(Into::into);
        let key = key.map(Into::into);
        let mut event =
            self.decoder.decode(Message { source, offset, timestamp, key, headers, body }).map_err(stopped)?;
        if let (Content::Envelope(envelope), false) = (&event.content, self.is_clock_set) {
            self.advance(envelope.occurred_at)?;
        }
        event.message.timestamp = sent_at.unwrap_or(self.now);
        self.settle([Input::Event(event.into())].into())?;
        self.advance(self.now)
    }

    fn seed(&mut self, seed: script::Seed, topic: &str) -> Result<()> {
        let home = self.memory.position(topic, 0).source.id;
        self.memory.seed(seed, self.guest.plugin().state_version, home, self.now);
        self.engine.forget();
        self.advance(self.now)
    }

    fn set_clock(&mut self, time: Time) -> Result<()> {
        if time < self.now {
            return Err(script::bad(format!("the clock is at {} already, and cannot go back", rfc3339(self.now)))
                .fix("put the first $clock above the first event"));
        }
        self.is_clock_set = true;
        self.advance(time)
    }

    /// Stops on the way at each time when something falls due.
    fn advance(&mut self, to: Time) -> Result<()> {
        for _ in 0..MOST_WAKES {
            let Some((id, hint)) = self.memory.take_due(to.max(self.now)) else {
                self.now = self.now.max(to);
                return Ok(());
            };
            self.now = self.now.max(hint.due);
            self.settle([Input::Wake(id, hint.into())].into())?;
        }
        Err(script::bad(format!("keys were woken {MOST_WAKES} times on the way to {}", rfc3339(to)))
            .fix("move the clock less far, or hold it with $clock"))
    }

    /// Runs the inputs, and all that they set off at the present time.
    fn settle(&mut self, mut inputs: VecDeque<Input>) -> Result<()> {
        let clocks = Clocks { wall: self.now, caught_up: self.now };
        self.engine.claim(self.memory.positions());
        while !inputs.is_empty() || self.engine.has_work(self.now) {
            let offered = inputs.clone();
            let stepped = self.engine.step(clocks, &mut inputs, &mut self.memory, &mut self.guest);
            let batch = stepped.and_then(|()| self.engine.seal().map(|it| self.memory.commit(it)).transpose());
            let logs = self.logs.take();
            match batch {
                Ok(None) => self.lately.logs.extend(logs),
                Ok(Some(batch)) => {
                    self.engine.committed(&batch);
                    self.lately.append(Happened { logs, ..Happened::of(&batch) });
                    let replies = batch.calls.iter().map(|call| (call.clone(), self.fixtures.reply(&call.request)));
                    inputs.extend(replies.map(|reply| Input::Reply(reply.into())));
                }
                // The engine took a seeded key to be new. It asks the next time, as on a host.
                Err(Failure::Conflict) => {
                    self.engine.reset(&Failure::Conflict);
                    inputs = offered;
                }
                Err(failure) => return Err(stopped(failure)),
            }
        }
        Ok(())
    }
}

/// A schema registry is the one server that a test may need.
fn stopped(failure: Failure) -> Problem {
    Problem::unavailable("test-stopped", failure)
}
