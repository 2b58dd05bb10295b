//! All the faults, drawn from a seed, a few at a time.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{array, thread};

use onceward_tests::*;

use crate::load::Mix;
use crate::rig::*;

/// In the order in which they are mended: a host cannot start, or be asked for anything, without its store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    StoreCrash,
    BrokerDown,
    Silence,
    Delay,
    Cut,
    LostCommitReply,
    Freeze,
    Kill,
    Stop,
    Pause,
    Swap,
}

use Fault::*;

const FAULTS: [Fault; 12] =
    [StoreCrash, BrokerDown, Silence, Delay, Cut, LostCommitReply, Freeze, Kill, Kill, Stop, Pause, Swap];

struct World {
    hosts: [Host; 3],
    proxies: [Proxy; 3],
    plugins: [PathBuf; 2],
    rig: Rig,
    server: Postgres,
}

#[test]
fn a_random_mix_of_faults() {
    alone(|| {
        let mut random = seeded();
        let soak = number_from_env("ONCEWARD_SOAK_SECONDS").map(Duration::from_secs);
        let began = Instant::now();
        // Each run has servers of its own, so that a soak never overfills the embedded broker.
        loop {
            let seed = random.get_seed();
            println!("a run of ONCEWARD_SEED={seed}");
            run(&mut random, if soak.is_some() { 12 } else { size(4, 12) });
            if began.elapsed() >= soak.unwrap_or_default() {
                break;
            }
        }
    });
}

fn run(random: &mut fastrand::Rng, rounds: usize) {
    let world = World::new();
    let load = world.rig.load_of(Mix::Varied, 300);
    world.rig.wait_moving();
    for _ in 0..rounds {
        // Each host gets at most one fault of a round. Operators go first, while all is well.
        let mut faults: Vec<_> = (0..3).map(|host| (FAULTS[random.usize(..FAULTS.len())], host)).collect();
        random.shuffle(&mut faults);
        faults.truncate(random.usize(1..=3));
        faults.sort();
        let span = Duration::from_millis(random.u64(100..6000));
        println!("{faults:?} for {span:?}");

        load.burst(random.usize(..600));
        faults.iter().rev().for_each(|(fault, host)| world.inflict(*fault, *host, random));
        thread::sleep(span);
        faults.iter().for_each(|(fault, host)| world.mend(*fault, *host));
        // Otherwise the next faults strike in the middle of the recovery.
        if random.bool() {
            timed("  until every partition moves", || world.rig.wait_moving());
        }
    }
    world.rig.wait_moving();
    load.finish();
    world.hosts.iter().for_each(|host| drop(wait_state(host, "running")));
}

impl World {
    fn new() -> Self {
        let plugins = [plugin("tests/plugins/probe", &[]), plugin("tests/plugins/probe", &["fallback"])];
        let server = Postgres::start();
        let (rig, proxies) = (Rig::on(&server), array::from_fn(|_| Proxy::to(server.address())));
        let hosts = proxies.each_ref().map(|proxy| Host::spawn(&short_sessions(rig.config()).store_via(proxy)));
        hosts.iter().for_each(Host::wait_ready);
        Self { hosts, proxies, plugins, rig, server }
    }

    fn inflict(&self, fault: Fault, index: usize, random: &mut fastrand::Rng) {
        let (host, proxy) = (&self.hosts[index], &self.proxies[index]);
        match fault {
            StoreCrash => self.server.crash(),
            BrokerDown => self.rig.broker.down(),
            Silence => proxy.silence(),
            Delay => proxy.delay(Duration::from_millis(random.u64(5..200))),
            Cut => proxy.cut(),
            LostCommitReply => drop(proxy.lose_reply_to(b"COMMIT\0")),
            Freeze => host.freeze(),
            Kill => host.kill(),
            Stop => assert!(host.terminate().success()),
            Pause => insist(host, || host.post(&route("pause"), json!({}))),
            Swap => {
                let plugin = &self.plugins[random.usize(..2)];
                insist(host, || host.deploy(PIPELINE, plugin));
            }
        }
    }

    fn mend(&self, fault: Fault, index: usize) {
        let (host, proxy) = (&self.hosts[index], &self.proxies[index]);
        match fault {
            StoreCrash => self.server.restart(),
            BrokerDown => self.rig.broker.up(),
            Silence => proxy.resume(),
            Delay => proxy.delay(Duration::ZERO),
            LostCommitReply => proxy.hook(|_, _| Action::Pass),
            Freeze => host.thaw(),
            Kill | Stop => host.restart(),
            Pause => insist(host, || host.post(&route("resume"), json!({}))),
            Cut | Swap => {}
        }
    }
}

/// The first request after an outage may meet a connection that has died.
fn insist(host: &Host, request: impl Fn() -> Reply) {
    host.wait_until("the host to do as it is asked", || {
        let reply = request();
        assert!(matches!(reply.status, 200 | 503), "{reply:?}");
        reply.status == 200
    });
}
