//! Events in formats other than the envelope, and times as producers write them.

use std::assert_matches;
use std::sync::Arc;

use onceward_engine::{
    Content, Decoder, Envelope, Epoch, Event, Fault, Format, Header, Layout, Message, Partition, Place, Policy,
    Schemas, Source, Unpacked,
};

const NINE: i64 = 1_798_880_400_000;
const SENT_AT: i64 = NINE + 5;

fn place(text: &str) -> Place {
    text.to_owned().try_into().unwrap()
}

fn policy(format: Format) -> Policy {
    Policy { format, ..Policy::default() }
}

fn decode(policy: &Policy, headers: &[(&str, &[u8])], body: Option<&[u8]>) -> Event {
    let source = Arc::new(Source { id: 1, partition: Partition { topic: "in".into(), number: 2 } });
    let headers = headers.iter().map(|(name, value)| Header::new(name, *value)).collect();
    let (key, body) = (Some("k".into()), body.map(|body| body.to_vec().into()));
    Decoder(policy.clone().into())
        .decode(Message { source, offset: 3, timestamp: SENT_AT, key, headers, body })
        .unwrap()
}

#[track_caller]
fn envelope(event: &Event) -> &Envelope {
    event.envelope().unwrap_or_else(|| panic!("{event:?}"))
}

/// Its id, key, type, time and payload.
#[track_caller]
fn parts(event: &Event) -> (&str, &str, &str, i64, &[u8]) {
    let Envelope { event_type, occurred_at, payload, .. } = envelope(event);
    (&event.id, &event.key, event_type, *occurred_at, payload)
}

#[track_caller]
fn assert_fault(event: &Event, words: &str) {
    assert!(matches!(&event.content, Content::Invalid(fault) if fault.reason.contains(words)), "{words}: {event:?}");
}

#[test]
fn any_json_is_mapped_from_pointers_and_headers() {
    let (id, event_type, time) = (place("/meta/ids/1"), place("header:type"), place("/at"));
    let format = Format { id, event_type, time, version: Some(place("header:v")), ..Format::new(Layout::Json) };
    let policy = Policy { key: Some(place("header:account")), ..policy(format) };
    let headers: [(_, &[u8]); 3] = [("type", b"Paid"), ("v", b"v2"), ("account", b"\xff\x01")];
    // Past the members that one scan keeps.
    let wide = String::from_iter((0..100).map(|number| format!(r#""f{number}":0.10,"#)));
    for more in ["", &wide] {
        let body = format!(r#"{{{more}"meta":{{"ids":[1,9007199254740993]}},"at":"2027-01-02T09:00:00Z"}}"#);
        let event = decode(&policy, &headers, Some(format!("\u{feff}{body}\r\n").as_bytes()));
        assert_eq!(parts(&event), ("9007199254740993", "\\xff01", "Paid", NINE, body.as_bytes()));
        assert_eq!(envelope(&event).schema_version, 2);
        assert_fault(&decode(&policy, &headers[1..], Some(body.as_bytes())), "no header:type");
        let twice = body.replacen('{', r#"{"at":0,"#, 1);
        assert_fault(&decode(&policy, &headers, Some(twice.as_bytes())), "duplicate field, \"at\"");
    }
}

/// A registry whose bodies are JSON already.
#[derive(Debug)]
struct Registry;

impl Schemas for Registry {
    fn unpack(&self, message: &Message, _: usize) -> Result<Option<Unpacked>, String> {
        Ok(message.body.clone().map(|json| Unpacked { json, ..Unpacked::default() }))
    }

    fn check(&self, _: &str, _: &str) -> Result<(), Fault> {
        Ok(())
    }
}

#[test]
fn an_empty_string_from_a_registry_is_no_key_and_no_business_key() {
    let format = Format { id: place("kafka:offset"), ..Format::new(Layout::Json) };
    let plain = Policy { key: Some(place("/card")), idempotency_key: vec![place("/ref")], ..policy(format) };
    let registered = Policy { schemas: Some(Arc::new(Registry)), ..plain.clone() };
    let read = |policy, card: &str, reference: &str| {
        decode(policy, &[], Some(format!(r#"{{"card":"{card}","ref":"{reference}"}}"#).as_bytes()))
    };
    assert_fault(&read(&registered, "", "r"), "no string or number at /card");
    assert!(envelope(&read(&registered, "c", "")).business_key.is_none());
    assert!(envelope(&read(&registered, "c", "r")).business_key.is_some());
    assert!(envelope(&read(&plain, "", "")).business_key.is_some());
}

#[test]
fn raw_bytes_are_handed_on_whole() {
    let policy = policy(Format::new(Layout::Raw));
    for body in [&b"\0\xff\xef\xbb\xbf "[..], b"\xef\xbb\xbf {}", b""] {
        assert_eq!(parts(&decode(&policy, &[], Some(body))), ("in/2/3", "k", "in", SENT_AT, body));
    }
}

#[test]
fn a_tombstone_does_not_take_the_id_in_its_headers() {
    let policy = policy(Format { id: place("header:id"), ..Format::new(Layout::Json) });
    let event = decode(&policy, &[("id", b"e-1")], None);
    assert!(matches!(event.content, Content::Tombstone) && &*event.id == "in/2/3");
}

const BINARY: [(&str, &[u8]); 5] = [
    ("ce_specversion", b"1.0"),
    ("ce_id", b"7"),
    ("CE-Source", b"/shop"),
    ("ce_type", b"Paid"),
    ("ce_subject", "注文 \"1\"".as_bytes()),
];

fn structured(rest: &str) -> Vec<u8> {
    format!(r#"{{"specversion":"1.0","id":"7","source":"/shop","type":"Paid","subject":"注文 \"1\""{rest}}}"#).into()
}

#[test]
fn a_cloudevent_is_the_same_in_either_mode() {
    let policy = Policy { key: Some(place("/subject")), ..policy(Format::new(Layout::Cloudevents)) };
    let cases: [(Option<&[u8]>, _, &[u8]); _] = [
        (Some(br#"{"n": 1.50}"#), r#","data":{"n": 1.50}"#, br#"{"n": 1.50}"#),
        (Some(b"\xff\0"), r#","data_base64":"/wA=""#, b"\xff\0"),
        (Some(b"<a b=\"c\"/>"), r#","datacontenttype":"text/xml","data":"<a b=\"c\"/>""#, b"<a b=\"c\"/>"),
        (Some(br#"1,"id":"8""#), r#","datacontenttype":"text/plain","data":"1,\"id\":\"8\"""#, br#"1,"id":"8""#),
        (Some(b""), "", b"{}"),
        (None, r#","data":null"#, b"{}"),
    ];
    for (body, rest, payload) in cases {
        let (one, other) = (decode(&policy, &BINARY, body), decode(&policy, &[], Some(&structured(rest))));
        assert_eq!(parts(&one), ("/shop 7", "注文 \"1\"", "Paid", SENT_AT, payload));
        assert_eq!((parts(&one), one.digest), (parts(&other), other.digest));
    }
    assert_matches!(decode(&policy, &[], None).content, Content::Tombstone);
}

#[test]
fn a_cloudevents_content_type_decides_its_mode() {
    let policy = Policy { key: Some(place("/data/n")), ..policy(Format::new(Layout::Cloudevents)) };
    let headers = [&BINARY[..], &[("content-type", b"Application/CloudEvents+json; charset=UTF-8")]].concat();
    assert_eq!(parts(&decode(&policy, &headers, Some(&structured(r#","data":{"n":4}"#)))).1, "4");
    assert_eq!(parts(&decode(&policy, &BINARY, Some(br#"{"n":5}"#))).1, "5");
    assert_fault(&decode(&policy, &BINARY[1..], Some(br#"{"n":5}"#)), "no CloudEvent");
    assert_fault(&decode(&policy, &BINARY[..2], Some(br#"{"n":5}"#)), "has no source");
    assert_fault(&decode(&policy, &[], Some(&structured(r#","data_base64":"?""#))), "not base64");
}

fn at(format: Format, time: &str) -> Event {
    decode(&policy(format), &[], Some(format!(r#"{{"eventId":1,"eventType":"T","occurredAt":{time}}}"#).as_bytes()))
}

#[test]
fn times_are_read_however_they_are_spelled() {
    let spellings = [
        r#""2027-01-02T09:00:00.123456789Z""#,
        r#""2027-01-02t09:00:00.123z""#,
        r#""2027-01-02 09:00:00.123+00""#,
        r#""2027-01-02T14:30:00,123+0530""#,
        r#""2027-01-02T10:00:00.123+01:00[Europe/Paris]""#,
        r#""20270102T090000.123Z""#,
        r#"" 1798880400123""#,
        "1798880400123.9",
        "1.798880400123E12",
    ];
    for time in spellings {
        assert_eq!(parts(&at(Format::default(), time)).3, NINE + 123, "{time}");
    }
    let counts = [
        (Epoch::Seconds, "1798880400.123"),
        (Epoch::Microseconds, "1798880400123999"),
        (Epoch::Nanoseconds, "1798880400123999999"),
    ];
    for (epoch, time) in counts {
        assert_eq!(parts(&at(Format { epoch, ..Format::default() }, time)).3, NINE + 123, "{time}");
        assert_fault(&at(Format::default(), time), "set format.epoch");
        assert_fault(&at(Format { epoch, ..Format::default() }, "1798880400123"), "set format.epoch");
    }
}

#[test]
fn a_time_with_no_zone_needs_the_pipelines() {
    let zoned = |zone: &str, time| {
        parts(&at(Format { zone: Some(zone.to_owned().try_into().unwrap()), ..Format::default() }, time)).3
    };
    assert_fault(&at(Format::default(), r#""2027-01-02T10:00:00""#), "set format.zone");
    assert_eq!(zoned("Europe/Berlin", r#""2027-01-02T10:00:00""#), NINE);
    assert_eq!(zoned("Europe/Berlin", r#""2027-07-02 11:00""#), NINE + 181 * 86_400_000);
    assert_eq!(zoned("-03:00", r#""2027-01-02T06:00:00""#), NINE);
    assert_eq!(zoned("Asia/Tokyo", r#""2027-01-02T09:00:00Z""#), NINE);
}
