//! A host: a lane and two relays, its place in the consumer group, and its calls to the service.

use std::{collections::BTreeSet, mem, sync::Arc};

use onceward_engine::{Batch, Call, Failure, Name, Reply, Source, Stream, Time};
use onceward_runtime::{Calls, Lane, Note, Observer, Ports, Relay, Settings, Status, Turn};

use super::{Port, SECOND, Sim, World, broker::partition, outbox::StoredOutbox};
use crate::plugin::Accounts;

/// How long the group waits for a member that has gone silent.
const SESSION: Time = 1500;
/// A part that takes more turns than this in a second, with nothing to show for them, is spinning.
const MOST_IDLE_TURNS: u32 = 400;

enum Machine {
    Lane(Box<Lane>),
    Relay(Box<Relay>),
}

struct Part {
    /// None during its turn.
    machine: Option<Machine>,
    next: Time,
    /// A second, and the idle turns in it.
    idle: (Time, u32),
}

#[derive(Default)]
pub struct Host {
    pub is_alive: bool,
    pub frozen_until: Time,
    pub status: Status,
    pub failures: Vec<Failure>,
    pub lane_turns: u64,
    /// The partitions that the group gives it, which it may not have heard yet.
    pub assignment: Vec<usize>,
    /// The lane comes first.
    parts: Vec<Part>,
    mailbox: Vec<Note>,
    pub reading: Vec<(Arc<Source>, i64)>,
    pub(super) committing: Option<Batch>,
    pub(super) producer_epoch: u64,
    calls: BTreeSet<Name>,
    /// Whether the turn under way has done anything.
    pub(crate) has_worked: bool,
}

impl World {
    pub fn start_host(&mut self) -> usize {
        let port = Port { world: self.this.clone(), host: self.hosts.len() };
        let ports = Ports {
            store: Box::new(port.clone()),
            feed: Box::new(port.clone()),
            calls: Box::new(port.clone()),
            shelf: None,
            handler: Box::new(Accounts { port: port.clone(), plugin: self.plugin.clone() }),
            observer: Box::new(port.clone()),
        };
        let settings = Settings {
            policy: self.decoder.0.clone(),
            store_id: self.db.id.clone(),
            start_at: None,
            rate: self.rate.clone(),
            control: self.control.clone(),
            seed: self.random.u64(..),
        };
        let relays = [Stream::Emits, Stream::DeadLetters].map(|stream| {
            let transactional = self.broker.is_transactional && stream == Stream::Emits;
            let outbox = Box::new(StoredOutbox { port: port.clone(), stream });
            Machine::Relay(Relay::new(outbox, Box::new(port.clone()), transactional, self.random.u64(..)).into())
        });
        let machines = [Machine::Lane(Lane::new(ports, settings).into())].into_iter().chain(relays);
        let parts = machines.map(|machine| Part { machine: Some(machine), next: self.now, idle: (0, 0) }).collect();
        self.hosts.push(Host { is_alive: true, parts, ..Host::default() });
        self.rebalance();
        port.host
    }

    /// A commit that it has handed over may still land.
    pub fn crash(&mut self, host: usize) {
        (self.hosts[host].is_alive, self.hosts[host].parts) = (false, Vec::new());
        self.db.lock.take_if(|holder| *holder == host);
        self.after(SESSION, World::rebalance);
    }

    pub fn crash_and_restart(&mut self, host: usize) {
        self.crash(host);
        let delay = self.random.i64(1..2000);
        self.after(delay, |world| _ = world.start_host());
    }

    pub fn freeze(&mut self, host: usize, span: Time) {
        self.hosts[host].frozen_until = self.hosts[host].frozen_until.max(self.now + span);
        if span > SESSION {
            self.after(SESSION, World::rebalance);
        }
        self.after(span, World::rebalance);
    }

    pub fn live_hosts(&self) -> Vec<usize> {
        (0..self.hosts.len()).filter(|host| self.hosts[*host].is_alive).collect()
    }

    /// Deals the partitions afresh. Until a host hears of it, it goes on as the owner of what it had.
    pub fn rebalance(&mut self) {
        let mut members = self.live_hosts();
        members.retain(|host| self.hosts[*host].frozen_until <= self.now);
        self.random.shuffle(&mut members);
        for host in self.live_hosts() {
            let dealt = (0..self.broker.logs.len()).zip(members.iter().cycle());
            self.hosts[host].assignment = dealt.filter(|(_, to)| **to == host).map(|(number, _)| number).collect();
            let delay = (self.hosts[host].frozen_until - self.now).max(0) + self.latency(3000);
            self.after(delay, move |world| {
                let Host { assignment, reading, .. } = &mut world.hosts[host];
                let partitions: Vec<_> = assignment.iter().copied().map(partition).collect();
                reading.retain(|(source, _)| partitions.contains(&source.partition));
                world.post(host, Note::Assigned(partitions));
            });
        }
    }

    pub fn post(&mut self, host: usize, note: Note) {
        if let Some(lane) = self.hosts[host].parts.first_mut() {
            lane.next = lane.next.min(self.now);
            self.hosts[host].mailbox.push(note);
        }
    }

    /// Each host learns of a change in the store in its own time.
    pub fn announce(&mut self, note: fn(&World, Port) -> Note) {
        for host in self.live_hosts() {
            let delay = self.latency(2000);
            self.after(delay, move |world| world.post(host, note(world, Port { world: world.this.clone(), host })));
        }
    }

    pub(super) fn next_turn(&self) -> Option<(Time, usize, usize)> {
        let turns = self.hosts.iter().enumerate().flat_map(|(number, host)| {
            let free = host.parts.iter().enumerate().filter(|(_, part)| part.machine.is_some());
            free.map(move |(index, part)| (part.next.max(host.frozen_until), number, index))
        });
        turns.min()
    }
}

impl Sim {
    pub(super) fn turn(&self, number: usize, index: usize) {
        let mut world = self.world();
        let now = world.now;
        let host = &mut world.hosts[number];
        let mut machine = host.parts[index].machine.take().expect("it is not in a turn");
        let notes = if index == 0 { mem::take(&mut host.mailbox) } else { Vec::new() };
        host.parts[index].next = Time::MAX;
        host.lane_turns += u64::from(index == 0);
        host.has_worked = !notes.is_empty();
        drop(world);

        let turn = match &mut machine {
            Machine::Relay(relay) => Turn::At(relay.turn(now)),
            Machine::Lane(lane) => {
                notes.into_iter().for_each(|note| lane.note(note, now));
                lane.turn(now)
            }
        };

        let mut world = self.world();
        let host = &mut world.hosts[number];
        let Some(part) = host.parts.get_mut(index) else { return };
        let Turn::At(next) = turn else { return world.crash_and_restart(number) };
        (part.machine, part.next) = (Some(machine), part.next.min(next.max(now)));
        let earlier = if part.idle.0 == now / SECOND { part.idle.1 } else { 0 };
        part.idle = (now / SECOND, earlier + u32::from(!host.has_worked));
        assert!(part.idle.1 <= MOST_IDLE_TURNS, "part {index} of host {number} is spinning\n{}", world.describe());
    }
}

impl Calls for Port {
    fn send(&mut self, call: Call) {
        let host = self.host;
        self.tell(|world| {
            assert!(world.db.history.calls.contains(&call.idempotency_key), "a call left before its commit");
            if !world.hosts[host].calls.insert(call.idempotency_key.clone()) {
                return;
            }
            let (delay, is_lost) = (world.latency(9000), world.is_unlucky());
            let reply = match world.is_unlucky() {
                true => Reply::Unavailable("it timed out".into()),
                false => Reply::Response { status: 200, body: call.request.body.clone() },
            };
            world.after(delay, move |world| {
                world.hosts[host].calls.remove(&call.idempotency_key);
                if !is_lost {
                    world.post(host, Note::Reply((call, reply).into()));
                }
            });
        });
    }

    fn congested(&self) -> Option<String> {
        self.tell(|world| (world.hosts[self.host].calls.len() >= 16).then(|| "bank".into()))
    }

    fn latency(&mut self) -> Option<f64> {
        None
    }
}

impl Observer for Port {
    fn committed(&mut self, batch: &Batch, _: Time) {
        self.tell(|world| assert!(world.db.history.tokens.contains(&batch.token), "a batch was counted uncommitted"));
    }

    fn failed(&mut self, failure: &Failure) {
        self.tell(|world| world.hosts[self.host].failures.push(failure.clone()));
    }

    fn status(&mut self, status: Status) {
        self.tell(|world| world.hosts[self.host].status = status);
    }
}
