//! Partitions that change hands, and hosts that do not know it yet.

use onceward_engine::{BreakerState, Failure, Outcome};
use onceward_runtime::Note;

use super::start;
use crate::{
    plugin::{Op, POISON},
    workload::Form,
    world::{MINUTE, Mishap, SECOND, START, Sim},
};

/// Rebalances until the first partition has another owner.
fn move_partition(sim: &Sim) {
    let mut world = sim.world();
    let owner = world.owner(0);
    while world.owner(0) == owner {
        world.rebalance();
    }
    drop(world);
    sim.run(100);
}

#[test]
fn a_clean_stop_commits_what_is_in_hand_and_mirrors_just_that() {
    let sim = start(1, 1, |_| {});
    sim.world().weather.handler_micros = 2000;
    sim.world().send_fresh(5000, Op::Count);
    sim.run(10);
    sim.world().post(0, Note::Stop);
    sim.run_until(SECOND, "it stopped", |world| !world.hosts[0].is_alive);
    {
        let world = sim.world();
        assert!(world.lag() > 0 && world.hosts.len() == 1);
        assert_eq!(world.broker.logs[0].mirrored(), world.db.offset(0));
    }
    sim.finish();
}

#[test]
fn a_late_mirror_from_the_last_owner_is_put_right_with_no_traffic() {
    let sim = start(2, 1, |_| {});
    sim.world().send_fresh(5, Op::Count);
    sim.finish();
    let stale = sim.world().broker.logs[0].mark.clone();
    move_partition(&sim);
    sim.world().send_fresh(5, Op::Count);
    sim.finish();
    sim.world().broker.logs[0].mark = stale;
    sim.run(31 * SECOND);
    assert_eq!(sim.world().broker.logs[0].mirrored(), Some(10));
}

#[test]
fn a_host_that_thaws_in_mid_batch_leaves_nothing() {
    let sim = start(2, 1, |_| {});
    let frozen = sim.world().owner(0);
    sim.world().send(0, "a", Op::Count);
    sim.world().send(0, "a", Op::Illegal);
    // After it has read the ids and the key, and as it runs the handler.
    let step = sim.world().steps + 5;
    sim.world().weather.ambush = Some((step, Mishap::Freeze));
    sim.run(10 * SECOND);
    sim.finish();
    let world = sim.world();
    assert_eq!(world.hosts[frozen].failures, [Failure::Fenced]);
    assert_eq!((world.applied(), world.dead_codes(), world.broker.published.len()), (vec![0], vec!["illegal"], 2));
}

#[test]
fn an_owner_that_is_fenced_by_a_late_claim_claims_again() {
    let sim = start(1, 1, |_| {});
    sim.world().db.seize(0);
    sim.world().send_fresh(3, Op::Count);
    sim.finish();
    assert_eq!(sim.world().hosts[0].failures, [Failure::Fenced]);
}

#[test]
fn nothing_is_taken_until_a_failed_rewind_has_worked() {
    let sim = start(1, 1, |_| {});
    sim.world().send(0, "a", Op::Count);
    sim.run(0);
    sim.world().take_store_away(SECOND);
    sim.world().take_broker_away(MINUTE);
    sim.world().send(0, "a", Op::Count);
    sim.run(MINUTE - SECOND);
    assert_eq!(sim.world().db.offset(0), Some(0));
    sim.finish();
    assert_eq!(sim.world().applied(), [0, 1]);
}

#[test]
fn an_offset_that_is_handed_over_twice_has_one_effect() {
    let sim = start(1, 1, |_| {});
    sim.world().weather.unreliability = 1.0;
    sim.world().send(0, "a", Op::Count);
    sim.world().send_with(0, "a", Op::Count, |event| event.form = Form::Undecodable);
    sim.run(0);
    sim.finish();
    let world = sim.world();
    assert_eq!((world.audit().count(), world.dead_codes()), (2, vec!["undecodable"]));
}

#[test]
fn a_partition_that_the_breaker_paused_flows_when_it_comes_back() {
    let sim = start(2, 1, |_| {});
    let first = sim.world().owner(0);
    sim.world().weather.dependency_down_until = START + SECOND;
    sim.world().send_fresh(100, Op::Count);
    sim.run(SECOND);
    assert_eq!(sim.world().hosts[first].status.breaker, BreakerState::Open);
    move_partition(&sim);
    sim.drain();
    move_partition(&sim);
    sim.world().send_fresh(100, Op::Count);
    sim.drain();
    sim.finish();
}

#[test]
fn an_operators_pause_holds_on_every_owner() {
    let sim = start(2, 1, |_| {});
    sim.world().send(0, "a", Op::Flaky(1));
    sim.drain();
    sim.world().set_paused(true);
    sim.run(100);
    sim.world().send_fresh(3, Op::Count);
    for _ in 0..2 {
        move_partition(&sim);
        assert!(sim.turns_per_second(MINUTE) < 10);
    }
    let host = sim.restart(|_| {});
    assert_eq!(sim.world().hindrance(host), Some("paused"));
    assert!(sim.world().applied().is_empty());
    sim.world().set_paused(false);
    sim.finish();
}

#[test]
fn an_events_count_of_tries_moves_with_it() {
    let sim = start(2, 1, |_| {});
    sim.world().send(0, "a", POISON);
    sim.run_until(MINUTE, "it failed three times", |world| world.outcomes(0).len() == 3);
    move_partition(&sim);
    move_partition(&sim);
    sim.world().send(0, "b", Op::Flaky(1));
    sim.run_until(3 * MINUTE, "it was dead", |world| world.dead_letters().count() == 1);
    let world = sim.world();
    assert_eq!((world.outcomes(0).len(), world.outcomes(1)), (8, vec![Outcome::Retry, Outcome::Applied]));
}
