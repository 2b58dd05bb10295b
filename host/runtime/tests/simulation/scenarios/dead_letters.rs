//! Dead letters, duplicates, and messages that Kafka will not take.

use onceward_engine::{Action, Delay, Outcome, Span, Stream};

use super::start;
use crate::{
    check::receipt,
    plugin::{Op, POISON},
    workload::Form,
    world::{MINUTE, SECOND},
};

#[test]
fn a_crash_just_after_a_death_leaves_just_that_event_dead() {
    let sim = start(1, 1, |policy| policy.retry.attempts = 1);
    sim.world().send_fresh(10, Op::Call(2));
    sim.world().send_fresh(1, POISON);
    sim.world().send_fresh(10, Op::Call(2));
    while sim.world().dead_letters().count() == 0 {
        sim.run(1);
    }
    assert!(sim.world().applied().is_empty());
    sim.restart(|_| {});
    sim.run(10 * SECOND);
    let world = sim.world();
    assert_eq!((world.applied().len(), world.dead_codes()), (20, vec!["retries-exhausted"]));
}

#[test]
fn nothing_reaches_the_dlq_until_the_letter_is_committed() {
    let sim = start(1, 1, |_| {});
    sim.world().send(0, "a", Op::Illegal);
    sim.run(0);
    sim.world().take_store_away(5 * SECOND);
    sim.run(5 * SECOND - 1);
    assert!(sim.world().broker.published.is_empty());
    sim.finish();
    let world = sim.world();
    assert_eq!((world.dead_codes(), world.broker.published.len()), (vec!["illegal"], 1));
}

#[test]
fn a_missing_dlq_topic_stops_nothing_and_loses_nothing() {
    let sim = start(1, 1, |_| {});
    sim.world().broker.missing_topic = Some("in-dlq".into());
    sim.world().send(0, "a", Op::Illegal);
    sim.world().send(0, "a", Op::Count);
    sim.run(10 * MINUTE);
    assert_eq!(sim.world().broker.published.iter().map(|sent| sent.stream).collect::<Vec<_>>(), [Stream::Emits]);
    sim.world().broker.missing_topic = None;
    sim.finish();
}

#[test]
fn a_message_that_is_too_large_is_set_aside_and_the_rest_go_out() {
    for is_transactional in [false, true] {
        let sim = start(0, 1, |_| {});
        sim.restart(|world| {
            world.broker.is_transactional = is_transactional;
            world.broker.is_too_large = |message| match message.stream {
                Stream::Emits => receipt(message).number == 0,
                Stream::DeadLetters => message.key.as_deref() == Some(b"large"),
            };
            ["a", "a", "b"].into_iter().for_each(|key| _ = world.send(0, key, Op::Count));
            for key in ["large", "small"] {
                world.send_with(0, key, Op::Count, |event| event.form = Form::Undecodable);
            }
        });
        sim.finish();
        let world = sim.world();
        assert_eq!((world.db.set_aside.len(), world.broker.published.len(), world.dead_codes().len()), (2, 3, 2));
    }
}

#[test]
fn quiet_keys_go_on_beside_a_flooded_key_that_is_held_or_released() {
    let sim = start(1, 1, |policy| (policy.retry.attempts, policy.retry.redrives) = (1, vec![]));
    sim.world().send(0, "flooded", POISON);
    for _ in 0..100 {
        (0..100).for_each(|_| _ = sim.world().send(0, "flooded", Op::Count));
        sim.world().send_fresh(1, Op::Count);
    }
    sim.drain();
    assert_eq!(sim.world().applied().len(), 100);
    assert_eq!(sim.world().hindrance(0), None);

    sim.world().weather.handler_micros = 1000;
    sim.world().command(|_| Some(Action::Discard));
    sim.run(30);
    let quiet = sim.world().send(0, "quiet", Op::Count);
    sim.finish();
    let applied = sim.world().applied();
    assert!(applied.iter().position(|number| *number == quiet).is_some_and(|place| (101..5000).contains(&place)));
}

#[test]
fn a_replay_is_judged_against_the_present_state() {
    let sim = start(1, 1, |_| {});
    [Op::Count, Op::Transfer("b".into(), 3), Op::Count].into_iter().for_each(|op| _ = sim.world().send(0, "a", op));
    for _ in 0..2 {
        sim.finish();
        sim.world().command(|_| Some(Action::Replay));
        sim.finish();
        sim.world().send(0, "a", Op::Count);
    }
    let world = sim.world();
    assert_eq!(world.outcomes(1), [Outcome::Dead, Outcome::Dead, Outcome::Applied]);
    assert_eq!(world.applied(), [0, 2, 3, 1]);
}

#[test]
fn an_old_business_key_is_known_however_many_new_ones_came_since() {
    let sim = start(1, 1, |_| {});
    let send = |op| {
        sim.world().send_with(0, "a", op, |event| event.payload.reference = Some(event.payload.number));
    };
    send(Op::Call(1));
    sim.finish();
    sim.restart(|_| {});
    (0..2000).for_each(|_| send(Op::Count));
    sim.drain();
    // The checker would see it call the service again.
    sim.world().resend_with_alias(0);
    sim.finish();
    assert_eq!(sim.world().audit().last().map(|attempt| attempt.outcome), Some(Outcome::Duplicate));
}

#[test]
fn a_replay_does_not_cut_a_delay_short() {
    let sim = start(0, 1, |policy| policy.delay = Some(Delay::Fixed(Span::minutes(5))));
    sim.restart(|world| {
        world.set_shed(true);
        world.send(0, "a", Op::Count);
    });
    sim.world().command(|_| Some(Action::Replay));
    let took = sim.run_until(10 * MINUTE, "it applied", |world| world.is_done());
    assert!((5 * MINUTE - 3 * SECOND..5 * MINUTE).contains(&took), "{took}");
}
