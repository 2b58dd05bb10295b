//! Single situations that need virtual time, or a broker that misbehaves to order.

mod breaker;
mod dead_letters;
mod logs;
mod pace;
mod rebalances;
mod waits;

use onceward_engine::{Outcome, Policy, Time};

use crate::world::{self, Sim, World};

/// A world whose hosts have their partitions.
fn start(hosts: usize, partitions: usize, configure: impl FnOnce(&mut Policy)) -> Sim {
    let mut policy = world::policy();
    configure(&mut policy);
    let sim = Sim::new(1, partitions, policy);
    (0..hosts).for_each(|_| _ = sim.world().start_host());
    sim.run(100);
    sim
}

impl Sim {
    /// Kills every host, makes a change, and starts a new one.
    fn restart(&self, change: impl FnOnce(&mut World)) -> usize {
        let hosts = self.world().live_hosts();
        hosts.into_iter().for_each(|host| self.world().crash(host));
        self.run(2000);
        change(&mut self.world());
        let host = self.world().start_host();
        self.run(2000);
        host
    }
}

impl World {
    /// The numbers of the events that have applied, in order.
    fn applied(&self) -> Vec<usize> {
        self.receipts().iter().filter(|receipt| !receipt.is_timer).map(|receipt| receipt.number).collect()
    }

    fn timers_fired(&self) -> usize {
        self.receipts().iter().filter(|receipt| receipt.is_timer).count()
    }

    fn hindrance(&self, host: usize) -> Option<&str> {
        self.hosts[host].status.hindrance.as_ref().map(|hindrance| hindrance.code.as_str())
    }

    /// What the audit has of an event, each with its time.
    fn story(&self, number: usize) -> Vec<(Outcome, Time)> {
        let attempts = self.audit().filter(|attempt| *attempt.id == self.workload.events[number].id);
        attempts.map(|attempt| (attempt.outcome, attempt.at / 1000)).collect()
    }

    fn outcomes(&self, number: usize) -> Vec<Outcome> {
        self.story(number).into_iter().map(|(outcome, _)| outcome).collect()
    }

    fn dead_codes(&self) -> Vec<&str> {
        self.dead_letters().map(|item| item.code()).collect()
    }

    fn owner(&self, partition: usize) -> usize {
        self.live_hosts().into_iter().find(|host| self.hosts[*host].assignment.contains(&partition)).unwrap()
    }
}
