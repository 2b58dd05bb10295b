//! The ladders of the default policy, backpressure, and the caught-up clock.

use onceward_engine::{Outcome, RatePolicy, Standing, Time};

use super::start;
use crate::{
    plugin::{Op, POISON},
    world::{self, MINUTE, SECOND, Sim},
};

/// Checks the time between an event's attempts. Each wait may run over by `slack`.
#[track_caller]
fn assert_waits(story: &[(Outcome, Time)], waits: &[Time], slack: Time) {
    let waited: Vec<_> = story.array_windows().map(|[one, next]| next.1 - one.1).collect();
    let is_right = |(waited, wait): (&Time, &Time)| (wait - 50..=wait + slack).contains(waited);
    assert!(waited.len() == waits.len() && waited.iter().zip(waits).all(is_right), "{waited:?}");
}

#[test]
fn a_failing_event_climbs_the_retry_ladder_and_then_the_redrive_ladder() {
    let sim = start(1, 1, |_| {});
    sim.world().send(0, "a", POISON);
    sim.world().send(0, "a", Op::Count);
    sim.run(8 * 60 * MINUTE);

    let world = sim.world();
    let story = world.story(0);
    assert_eq!(world.outcomes(0), [[Outcome::Retry; 7].as_slice(), &[Outcome::Dead; 6]].concat());
    assert_waits(&story[..8], &[1, 2, 4, 8, 16, 30, 30].map(|seconds| seconds * SECOND), SECOND + 50);
    assert_waits(&story[7..], &[1, 5, 15, 60, 120].map(|minutes| minutes * MINUTE), 50);
    let letter = world.dead_letters().next().and_then(|item| item.life.letter.as_ref());
    assert_eq!(letter.map(|letter| letter.standing), Some(Standing::Open));
    assert_eq!((world.applied(), world.broker.published.len()), (vec![], 1));
}

#[test]
fn an_early_event_climbs_the_not_yet_ladder_and_dies() {
    let sim = start(1, 1, |_| {});
    sim.world().send(0, "a", Op::Early);
    sim.run(4 * 60 * MINUTE);
    let world = sim.world();
    assert_waits(&world.story(0), &[1, 5, 15, 60, 120].map(|minutes| minutes * MINUTE), 200);
    assert_eq!(world.dead_codes(), ["never-ready"]);
}

#[test]
fn backpressure_counts_retries_and_lets_go_when_they_end() {
    let sim = start(1, 1, |policy| policy.limits.waiting = 5);
    sim.world().send_fresh(5, Op::Flaky(3));
    sim.run(2 * SECOND);
    sim.world().send_fresh(10, Op::Count);
    sim.run(2 * SECOND);
    assert_eq!(sim.world().hindrance(0), Some("backpressure"));
    assert_eq!(sim.world().lag(), 10);
    sim.finish();
    assert_eq!(sim.world().applied().len(), 15);
}

#[test]
fn backpressure_ignores_early_events_which_await_what_it_would_block() {
    let sim = start(1, 1, |policy| policy.limits.waiting = 5);
    (0..50).for_each(|_| _ = sim.world().send(0, "a", Op::Early));
    sim.run(3 * SECOND);
    assert_eq!(sim.world().hindrance(0), None);
    sim.world().send(0, "a", Op::Open);
    sim.run(SECOND);
    assert_eq!(sim.world().applied(), [50].into_iter().chain(0..50).collect::<Vec<_>>());
}

#[test]
fn a_full_outbox_pauses_consumption() {
    let sim = start(1, 1, |policy| policy.limits.outbox = 10);
    sim.world().broker.missing_topic = Some("out".into());
    for _ in 0..2 {
        sim.world().send_fresh(10, Op::Count);
        sim.run(2 * SECOND);
    }
    assert_eq!(sim.world().hindrance(0), Some("backpressure"));
    assert_eq!(sim.world().lag(), 10);
    sim.world().broker.missing_topic = None;
    sim.finish();
}

#[test]
fn draining_a_backlog_expires_no_order_whose_payment_is_in_it() {
    let mut policy = world::policy();
    policy.retry.not_yet.truncate(1);
    let sim = Sim::new(1, 2, policy);
    {
        let world = &mut *sim.world();
        world.rate = Some(RatePolicy { max: 20, recover_in: None, min: None });
        let paid = world.send(0, "paid", Op::Arm(SECOND));
        world.send(0, "unpaid", Op::Arm(SECOND));
        world.send(0, "early", Op::Early);
        // The payment is minutes away, and on the other host.
        (0..2000).for_each(|_| _ = world.send(1, "busy", Op::Count));
        world.send(1, "paid", Op::Disarm(paid));
        world.send(1, "early", Op::Open);
        (0..2).for_each(|_| _ = world.start_host());
    }
    sim.run(3 * MINUTE);
    assert!(sim.world().lag() > 0);
    assert_eq!(sim.world().timers_fired(), 0);
    sim.finish();
    let world = sim.world();
    assert_eq!((world.timers_fired(), world.dead_codes()), (1, vec![]));
    assert!(world.applied().contains(&2));
}

#[test]
fn a_timer_fires_on_time_under_steady_traffic() {
    let sim = start(2, 4, |_| {});
    sim.world().send(0, "a", Op::Arm(5 * SECOND));
    let took = sim.run_until(MINUTE, "it fired", |world| {
        world.send_fresh(8, Op::Count);
        world.timers_fired() == 1
    });
    assert!((5 * SECOND..7 * SECOND).contains(&took), "{took}");
}

#[test]
fn a_newer_state_waits_for_a_newer_plugin() {
    let sim = start(1, 1, |_| {});
    sim.world().deploy(true);
    sim.run(SECOND);
    sim.world().send(0, "a", Op::Count);
    sim.drain();
    sim.restart(|world| world.plugin.state_version = 1);
    sim.world().send(0, "a", Op::Count);
    sim.run(10 * MINUTE);
    assert_eq!(sim.world().db.items.values().map(|item| item.code()).collect::<Vec<_>>(), ["newer-state"]);
    sim.world().deploy(true);
    sim.finish();
    assert_eq!(sim.world().outcomes(1), [Outcome::Applied]);
}

#[test]
fn an_outage_of_the_store_or_the_broker_spends_no_attempt() {
    for (code, is_store) in [("outage", true), ("broker-unreachable", false)] {
        let sim = start(2, 4, |_| {});
        sim.world().send_fresh(200, Op::Call(1));
        sim.run(5);
        if is_store {
            sim.world().take_store_away(5 * MINUTE)
        } else {
            sim.world().take_broker_away(5 * MINUTE)
        }
        assert!(sim.turns_per_second(4 * MINUTE) < 10);
        assert_eq!(sim.world().hindrance(0), Some(code));
        sim.run(MINUTE);
        sim.finish();
        sim.run(5 * SECOND);
        let world = sim.world();
        assert!(world.audit().all(|attempt| (attempt.outcome, attempt.number) == (Outcome::Applied, 1)));
        assert_eq!((world.hosts.len(), world.hindrance(0)), (2, None));
    }
}

#[test]
fn keys_that_were_dropped_from_memory_come_back_with_their_waits() {
    let sim = start(1, 2, |_| {});
    // With names this long, the keys weigh more than the engine's cache may.
    for round in 0..2 {
        for number in 0..if round == 0 { 55_000 } else { 500 } {
            let op = [Op::Flaky(1), Op::Arm(SECOND), Op::Call(1)].get(number % 400).cloned().unwrap_or(Op::Count);
            sim.world().send(number % 2, &format!("{number:01000}"), op);
        }
    }
    sim.finish();
    assert_eq!(sim.world().applied().len(), 55_500);
}

#[test]
fn a_large_batch_that_meets_an_old_duplicate_is_fetched_again() {
    let sim = start(1, 2, |_| {});
    let old = sim.world().send(0, "old", Op::Count);
    sim.run(100);
    // The new host has never met that id, and by the time that it comes, is guessing that ids are new.
    sim.restart(|world| {
        world.send_fresh(30_000, Op::Count);
        world.resend(old);
        world.send_fresh(10_000, Op::Count);
    });
    sim.finish();
    assert_eq!(sim.world().applied().len(), 40_001);
}
