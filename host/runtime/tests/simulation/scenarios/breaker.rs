//! The breaker tells an outage from poison.

use onceward_engine::{BreakerState, OnOpen, Stream};

use super::start;
use crate::{
    plugin::{Op, POISON},
    world::{MINUTE, SECOND, Sim},
};

fn state(sim: &Sim) -> BreakerState {
    sim.world().hosts[0].status.breaker
}

#[test]
fn ten_minutes_of_retries_leave_no_dead_letter_and_recovery_is_gradual() {
    let sim = start(1, 4, |_| {});
    sim.world().send_fresh(200, Op::Count);
    sim.drain();
    let ends_at = sim.world().now + 10 * MINUTE;
    sim.world().weather.dependency_down_until = ends_at;
    for second in 0..599 {
        sim.world().send_fresh(30, Op::Count);
        sim.run(SECOND);
        assert!(second < 3 || sim.world().hindrance(0) == Some("breaker-open"), "after {second} s");
    }
    assert!(sim.world().db.items.values().all(|item| item.life.failures <= 2));

    sim.run_until(MINUTE, "it recovered", |world| world.hosts[0].status.breaker == BreakerState::Recovering);
    let mut applied = vec![sim.world().applied().len()];
    for _ in 0..4 {
        sim.run(SECOND);
        applied.push(sim.world().applied().len());
    }
    let paces: Vec<_> = applied.array_windows().map(|[one, next]| next - one).collect();
    assert!(paces[0] <= 800 && paces.is_sorted_by(|one, next| one < next), "{paces:?}");
    sim.finish();
    sim.run(10 * SECOND);
    assert_eq!(state(&sim), BreakerState::Closed);
    assert!(sim.world().db.items.is_empty(), "nothing was ever dead");
}

#[test]
fn a_little_poison_opens_nothing() {
    let sim = start(1, 2, |_| {});
    for second in 0..200 {
        // The poison goes on failing long after the healthy traffic has ended.
        if second < 50 {
            sim.world().send_fresh(99, Op::Count);
            sim.world().send_fresh(1, POISON);
        }
        sim.run(SECOND);
        assert_eq!(state(&sim), BreakerState::Closed);
    }
    assert_eq!(sim.world().applied().len(), 50 * 99);
    assert_eq!(sim.world().dead_codes(), ["retries-exhausted"; 50]);
}

#[test]
fn rejections_open_nothing() {
    let sim = start(1, 1, |_| {});
    sim.world().send_fresh(500, Op::Illegal);
    assert!(sim.run_until(MINUTE, "all was read", |world| world.lag() == 0) < SECOND);
    assert_eq!(state(&sim), BreakerState::Closed);
}

#[test]
fn rejections_neither_hide_an_outage_nor_hold_up_a_probe() {
    let sim = start(1, 1, |_| {});
    for _ in 0..20 {
        sim.world().send_fresh(3, Op::Illegal);
        sim.world().send_fresh(1, POISON);
    }
    sim.world().send_fresh(2000, Op::Illegal);
    sim.world().send_fresh(100, Op::Count);
    sim.run(SECOND);
    assert_eq!(state(&sim), BreakerState::Open);
    sim.drain();
}

#[test]
fn a_run_of_poison_cannot_hold_it_open() {
    let sim = start(1, 1, |_| {});
    sim.world().send_fresh(300, POISON);
    sim.world().send_fresh(2000, Op::Count);
    sim.run(SECOND);
    assert_eq!(state(&sim), BreakerState::Open);
    sim.run_until(4 * MINUTE, "the healthy events applied", |world| world.lag() == 0);
    sim.run_until(4 * MINUTE, "the poison was dead", |world| world.dead_letters().count() == 300);
    assert_eq!((state(&sim), sim.world().applied().len()), (BreakerState::Closed, 2000));
}

#[test]
fn a_probe_gets_past_a_run_of_duplicates() {
    let sim = start(1, 1, |_| {});
    sim.world().send_fresh(1, Op::Count);
    sim.world().send_fresh(19, POISON);
    (0..5000).for_each(|_| sim.world().resend(0));
    sim.world().send_fresh(100, Op::Count);
    sim.run(SECOND);
    assert_eq!(state(&sim), BreakerState::Open);
    sim.run_until(2 * MINUTE, "all was read", |world| world.lag() == 0);
}

#[test]
fn failing_fast_keeps_consuming_and_the_redrives_heal_it() {
    let sim = start(1, 2, |policy| policy.breaker.on_open = OnOpen::DeadLetter);
    let ends_at = sim.world().now + 20 * SECOND;
    sim.world().weather.dependency_down_until = ends_at;
    sim.world().send_fresh(500, Op::Count);
    sim.run(2 * SECOND);
    assert_eq!((state(&sim), sim.world().lag()), (BreakerState::Open, 0));
    assert_eq!(sim.world().dead_codes(), ["breaker-open"; 480]);

    sim.run_until(3 * MINUTE, "all was redriven", |world| world.is_done());
    let world = sim.world();
    assert_eq!(world.applied().len(), 500);
    assert_eq!(world.broker.published.iter().filter(|message| message.stream == Stream::DeadLetters).count(), 480);
    world.check();
}
