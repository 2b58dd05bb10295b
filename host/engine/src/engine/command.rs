//! Operators' commands. They are stored first, and the partition's owner runs them like any other input.

use strum::{EnumString, IntoStaticStr};

use super::{Engine, Failure, Reader};
use crate::{Item, Life, Outcome, Standing, Wait, Why, decide::Verdict};

#[derive(Clone, Debug)]
pub struct Command {
    pub id: i64,
    pub action: Action,
    /// The dead letter, as the store had it when the command was read, and with the command's correction.
    pub item: Item,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    Replay,
    /// Replay it even though its id or business key is taken.
    Force,
    Discard,
    /// Discard the event, and say that what it stood for was settled in another way.
    Resolve,
}

impl Engine {
    pub(super) fn command(&mut self, command: Command, reader: &mut dyn Reader) -> Result<(), Failure> {
        let Command { id, action, mut item } = command;
        let (home, key) = (item.event.message.source.clone(), item.key.clone());
        if !self.positions.contains_key(&home.id) {
            return Ok(());
        }
        self.touch(&key, &home, true);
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
        self.open.bytes += item.event.message.weight();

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
            self.record(&mut item, Outcome::Dead, 0);
        }
        if event.envelope().map_or(Ok(false), |envelope| self.is_filtered(envelope))? {
            self.settle(item, Verdict::Finished(Outcome::Filtered), None);
            return Ok(());
        }
        // An item that held its key keeps its place. Any other joins the queue of the key that it now has.
        if !item.life.wait.holds {
            item.key = event.key.clone();
            item.seq = self.touch(&item.key, &event.message.source, true).inbox.next_seq();
            self.enqueue(&item.key);
        }
        let wait = self.delayed_until(&item).map_or(Wait::TURN, |until| Wait::holding(Why::Delayed, until));
        item.life = Life { wait, failures: 0, early_since: None, began_at: None, replies: Vec::new(), ..item.life };
        item.life.forced |= forced;
        item.life.letter.iter_mut().for_each(|letter| letter.standing = Standing::Redriving);
        self.keep(item);
        Ok(())
    }
}
