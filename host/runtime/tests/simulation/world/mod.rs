//! All that surrounds the hosts, and the scheduler that gives them their turns.

pub mod broker;
pub mod db;
mod feed;
pub mod host;
mod outbox;
mod port;
mod store;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, Weak},
};

use onceward_engine::{Capability, Decoder, Delay, Plugin, Policy, RatePolicy, Time};
use onceward_runtime::Control;
pub use port::{Mishap, Port};

use self::{broker::Broker, db::Db, host::Host};
use crate::{plugin, workload::Workload};

pub const START: Time = 1_800_000_000_000;
pub const SECOND: Time = 1000;
pub const MINUTE: Time = 60 * SECOND;

type Happening = Box<dyn FnOnce(&mut World) + Send>;

pub struct World {
    this: Weak<Mutex<World>>,
    pub now: Time,
    pub random: fastrand::Rng,
    /// What is to come, by time and then in the order of asking.
    future: BTreeMap<(Time, u64), Happening>,
    scheduled: u64,

    pub decoder: Decoder,
    pub rate: Option<RatePolicy>,
    pub control: Control,
    pub plugin: Plugin,

    pub db: Db,
    pub broker: Broker,
    /// A host that starts again is a new one.
    pub hosts: Vec<Host>,
    pub workload: Workload,
    pub weather: Weather,
    /// How many points have been passed at which a mishap could strike.
    pub steps: u32,
}

/// How the world treats the hosts. The default is fair.
#[derive(Default)]
pub struct Weather {
    /// The chance of each mishap at each step.
    pub chances: Vec<(Mishap, f64)>,
    /// A mishap at exactly this step.
    pub ambush: Option<(u32, Mishap)>,
    /// The chance that a message is slow, repeated or lost, where it can be.
    pub unreliability: f64,
    pub store_down_until: Time,
    pub broker_down_until: Time,
    /// Until then the handler asks for a retry of every event.
    pub dependency_down_until: Time,
    pub handler_micros: u32,
}

/// The default policy, with what the plugin and the workload need.
pub fn policy() -> Policy {
    let grants = [(Capability::Emit, plugin::TOPIC), (Capability::Service, "bank"), (Capability::Table, "ledger")];
    Policy {
        pipeline: "accounts".into(),
        idempotency_key: vec!["/payload/reference".to_owned().try_into().unwrap()],
        delay: Some(Delay::Until("/payload/at".to_owned().try_into().unwrap())),
        grants: grants.map(|(capability, name)| (capability, name.into())).into(),
        ..Policy::default()
    }
}

impl World {
    pub fn policy(&self) -> &Policy {
        &self.decoder.0
    }

    pub fn after(&mut self, delay: Time, happening: impl FnOnce(&mut World) + Send + 'static) {
        self.scheduled += 1;
        self.future.insert((self.now + delay, self.scheduled), Box::new(happening));
    }

    pub fn chance(&mut self, chance: f64) -> bool {
        self.random.f64() < chance
    }

    fn is_unlucky(&mut self) -> bool {
        self.chance(self.weather.unreliability)
    }

    /// The time that a message takes: a few milliseconds, or with bad luck up to `worst`.
    pub fn latency(&mut self, worst: Time) -> Time {
        let most = if self.is_unlucky() { worst } else { 8 };
        self.random.i64(1..=most)
    }
}

pub struct Sim(Arc<Mutex<World>>);

impl Sim {
    /// A world with no hosts yet.
    pub fn new(seed: u64, partitions: usize, policy: Policy) -> Self {
        Self(Arc::new_cyclic(|this| {
            Mutex::new(World {
                this: this.clone(),
                now: START,
                random: fastrand::Rng::with_seed(seed),
                future: BTreeMap::new(),
                scheduled: 0,
                decoder: Decoder(policy.into()),
                rate: None,
                control: Control::default(),
                plugin: Plugin { deployment: 1, state_version: 1, schema_versions: vec![1], ..Plugin::default() },
                db: Db::new("first"),
                broker: Broker::new(partitions),
                hosts: Vec::new(),
                workload: Workload::default(),
                weather: Weather::default(),
                steps: 0,
            })
        }))
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.0.try_lock().expect("nothing else has the world in hand")
    }

    /// Lets time pass. A port calls this too, to freeze its host in the middle of a turn while the others go on.
    pub fn run(&self, span: Time) {
        let end = self.world().now + span;
        loop {
            let mut world = self.world();
            let happening = world.future.first_key_value().map_or(Time::MAX, |((at, _), _)| *at);
            let turn = world.next_turn().filter(|(at, ..)| *at < happening);
            let next = turn.map_or(happening, |(at, ..)| at);
            world.now = world.now.max(next.min(end));
            if next > end {
                return;
            } else if let Some((_, host, part)) = turn {
                drop(world);
                self.turn(host, part);
            } else if let Some((_, happening)) = world.future.pop_first() {
                happening(&mut world);
            }
        }
    }

    /// Returns how long it took for the condition to hold.
    #[track_caller]
    pub fn run_until(&self, most: Time, what: &str, mut condition: impl FnMut(&mut World) -> bool) -> Time {
        let began = self.world().now;
        while !condition(&mut self.world()) {
            let world = self.world();
            assert!(world.now < began + most, "no progress: waited {most} ms until {what}\n{}", world.describe());
            drop(world);
            self.run(100);
        }
        self.world().now - began
    }
}
