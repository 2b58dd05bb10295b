//! A small story for each kind of wait, told again and again with a mishap at each of its steps in turn.
//!
//! There is a step on each side of every read, write, commit, publish and run of the handler. So a host crashes
//! both before each commit, and after it with the reply lost.

use std::panic;

use onceward_engine::{Action, OnExhausted, Policy};

use crate::{
    plugin::{Op, POISON},
    seeds::short_retries,
    workload::Form,
    world::{self, Mishap, Sim, World},
};

struct Story {
    on_exhausted: OnExhausted,
    begin: fn(&mut World),
    /// What an operator does with each dead letter, once the first events have gone as far as they can.
    action: Option<Action>,
    /// The events that apply, in order, with the attempt on which each does.
    applied: &'static [(usize, u32)],
    dead: &'static [&'static str],
}

const STORY: Story = Story { on_exhausted: OnExhausted::Hold, begin: |_| {}, action: None, applied: &[], dead: &[] };

impl Story {
    fn survives_every_mishap(self) {
        for (hosts, is_transactional) in [(1, false), (2, true)] {
            let steps = self.tell(hosts, is_transactional, None);
            for mishap in [Mishap::Crash, Mishap::Error, Mishap::Freeze] {
                for step in 1..=steps {
                    let told = panic::catch_unwind(|| self.tell(hosts, is_transactional, Some((step, mishap))));
                    assert!(told.is_ok(), "it failed on {hosts} hosts, with a {mishap:?} at step {step} of {steps}");
                }
            }
        }
    }

    /// Returns the number of steps.
    fn tell(&self, hosts: usize, is_transactional: bool, ambush: Option<(u32, Mishap)>) -> u32 {
        let sim = Sim::new(1, 2, Policy { retry: short_retries(self.on_exhausted), ..world::policy() });
        {
            let world = &mut *sim.world();
            (world.weather.ambush, world.broker.is_transactional) = (ambush, is_transactional);
            (self.begin)(world);
            (0..hosts).for_each(|_| _ = world.start_host());
        }
        if let Some(action) = self.action {
            sim.run_until(60_000, "an operator was needed", |world| {
                world.lag() == 0 && world.dead_letters().any(|item| item.life.wait.until.is_none())
            });
            sim.world().set_shed(false);
            sim.world().command(|_| Some(action));
        }
        sim.run_until(60_000, "all was done", |world| world.is_done());
        let steps = sim.world().steps;
        assert!(ambush.is_none_or(|(step, _)| step <= steps), "the mishap never struck");
        sim.finish();

        let world = sim.world();
        let applied: Vec<_> = world.receipts().iter().map(|receipt| (receipt.number, receipt.attempt)).collect();
        // How often an early event is tried depends on how long it waits.
        let is_expected = |(got, expected): (&(usize, u32), &(usize, u32))| {
            got.0 == expected.0 && (got.1 == expected.1 || world.workload.events[got.0].payload.op == Op::Early)
        };
        assert!(
            applied.len() == self.applied.len() && applied.iter().zip(self.applied).all(is_expected),
            "{applied:?}"
        );
        assert_eq!(world.dead_letters().map(|item| item.code()).collect::<Vec<_>>(), self.dead);
        steps
    }
}

fn send(world: &mut World, ops: impl IntoIterator<Item = Op>) {
    ops.into_iter().for_each(|op| _ = world.send(0, "a", op));
}

#[test]
fn a_retry_with_an_event_behind_it() {
    let begin = |world: &mut World| send(world, [Op::Flaky(2), Op::Count]);
    Story { begin, applied: &[(0, 3), (1, 1)], ..STORY }.survives_every_mishap();
}

#[test]
fn a_trap() {
    let begin = |world: &mut World| send(world, [Op::Trap(1), Op::Count]);
    Story { begin, applied: &[(0, 2), (1, 1)], ..STORY }.survives_every_mishap();
}

#[test]
fn an_early_event() {
    let begin = |world: &mut World| {
        send(world, [Op::Early, Op::Count]);
        world.after(300, |world| send(world, [Op::Open]));
    };
    Story { begin, applied: &[(1, 1), (2, 1), (0, 2)], ..STORY }.survives_every_mishap();
}

#[test]
fn an_early_event_whose_time_never_comes() {
    let begin = |world: &mut World| send(world, [Op::Early, Op::Count]);
    Story { begin, applied: &[(1, 1)], dead: &["never-ready"], ..STORY }.survives_every_mishap();
}

#[test]
fn a_delay() {
    let begin = |world: &mut World| {
        world.send_with(0, "a", Op::Count, |event| event.payload.at = Some(world::START + 2000));
        send(world, [Op::Count]);
    };
    Story { begin, applied: &[(0, 1), (1, 1)], ..STORY }.survives_every_mishap();
}

#[test]
fn two_calls() {
    let begin = |world: &mut World| send(world, [Op::Call(2), Op::Count]);
    Story { begin, applied: &[(0, 1), (1, 1)], ..STORY }.survives_every_mishap();
}

#[test]
fn a_timer_that_fires_and_one_that_is_cancelled() {
    let begin = |world: &mut World| send(world, [Op::Arm(1000), Op::Arm(500), Op::Disarm(1)]);
    Story { begin, applied: &[(0, 1), (1, 1), (2, 1), (0, 1)], ..STORY }.survives_every_mishap();
}

#[test]
fn a_redrive_that_holds_its_key() {
    let begin = |world: &mut World| send(world, [Op::Flaky(4), Op::Count]);
    Story { begin, applied: &[(0, 5), (1, 1)], ..STORY }.survives_every_mishap();
}

#[test]
fn a_redrive_that_lets_its_key_go_on() {
    let begin = |world: &mut World| send(world, [Op::Flaky(4), Op::Count]);
    Story { on_exhausted: OnExhausted::Continue, begin, applied: &[(1, 1), (0, 5)], ..STORY }.survives_every_mishap();
}

#[test]
fn a_replay_of_a_letter_that_holds_its_key() {
    let begin = |world: &mut World| send(world, [Op::Flaky(5), Op::Count]);
    Story { begin, action: Some(Action::Replay), applied: &[(0, 6), (1, 1)], ..STORY }.survives_every_mishap();
}

#[test]
fn a_discard_of_a_letter_that_holds_its_key() {
    let begin = |world: &mut World| send(world, [POISON, Op::Count]);
    Story { begin, action: Some(Action::Discard), applied: &[(1, 1)], ..STORY }.survives_every_mishap();
}

#[test]
fn rejections() {
    let begin = |world: &mut World| {
        world.send_with(0, "a", Op::Count, |event| event.form = Form::Undecodable);
        send(world, [Op::Illegal, Op::Count]);
    };
    Story { begin, applied: &[(2, 1)], dead: &["undecodable", "illegal"], ..STORY }.survives_every_mishap();
}

#[test]
fn refused_rows() {
    let begin = |world: &mut World| send(world, [Op::Row, Op::RefusedRow, Op::RefusedRow, Op::RefusedRow, Op::Row]);
    Story { begin, applied: &[(0, 1), (4, 1)], dead: &["row-refused"; 3], ..STORY }.survives_every_mishap();
}

#[test]
fn a_shed_event_that_is_replayed() {
    let begin = |world: &mut World| {
        world.set_shed(true);
        send(world, [Op::Count]);
    };
    Story { begin, action: Some(Action::Replay), applied: &[(0, 2)], ..STORY }.survives_every_mishap();
}

#[test]
fn a_conflict_of_business_keys_that_is_forced() {
    let begin = |world: &mut World| {
        let first = world.send_with(0, "a", Op::Count, |event| event.payload.reference = Some(7));
        world.send_rival(first, 0, "a");
    };
    Story { begin, action: Some(Action::Force), applied: &[(0, 1), (1, 2)], ..STORY }.survives_every_mishap();
}

#[test]
fn a_transfer_between_two_keys() {
    let begin = |world: &mut World| {
        send(world, [Op::Count, Op::Transfer("b".into(), 1), Op::Transfer("b".into(), 1)]);
        world.after(15_000, |world| _ = world.send(1, "b", Op::Transfer("a".into(), 1)));
        world.send_with(1, "c", Op::Skip, |event| event.payload.at = Some(world::START + 15_100));
    };
    Story { begin, applied: &[(0, 1), (1, 1), (4, 1)], dead: &["overdrawn"], ..STORY }.survives_every_mishap();
}
