//! What events that cannot finish cost those that can.

use std::cell::RefCell;
use std::iter::once;

use jiff::{SignedDuration, Timestamp};
use onceward_tests::{Event, Postgres, json};

use super::Figures;
use super::rig::{PROBE, Rig, beside, mib, per_second};
use crate::report::{grouped, median};
use crate::scaled;

const EVENTS: usize = 600_000;
const APPLIED: &str = "onceward_records WHERE status = 'applied'";

/// What it is called, and how to find the pace of the healthy events in it.
type Case<'a> = (&'a str, &'a dyn Fn(&Rig) -> f64);

fn count(number: usize) -> Event {
    Event::new("Count", format!("k-{}", number % 50_000), json!({"n": 1}))
}

fn poison(kind: &str, number: usize) -> Event {
    Event::new(kind, format!("poison-{number}"), json!({"code": "bad", "reason": "bad", "message": "bad"}))
}

fn behind(_: usize) -> Event {
    Event::new("Count", "held", json!({"n": 1}))
}

fn hold(rig: &Rig, queue: usize) {
    rig.drain([&mut once(Event::new("Retry", "held", json!({"times": 1000}))).chain((0..queue).map(behind))]);
}

/// Drains the healthy events, with an odd one after every so many, and gives the pace of the healthy ones.
fn pace(rig: &Rig, every: usize, odd: impl Fn(usize) -> Event) -> f64 {
    let mut events =
        (1..=EVENTS).flat_map(|number| [Some(count(number)), (number % every == 0).then(|| odd(number))]).flatten();
    let rate = rig.drain([&mut events]);
    rig.expect(EVENTS, APPLIED);
    assert_eq!(rig.hosts[0].status(&rig.name)["breaker"], "closed");
    rate * EVENTS as f64 / (EVENTS + EVENTS / every) as f64
}

fn healthy(rig: &Rig) -> f64 {
    pace(rig, usize::MAX, count)
}

fn park(rig: &Rig) -> f64 {
    rig.drain([&mut (0..1_000_000).map(|number| Event::new("NotYet", format!("early-{number}"), json!({"count": 1})))])
}

pub fn neighbours(postgres: &Postgres) -> Figures {
    let parking = RefCell::new(Vec::new());
    let cases: [Case; 6] = [
        ("A counting plugin on 50,000 keys", &healthy),
        ("Those keys, with 1% of events rejected", &|rig| pace(rig, 100, |number| poison("Reject", number))),
        ("Those keys, with 1% of events a panic", &|rig| pace(rig, 100, |number| poison("Panic", number))),
        ("Those keys, while 100,000 events pile up behind a held key", &|rig| {
            hold(rig, 0);
            let rate = pace(rig, 6, behind);
            rig.expect(100_001, "onceward_records WHERE key = 'held' AND status <> 'applied'");
            rate
        }),
        ("Those keys, once they have", &|rig| {
            hold(rig, 100_000);
            healthy(rig)
        }),
        ("Those keys, while a million events wait as \"not yet\"", &|rig| {
            parking.borrow_mut().push(park(rig));
            // As before every other backlog. Else this one would wait for the disk to catch up with the parking.
            postgres.execute("CHECKPOINT");
            healthy(rig)
        }),
    ];
    // One backlog differs from the next by as much as trouble may cost, so the cases take turns, on a fresh store each.
    let rounds = [(); 3].map(|()| {
        cases.map(|(_, case)| {
            let rig = Rig::new(postgres, &[48]).start(1, PROBE, "");
            let measured = (case(&rig), rig.hosts[0].peak_rss());
            rig.discard(postgres);
            measured
        })
    });
    let usual = |case: usize| median(&rounds, |round| Some(round[case].0)).expect("there are three");
    let figure = |case: usize| {
        let peak = rounds.iter().map(|round| round[case].1).max().expect("there are three");
        (cases[case].0.into(), format!("{}, at most {}", beside(usual(case), usual(0)), mib(peak)))
    };
    let parking = median(&parking.borrow(), |rate| Some(*rate)).expect("there are three");
    (0..cases.len()).map(figure).chain([("Parking that million".into(), per_second(parking, "events"))]).collect()
}

pub fn timers(postgres: &Postgres) -> Figures {
    let timers = scaled(1_000_000);
    let rig = Rig::new(postgres, &[48]).start(1, PROBE, "");
    // Long past, so they all fall due at the moment when the backlog has been read.
    let at = (Timestamp::now() - SignedDuration::from_hours(1)).as_millisecond();
    rig.drain(
        [&mut (0..timers).map(|number| Event::new("Arm", format!("k-{number}"), json!({"name": "t", "at": at})))],
    );
    let took = rig.time("SELECT NOT EXISTS (SELECT FROM onceward_hints) AS done", || ());
    rig.expect(timers, "onceward_states WHERE state::json ->> 'fired' = '1'");
    let figure = format!(
        "{}, at most {}",
        per_second(timers as f64 / took.as_secs_f64(), "timers"),
        mib(rig.hosts[0].peak_rss())
    );
    vec![(format!("{} timers that fall due at once", grouped(timers as f64)), figure)]
}
