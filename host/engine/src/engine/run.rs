//! Runs what is ready, and applies what the handler did.

use std::mem;

use super::{Engine, Failure, Reader};
use crate::{
    BreakerState, Call, Fault, Handler, Item, Name, Outcome, Returned, RowWrites, StateChange, Timer, Trigger,
    decide::Verdict, inbox::Next, scope::Stop, seen::repeats,
};

/// How often one attempt may be suspended. Each time, the handler starts again from the top.
const MOST_RERUNS: u32 = 1000;
const MOST_CALLS: usize = 32;
/// How many of one key's items run before the next key in line has its turn.
const RUNS_PER_TURN: usize = 128;

impl Engine {
    pub(super) fn enqueue(&mut self, key: &Name) {
        if !mem::replace(&mut self.scope.keys.entry(key).queued, true) {
            self.ready.push_back(key.clone());
        }
    }

    /// Advances the keys that are in line, in rounds, with one bulk read before each.
    pub(super) fn drain(
        &mut self,
        most: usize,
        reader: &mut dyn Reader,
        handler: &mut dyn Handler,
    ) -> Result<(), Failure> {
        let until = self.open.work + most;
        let may_go_on = |engine: &Self| engine.room() > 0 && engine.open.work < until;
        self.resume(reader, handler)?;
        while !self.ready.is_empty() && may_go_on(self) {
            self.load_wants(reader)?;
            for _ in 0..self.ready.len() {
                let Some(key) = may_go_on(self).then(|| self.ready.pop_front()).flatten() else { break };
                self.scope.keys.entry(&key).queued = false;
                self.advance(&key, RUNS_PER_TURN, reader, handler)?;
            }
            self.resume(reader, handler)?;
        }
        Ok(())
    }

    /// Sees suspended runs through within their step, which is as long as the answers to them last.
    fn resume(&mut self, reader: &mut dyn Reader, handler: &mut dyn Handler) -> Result<(), Failure> {
        while !self.suspended.is_empty() {
            self.load_wants(reader)?;
            for key in mem::take(&mut self.suspended) {
                // The search for a refused row depends on this limit, so it alone is never passed.
                if self.open.batch.rows.len() >= self.most_rows {
                    self.ready.push_front(key);
                } else {
                    self.scope.keys.entry(&key).queued = false;
                    self.advance(&key, 0, reader, handler)?;
                }
            }
        }
        Ok(())
    }

    /// Runs up to `most` of the key's items, and its timers last. With none, it only finishes a suspended run. If more
    /// is to be done, the key ends up in line.
    pub(super) fn advance(
        &mut self,
        key: &Name,
        most: usize,
        reader: &mut dyn Reader,
        handler: &mut dyn Handler,
    ) -> Result<(), Failure> {
        for runs in 0.. {
            let may_run = runs < most && self.room() > 0;
            let entry = self.scope.keys.get(key).expect("the key was loaded");
            let Some(home) = entry.home.filter(|_| !entry.queued) else { break };
            let ripe = |timers: &[Timer]| {
                let ripe = timers.iter().enumerate().filter(|(_, timer)| timer.ripe_at() <= self.clocks.caught_up);
                ripe.min_by_key(|(_, timer)| timer.due).map(|(index, _)| index)
            };
            match entry.inbox.next(self.clocks, entry.key.changes) {
                Next::Held => break,
                Next::Read => {
                    self.wants.pages.push(key.clone());
                    self.enqueue(key);
                }
                Next::Free => {
                    let Some(index) = ripe(&entry.key.timers) else { break };
                    let timer = self.touch(key, home, true).key.timers.remove(index);
                    let event = self.decoder.fire(key, timer, self.positions[&home].source.clone());
                    let mut item = Item::new(event.into(), None, self.clocks.wall);
                    item.seq = self.scope.keys.entry(key).inbox.next_seq();
                    self.keep(item);
                }
                Next::Run(index) if !self.allows(entry.inbox.get(index)) => {
                    self.scope.keys.entry(key).queued = true;
                    self.barred.push(key.clone());
                }
                Next::Run(index) if !may_run && (most > 0 || entry.inbox.get(index).reruns == 0) => self.enqueue(key),
                Next::Run(index) => {
                    let item = self.touch(key, home, true).inbox.take(index);
                    self.open.work +=
                        usize::from(item.reruns == 0 && (item.stored.is_some() || item.life.record.is_none()));
                    self.run(item, reader, handler)?;
                }
            }
        }
        Ok(())
    }

    /// Runs an item that is out of its inbox, and puts it back unless it has ended.
    pub(super) fn run(
        &mut self,
        mut item: Item,
        reader: &mut dyn Reader,
        handler: &mut dyn Handler,
    ) -> Result<(), Failure> {
        let now = self.clocks.wall;
        self.scope.begin(&item, handler.plugin().state_version, now);
        if let Some(verdict) = self.prejudge(&item, reader, handler)? {
            self.settle(item, verdict, None);
            return Ok(());
        }

        if item.life.attempts > 0 && !item.is_under_way() {
            self.breaker.retried();
        }
        let trigger = Trigger::of(&item.event);
        let entry = self.scope.keys.entry(&item.key);
        let (state, home) = (entry.key.state.clone(), entry.home.expect("the key was touched"));
        let ran = handler.handle(&mut self.scope, trigger, state.as_ref())?;
        self.step_micros += u64::from(ran.micros);
        self.open.micros += u64::from(ran.micros);

        let ran_by = self.scope.effects.deployment.unwrap_or(self.deployment);
        // Even a rejection is a judgement on the keys that it read.
        mem::take(&mut self.scope.effects.read).iter().for_each(|key| _ = self.touch(key, home, false));
        let verdict = match (self.scope.effects.stop.take(), ran.returned) {
            (Some(Stop::Verdict(verdict)), _) => verdict,
            (Some(_), _) if item.reruns >= MOST_RERUNS || item.life.replies.len() > MOST_CALLS => {
                let reason = format!("one attempt may make {MOST_CALLS} calls, and wait for {MOST_RERUNS} reads");
                Verdict::Rejected(Fault::new("too-many-requests", reason))
            }
            (Some(Stop::Call(digest, request, nth)), _) => {
                let began_at = *item.life.began_at.get_or_insert(now);
                let caller = self.policy.calls_as.as_ref().unwrap_or(&self.policy.pipeline);
                let idempotency_key =
                    Name::derive(&[caller, item.identity(), "call", &request.label, &nth.to_string()]);
                let traceparent = item.event.message.header("traceparent").map(Vec::from);
                let (item, home) = ((item.key.clone(), item.seq, began_at), self.positions[&home].source.clone());
                self.open.batch.calls.push(Call {
                    request: *request,
                    idempotency_key,
                    traceparent,
                    item,
                    digest,
                    home,
                });
                Verdict::Calling
            }
            (Some(Stop::Key(key)), _) => {
                self.wants.keys.push(key);
                self.suspend(item);
                return Ok(());
            }
            (Some(Stop::Question(question)), _) => {
                self.wants.questions.push(question);
                self.suspend(item);
                return Ok(());
            }
            (None, Returned::Applied(change)) => self.apply(&item, change).unwrap_or_else(Verdict::Rejected),
            (None, Returned::Skipped) => Verdict::Finished(Outcome::Skipped),
            (None, Returned::Retry(reason)) => Verdict::Failed(Fault::new("retries-exhausted", reason)),
            (None, Returned::Trapped(fault)) => Verdict::Failed(fault),
            (None, Returned::NotYet(reason)) => Verdict::NotYet(Fault::new("not-yet", reason)),
            (None, Returned::Rejected(fault)) => Verdict::Rejected(fault),
        };
        let live = mem::replace(&mut self.deployment, ran_by);
        self.settle(item, verdict, Some(ran.micros));
        self.deployment = live;
        Ok(())
    }

    /// The verdict on an item whose turn has come, if the handler need not be asked.
    fn prejudge(
        &mut self,
        item: &Item,
        reader: &mut dyn Reader,
        handler: &dyn Handler,
    ) -> Result<Option<Verdict>, Failure> {
        if let Some(verdict) = Self::unfit(item).or_else(|| self.scope.newer_state(&item.key)) {
            return Ok(Some(verdict));
        } else if self.breaker.state == BreakerState::Open && !item.is_under_way() {
            return Ok(Some(Verdict::Tripped));
        }
        let Some(envelope) = item.event.envelope() else { return Ok(None) };
        if let Some(fault) = handler.plugin().refusal(Trigger::Event(envelope)) {
            return Ok(Some(Verdict::Rejected(fault)));
        }
        let Some(business_key) = &envelope.business_key else { return Ok(None) };
        // A forced event needs the answer too, or it would try to take a business key that is taken.
        self.business_keys.look_up([business_key].into_iter(), reader)?;
        let taken = self.business_keys.digest(business_key).filter(|_| !item.life.forced);
        Ok(taken.map(|taken| match repeats(item.event.digest, taken) {
            true => Verdict::Finished(Outcome::Duplicate),
            false => {
                let reason =
                    "an event with the same type and idempotency_key, and another payload, was already applied";
                Verdict::Rejected(Fault::new(Fault::ID_CONFLICT, reason))
            }
        }))
    }

    fn suspend(&mut self, mut item: Item) {
        item.reruns += 1;
        item.life.began_at.get_or_insert(self.clocks.wall);
        if !mem::replace(&mut self.scope.keys.entry(&item.key).queued, true) {
            self.suspended.push(item.key.clone());
        }
        self.keep(item);
    }

    /// Makes all of the run's effects part of the open batch, or none.
    fn apply(&mut self, item: &Item, change: StateChange) -> Result<Verdict, Fault> {
        let state = match change {
            StateChange::Keep => None,
            StateChange::Set(json) => Some(Some(self.scope.state(json)?)),
            StateChange::Delete => Some(None),
        };
        let effects = &mut *self.scope.effects;
        if !effects.rows.is_empty()
            && let Some(reason) = self.refused.get(item.identity())
        {
            return Err(Fault::new("row-refused", reason));
        }
        let entry = self.scope.keys.entry(&item.key);
        if !effects.timers.is_empty() {
            let timers = &mut entry.key.timers;
            let before = (timers.len() + effects.timers.len() > Timer::MOST_PER_KEY).then(|| timers.clone());
            for (name, due) in effects.timers.drain(..) {
                timers.retain(|timer| timer.name != name);
                timers.extend(due.map(|due| Timer { name, due, set_at: self.clocks.wall }));
            }
            if let Some(before) = before.filter(|_| timers.len() > Timer::MOST_PER_KEY) {
                *timers = before;
                return Err(Fault::new("too-many-effects", format!("a key may have {} timers", Timer::MOST_PER_KEY)));
            } else if timers.is_empty() {
                *timers = Vec::new();
            }
        }

        if let Some(state) = state {
            self.open.bytes += state.as_ref().map_or(0, |state| state.json.len());
            entry.key.set_state(state);
        }
        let batch = &mut self.open.batch;
        batch.outbox.append(&mut effects.emits);
        if !effects.rows.is_empty() {
            self.open.writers.push(item.identity().clone());
            batch.rows.push(RowWrites { event: item.identity().clone(), writes: mem::take(&mut effects.rows) });
        }
        if let Some(key) = item.event.envelope().and_then(|envelope| envelope.business_key.as_ref())
            && self.business_keys.digest(key).is_none()
        {
            self.business_keys.take(key, item.event.digest);
            batch.business_keys.push((key.clone(), item.event.digest));
        }
        self.open.bytes += effects.bytes;
        for (key, state) in mem::take(&mut effects.written) {
            let entry = self.scope.keys.entry(&key);
            entry.changed |= entry.key.set_state(state);
            if !entry.inbox.is_empty() {
                self.enqueue(&key);
            }
        }
        Ok(Verdict::Finished(if item.life.record.is_some() { Outcome::Applied } else { Outcome::Fired }))
    }
}
