//! The store as a lane uses it.

use std::ops::Range;

use onceward_engine::{
    Batch, Clock, Clocks, Command, Digest, Failure, Hint, Index, Item, Key, Name, Partition, Reader, SourceId, Stream,
    Task, Why,
};
use onceward_runtime::{Agenda, Claim, Note, Stop, Store};

use super::{Port, World, broker::partition, db::StoredItem};

/// Of hints and of commands. It is small, so that a small workload has several.
const PAGE: usize = 8;

impl Reader for Port {
    fn digests(&mut self, index: Index, names: &[Name]) -> Result<Vec<(Name, Digest)>, Failure> {
        self.store(|World { db, .. }| {
            let digest = |name| match index {
                Index::EventIds => db.records.get(name).map(|record| record.digest),
                Index::BusinessKeys => db.business_keys.get(name).copied(),
            };
            Ok(names.iter().filter_map(|name| Some((name.clone(), digest(name)?))).collect())
        })
    }

    fn keys(&mut self, names: &[Name]) -> Result<Vec<(Name, Key)>, Failure> {
        self.store(|World { db, .. }| {
            Ok(names.iter().filter_map(|name| Some((name.clone(), db.keys.get(name)?.clone()))).collect())
        })
    }

    fn pages(&mut self, wanted: &[(Name, Range<i64>)], most: usize) -> Result<Vec<Item>, Failure> {
        self.store(|world| {
            let pages = wanted.iter().flat_map(|(key, places)| {
                let items = world.db.items.range((key.clone(), places.start)..(key.clone(), places.end));
                items.filter(|(_, item)| item.life.wait.is_live()).take(most)
            });
            Ok(pages.map(|item| world.load(item)).collect())
        })
    }
}

impl Store for Port {
    fn claim(&mut self, partitions: &[Partition]) -> Result<Vec<Claim>, Failure> {
        self.store(|World { db, .. }| {
            Ok(partitions.iter().map(|partition| db.seize(partition.number as usize).clone()).collect())
        })
    }

    fn retired(&mut self, _: &[Partition]) -> Result<Vec<Partition>, Failure> {
        self.store(|_| Ok(Vec::new()))
    }

    fn adopt(&mut self, claims: &[Claim]) -> Result<(), Failure> {
        self.store(|World { db, .. }| {
            claims.iter().try_for_each(|claim| db.fenced(&claim.source, claim.token).map(drop))?;
            for claim in claims {
                db.fenced(&claim.source, claim.token)?.origin = claim.origin.clone();
                db.set_offset(claim.source.id as usize, claim.next_offset.expect("an owner chooses a start"));
            }
            Ok(())
        })
    }

    fn set_stopped(&mut self, claim: &Claim, why: Option<&Stop>) -> Result<(), Failure> {
        self.store(|world| world.db.fenced(&claim.source, claim.token).map(|row| row.stopped = why.cloned()))
    }

    fn log(&mut self, action: &str, reason: &str) -> Result<(), Failure> {
        self.store(|world| {
            world.db.operations.push((action.into(), reason.into()));
            Ok(())
        })
    }

    fn agenda(&mut self, sources: &[SourceId]) -> Result<Agenda, Failure> {
        self.poll(|world| {
            let (db, limits) = (&world.db, &world.policy().limits);
            let ours = || db.hints.values().filter(|hint| sources.contains(&hint.source));
            let waiting = db.items.values().filter(|item| matches!(item.life.wait.why, Why::Retry | Why::Calling));
            let unsent = db.outbox.values().filter(|row| row.message.stream == Stream::Emits);
            Agenda {
                hints: Clock::ALL.map(|clock| ours().filter(|hint| hint.clock == clock).map(|hint| hint.due).min()),
                has_commands: !world.commands(sources).is_empty(),
                too_many_waiting: waiting.count() as i64 >= limits.waiting,
                outbox_full: unsent.count() as i64 >= limits.outbox,
                horizon: db.horizon,
            }
        })
    }

    fn hints(&mut self, sources: &[SourceId], clocks: Clocks) -> Result<Vec<(i64, Hint)>, Failure> {
        self.store(|World { db, random, .. }| {
            let is_due = |hint: &Hint| sources.contains(&hint.source) && hint.due <= clocks.read(hint.clock);
            let mut due: Vec<_> = db.hints.iter().filter(|(_, hint)| is_due(hint)).collect();
            random.shuffle(&mut due);
            Ok(due.into_iter().take(PAGE).map(|(id, hint)| (*id, hint.clone())).collect())
        })
    }

    fn commands(&mut self, sources: &[SourceId]) -> Result<Vec<Command>, Failure> {
        self.store(|world| Ok(world.commands(sources)))
    }

    fn progress(&mut self) -> Result<Vec<(Partition, i64)>, Failure> {
        self.poll(|World { db, .. }| {
            db.sources.iter().filter_map(|(number, row)| Some((partition(*number), row.next_offset?))).collect()
        })
    }

    fn set_exclusive(&mut self, exclusive: bool) -> Result<(), Failure> {
        if !exclusive {
            self.tell(|world| world.db.lock.take_if(|holder| *holder == self.host));
            return Ok(());
        }
        self.store(|world| {
            // Waiting for the holder's commit comes to the same as its landing now.
            if let Some(holder) = world.db.lock {
                world.land(holder);
            }
            match *world.db.lock.get_or_insert(self.host) == self.host {
                true => Ok(()),
                false => Err(Failure::Outage("the wait for a lock timed out".into())),
            }
        })
    }

    fn commit(&mut self, batch: Batch) {
        let host = self.host;
        self.tell(|world| {
            assert!(world.hosts[host].committing.replace(batch).is_none(), "two commits were under way at once");
            let delay = world.latency(1000);
            world.after(delay, move |world| world.land(host));
        });
    }
}

impl World {
    fn land(&mut self, host: usize) {
        if self.db.lock.is_some_and(|holder| holder != host) {
            return self.after(20, move |world| world.land(host));
        }
        let Some(batch) = self.hosts[host].committing.take() else { return };
        let was_sent = if self.hosts[host].is_alive { self.step(host) } else { Ok(()) };
        let result = was_sent
            .and_then(|()| self.reach_store())
            .and_then(|()| self.db.commit(&batch, self.now, self.random.bool()))
            .and_then(|()| self.step(host));
        self.db.lock = None;
        let delay = self.latency(500);
        self.after(delay, move |world| world.post(host, Note::Committed(batch.into(), result)));
    }

    fn load(&self, ((key, seq), item): (&(Name, i64), &StoredItem)) -> Item {
        Item::load(key.clone(), *seq, self.decoder.decode(item.message.clone()).unwrap(), item.life.clone())
    }

    fn commands(&self, sources: &[SourceId]) -> Vec<Command> {
        let commands = self.db.commands.iter().filter_map(|(id, (item, action))| {
            let item = self.db.items.iter().find(|(_, stored)| stored.id == *item).expect("dead letters are kept");
            let is_ours = sources.contains(&item.1.message.source.id);
            is_ours.then(|| Command { id: *id, task: Task::Letter(*action, self.load(item).into()) })
        });
        commands.take(PAGE).collect()
    }
}
