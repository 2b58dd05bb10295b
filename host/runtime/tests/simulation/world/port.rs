//! A host's line to the world, and what can go wrong on it.

use std::sync::{Mutex, Weak};

use onceward_engine::Failure;

use super::{Sim, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Crash,
    /// The call fails. If its work was already done, it is the reply that is lost.
    Error,
    Freeze,
}

#[derive(Clone)]
pub struct Port {
    pub(super) world: Weak<Mutex<World>>,
    pub host: usize,
}

impl Port {
    fn sim(&self) -> Sim {
        Sim(self.world.upgrade().expect("the world outlives its hosts"))
    }

    /// For what cannot fail. A host that has crashed plays out its turn, and nothing comes of it.
    pub fn tell<T: Default>(&self, work: impl FnOnce(&mut World) -> T) -> T {
        let sim = self.sim();
        let mut world = sim.world();
        if world.hosts[self.host].is_alive { work(&mut world) } else { T::default() }
    }

    /// A call with a step before its work and one after.
    pub fn call<T>(&self, work: impl FnOnce(&mut World) -> Result<T, Failure>) -> Result<T, Failure> {
        self.step()?;
        let result = work(&mut self.sim().world())?;
        self.step()?;
        Ok(result)
    }

    pub(super) fn store<T>(&self, work: impl FnOnce(&mut World) -> Result<T, Failure>) -> Result<T, Failure> {
        self.call(|world| world.reach_store().and_then(|()| work(world)))
    }

    /// A read of the store that an idle host makes over and over. It has no steps, or they would be most steps.
    pub(super) fn poll<T>(&self, work: impl FnOnce(&mut World) -> T) -> Result<T, Failure> {
        let sim = self.sim();
        let mut world = sim.world();
        world.reach_store().map(|()| work(&mut world))
    }

    pub(super) fn broker<T>(&self, work: impl FnOnce(&mut World) -> T) -> Result<T, String> {
        self.call(|world| world.reach_broker().map(|()| work(world))).map_err(|failure| failure.to_string())
    }

    fn step(&self) -> Result<(), Failure> {
        let sim = self.sim();
        let mut world = sim.world();
        world.step(self.host)?;
        let frozen_for = world.hosts[self.host].frozen_until - world.now;
        drop(world);
        if frozen_for > 0 {
            sim.run(frozen_for);
        }
        sim.world().is_alive(self.host)
    }
}

impl World {
    /// A point at which a mishap can strike.
    pub(super) fn step(&mut self, host: usize) -> Result<(), Failure> {
        self.is_alive(host)?;
        self.steps += 1;
        let ambush = self.weather.ambush.filter(|(step, _)| *step == self.steps).map(|(_, mishap)| mishap);
        let by_chance = self.weather.chances.iter().find(|(_, chance)| self.random.f64() < *chance);
        match ambush.or(by_chance.map(|(mishap, _)| *mishap)) {
            Some(Mishap::Crash) => self.crash_and_restart(host),
            Some(Mishap::Error) => return Err(Failure::Outage("the connection broke".into())),
            Some(Mishap::Freeze) => {
                let span = if ambush.is_some() { 8000 } else { self.random.i64(1..8000) };
                self.freeze(host, span);
            }
            None => {}
        }
        self.is_alive(host)
    }

    fn is_alive(&self, host: usize) -> Result<(), Failure> {
        if self.hosts[host].is_alive { Ok(()) } else { Err(Failure::Outage("the host is dead".into())) }
    }

    pub(super) fn reach_store(&self) -> Result<(), Failure> {
        if self.now < self.weather.store_down_until { Err(Failure::Outage("the store is away".into())) } else { Ok(()) }
    }

    pub(super) fn reach_broker(&self) -> Result<(), Failure> {
        if self.now < self.weather.broker_down_until { Err(Failure::Outage("Kafka is away".into())) } else { Ok(()) }
    }
}
