//! What operators do, and what befalls the hosts from outside.

use std::sync::mpsc;

use onceward_engine::{Action, Fault, Standing, Time};
use onceward_runtime::Note;

use crate::{
    plugin::Accounts,
    world::{World, db::StoredItem},
};

impl StoredItem {
    pub fn is_dead(&self) -> bool {
        self.life.letter.as_ref().is_some_and(|letter| matches!(letter.standing, Standing::Open | Standing::Redriving))
    }

    pub fn code(&self) -> &str {
        self.life.fault.as_ref().map_or("", |fault| &fault.code)
    }
}

impl World {
    pub fn dead_letters(&self) -> impl Iterator<Item = &StoredItem> {
        self.db.items.values().filter(|item| item.is_dead())
    }

    /// Stores a command for each dead letter that is chosen, unless it has one.
    pub fn command(&mut self, mut choose: impl FnMut(&StoredItem) -> Option<Action>) {
        let free = self.dead_letters().filter(|item| self.db.commands.values().all(|(other, _)| *other != item.id));
        let commands: Vec<_> = free.filter_map(|item| Some((item.id, choose(item)?))).collect();
        if !commands.is_empty() {
            self.announce(|_, _| Note::Commands);
        }
        for command in commands {
            let id = self.db.fresh_id();
            self.db.commands.insert(id, command);
        }
    }

    pub fn set_paused(&mut self, paused: bool) {
        self.control.paused = paused.then(|| "maintenance".into());
        self.announce_control();
    }

    pub fn set_shed(&mut self, shed: bool) {
        self.control.shed = shed.then(|| "Moved".into()).into_iter().collect();
        self.announce_control();
    }

    pub fn seek(&mut self, partition: usize, offset: i64) {
        let row = self.db.seize(partition);
        (row.origin, row.stopped) = (None, None);
        self.db.set_offset(partition, offset);
        self.control.seeks += 1;
        self.announce_control();
    }

    fn announce_control(&mut self) {
        self.announce(|world, _| Note::Control(world.control.clone()));
    }

    pub fn deploy(&mut self, raises_state_version: bool) {
        self.plugin.deployment += 1;
        self.plugin.state_version += u32::from(raises_state_version);
        self.announce(|world, port| {
            Note::Swap(Box::new(Accounts { port, plugin: world.plugin.clone() }), mpsc::channel().0)
        });
    }

    pub fn take_store_away(&mut self, span: Time) {
        self.weather.store_down_until = self.now + span;
    }

    pub fn take_broker_away(&mut self, span: Time) {
        self.weather.broker_down_until = self.now + span;
        self.after(span, World::nudge);
    }

    /// Each fault ends by itself within a few seconds.
    pub fn strike_at_random(&mut self) {
        let host = self.random.choice(self.live_hosts());
        let (partition, span) = (self.random.usize(..self.broker.logs.len()), self.random.i64(1..5000));
        match (self.random.u8(..16), host) {
            (0, Some(host)) => self.crash_and_restart(host),
            (1, Some(host)) => self.freeze(host, span),
            (2, Some(host)) => self.post(host, Note::Stop),
            (3, Some(host)) => self.post(host, Note::Fatal("the client is fenced".into())),
            (4, _) => self.rebalance(),
            (5, _) => self.take_store_away(span),
            (6, _) => self.take_broker_away(span),
            (7, _) => {
                self.set_paused(true);
                self.after(span, |world| world.set_paused(false));
            }
            (8, _) => {
                self.set_shed(true);
                self.after(span / 8, |world| world.set_shed(false));
            }
            (9, _) => {
                let offset = self.random.i64(0..=self.db.offset(partition).unwrap_or(0));
                self.seek(partition, offset);
            }
            (10, _) => self.deploy(span % 2 == 0),
            (11, _) => {
                let log = &mut self.broker.logs[partition];
                log.open_from.get_or_insert(log.high);
                self.leave_gap(partition, 1);
                self.after(span, move |world| world.end_transaction(partition));
            }
            _ => self.command_at_random(),
        }
    }

    pub fn command_at_random(&mut self) {
        let mut random = self.random.fork();
        let sent_once = self.sent_once();
        self.command(|item| match random.u8(..5) {
            0 => Some(Action::Discard),
            1 if item.code() == Fault::TOO_OLD
                && sent_once.contains(&(item.message.source.id, item.message.offset)) =>
            {
                Some(Action::Force)
            }
            1 | 2 if item.code() == Fault::ID_CONFLICT => Some(Action::Force),
            1 | 2 => Some(Action::Replay),
            _ => None,
        });
    }
}
