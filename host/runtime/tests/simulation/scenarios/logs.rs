//! A stored offset is trusted only in the log that it came from, and nothing is skipped in silence.

use onceward_runtime::Mark;

use super::start;
use crate::{
    plugin::Op,
    world::{self, MINUTE, SECOND, Sim, World, broker::Log, db::Db},
};

impl World {
    fn count(&mut self, partition: usize, events: usize) {
        (0..events).for_each(|_| _ = self.send(partition, &format!("key{partition}"), Op::Count));
    }

    fn stop(&self, partition: usize) -> Option<&str> {
        self.db.sources[&partition].stopped.as_ref().map(|stop| stop.code.as_str())
    }

    /// What the hosts have written to the log of operations.
    fn alarms(&self) -> String {
        self.db.operations.iter().map(|(action, reason)| format!("{action}: {reason}\n")).collect()
    }

    fn recreate_topic(&mut self, events: usize) {
        self.broker.logs[0] = Log::default();
        self.broker.topic_id.iter_mut().for_each(|id| *id = "second".into());
        self.count(0, events);
    }
}

/// One host that has consumed this many events of its first partition, and told Kafka so.
fn consumed(events: usize, partitions: usize) -> Sim {
    let sim = start(1, partitions, |_| {});
    sim.world().count(0, events);
    sim.finish();
    sim
}

#[test]
fn gaps_are_neither_waited_for_nor_reported() {
    let sim = consumed(2, 1);
    sim.restart(|world| {
        for gap in [5, 12] {
            world.leave_gap(0, gap);
            world.count(0, 1);
        }
    });
    let world = sim.world();
    assert_eq!((world.applied().len(), world.db.offset(0), world.alarms()), (4, Some(21), String::new()));
}

#[test]
fn a_partition_that_ends_in_markers_is_caught_up() {
    let sim = start(1, 1, |_| {});
    sim.world().send(0, "a", Op::Arm(SECOND));
    sim.world().leave_gap(0, 1);
    sim.run(500);
    sim.world().leave_gap(0, 4);
    sim.finish();
    assert_eq!(sim.world().timers_fired(), 1);
    assert_eq!(sim.world().broker.logs[0].mirrored(), Some(6));
}

#[test]
fn an_open_transaction_holds_events_and_timers_and_is_named() {
    let sim = start(1, 2, |_| {});
    sim.world().send(0, "a", Op::Arm(SECOND));
    sim.world().broker.logs[1].open_from = Some(0);
    sim.world().leave_gap(1, 1);
    sim.world().count(1, 3);
    sim.run(MINUTE);
    assert_eq!(sim.world().hindrance(0), Some("open-transaction"));
    assert_eq!(sim.world().receipts().len(), 1);
    sim.world().end_transaction(1);
    sim.run(3 * SECOND);
    let world = sim.world();
    assert_eq!((world.applied().len(), world.timers_fired(), world.hindrance(0)), (4, 1, None));
}

#[test]
fn a_lost_range_stops_its_partition_until_a_seek() {
    let sim = consumed(10, 2);
    let host = sim.restart(|world| {
        world.count(0, 50);
        world.count(1, 3);
        world.broker.logs[0].low = 50;
    });
    sim.run(MINUTE);
    assert_eq!(sim.world().stop(0), Some("data-lost"));
    assert!(sim.world().alarms().contains("offsets 10 to 49"));
    assert_eq!(sim.world().applied().len(), 13);

    sim.world().seek(0, 55);
    sim.drain();
    let world = sim.world();
    assert_eq!((world.stop(0), world.hindrance(host), &world.applied()[13..]), (None, None, &[55, 56, 57, 58, 59][..]));
}

#[test]
fn a_range_that_is_lost_while_the_host_runs_stops_its_partition_too() {
    let sim = consumed(10, 1);
    sim.world().count(0, 50);
    sim.world().broker.logs[0].low = 50;
    sim.run(SECOND);
    assert!(sim.world().alarms().contains("offsets 10 to 49"));
    assert_eq!(sim.world().stop(0), Some("data-lost"));
    sim.world().seek(0, 50);
    sim.drain();
    assert_eq!(sim.world().applied().len(), 20);
}

#[test]
fn an_unreadable_batch_stops_its_partition_after_all_before_it() {
    let sim = start(1, 2, |_| {});
    sim.world().broker.logs[0].unreadable = Some(300);
    sim.world().count(0, 400);
    sim.world().count(1, 5);
    sim.run(MINUTE);
    assert_eq!(sim.world().stop(0), Some("unreadable"));
    assert!(sim.world().alarms().contains("at offset 300"));
    assert_eq!(sim.world().applied().len(), 305);
    sim.world().seek(0, 301);
    sim.drain();
    assert_eq!(sim.world().applied().len(), 404);
}

#[test]
fn a_recreated_topic_is_known_by_its_id() {
    for events in [5, 150] {
        let sim = consumed(100, 1);
        sim.restart(|world| world.recreate_topic(events));
        assert_eq!(sim.world().stop(0), Some("topic-recreated"));
        assert_eq!(sim.world().applied().len(), 100);
        sim.world().seek(0, 0);
        sim.drain();
        assert_eq!(sim.world().applied().len(), 100 + events);
    }
}

#[test]
fn a_topic_that_is_recreated_under_a_running_host_stops_it() {
    for events in [5, 150] {
        let sim = consumed(100, 1);
        sim.world().recreate_topic(events);
        sim.run(3 * SECOND);
        assert_eq!(sim.world().stop(0), Some("topic-recreated"), "with {events} events");
        sim.world().seek(0, 0);
        sim.drain();
        assert_eq!(sim.world().applied().len(), 100 + events);
    }
}

#[test]
fn with_no_topic_ids_a_shorter_log_gives_it_away_and_the_stop_outlives_that() {
    let sim = Sim::new(1, 1, world::policy());
    sim.world().broker.topic_id = None;
    sim.restart(|world| world.count(0, 100));
    sim.restart(|world| world.recreate_topic(5));
    assert_eq!(sim.world().stop(0), Some("topic-recreated"));
    sim.restart(|world| world.count(0, 145));
    assert_eq!(sim.world().stop(0), Some("topic-recreated"));
    assert_eq!(sim.world().applied().len(), 100);
}

#[test]
fn another_cluster_stops_it_until_the_config_is_put_back() {
    let sim = consumed(10, 1);
    sim.restart(|world| {
        world.broker.cluster = "west".into();
        world.count(0, 10);
    });
    assert_eq!(sim.world().stop(0), Some("other-cluster"));
    assert_eq!(sim.world().applied().len(), 10);
    sim.restart(|world| world.broker.cluster = "east".into());
    assert_eq!(sim.world().stop(0), None);
    sim.finish();
}

#[test]
fn a_seek_fails_over_to_a_mirror_and_the_overlap_is_absorbed() {
    let sim = consumed(10, 1);
    sim.restart(|world| {
        (world.broker.cluster, world.broker.logs[0].mark) = ("west".into(), None);
        world.count(0, 10);
    });
    sim.world().seek(0, 4);
    sim.finish();
    assert_eq!(sim.world().applied(), (0..20).collect::<Vec<_>>());
}

#[test]
fn another_stores_offsets_stop_it_and_are_left_alone() {
    let sim = consumed(10, 1);
    let mark = sim.world().broker.logs[0].mark.clone();
    sim.restart(|world| (world.db, world.broker.published) = (Db::new("second"), Vec::new()));
    sim.run(MINUTE);
    assert_eq!(sim.world().stop(0), Some("other-store"));
    assert_eq!(sim.world().broker.logs[0].mark, mark);
    sim.world().seek(0, 0);
    sim.finish();
    sim.restart(|_| {});
    assert_eq!(sim.world().stop(0), None);
}

#[test]
fn a_restored_store_heals_and_names_what_repeats() {
    let sim = consumed(10, 1);
    let backup = sim.world().db.clone();
    sim.world().count(0, 15);
    sim.finish();
    sim.restart(|world| world.db = backup);
    sim.restart(|_| {});
    let world = sim.world();
    assert_eq!(world.applied(), (0..25).collect::<Vec<_>>());
    assert!(world.db.operations.len() == 1 && world.alarms().contains("offsets 10 to 24"), "{}", world.alarms());
}

#[test]
fn a_seek_back_is_not_taken_for_a_restore() {
    let sim = consumed(10, 1);
    sim.restart(|world| {
        world.set_paused(true);
        world.seek(0, 3);
    });
    sim.restart(|world| world.set_paused(false));
    sim.finish();
    assert_eq!(sim.world().alarms(), "");
}

#[test]
fn expired_group_offsets_are_restored_and_nothing_is_read_again() {
    let sim = consumed(10, 1);
    sim.restart(|world| world.broker.logs[0].mark = None);
    let world = sim.world();
    assert_eq!((world.broker.logs[0].mirrored(), world.audit().count()), (Some(10), 10));
}

#[test]
fn a_team_that_moves_in_keeps_its_place() {
    let sim = Sim::new(1, 1, world::policy());
    sim.restart(|world| {
        world.count(0, 10);
        world.broker.logs[0].mark = Some(Mark { offset: 7, metadata: String::new() });
    });
    assert_eq!(sim.world().applied(), [7, 8, 9]);
}

#[test]
fn a_payment_on_a_new_partition_comes_before_the_expiry() {
    let sim = start(1, 2, |_| {});
    let order = sim.world().send(0, "a", Op::Arm(5 * SECOND));
    sim.run(4900);
    sim.world().broker.logs.resize(4, Log::default());
    sim.world().send(3, "a", Op::Disarm(order));
    // The group is slow to hear of them.
    sim.run(MINUTE);
    sim.world().rebalance();
    sim.finish();
    let world = sim.world();
    assert_eq!((world.applied(), world.timers_fired()), (vec![0, 1], 0));
}
