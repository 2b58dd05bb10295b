use std::time::Duration;

use onceward_runtime::{Feed, Mark};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr::*};

use crate::{
    proxy::{self, OffsetByTime},
    rig::*,
};

fn mark(offset: i64, metadata: &str) -> Option<Mark> {
    Some(Mark { offset, metadata: metadata.into() })
}

#[test]
fn only_mirrored_offsets_reach_kafka_and_the_last_is_flushed() {
    let broker = broker(2);
    let cluster = cluster(&broker, &[]);
    send(&cluster, (0..20).map(|n| event(KEYS[n % 2], n)));
    let mut inspector = cluster.inspector("group").unwrap();
    let mut marks = || {
        Vec::from_iter(inspector.inspect(&[orders(1), orders(0)], None).unwrap().into_iter().map(|log| log.origin.mark))
    };

    let mut lane = Lane::reading(&cluster, &[(0, 0), (1, 0)]);
    lane.until_assigned(2);
    lane.until_events(20);
    assert_eq!(marks(), [None, None]);
    lane.feed.mirror(vec![(orders(0), 3)], "store-1");
    eventually("it is mirrored", || marks() == [None, mark(3, "store-1")]);
    assert_eq!(lane.first_log().origin.mark, mark(3, "store-1"));

    (4..=7).for_each(|next| lane.feed.mirror(vec![(orders(0), next)], "store-2"));
    drop(lane);
    assert_eq!(marks(), [None, mark(7, "store-2")]);
}

#[test]
fn ids_tell_one_cluster_and_topic_from_another() {
    let (one, other) = (broker(1), broker(1));
    let origin = |broker| first_log(&cluster(broker, &[])).origin;
    let (first, again, second) = (origin(&one), origin(&one), origin(&other));
    assert_eq!(first, again);
    assert_ne!(first.cluster.unwrap(), second.cluster.unwrap());
    assert_ne!(first.topic.unwrap(), second.topic.unwrap());
}

#[test]
fn a_broker_from_before_topic_ids_gives_none() {
    let broker = broker(1);
    broker.mock().apiversion(RDKafkaApiKey::Metadata, Some(0), Some(8)).unwrap();
    broker.mock().apiversion(RDKafkaApiKey::Fetch, Some(0), Some(11)).unwrap();
    let cluster = cluster(&broker, &[]);
    send(&cluster, [event("k", 0)]);
    let mut lane = Lane::reading(&cluster, &[(0, 0)]);
    lane.until_events(1);
    assert_eq!(lane.first_log().origin.topic, None);
}

#[test]
fn each_sample_is_fresh() {
    let broker = broker(2);
    let cluster = cluster(&broker, &[]);
    let mut lane = Lane::join(&cluster);
    let topic_id = lane.first_log().origin.topic;
    for count in 1..=5 {
        send(&cluster, [event(KEYS[1], 0)]);
        let ends = lane.sample().unwrap().into_iter().map(|end| (end.partition, end.topic_id, end.high, end.stable));
        let expected = [(orders(0), topic_id.clone(), 0, 0), (orders(1), topic_id.clone(), count, count)];
        assert_eq!(Vec::from_iter(ends), expected);
    }
}

#[test]
fn a_time_gives_its_first_event_or_else_the_end() {
    let broker = broker(1);
    send(&cluster(&broker, &[]), [event("k", 0), event("k", 1)]);
    for (answer, since) in [(1, 1), (-1, 2)] {
        let address = proxy::start(&broker, OffsetByTime(answer));
        let mut inspector = cluster(&broker, &[("bootstrap.servers", &address)]).inspector("group").unwrap();
        assert_eq!(inspector.inspect(&[orders(0)], Some(1_700_000_000_000)).unwrap()[0].since, Some(since));
    }
}

#[test]
fn what_cannot_be_found_out_is_an_error() {
    let broker = broker(2);
    let cluster = cluster(&broker, &[]);
    assert_eq!(cluster.partitions(&["orders".into(), "orders".into()]).unwrap(), [orders(0), orders(1)]);
    assert!(cluster.partitions(&["ordres".into()]).unwrap_err().contains("ordres: it does not exist"));

    let mut inspector = cluster.inspector("group").unwrap();
    assert!(inspector.inspect(&[], None).unwrap().is_empty());
    assert!(inspector.inspect(&[orders(2)], None).unwrap_err().contains("orders/2"));
    for (api, error) in [
        (RDKafkaApiKey::ListOffsets, RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED),
        (RDKafkaApiKey::OffsetFetch, RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED),
    ] {
        broker.mock().request_errors(api, &[error]);
        let why = inspector.inspect(&[orders(0)], None).unwrap_err();
        assert!(why.contains("authorization failed"), "{why}");
    }
    inspector.inspect(&[orders(0)], None).unwrap();
    broker.mock().topic_error("orders", RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED).unwrap();
    assert!(inspector.inspect(&[orders(0)], None).unwrap_err().contains("authorization failed"));
}

#[test]
fn a_probe_names_the_brokers_and_the_cause() {
    let broker = broker(1);
    let cluster = cluster(&broker, &[]);
    cluster.probe(PATIENCE).unwrap();
    broker.mock().broker_down(1).unwrap();
    let why = cluster.probe(Duration::from_secs(1)).unwrap_err();
    assert!(why.contains(&broker.address()) && why.contains("Connection refused"), "{why}");
}
