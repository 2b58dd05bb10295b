//! Worlds, workloads and faults drawn from a seed.

use std::{
    env, panic,
    time::{Duration, Instant},
};

use onceward_engine::{BreakerPolicy, OnExhausted, OnOpen, Policy, RetryPolicy, Span};

use crate::{
    workload::Mix,
    world::{self, Mishap, SECOND, Sim, World, db::Guard},
};

const QUICK_SEEDS: u64 = 1500;

#[test]
fn the_promise_holds() {
    let setting = |name| {
        env::var(name).ok().map(|text| text.parse::<u64>().unwrap_or_else(|_| panic!("{name} must be a whole number")))
    };
    let began = Instant::now();
    let seeds: Box<dyn Iterator<Item = u64>> = match (setting("ONCEWARD_SEED"), setting("ONCEWARD_SOAK_SECONDS")) {
        (Some(seed), _) => Box::new(seed..=seed),
        (_, Some(seconds)) => {
            Box::new((fastrand::u64(..1 << 48)..).take_while(move |_| began.elapsed() < Duration::from_secs(seconds)))
        }
        _ => Box::new(0..setting("ONCEWARD_SEEDS").unwrap_or(QUICK_SEEDS)),
    };
    let mut count = 0;
    for seed in seeds {
        let rerun = "cargo test --release --workspace --test simulation the_promise_holds";
        assert!(breach(seed, None).is_none(), "seed {seed} failed; run it again with: ONCEWARD_SEED={seed} {rerun}");
        count += 1;
    }
    println!("{count} seeds passed in {:.1?}", began.elapsed());
}

#[test]
fn a_seed_always_plays_out_alike() {
    for seed in 0..20 {
        let [one, other] = [(); 2].map(|()| play(seed, None).world().db.history.tokens.clone());
        assert_eq!(one, other, "seed {seed}");
    }
}

#[test]
fn the_checker_notices_a_store_with_no_fence() {
    assert_caught(Guard::Fence, "moved stored progress back");
}

#[test]
fn the_checker_notices_a_store_with_no_version_check() {
    assert_caught(Guard::Version, "an update was lost");
}

#[test]
fn the_checker_notices_a_store_with_no_unique_index() {
    assert_caught(Guard::UniqueIndex, "it applied twice");
}

#[test]
fn the_checker_notices_a_store_that_does_not_check_the_horizon() {
    assert_caught(Guard::Horizon, "it applied twice");
}

fn assert_caught(without: Guard, complaint: &str) {
    let seed = (0..QUICK_SEEDS).find(|seed| breach(*seed, Some(without)).is_some_and(|said| said.contains(complaint)));
    let seed = seed.unwrap_or_else(|| panic!("without {without:?}, no seed failed with {complaint:?}"));
    assert_eq!(breach(seed, None), None, "seed {seed} fails with the guard too");
}

/// What the checker has against a seed.
fn breach(seed: u64, without: Option<Guard>) -> Option<String> {
    let panic = panic::catch_unwind(|| drop(play(seed, without))).err()?;
    let fixed = panic.downcast_ref::<&str>().copied().unwrap_or_default();
    Some(panic.downcast_ref::<String>().map_or(fixed, String::as_str).into())
}

fn play(seed: u64, without: Option<Guard>) -> Sim {
    let mut random = fastrand::Rng::with_seed(seed);
    let sim = Sim::new(random.u64(..), random.usize(1..=4), policy(&mut random));
    let span = random.i64(1..12) * SECOND;
    {
        let world = &mut *sim.world();
        world.db.without = without;
        world.broker.is_transactional = random.bool();
        (0..random.usize(1..=3)).for_each(|_| _ = world.start_host());
        let messages = schedule_traffic(world, span);
        for _ in 0..random.usize(..16) {
            world.after(random.i64(0..span + SECOND), World::strike_at_random);
        }
        if random.u8(..3) == 0 {
            world.keep_pruning(random.i64(0..3 * SECOND), span + 6 * SECOND);
        }
        let severity = pick(&mut random, [0.0, 0.1, 1.0, 4.0]) / messages as f64;
        world.weather.chances = [(Mishap::Crash, 0.1), (Mishap::Error, 0.4), (Mishap::Freeze, 0.1)]
            .map(|(mishap, weight)| (mishap, weight * severity))
            .into();
        world.weather.unreliability = pick(&mut random, [0.0, 0.02, 0.2]);
        world.weather.handler_micros = pick(&mut random, [0, 20, 20, 9000]);
    }
    sim.run(span + 6 * SECOND);
    sim.finish();
    sim.world().command_at_random();
    sim.finish();
    let turns = sim.turns_per_second(2 * SECOND);
    assert!(turns < 50, "an idle lane takes {turns} turns a second");
    sim
}

/// The waits are short, so that every ladder is climbed to its top.
pub fn short_retries(on_exhausted: OnExhausted) -> RetryPolicy {
    RetryPolicy {
        attempts: 3,
        first_delay: Span(100),
        max_delay: Span(300),
        jitter: Span(100),
        redrives: vec![Span(500), Span(1000)],
        not_yet: vec![Span(500), Span(2000)],
        on_exhausted,
    }
}

fn policy(random: &mut fastrand::Rng) -> Policy {
    let mut policy = world::policy();
    policy.retry = short_retries(pick(random, [OnExhausted::Hold, OnExhausted::Continue]));
    policy.breaker = BreakerPolicy {
        window: pick(random, [10, 100, 100]),
        open_for: Span(1500),
        on_open: pick(random, [OnOpen::Pause, OnOpen::DeadLetter]),
        ..policy.breaker
    };
    policy.limits.waiting = pick(random, [3, 10_000]);
    policy.limits.outbox = pick(random, [40, 500_000]);
    policy
}

fn pick<T: Copy, const N: usize>(random: &mut fastrand::Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

/// Returns how many messages there will be.
fn schedule_traffic(world: &mut World, span: i64) -> usize {
    let random = &mut world.random.fork();
    let kinds = if random.bool() { u32::MAX } else { random.u32(..) & random.u32(..) };
    let strays = pick(random, [0.0, 0.0, 0.3]);
    let (count, mix) = match random.u8(..16) {
        // Enough that is new for the engine to start guessing, and a little that is old for it to guess wrong.
        0 => (1500, Mix { keys: pick(random, [20, 5000]), odd: 0.1, repeats: 0.004, strays, hot: 0.0, kinds }),
        // A queue of several pages behind one key.
        1 => (600, Mix { keys: 4, odd: 0.03, repeats: 0.02, strays, hot: 0.9, kinds }),
        _ => (random.usize(5..100), Mix { keys: random.usize(2..12), odd: 0.6, repeats: 0.1, strays, hot: 0.1, kinds }),
    };
    let mut left = count;
    while left > 0 {
        let burst = random.usize(1..=left.min(count / 8 + 1));
        world.after(random.i64(0..span), move |world| (0..burst).for_each(|_| world.send_at_random(mix)));
        left -= burst;
    }
    count
}
