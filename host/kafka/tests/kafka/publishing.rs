use std::{assert_matches, collections::BTreeMap, time::Duration};

use onceward_engine::{Header, Outgoing};
use onceward_kafka::{Cluster, KafkaPublisher, Transactional};
use onceward_runtime::{Aborted, Delivery::*, Publisher};
use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
    types::{RDKafkaApiKey, RDKafkaRespErr::*},
};

use crate::{proxy, rig::*};

fn ids(cluster: &Cluster) -> Vec<String> {
    let high = first_log(cluster).high;
    let mut lane = Lane::reading(cluster, &[(0, 0)]);
    lane.until_events(high as usize);
    lane.events.iter().map(|event| event.id.to_string()).collect()
}

fn transactional(cluster: &Cluster) -> KafkaPublisher {
    cluster.publisher(Some(Transactional { id: "relay".into(), marker: orders(0) }))
}

fn transact(publisher: &mut KafkaPublisher, messages: &[Outgoing], send: i64) -> Result<(), Aborted> {
    publisher.publish_atomically(&Vec::from_iter(messages), send)
}

#[test]
fn a_large_page_keeps_each_keys_order_and_is_compressed() {
    let broker = broker(2);
    // Uncompressed, these would overflow the broker. Had each round waited out its linger, they would time out.
    let cluster = cluster(&broker, &[]);
    send(&cluster, (0..120_000).map(|n| event(&format!("k{}", n % 100), n)));

    let mut lane = Lane::reading(&cluster, &[(0, 0), (1, 0)]);
    lane.until_events(120_000);
    let mut last = BTreeMap::new();
    for event in &lane.events {
        let n: usize = event.id.to_string()[1..].parse().unwrap();
        assert_eq!(last.insert(&event.key, n), n.checked_sub(100));
    }
}

#[test]
fn a_slow_broker_with_many_partitions_gets_each_message_once() {
    let broker = broker(128);
    let cluster = cluster(&broker, &[]);
    // At five requests to a round trip, one message for each partition takes longer than any deadline.
    broker.mock().broker_round_trip_time(1, Duration::from_millis(300)).unwrap();
    send(&cluster, (0..1000).map(|n| event(&format!("k{n}"), n)));

    broker.mock().broker_round_trip_time(1, Duration::ZERO).unwrap();
    let logs = cluster.inspector("group").unwrap().inspect(&Vec::from_iter((0..128).map(orders)), None).unwrap();
    assert_eq!(logs.iter().map(|log| log.high).sum::<i64>(), 1000);
}

#[test]
fn a_missing_topic_fails_alone_until_it_is_made() {
    let broker = broker(1);
    let cluster = cluster(&broker, &[("allow.auto.create.topics", "false")]);
    let mut publisher = cluster.publisher(None);
    for round in 0..2 {
        let page = [message("missing", "k", "1"), event("k", round), message("missing", "k", "2")];
        let deliveries = publish(&mut publisher, &page);
        let [Failed(why), Sent, Failed(_)] = &deliveries[..] else { panic!("{deliveries:?}") };
        assert!(why.contains("topic missing: it does not exist"), "{why}");
    }
    assert_eq!(ids(&cluster), ["e0", "e1"]);

    broker.create_topic("missing", 1).unwrap();
    eventually("it is sent", || publish(&mut publisher, &[message("missing", "k", "1")]) == [Sent]);
}

#[test]
fn an_oversized_message_is_refused_alone() {
    let broker = broker(1);
    let cluster = cluster(&broker, &[]);
    let page = [event("k", 0), message("orders", "k", vec![0; 2_000_000]), message("a\0b", "k", ""), event("k", 1)];
    let deliveries = publish(&mut cluster.publisher(None), &page);
    assert_matches!(&deliveries[..], [Sent, Refused(why), Refused(_), Sent] if why.contains("too large"));
    assert_eq!(ids(&cluster), ["e0", "e1"]);
}

/// The broker refuses a batch of three, takes the first message alone, and refuses the second.
const SECOND_IS_TOO_LARGE: [rdkafka::types::RDKafkaRespErr; 3] =
    [RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE, RD_KAFKA_RESP_ERR_NO_ERROR, RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE];

#[test]
fn a_refused_batch_costs_only_the_message_at_fault() {
    let broker = broker(1);
    let cluster = cluster(&broker, &[]);
    broker.mock().request_errors(RDKafkaApiKey::Produce, &SECOND_IS_TOO_LARGE);
    let deliveries = publish(&mut cluster.publisher(None), &[0, 1, 2].map(|n| event("k", n)));
    assert!(matches!(deliveries[..], [Sent, Refused(_), Sent]), "{deliveries:?}");
    assert_eq!(ids(&cluster), ["e0", "e2"]);
}

#[test]
fn no_message_is_sent_past_a_failed_one_of_its_key() {
    let broker = broker(1);
    let cluster = cluster(&broker, &[]);
    let errors = [RD_KAFKA_RESP_ERR_NO_ERROR, RD_KAFKA_RESP_ERR_POLICY_VIOLATION];
    broker.mock().request_errors(RDKafkaApiKey::Produce, &errors);
    // Each of these takes a batch of its own.
    let large = |key, n| Outgoing { headers: vec![Header::new("padding", vec![0; 600_000])], ..event(key, n) };
    let page = [large("k", 0), large("k", 1), large("k", 2), large("j", 3)];
    let deliveries = publish(&mut cluster.publisher(None), &page);
    assert!(matches!(deliveries[..], [Sent, Failed(_), Failed(_), Sent]), "{deliveries:?}");
    assert_eq!(ids(&cluster), ["e0", "e3"]);
}

#[test]
fn what_failed_in_an_outage_is_not_sent_later() {
    let broker = broker(1);
    let cluster = cluster(&broker, &[]);
    let mut publisher = cluster.publisher(None);
    assert_eq!(publish(&mut publisher, &[event("k", 0)]), [Sent]);

    broker.mock().broker_down(1).unwrap();
    let deliveries = publish(&mut publisher, &[event("k", 1), event("j", 2)]);
    assert!(
        matches!(&deliveries[..], [Failed(why), Failed(_)] if why.contains("Connection refused")),
        "{deliveries:?}"
    );

    broker.mock().broker_up(1).unwrap();
    assert_eq!(publish(&mut publisher, &[event("k", 3)]), [Sent]);
    assert_eq!(ids(&cluster), ["e0", "e3"]);
}

#[test]
fn transactions_need_a_take_over_at_first_and_after_each_error() {
    let broker = broker(1);
    let cluster = cluster(&broker, &[("group.protocol", "consumer")]);
    let mut publisher = transactional(&cluster);
    assert!(transact(&mut publisher, &[event("k", 9)], 1).is_err());
    assert_eq!(publisher.take_over(), Ok(None));
    transact(&mut publisher, &[event("k", 0), event("k", 1)], 1).unwrap();
    transact(&mut publisher, &[event("k", 2)], 2).unwrap();

    for (api, error, why) in [
        (RDKafkaApiKey::EndTxn, RD_KAFKA_RESP_ERR_PRODUCER_FENCED, "fenced"),
        (RDKafkaApiKey::TxnOffsetCommit, RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED, "authorization"),
    ] {
        broker.mock().request_errors(api, &[error]);
        let aborted = transact(&mut publisher, &[event("k", 3)], 3).unwrap_err();
        assert!(aborted.reason.contains(why) && aborted.refused.is_none(), "{aborted:?}");
        assert!(transact(&mut publisher, &[event("k", 3)], 3).unwrap_err().reason.contains("taken over"));
        publisher.take_over().unwrap();
    }
    transact(&mut publisher, &[event("k", 3)], 3).unwrap();
}

#[test]
fn a_reader_sees_what_was_committed_and_passes_the_markers() {
    let broker = broker(1);
    let mut publisher = transactional(&cluster(&broker, &[]));
    publisher.take_over().unwrap();
    transact(&mut publisher, &[event("k", 0), event("k", 1)], 1).unwrap();
    transact(&mut publisher, &[event("k", 2)], 2).unwrap();

    let address = proxy::start(&broker, proxy::MendMarkers);
    let mut lane = Lane::reading(&cluster(&broker, &[("bootstrap.servers", &address)]), &[(0, 0)]);
    eventually("it passes the marker", || lane.take(1) > 0 && !lane.passed.is_empty());
    assert_eq!((lane.offsets(0), &lane.passed[..]), (vec![0, 1, 3], &[(0, 5)][..]));

    lane.read(&[(0, 4)]);
    lane.until("it passes the marker again", |lane| lane.passed.len() == 2);
    assert_eq!((lane.offsets(0), &lane.passed[..]), (vec![], &[(0, 5), (0, 5)][..]));
}

#[test]
fn taking_over_reads_the_number_of_the_last_send() {
    let broker = broker(1);
    // The mock forgets the offsets of a transaction, so this commits the number as Kafka would have.
    let mut config = ClientConfig::new();
    let group: BaseConsumer =
        config.set("bootstrap.servers", broker.address()).set("group.id", "relay").create().unwrap();
    let mut number = TopicPartitionList::new();
    number.add_partition_offset("orders", 0, Offset::Offset(41)).unwrap();
    group.commit(&number, CommitMode::Sync).unwrap();

    assert_eq!(transactional(&cluster(&broker, &[])).take_over(), Ok(Some(41)));
}

#[test]
fn a_transaction_names_the_message_that_is_refused() {
    let broker = broker(1);
    let mut publisher = transactional(&cluster(&broker, &[]));
    let mut refused = |page: &[Outgoing]| {
        publisher.take_over().unwrap();
        transact(&mut publisher, page, 1).map_err(|aborted| aborted.refused)
    };
    assert_eq!(refused(&[event("k", 0), message("orders", "k", vec![0; 2_000_000])]), Err(Some(1)));

    broker.mock().request_errors(RDKafkaApiKey::Produce, &SECOND_IS_TOO_LARGE);
    let page = [0, 1, 2].map(|n| event("k", n));
    assert_eq!(refused(&page), Err(None));
    assert_eq!(refused(&page), Err(Some(1)));
    assert_eq!(refused(&[event("k", 0), event("k", 2)]), Ok(()));
}
