//! Takes in what arrives by itself: events, hints that fall due, and services' replies.

use std::sync::Arc;

use super::{Engine, Failure, Reader};
use crate::{
    Answer, Call, Content, Delay, Envelope, Event, Fault, Handler, Hint, Item, Name, Outcome, Record, Reply, SourceId,
    Time, Wait, Why, decide::Verdict, seen::repeats,
};

/// An event dated later than this after its arrival is counted as an anomaly.
const FUTURE: Time = 60_000;

impl Engine {
    pub(super) fn admit(
        &mut self,
        event: Arc<Event>,
        reader: &mut dyn Reader,
        handler: &mut dyn Handler,
    ) -> Result<(), Failure> {
        let source = event.message.source.id;
        if !self.pass(source, event.message.offset + 1) {
            return Ok(());
        }
        self.open.work += 1;
        self.open.bytes += size_of::<Record>() + event.id.len() + event.key.len();

        let Some(record) = self.identify(&event, reader)? else {
            let item = Item::new(event, None, self.clocks.wall);
            self.audit(&item, Outcome::Duplicate, 0);
            self.trace(&item, Outcome::Duplicate, 0);
            return Ok(());
        };
        let mut item = Item::new(event, Some(record), self.clocks.wall);
        self.date(&mut item);
        match self.screen(&item)? {
            // What finishes on sight has no bearing on its key.
            Some(Verdict::Finished(outcome)) => {
                self.record(&mut item, outcome, 0);
                self.trace(&item, outcome, 0);
            }
            verdict => {
                // A probe is not used up by events that the handler will not see.
                if matches!(verdict, None | Some(Verdict::Delayed(_))) {
                    self.breaker.admitted();
                }
                let entry = self.touch(&item.key, source, true);
                item.seq = entry.inbox.next_seq();
                let (key, is_alone) = (item.key.clone(), entry.inbox.is_empty());
                match verdict {
                    Some(verdict) => self.settle(item, verdict, None),
                    None if is_alone && self.allows(&item) => self.run(item, reader, handler)?,
                    None => self.keep(item),
                }
                self.advance(&key, 2, reader, handler)?;
            }
        }
        Ok(())
    }

    /// Moves a partition's position on. Returns false if it is not ours, or is already past there.
    pub(super) fn pass(&mut self, source: SourceId, next_offset: i64) -> bool {
        let Some(position) = self.positions.get_mut(&source).filter(|position| position.next_offset < next_offset)
        else {
            return false;
        };
        position.next_offset = next_offset;
        self.open.sources.insert(source);
        true
    }

    /// The id to record the event under, or none for a duplicate. Its own id must have been looked up.
    pub(super) fn identify(&mut self, event: &Event, reader: &mut dyn Reader) -> Result<Option<Name>, Failure> {
        match self.ids.digest(&event.id) {
            None => Ok(Some(event.id.clone())),
            Some(taken) if repeats(event.digest, taken) => Ok(None),
            Some(_) => {
                let rival = event.id.rival(event.digest);
                self.ids.look_up([&rival].into_iter(), reader)?;
                Ok(self.ids.digest(&rival).is_none().then_some(rival))
            }
        }
    }

    /// The verdict on a new event, if there is one before the handler has seen it.
    fn screen(&mut self, item: &Item) -> Result<Option<Verdict>, Failure> {
        let unfit = Self::unfit(item);
        let Some(envelope) = item.event.envelope().filter(|_| unfit.is_none()) else { return Ok(unfit) };
        self.open.batch.future_dated += u64::from(envelope.occurred_at > self.clocks.wall + FUTURE);
        if self.is_filtered(envelope)? {
            return Ok(Some(Verdict::Finished(Outcome::Filtered)));
        }
        if self.shed.contains(&*envelope.event_type) {
            return Ok(Some(Verdict::Shed));
        }
        Ok(self.delayed_until(item).map(Verdict::Delayed))
    }

    pub(super) fn is_filtered(&mut self, envelope: &Envelope) -> Result<bool, Failure> {
        for question in self.screens(envelope).collect::<Vec<_>>() {
            // The list may have changed since this step read ahead.
            let mut answer = self.scope.answer(&question);
            if answer.is_none() {
                self.scope.fetch(vec![question.clone()])?;
                answer = self.scope.answer(&question);
            }
            if answer == Some(Answer::Listed(true)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// When the pipeline's `delay` lets the event run, if that is still to come.
    pub(super) fn delayed_until(&self, item: &Item) -> Option<Time> {
        let envelope = item.event.envelope()?;
        let (sent_at, received_at) = (item.event.message.timestamp, item.life.received_at);
        let until = match self.policy.delay {
            Some(Delay::Fixed(delay)) if sent_at > 0 => sent_at.min(received_at) + delay.0,
            Some(Delay::Fixed(delay)) => received_at + delay.0,
            _ => envelope.not_before?,
        };
        (until > self.clocks.wall).then_some(until)
    }

    /// The verdict on an item that no handler may see.
    pub(super) fn unfit(item: &Item) -> Option<Verdict> {
        match &item.event.content {
            Content::Tombstone => Some(Verdict::Finished(Outcome::Skipped)),
            Content::Invalid(fault) => Some(Verdict::Rejected(fault.clone())),
            _ if item.identity().is_rival() && !item.life.forced => {
                let reason =
                    format!("the id {:?} was already used by an event with another key or payload", item.event.id);
                Some(Verdict::Rejected(Fault::new(Fault::ID_CONFLICT, reason)))
            }
            _ => item.too_old().map(Verdict::Rejected),
        }
    }

    pub(super) fn wake(&mut self, id: i64, hint: &Hint) {
        if !self.positions.contains_key(&hint.source) {
            return;
        }
        self.open.sources.insert(hint.source);
        self.open.batch.spent_hints.push(id);
        self.open.has_spent = true;
        self.open.work += hint.keys.len().div_ceil(4);
        for key in &hint.keys {
            // A key that waits for a later hint, or for none, has left this one behind. But one that was only
            // guessed to be absent has to face the commit's check before its hint may go.
            let known = &self.scope.keys.entry(key).key;
            if known.version.is_none() || known.wakes[hint.clock as usize].is_some_and(|at| at <= hint.due) {
                self.touch(key, hint.source, true).key.wakes[hint.clock as usize] = None;
                self.enqueue(key);
            }
        }
    }

    pub(super) fn reply(&mut self, (call, reply): (Call, Reply), reader: &mut dyn Reader) -> Result<(), Failure> {
        let (key, seq, began_at) = &call.item;
        let Some(index) = self.find(key, *seq, reader)? else { return Ok(()) };
        let life = &self.scope.keys.entry(key).inbox.get(index).life;
        let is_awaited = life.wait.why == Why::Calling && life.began_at == Some(*began_at);
        if is_awaited && self.positions.contains_key(&call.home.id) {
            let mut item = self.touch(key, call.home.id, true).inbox.take(index);
            item.life.replies.push((call.digest, reply));
            item.life.wait = Wait::TURN;
            self.keep(item);
            self.enqueue(key);
        }
        Ok(())
    }
}
