//! Operators' commands. They are stored first, and the partition's owner runs them like any other input.

use std::sync::Arc;

use strum::{EnumString, IntoStaticStr};

use super::{Engine, Failure, Reader};
use crate::{
    Attempt, Erasure, Fault, Item, Life, Message, Name, Outcome, Source, Standing, State, Timer, Wait, Why,
    decide::Verdict,
};

#[derive(Clone, Debug)]
pub struct Command {
    pub id: i64,
    pub task: Task,
}

#[derive(Clone, Debug)]
pub enum Task {
    /// The dead letter is as the store had it when the command was read, and with the command's correction.
    Letter(Action, Box<Item>),
    Key(KeyCommand),
}

/// Any lane may run it, since the commit checks the key's version.
#[derive(Clone, Debug)]
pub struct KeyCommand {
    pub key: Name,
    /// The partition that it was stored for.
    pub home: Arc<Source>,
    /// The event id under which the audit says what came of it.
    pub audit_id: Name,
    pub change: KeyChange,
}

#[derive(Clone, Debug)]
pub enum KeyChange {
    /// Sets the state, and the timers if there are any to set, unless the key's version is no longer `expected`.
    Repair {
        expected: Option<i64>,
        state: Option<State>,
        timers: Option<Vec<Timer>>,
    },
    Erase,
}

impl Command {
    /// The keys that must be in memory for it.
    pub(super) fn keys(&self) -> [Name; 2] {
        match &self.task {
            Task::Letter(_, item) => [&item.key, &item.event.key],
            Task::Key(command) => [&command.key; 2],
        }
        .map(Name::clone)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    Replay,
    /// Replay it even though its id or business key is taken, or it is too old.
    Force,
    Discard,
    /// Discard the event, and say that what it stood for was settled in another way.
    Resolve,
}

impl Engine {
    pub(super) fn command(&mut self, Command { id, task }: Command, reader: &mut dyn Reader) -> Result<(), Failure> {
        match task {
            Task::Letter(action, item) => self.letter_command(id, action, *item, reader)?,
            Task::Key(command) => self.key_command(id, command),
        }
        Ok(())
    }

    fn key_command(&mut self, id: i64, KeyCommand { key, home, audit_id, change }: KeyCommand) {
        if !self.positions.contains_key(&home.id) {
            return;
        }
        // Even a refusal relies on the key, whose copy in memory may be out of date.
        let entry = self.touch(&key, home.id, false);
        let outcome = match change {
            // What the open batch has done to a key does not show in its version yet.
            KeyChange::Repair { expected, .. } if entry.changed || entry.key.version != expected => Outcome::Stale,
            KeyChange::Repair { state, timers, .. } => {
                entry.changed = true;
                entry.key.set_state(state);
                if let Some(timers) = timers {
                    entry.key.timers = timers;
                }
                self.open.bytes += entry.key.weight();
                self.enqueue(&key);
                Outcome::Repaired
            }
            KeyChange::Erase => self.erase(Erasure { id: audit_id.clone(), key: key.clone() }),
        };
        self.open.has_spent = true;
        self.open.work += 1;
        self.open.batch.spent_commands.push(id);
        let at = self.stamp();
        self.open.batch.attempts.push(Attempt {
            id: audit_id,
            key,
            source: 0,
            offset: Message::TIMER_OFFSET,
            outcome,
            deployment: 0,
            number: 1,
            at,
            micros: 0,
            fault: None,
        });
    }

    fn letter_command(
        &mut self,
        id: i64,
        action: Action,
        mut item: Item,
        reader: &mut dyn Reader,
    ) -> Result<(), Failure> {
        let (home, key) = (item.event.message.source.clone(), item.key.clone());
        if !self.positions.contains_key(&home.id) {
            return Ok(());
        }
        self.touch(&key, home.id, true);
        self.open.has_spent = true;
        // Only a command changes an item that is not live. A live one may have moved on since it was read, and if
        // it has left the inbox, the command stays in the store to be read again with what became of it.
        if item.life.wait.is_live() {
            let Some(index) = self.find(&key, item.seq, reader)? else { return Ok(()) };
            let (event, correction) = (item.event, item.life.correction);
            item = self.scope.keys.entry(&key).inbox.take(index);
            (item.event, item.life.correction) = (event, correction);
        }
        self.enqueue(&key);
        self.open.batch.spent_commands.push(id);
        self.open.work += 1;
        self.open.bytes += item.event.weight();

        match action {
            _ if !item.is_dead() => {}
            Action::Discard => self.settle(item, Verdict::Finished(Outcome::Discarded), None),
            Action::Resolve => {
                item.life.letter.iter_mut().for_each(|letter| letter.standing = Standing::Resolved);
                self.settle(item, Verdict::Finished(Outcome::Discarded), None);
            }
            Action::Replay | Action::Force => self.replay(item, action == Action::Force, reader)?,
        }
        Ok(())
    }

    fn replay(&mut self, mut item: Item, forced: bool, reader: &mut dyn Reader) -> Result<(), Failure> {
        let event = item.event.clone();
        // The message has been decoded afresh, and under today's config it may have an id that it lacked before.
        let was = item.life.record.as_ref().filter(|record| **record != event.id && !record.is_rival());
        if was.is_some() {
            self.record(&mut item, Outcome::Discarded, 0);
            self.ids.look_up([&event.id].into_iter(), reader)?;
            item.life.record = self.identify(&event, reader)?;
            if item.life.record.is_none() {
                self.settle(item, Verdict::Finished(Outcome::Duplicate), None);
                return Ok(());
            }
            item.is_unrecorded = true;
            self.date(&mut item);
            self.record(&mut item, Outcome::Dead, 0);
        }
        if event.envelope().map_or(Ok(false), |envelope| self.is_filtered(envelope))? {
            self.settle(item, Verdict::Finished(Outcome::Filtered), None);
            return Ok(());
        }
        // An item that held its key keeps its place. Any other joins the queue of the key that it now has.
        if !item.life.wait.holds {
            item.key = event.key.clone();
            item.seq = self.touch(&item.key, event.message.source.id, true).inbox.next_seq();
            self.enqueue(&item.key);
        }
        let wait = self.delayed_until(&item).map_or(Wait::TURN, |until| Wait::holding(Why::Delayed, until));
        item.life = Life { wait, failures: 0, early_since: None, began_at: None, replies: Vec::new(), ..item.life };
        // Force lifts only the objection that the operator saw: a business key still knows an old event for a duplicate.
        match &item.life.fault {
            Some(fault) if forced && fault.code == Fault::TOO_OLD => item.life.horizon = 0,
            _ => item.life.forced |= forced,
        }
        item.life.letter.iter_mut().for_each(|letter| letter.standing = Standing::Redriving);
        self.keep(item);
        Ok(())
    }
}
