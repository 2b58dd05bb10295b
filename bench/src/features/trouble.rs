//! What events that cannot finish cost those that can.

use jiff::{SignedDuration, Timestamp};
use onceward_tests::{Event, Postgres, json};

use super::Figures;
use super::rig::{PROBE, Rig, beside, mib, per_second};
use crate::report::{grouped, median};
use crate::scaled;

const EVENTS: usize = 600_000;
const APPLIED: &str = "onceward_records WHERE status = 'applied'";

fn count(number: usize) -> Event {
    Event::new("Count", format!("k-{}", number % 50_000), json!({"n": 1}))
}

pub fn neighbours(postgres: &Postgres) -> Figures {
    let start = || Rig::new(postgres, &[48]).start(1, PROBE, "");
    // Drains the healthy events, with an odd one after every so many, and gives the pace of the healthy ones.
    let pace = |rig: &Rig, every: usize, odd: &dyn Fn(usize) -> Event| {
        let mut events =
            (1..=EVENTS).flat_map(|number| [Some(count(number)), (number % every == 0).then(|| odd(number))]).flatten();
        let before = rig.store.count(APPLIED);
        let rate = rig.drain([&mut events]);
        rig.expect(before + EVENTS, APPLIED);
        rate * EVENTS as f64 / (EVENTS + EVENTS / every) as f64
    };
    // One backlog differs from the next by as much as trouble may cost, so trouble that stays the same gets three.
    let usual_pace = |rig: &Rig, every: usize, odd: &dyn Fn(usize) -> Event| {
        median(&[(); 3].map(|()| pace(rig, every, odd)), |rate| Some(*rate)).expect("there are three")
    };
    let report =
        |rig: &Rig, rate, healthy| format!("{}, at most {}", beside(rate, healthy), mib(rig.hosts[0].peak_rss()));

    let rig = start();
    let healthy = usual_pace(&rig, usize::MAX, &count);
    let mut figures = vec![("A counting plugin on 50,000 keys".into(), report(&rig, healthy, healthy))];
    for (what, kind) in [("rejected", "Reject"), ("a panic", "Panic")] {
        let rig = start();
        let poison = |number| {
            Event::new(kind, format!("poison-{number}"), json!({"code": "bad", "reason": "bad", "message": "bad"}))
        };
        // Panics are retried, and so pile up from one backlog to the next.
        let rate = if kind == "Panic" { pace(&rig, 100, &poison) } else { usual_pace(&rig, 100, &poison) };
        figures.push((format!("Those keys, with 1% of events {what}"), report(&rig, rate, healthy)));
        assert_eq!(rig.hosts[0].status(&rig.name)["breaker"], "closed");
    }

    let rig = start();
    let hold = || Event::new("Retry", "held", json!({"times": 1000}));
    rig.drain([&mut [hold()].into_iter()]);
    let rate = pace(&rig, 6, &|_| Event::new("Count", "held", json!({"n": 1})));
    rig.expect(100_001, "onceward_records WHERE key = 'held' AND status <> 'applied'");
    figures.push(("Those keys, while 100,000 events pile up behind a held key".into(), report(&rig, rate, healthy)));

    let rig = start();
    let behind = (0..100_000).map(|_| Event::new("Count", "held", json!({"n": 1})));
    rig.drain([&mut [hold()].into_iter().chain(behind)]);
    figures.push(("Those keys, once they have".into(), report(&rig, usual_pace(&rig, usize::MAX, &count), healthy)));

    let rig = start();
    let parking = rig.drain([
        &mut (0..1_000_000).map(|number| Event::new("NotYet", format!("early-{number}"), json!({"count": 1})))
    ]);
    figures.push(("Parking a million events as \"not yet\"".into(), per_second(parking, "events")));
    figures.push((
        "Those keys, while that million waits".into(),
        report(&rig, usual_pace(&rig, usize::MAX, &count), healthy),
    ));
    figures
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
