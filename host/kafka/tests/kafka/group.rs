use std::{sync::mpsc::RecvTimeoutError, thread};

use onceward_runtime::Feed;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr::*};

use crate::rig::*;

/// The mock takes nearly a session over each classic rebalance.
const QUICK: [(&str, &str); 2] = [("session.timeout.ms", "3000"), ("heartbeat.interval.ms", "200")];
const KIP_848: [(&str, &str); 1] = [("group.protocol", "consumer")];

fn two_members_share_the_partitions(properties: &[(&str, &str)]) {
    let broker = broker(4);
    let cluster = cluster(&broker, properties);
    let mut first = Lane::join(&cluster);
    assert_eq!(first.until_assigned(4), [0, 1, 2, 3].map(orders));

    let mut second = Lane::join(&cluster);
    let mut both = [second.until_assigned(2), first.until_assigned(2)].concat();
    both.sort();
    assert_eq!(both, [0, 1, 2, 3].map(orders));

    drop(first);
    second.until_assigned(4);
    assert_eq!((second.trouble, second.fatal), (None, None));
}

#[test]
fn two_members_share_the_partitions_cooperatively() {
    two_members_share_the_partitions(&QUICK);
}

#[test]
fn two_members_share_the_partitions_eagerly() {
    two_members_share_the_partitions(&[QUICK[0], QUICK[1], ("partition.assignment.strategy", "range")]);
}

#[test]
fn two_members_share_the_partitions_under_kip_848() {
    two_members_share_the_partitions(&KIP_848);
}

#[test]
fn a_member_that_gets_nothing_is_told_so() {
    let one_too_many = |properties: &[(&str, &str)]| {
        let broker = broker(1);
        let cluster = cluster(&broker, properties);
        let mut first = Lane::join(&cluster);
        first.until_assigned(1);
        Lane::join(&cluster).until_assigned(0);
    };
    thread::scope(|scope| {
        scope.spawn(|| one_too_many(&QUICK));
        one_too_many(&KIP_848);
    });
}

#[test]
fn a_member_reads_and_mirrors_under_kip_848() {
    let broker = broker(1);
    let cluster = cluster(&broker, &KIP_848);
    send(&cluster, [event("k", 0)]);
    let mut lane = Lane::reading(&cluster, &[(0, 0)]);
    lane.until_assigned(1);
    lane.until_events(1);
    lane.feed.mirror(vec![(orders(0), 1)], "store");
    drop(lane);
    assert_eq!(first_log(&cluster).origin.mark.unwrap().offset, 1);
}

#[test]
fn a_missing_topic_is_trouble_until_it_is_made() {
    let broker = broker(1);
    let cluster = cluster(&broker, &[QUICK[0], QUICK[1], ("allow.auto.create.topics", "true")]);
    let mut lane = Lane::join_as(&cluster, &["orders", "refunds"], None);
    lane.until_assigned(1);
    lane.until("it says so", |lane| lane.trouble.is_some());
    assert!(lane.trouble.as_ref().unwrap().contains("topic refunds: it does not exist"), "{:?}", lane.trouble);
    assert!(lane.sample().unwrap_err().contains("refunds"));

    broker.create_topic("refunds", 2).unwrap();
    assert_eq!(lane.sample().unwrap().len(), 3);
    lane.until_assigned(3);
    assert_eq!(lane.trouble, None);
}

#[test]
fn a_refused_group_is_trouble_until_it_is_allowed() {
    let broker = broker(1);
    broker.mock().request_errors(RDKafkaApiKey::JoinGroup, &[RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED]);
    let mut lane = Lane::join(&cluster(&broker, &[]));
    lane.until("it says so", |lane| lane.trouble.as_ref().is_some_and(|why| why.contains("authorization failed")));
    lane.until_assigned(1);
    assert_eq!(lane.trouble, None);
}

#[test]
fn a_fenced_static_member_is_fatal() {
    let broker = broker(1);
    let mut lane = Lane::join_as(&cluster(&broker, &QUICK), &["orders"], Some("host-1"));
    lane.until_assigned(1);
    broker.mock().request_errors(RDKafkaApiKey::Heartbeat, &[RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID]);
    lane.until("it says so", |lane| lane.fatal.is_some());
    assert!(lane.fatal.as_ref().unwrap().contains("fenced"), "{:?}", lane.fatal);
}

#[test]
fn a_member_that_loses_its_session_loses_its_partitions_and_comes_back() {
    let broker = broker(2);
    let mut lane = Lane::join(&cluster(&broker, &QUICK));
    lane.until_assigned(2);
    broker.mock().broker_down(1).unwrap();
    lane.until_assigned(0);
    broker.mock().broker_up(1).unwrap();
    lane.until_assigned(2);
    lane.until("it heals", |lane| lane.trouble.is_none());
}

#[test]
fn a_feed_is_dropped_while_the_broker_is_away_and_leaves_no_thread() {
    let broker = broker(1);
    let mut lane = Lane::reading(&cluster(&broker, &QUICK), &[(0, 0)]);
    lane.until_assigned(1);
    broker.mock().broker_down(1).unwrap();
    lane.feed.mirror(vec![(orders(0), 0)], "store");
    lane.feed.sample();

    let Lane { feed, notes, .. } = lane;
    let dropping = thread::spawn(|| drop(feed));
    eventually("it is dropped", || dropping.is_finished());

    broker.mock().broker_up(1).unwrap();
    // Each of its threads holds the mailbox.
    let end = std::iter::repeat_with(|| notes.recv_timeout(PATIENCE)).find_map(Result::err);
    assert_eq!(end, Some(RecvTimeoutError::Disconnected));
}
