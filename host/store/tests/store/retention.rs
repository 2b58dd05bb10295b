//! What pruning takes and leaves, and that no commit can slip past it.

use onceward_engine::{Action, Failure, Time};
use onceward_runtime::Store as _;
use onceward_store::Selection;
use onceward_tests::{PATIENCE, wait_until};

use crate::rig::{Rig, START, operator};

on_both!(
    only_what_is_finished_and_old_goes,
    a_commit_that_was_judged_by_an_older_horizon_is_fenced,
    every_page_is_pruned_and_no_other_pipeline,
    only_a_key_that_is_finished_and_unchanged_loses_its_state,
);

const HOUR: Time = 3_600_000;

fn prune(rig: &Rig, before: Time) -> u64 {
    rig.pipeline.prune(before, &mut |failure| failure.is_none()).unwrap()
}

fn ids(rig: &Rig, view: &str) -> Vec<onceward_tests::Value> {
    rig.column(&format!("SELECT DISTINCT event_id FROM onceward_{view} WHERE pipeline = 'p' ORDER BY 1"))
}

fn only_what_is_finished_and_old_goes(mut rig: Rig) {
    assert_eq!((prune(&rig, START + HOUR), rig.pipeline.horizon().unwrap()), (0, 0), "it has forgotten nothing");
    rig.send(&[("Count", "applied", "a"), ("Skip", "skipped", "a"), ("Count", "repeated", "a")]);
    rig.send(&[("Early", "parked", "b"), ("Reject", "dead", "c"), ("Reject", "discarded", "c")]);
    rig.send(&[("Count", "contested", "d"), ("Count", "contested", "e"), ("Count", "applied", "a")]);
    let discarded = Selection { event_id: Some("discarded".into()), ..Selection::default() };
    rig.pipeline.command(Action::Discard, &discarded, &operator()).unwrap();
    rig.attend();
    rig.now += 2 * HOUR;
    rig.send(&[("Count", "repeated", "a")]);

    assert_eq!(prune(&rig, START), 0);
    assert_eq!(prune(&rig, START + HOUR), 3);
    assert_eq!(ids(&rig, "records"), ["contested", "dead", "parked", "repeated"]);
    assert_eq!(ids(&rig, "audit"), ids(&rig, "records"));
    assert_eq!(ids(&rig, "dead_letters"), ["contested", "dead"]);
    assert_eq!(rig.count("a"), Some(2));

    prune(&rig, START);
    assert_eq!(rig.pipeline.horizon().unwrap(), START + HOUR, "it never moves back");
}

fn a_commit_that_was_judged_by_an_older_horizon_is_fenced(mut rig: Rig) {
    let event = |rig: &mut Rig| {
        let message = rig.message("Count", "e", "k", onceward_tests::json!({}));
        vec![rig.input(message)]
    };
    let first = event(&mut rig);
    rig.run(first);
    assert_eq!(prune(&rig, START + 1), 1);

    let again = event(&mut rig);
    let batch = rig.seal(again);
    assert_eq!(rig.commit(batch).1, Err(Failure::Fenced));
    assert_eq!(rig.count("k"), Some(1));
}

#[test]
fn the_horizon_waits_for_a_commit_that_has_passed_its_check() {
    let mut rig = Rig::on(onceward_tests::Store::postgres());
    rig.send(&[("Count", "e", "k")]);
    // The commit is held at its key, which comes after its fence and before its records.
    let mut lock = rig.db.connect();
    lock.query("BEGIN; SELECT 1 FROM onceward_keys FOR UPDATE").unwrap();
    let event = rig.event("Count", "f", "k");
    let batch = rig.seal(vec![event]);
    rig.lane.commit(batch);
    let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    wait_until("the commit to wait", PATIENCE, || rig.db.count(waiting) > 0);

    // On a slow machine the commit may give up first. Otherwise it is still to come, and must find the record.
    let pruned = rig.pipeline.prune(START + 1, &mut |_| true);
    drop(lock);
    let (_, committed) = rig.outcome();
    assert!(pruned.is_err() || committed.is_err(), "{pruned:?}");
}

fn every_page_is_pruned_and_no_other_pipeline(mut rig: Rig) {
    rig.beside("q", &[0]).send_many("Skip", "a", 10);
    ["a", "b", "c"].into_iter().for_each(|prefix| rig.send_many("Skip", prefix, 1500));
    let mut steps = 0;
    let pace = &mut |failure: Option<&_>| {
        steps += 1;
        failure.is_none()
    };
    assert_eq!((rig.pipeline.prune(START + 1, pace).unwrap(), steps), (4500, 2));
    assert_eq!(rig.column("SELECT pipeline FROM onceward_records"), ["q"; 10]);
}

fn only_a_key_that_is_finished_and_unchanged_loses_its_state(mut rig: Rig) {
    rig.send(&[("Count", "1", ""), ("Count", "2", "done"), ("Count", "3", "changed"), ("Timer", "4", "timer")]);
    rig.send(&[("Count", "5", "unfinished"), ("Count", "6", "unfinished"), ("Skip", "7", "changed")]);
    rig.send(&[("Count", "8", "letter"), ("Reject", "9", "letter"), ("Count", "10", "old"), ("Reject", "11", "old")]);
    let old = Selection { key: Some("old".into()), ..Selection::default() };
    rig.pipeline.command(Action::Discard, &old, &operator()).unwrap();
    rig.attend();
    let expire = |rig: &Rig, since| {
        rig.pipeline.expire_states(since, &|state| state == "1", &mut |failure| failure.is_none()).unwrap()
    };
    assert_eq!(expire(&rig, 0), 0);
    rig.db.query("UPDATE onceward_quiet_keys SET since = 1");
    rig.send(&[("Skip", "12", "changed")]);

    assert_eq!(expire(&rig, 2), 3);
    assert_eq!(Vec::from_iter(rig.db.states("p").into_keys()), ["changed", "letter", "timer", "unfinished"]);
    assert_eq!(rig.db.count("onceward_keys"), 5, "the old dead letter keeps its key's row");
    assert_eq!(rig.db.count("onceward_quiet_keys"), 4);

    // The lane still has both in memory.
    rig.send(&[("Count", "13", "done"), ("Count", "14", "old"), ("Reject", "15", "old")]);
    assert_eq!([rig.count("done"), rig.count("old")], [Some(1); 2]);
}
