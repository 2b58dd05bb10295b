use std::assert_matches;

use onceward_engine::{Content, Header, Outgoing};
use onceward_runtime::{Feed, Interruption};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr::*};

use crate::{
    proxy::{self, Batch, EditBatch},
    rig::*,
};

#[test]
fn every_codec_is_read_and_decoded() {
    let broker = broker(1);
    for (round, codec) in ["none", "gzip", "snappy", "lz4", "zstd"].into_iter().enumerate() {
        send(&cluster(&broker, &[("compression.type", codec)]), (0..100).map(|n| event("k", round * 100 + n)));
    }
    let mut lane = Lane::reading(&cluster(&broker, &[]), &[(0, 0)]);
    lane.until_events(500);
    for (n, event) in lane.events.iter().enumerate() {
        assert_eq!((event.id.to_string(), event.message.offset), (format!("e{n}"), n as i64));
        assert_eq!(&*event.envelope().unwrap().event_type, "Paid");
        assert!(event.message.timestamp > 1_600_000_000_000);
    }
}

#[test]
fn null_empty_and_odd_bytes_come_back_as_they_were_sent() {
    let broker = broker(1);
    let cluster = cluster(&broker, &[]);
    let headers = vec![
        Header { name: b"\xff\xfe not text".to_vec(), value: Some(b"\0\x80".to_vec()) },
        Header { name: b"null".to_vec(), value: None },
        Header { name: Vec::new(), value: Some(Vec::new()) },
        Header::new("twice", "1"),
        Header::new("twice", "2"),
    ];
    let sent = [
        Outgoing { headers, ..event("k", 0) },
        Outgoing { body: None, ..event("k", 1) },
        Outgoing { key: None, ..event("k", 2) },
        Outgoing { key: None, body: None, ..event("k", 3) },
        message("orders", "", ""),
        message("orders", "\0", b"\0\xff"),
    ];
    send(&cluster, sent.clone());

    let mut lane = Lane::reading(&cluster, &[(0, 0)]);
    lane.until_events(sent.len());
    for (sent, read) in sent.iter().zip(lane.events.iter().map(|event| &event.message)) {
        assert_eq!((&read.key, &read.headers, &read.body), (&sent.key, &sent.headers, &sent.body));
    }
    assert_matches!(lane.events[1].content, Content::Tombstone);
}

#[test]
fn too_many_headers_are_one_events_problem() {
    let broker = broker(1);
    let cluster = cluster(&broker, &[]);
    send(&cluster, [Outgoing { headers: vec![Header::new("h", ""); 100_001], ..event("k", 0) }, event("k", 1)]);
    let mut lane = Lane::reading(&cluster, &[(0, 0)]);
    lane.until_events(2);
    assert_matches!(&lane.events[0].content, Content::Invalid(fault) if fault.reason.contains("headers"));
    assert!(lane.events[1].envelope().is_some());
}

#[test]
fn a_backlog_waits_behind_a_bounded_queue() {
    let broker = broker(2);
    let cluster = cluster(&broker, &[]);
    send(&cluster, (0..640).map(|n| message("orders", KEYS[n % 2], vec![b'x'; 100_000])));

    let mut lane = Lane::reading(&cluster, &[(0, 0), (1, 0)]);
    // Each round leaves the fetcher twice as long to run ahead, until it is seen to have filled the queue.
    let mut requests = 50;
    while lane.take(usize::MAX) < 55 {
        lane.read(&[(0, 0), (1, 0)]);
        (0..requests).for_each(|_| drop(lane.feed.inspect(&[orders(0)], None).unwrap()));
        requests *= 2;
        assert!(requests < 1_000_000, "the queue never filled");
    }
    assert!(lane.events.len() < 70, "6 MiB is 63 of these, not {}", lane.events.len());
    lane.until_events(640);
    assert_eq!([lane.offsets(0), lane.offsets(1)], [Vec::from_iter(0..320), Vec::from_iter(0..320)]);
}

#[test]
fn reading_goes_on_from_where_it_was_after_the_lane_has_stood_still() {
    let broker = broker(2);
    let cluster = cluster(&broker, &[]);
    send(&cluster, (0..60_000).map(|n| event(KEYS[n % 2], n)));
    let mut lane = Lane::reading(&cluster, &[(0, 0), (1, 0)]);
    eventually("events come", || lane.take(100) > 0);
    // This is the fault: long enough for the fetcher to stop.
    std::thread::sleep(std::time::Duration::from_secs(7));
    lane.until_events(60_000);
    assert_eq!([lane.offsets(0), lane.offsets(1)], [Vec::from_iter(0..30_000), Vec::from_iter(0..30_000)]);
}

#[test]
fn backlogs_take_turns_before_a_slow_lane() {
    const EVENTS: usize = 210_000;
    let broker = broker(3);
    // Two partitions' batches fill a fetch, and any fetch fills librdkafka's queue.
    let large = [("batch.num.messages", "30000"), ("batch.size", "4000000"), ("message.max.bytes", "4000000")];
    let cluster =
        cluster(&broker, &[&large[..], &[("compression.type", "none"), ("queued.min.messages", "1")]].concat());
    send(&cluster, (0..EVENTS).map(|n| message("orders", &(n % 3000).to_string(), [b'x'; 50])));
    let mut lane = Lane::reading(&cluster, &[(0, 0), (1, 0), (2, 0)]);
    let mut counts = [0; 3];
    eventually("every partition is well under way", || {
        let before = lane.events.len();
        lane.take(120);
        lane.events[before..].iter().for_each(|event| counts[event.message.source.id as usize] += 1);
        counts.iter().all(|count| *count > 25_000)
    });
    assert!(counts.iter().all(|count| *count < 60_000), "one had to wait for the others' ends: {counts:?}");

    while lane.take(1000) > 0 {}
    lane.until_events(EVENTS);
    for offsets in [0, 1, 2].map(|source| lane.offsets(source)) {
        assert!(offsets.iter().copied().eq(0..offsets.len() as i64));
    }
}

#[test]
fn nothing_of_an_earlier_read_is_taken() {
    let broker = broker(2);
    let cluster = cluster(&broker, &[("batch.num.messages", "500")]);
    send(&cluster, (0..60_000).map(|n| event(KEYS[n % 2], n)));

    let mut lane = Lane::join(&cluster);
    for round in 0..40 {
        let (number, start) = (round % 3 / 2, i64::from(round * 7919 % 20_000));
        // Each of these is cut short with messages in every stage on their way.
        lane.read(&[(0, 25_000), (1, 40_000)]);
        lane.until("events come", |lane| round % 2 == 0 || !lane.events.is_empty());
        lane.read(&[(number, start)]);
        lane.until("events come", |lane| lane.events.len() >= 1000);
        let expected = Vec::from_iter(start..start + lane.events.len() as i64);
        assert!(lane.offsets(number.into()) == expected, "round {round}");
    }
    assert!(lane.interrupted.iter().all(|(_, offset, _)| *offset == 40_000), "{:?}", lane.interrupted);
}

#[test]
fn a_dropped_offset_stops_its_partition_until_it_is_read_from_another() {
    let broker = broker(2);
    let cluster = cluster(&broker, &[("compression.type", "none")]);
    send(&cluster, (0..20).map(|_| message("orders", KEYS[0], vec![b'x'; 600_000])).chain([event(KEYS[1], 0)]));

    let mut lane = Lane::reading(&cluster, &[(0, 2), (1, 0)]);
    lane.until("it stops", |lane| !lane.interrupted.is_empty() && !lane.events.is_empty());
    send(&cluster, [event(KEYS[1], 1)]);
    lane.until_events(2);
    assert_eq!(lane.interrupted, [(0, 2, Interruption::OutOfRange)]);
    assert_eq!(lane.offsets(1), [0, 1]);

    let low = lane.first_log().low;
    assert!(low > 2);
    lane.read(&[(0, low), (1, 99)]);
    lane.until("it goes on", |lane| lane.events.len() as i64 == 20 - low && lane.interrupted.len() == 2);
    assert_eq!(lane.offsets(0), Vec::from_iter(low..20));
    assert_eq!(lane.interrupted[1], (1, 99, Interruption::OutOfRange));
}

fn a_damaged_batch_stops_its_partition(damage: fn(&mut Batch), reason: &str) {
    let broker = broker(2);
    let direct = cluster(&broker, &[("compression.type", "none")]);
    send(&direct, (0..6).map(|n| event(KEYS[n % 2], n)));
    send(&direct, [message("orders", KEYS[0], "the damaged one")]);
    send(&direct, (0..6).map(|n| event(KEYS[n % 2], n)));

    let address = proxy::start(&broker, EditBatch(b"the damaged one", damage));
    let mut lane = Lane::reading(&cluster(&broker, &[("bootstrap.servers", &address)]), &[(0, 0), (1, 0)]);
    lane.until("it stops", |lane| !lane.interrupted.is_empty());
    send(&direct, (0..2).map(|n| event(KEYS[n], n)));
    lane.until("the other goes on", |lane| lane.offsets(1).len() == 7);

    assert_eq!(lane.offsets(0), [0, 1, 2]);
    assert_eq!(lane.passed, []);
    let [(0, 3, Interruption::Unreadable(why))] = &lane.interrupted[..] else { panic!("{:?}", lane.interrupted) };
    assert!(why.contains(reason), "{why}");
}

#[test]
fn a_bad_checksum_stops_its_partition() {
    a_damaged_batch_stops_its_partition(|batch| batch.0[70] ^= 1, "CRC");
}

#[test]
fn a_batch_that_will_not_decompress_stops_its_partition() {
    let call_it_gzip = |batch: &mut Batch| {
        *batch.attributes() |= 1;
        batch.mend_checksum();
    };
    a_damaged_batch_stops_its_partition(call_it_gzip, "Decompression");
}

#[test]
fn a_batch_of_an_unknown_format_stops_its_partition() {
    a_damaged_batch_stops_its_partition(|batch| batch.0[16] = 9, "MagicByte");
}

#[test]
fn a_refused_fetch_is_trouble_until_it_is_allowed() {
    let broker = broker(1);
    let cluster = cluster(&broker, &[]);
    send(&cluster, [event("k", 0)]);
    broker.mock().request_errors(RDKafkaApiKey::Fetch, &[RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);

    let mut lane = Lane::reading(&cluster, &[(0, 0)]);
    lane.until("it says so", |lane| lane.trouble.as_ref().is_some_and(|why| why.contains("cannot read orders/0")));
    lane.until("it heals", |lane| lane.trouble.is_none() && lane.events.len() == 1);
    assert_eq!(lane.interrupted, []);
}

#[test]
fn reading_goes_on_after_an_outage() {
    let broker = broker(1);
    let cluster = cluster(&broker, &[]);
    send(&cluster, (0..3).map(|n| event("k", n)));
    let mut lane = Lane::reading(&cluster, &[(0, 0)]);
    lane.until_events(3);

    broker.mock().broker_down(1).unwrap();
    let why = lane.sample().unwrap_err();
    assert!(why.contains(&broker.address()) && why.contains("Connection refused"), "{why}");
    lane.until("it says so", |lane| lane.trouble.is_some());

    broker.mock().broker_up(1).unwrap();
    send(&cluster, (3..6).map(|n| event("k", n)));
    lane.until("it heals", |lane| lane.trouble.is_none() && lane.events.len() >= 6);
    assert_eq!(lane.offsets(0), Vec::from_iter(0..6));
    assert_eq!(lane.sample().unwrap()[0].high, 6);
    assert_eq!((lane.interrupted, lane.fatal), (vec![], None));
}
