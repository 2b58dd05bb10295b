//! Inboxes, hints and commands.

use onceward_engine::{Action, Name, Reader};
use onceward_runtime::Store as _;
use onceward_store::Selection;

use crate::rig::{Rig, START, operator};

on_both!(
    an_inbox_is_read_in_pages_of_live_items,
    a_long_inbox_drains_in_order,
    hints_come_when_due_to_their_partitions_owner,
    the_agenda_tells_of_limits,
    commands_come_in_order_and_are_spent_once,
);

fn an_inbox_is_read_in_pages_of_live_items(mut rig: Rig) {
    rig.send(&[
        ("Early", "a1", "a"),
        ("Reject", "dead", "a"),
        ("Early", "a2", "a"),
        ("Early", "a3", "a"),
        ("Early", "b1", "b"),
    ]);
    let (a, b) = (Name::parse("a"), Name::parse("b"));
    let mut page = |wanted: &[_], most| -> Vec<_> {
        let items = rig.lane.pages(wanted, most).unwrap();
        items.iter().map(|item| (item.event.id.to_string(), item.seq)).collect()
    };
    let all = page(&[(a.clone(), 0..i64::MAX)], 10);
    assert_eq!(all.iter().map(|(id, _)| id).collect::<Vec<_>>(), ["a1", "a2", "a3"]);
    assert_eq!(page(&[(a.clone(), 0..i64::MAX)], 2), all[..2]);
    assert_eq!(page(&[(a.clone(), all[0].1 + 1..i64::MAX)], 1), all[1..2]);
    assert_eq!(page(&[(a.clone(), 0..all[2].1)], 10), all[..2]);
    assert_eq!(page(&[(a, 0..i64::MAX), (b, 0..i64::MAX), (Name::parse("none"), 0..9)], 2).len(), 3);
}

fn a_long_inbox_drains_in_order(mut rig: Rig) {
    let kind = |n| if n == 0 { "Flaky" } else { "Count" };
    let inputs = (0..1500).map(|n| rig.event(kind(n), &format!("e{n}"), "k")).collect();
    rig.run(inputs);
    let held = rig.pipeline.overview().unwrap().held_key.unwrap();
    assert_eq!((&*held.key, held.behind, rig.count("k")), ("k", 1499, None));

    rig.forget();
    rig.now += 60_000;
    rig.attend();
    let offsets =
        rig.column("SELECT kafka_offset FROM onceward_records WHERE status = 'applied' ORDER BY processed_at");
    assert_eq!(offsets, (0..1500).collect::<Vec<_>>());
    assert_eq!((rig.count("k"), rig.db.count("onceward_items")), (Some(1500), 0));
}

fn hints_come_when_due_to_their_partitions_owner(mut rig: Rig) {
    rig.send(&[("Timer", "t", "k")]);
    let (ours, other) = (&rig.sources()[..1], &rig.sources()[1..]);
    assert_eq!(rig.lane.agenda(ours).unwrap().hints, [None, Some(START + 5000)]);
    assert_eq!(rig.lane.agenda(other).unwrap().hints, [None, None]);
    rig.now += 4999;
    assert!(rig.lane.hints(ours, rig.clocks()).unwrap().is_empty());
    rig.now += 1;
    assert!(rig.lane.hints(other, rig.clocks()).unwrap().is_empty());
    assert_eq!(rig.lane.hints(ours, rig.clocks()).unwrap()[0].1.keys, [Name::parse("k")]);

    rig.forget();
    rig.attend();
    assert_eq!((rig.count("k"), rig.lane.agenda(ours).unwrap().hints), (Some(2), [None, None]));
}

fn the_agenda_tells_of_limits(mut rig: Rig) {
    let limits = |rig: &mut Rig| {
        let agenda = rig.lane.agenda(&rig.sources()).unwrap();
        (agenda.too_many_waiting, agenda.outbox_full)
    };
    for (kind, count) in [("Flaky", 2), ("Emit", 2), ("Early", 3), ("Reject", 3)] {
        rig.send_many(kind, kind, count);
    }
    assert_eq!(limits(&mut rig), (false, false));
    rig.send(&[("Flaky", "third", "f")]);
    assert_eq!(limits(&mut rig), (true, false));
    rig.send(&[("Emit", "third-emit", "e")]);
    assert_eq!(limits(&mut rig), (true, true));
}

fn commands_come_in_order_and_are_spent_once(mut rig: Rig) {
    rig.send_many("Reject", "r", 3);
    assert_eq!(rig.pipeline.command(Action::Discard, &Selection::default(), &operator()).unwrap().queued, 3);
    assert_eq!(rig.pipeline.command(Action::Replay, &Selection::default(), &operator()).unwrap().queued, 0);
    let sources = rig.sources();
    assert!(rig.lane.agenda(&sources).unwrap().has_commands);
    assert!(
        !rig.lane.agenda(&sources[1..]).unwrap().has_commands && rig.lane.commands(&sources[1..]).unwrap().is_empty()
    );
    let commands = rig.lane.commands(&sources).unwrap();
    let events = commands.iter().map(|command| match &command.task {
        onceward_engine::Task::Letter(_, item) => &*item.event.id,
        other => panic!("{other:?}"),
    });
    assert_eq!(events.collect::<Vec<_>>(), ["r0", "r1", "r2"]);

    rig.attend();
    assert_eq!(rig.column("SELECT status FROM onceward_dead_letters"), ["discarded"; 3]);
    assert_eq!(rig.column("SELECT status FROM onceward_records"), ["discarded"; 3]);
    let again = onceward_engine::Batch { spent_commands: vec![commands[0].id], ..Default::default() };
    assert_eq!(rig.commit(again).1, Err(onceward_engine::Failure::Conflict));
}
