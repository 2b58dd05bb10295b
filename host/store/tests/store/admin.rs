//! What operators read and change.

use onceward_engine::{Action, Failure, Name, Standing};
use onceward_runtime::Store as _;
use onceward_store::Selection;
use onceward_tests::json;

use crate::rig::{Rig, START, operator, partition};

on_both!(
    switches_are_stored_and_logged,
    a_seek_fences_the_owner,
    dead_letters_are_selected_and_paged,
    an_id_conflict_needs_force,
    events_and_keys_tell_their_stories,
    the_overview_counts_what_waits,
);

fn switches_are_stored_and_logged(mut rig: Rig) {
    rig.pipeline.set_paused(true, &operator()).unwrap();
    rig.pipeline.set_shed(&["Viewed".into()].into(), &operator()).unwrap();
    let control = rig.pipeline.store().switches().unwrap()["p"].control.clone();
    assert_eq!((control.paused.as_deref(), control.shed), (Some("ana: a test"), ["Viewed".into()].into()));
    rig.pipeline.set_paused(false, &operator()).unwrap();
    assert_eq!(rig.pipeline.store().switches().unwrap()["p"].control.paused, None);
    rig.lane.log("restored", "it went back").unwrap();
    rig.pipeline.note(&operator(), "look", json!({"at": 1})).unwrap();

    let log = rig.pipeline.operations(i64::MAX, 3).unwrap();
    assert_eq!(log.iter().map(|entry| &entry.action).collect::<Vec<_>>(), ["look", "restored", "resume"]);
    assert_eq!((&log[0].detail, &*log[1].actor), (&Some(json!({"at": 1})), "host here"));
    let older = rig.pipeline.operations(log[2].id, 10).unwrap();
    assert_eq!(older.iter().map(|entry| &entry.action).collect::<Vec<_>>(), ["shed", "pause", "deploy"]);
}

fn a_seek_fences_the_owner(mut rig: Rig) {
    rig.send_many("Count", "e", 3);
    assert_eq!(rig.pipeline.seek(&[(partition(0), 1), (partition(9), 4)], &operator()).unwrap(), [Some(3), None]);
    let event = rig.event("Count", "late", "k");
    let batch = rig.seal(vec![event]);
    assert_eq!(rig.commit(batch).1, Err(Failure::Fenced));
    assert_eq!(rig.lane.progress().unwrap(), [(partition(0), 1), (partition(9), 4)]);
    assert_eq!(rig.pipeline.store().switches().unwrap()["p"].control.seeks, 1);
}

fn dead_letters_are_selected_and_paged(mut rig: Rig) {
    rig.send_many("Reject", "r", 4);
    let all = rig.pipeline.dead_letters(&Selection::default(), 0, 10).unwrap();
    let first = Selection { ids: Some(vec![all[0].id]), ..Selection::default() };
    rig.pipeline.command(Action::Discard, &first, &operator()).unwrap();
    rig.attend();

    let found = |selection: Selection, after, most| -> Vec<_> {
        rig.pipeline.dead_letters(&selection, after, most).unwrap().into_iter().map(|letter| letter.event_id).collect()
    };
    let any = Selection::default;
    assert_eq!(found(any(), 0, 2), ["r1", "r2"]);
    assert_eq!(found(any(), all[2].id, 2), ["r3"]);
    assert_eq!(found(Selection { status: Some(Standing::Discarded), ..any() }, 0, 9), ["r0"]);
    assert_eq!(found(Selection { code: Some("illegal".into()), key: Some("r2".into()), ..any() }, 0, 9), ["r2"]);
    assert_eq!(found(Selection { event_id: Some("r3".into()), ..any() }, 0, 9), ["r3"]);
    assert!(found(Selection { ids: Some(Vec::new()), ..any() }, 0, 9).is_empty());
    assert!(found(Selection { code: Some("' OR ''='".into()), ..any() }, 0, 9).is_empty());
}

fn an_id_conflict_needs_force(mut rig: Rig) {
    rig.send(&[("Count", "e", "k")]);
    let rival = rig.message("Count", "e", "k", json!({"once": "other"}));
    rig.run(vec![rig.input(rival)]);
    let queued = rig.pipeline.command(Action::Replay, &Selection::default(), &operator()).unwrap();
    assert_eq!((queued.queued, queued.need_force), (0, 1));
    assert_eq!(rig.pipeline.command(Action::Force, &Selection::default(), &operator()).unwrap().queued, 1);
    rig.attend();
    assert_eq!(rig.column("SELECT status FROM onceward_dead_letters"), ["resolved"]);
    assert_eq!((rig.count("k"), rig.db.count("onceward_records")), (Some(2), 1));
}

fn events_and_keys_tell_their_stories(mut rig: Rig) {
    rig.send(&[("Timer", "t", "k"), ("Flaky", "f", "k"), ("Count", "c", "k")]);
    let key = rig.pipeline.key(&Name::parse("k")).unwrap().unwrap();
    assert_eq!((key.state.unwrap().get(), &*key.timers[0].due_at), ("1", "2027-01-01T00:00:05.000Z"));
    assert_eq!(key.waiting.iter().map(|item| &item.waits_for).collect::<Vec<_>>(), ["retry", "behind"]);
    let story = |rig: &Rig, id| rig.pipeline.event(&Name::parse(id)).unwrap();
    assert_eq!(story(&rig, "f").unwrap().waiting.unwrap().reason.as_deref(), Some("not now"));

    rig.now += 3000;
    rig.attend();
    let flaky = story(&rig, "f").unwrap();
    assert_eq!(
        flaky.steps.iter().map(|step| (&*step.status, step.attempt)).collect::<Vec<_>>(),
        [("retry", 1), ("applied", 2)]
    );
    assert_eq!(story(&rig, "t").unwrap().steps[0].plugin_version.as_deref(), Some("1.0.0+01234567"));
    assert!(flaky.waiting.is_none() && story(&rig, "none").is_none());
    assert!(rig.pipeline.key(&Name::parse("none")).unwrap().is_none());
}

fn the_overview_counts_what_waits(mut rig: Rig) {
    let empty = rig.pipeline.overview().unwrap();
    assert_eq!((empty.oldest_unfinished, empty.oldest_unsent, empty.unsent), (None, None, 0));
    rig.send(&[
        ("Flaky", "f", "a"),
        ("Count", "c", "a"),
        ("Early", "y", "b"),
        ("Reject", "r", "c"),
        ("Emit", "e", "d"),
    ]);
    rig.pipeline.command(Action::Replay, &Selection::default(), &operator()).unwrap();
    let overview = rig.pipeline.overview().unwrap();
    assert_eq!(json!(overview.waiting), json!({"behind": 1, "not-yet": 1, "retry": 1}));
    assert_eq!((overview.open_dead_letters, overview.commands, overview.unsent), (1, 1, 2));
    assert_eq!((overview.oldest_unfinished, overview.partitions[0].owner.as_deref()), (Some(START), Some("here")));
}
