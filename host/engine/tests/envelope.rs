//! Seeded properties of the envelope decoder.

use std::assert_matches;
use std::sync::Arc;

use fastrand::Rng;
use onceward_engine::{
    Content, Decoder, Delay, Envelope, Event, Filter, Message, Name, Partition, Place, Policy, Size, Source, rfc3339,
};
use serde_json::json;

const CASES: u64 = 3000;
const LAST_TIME: i64 = 253_370_764_799_999;

fn for_seeds(property: fn(&mut Rng)) {
    for seed in 0..CASES {
        assert!(std::panic::catch_unwind(|| property(&mut Rng::with_seed(seed))).is_ok(), "seed {seed} failed");
    }
}

fn pointer(text: &str) -> Place {
    text.to_owned().try_into().unwrap()
}

fn decode_with(policy: Policy, key: Option<&[u8]>, body: Option<&[u8]>) -> Event {
    let source = Arc::new(Source { id: 1, partition: Partition { topic: "in".into(), number: 2 } });
    let [key, body] = [key, body].map(|bytes| bytes.map(|bytes| bytes.to_vec().into()));
    Decoder(policy.into()).decode(Message { source, offset: 3, timestamp: 0, key, headers: Vec::new(), body }).unwrap()
}

fn decode(body: &str) -> Event {
    decode_with(Policy::default(), Some(b"k"), Some(body.as_bytes()))
}

/// A sound envelope, with these fields added or replaced.
fn body(changes: &[(&str, &str)]) -> String {
    let usual = [("eventId", r#""e""#), ("eventType", r#""T""#), ("occurredAt", "0")];
    let fields = usual.iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name)).chain(changes);
    format!("{{{}}}", fields.map(|(name, value)| format!(r#""{name}":{value}"#)).collect::<Vec<_>>().join(","))
}

#[track_caller]
fn envelope(event: &Event) -> &Envelope {
    event.envelope().unwrap_or_else(|| panic!("{event:?}"))
}

#[track_caller]
fn fault(event: &Event) -> (&str, &str) {
    let Content::Invalid(fault) = &event.content else { panic!("{event:?}") };
    (&fault.code, &fault.reason)
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn text(random: &mut Rng) -> String {
    let pieces = ["a", "Z", "7", " ", "\"", "\\", "\\x", "/", "\n", "\0", "é", "語", "🦀", "\u{feff}", "{", "-", "+"];
    (0..random.usize(1..8)).map(|_| pick(random, &pieces)).collect()
}

fn space(random: &mut Rng) -> &'static str {
    pick(random, &["", "", " ", "\n\t", "\r\n  "])
}

/// One of the JSON spellings of a string.
fn quote(random: &mut Rng, text: &str) -> String {
    let spell = |letter: char| match random.u8(..4) {
        0 => letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        _ => {
            let quoted = json!(letter).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        }
    };
    format!("\"{}\"", text.chars().map(spell).collect::<String>())
}

/// The members in any order, with any spacing.
fn object(random: &mut Rng, members: &[(&str, String)]) -> String {
    let mut members = members.to_vec();
    random.shuffle(&mut members);
    let members = members.iter().map(|(name, value)| {
        let [a, b, c, d] = [(); 4].map(|()| space(random));
        format!("{a}{}{b}:{c}{value}{d}", quote(random, name))
    });
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

fn value(random: &mut Rng, depth: u32) -> String {
    match random.u8(..if depth == 0 { 2 } else { 4 }) {
        0 => pick(random, &["true", "0.10", "-0", "1E400", "123456789012345678901234567890", "[]", "{ }"]).into(),
        1 => {
            let text = text(random);
            quote(random, &text)
        }
        2 => format!("[{},{}null]", value(random, depth - 1), space(random)),
        _ => {
            let members = ["eventId", "payload"].map(|name| (name, value(random, depth - 1)));
            object(random, &members)
        }
    }
}

#[test]
fn any_bytes_make_an_event_that_both_stores_can_keep() {
    for_seeds(|random| {
        let mut bytes = body(&[("payload", &format!(r#"{{"k":{},"at":1}}"#, value(random, 2)))]).into_bytes();
        for _ in 0..random.usize(..4) {
            let at = random.usize(..=bytes.len());
            match random.u8(..4) {
                0 => bytes.truncate(at),
                1 => bytes.insert(at, random.u8(..)),
                2 => _ = bytes.splice(at..at, pick(random, &["\"", "\\", "\\ud800", "[", "}", "\\u0000"]).bytes()),
                _ => _ = bytes.drain(at..random.usize(at..=bytes.len())),
            }
        }
        if random.u8(..10) == 0 {
            random.fill(&mut bytes);
        }
        let policy = Policy {
            key: random.bool().then(|| pointer("/payload/k")),
            idempotency_key: vec![pointer("/payload/k/0")],
            delay: Some(Delay::Until(pointer("/payload/at"))),
            filters: vec![Filter { field: pointer("/payload/k/payload"), list: "list".into() }],
            ..Policy::default()
        };
        let key = [random.u8(..), 0];
        let event = decode_with(policy, random.bool().then_some(&key), Some(&bytes));
        assert!(!event.id.is_empty() && !event.id.contains('\0') && !event.key.contains('\0'));
        assert_eq!(event.message.body.as_deref(), Some(&bytes[..]));
        assert!(event.envelope().is_some() || !fault(&event).1.contains('\0'));
    });
}

#[test]
fn order_spacing_escapes_and_a_bom_change_nothing() {
    for_seeds(|random| {
        let (id, event_type, payload) = (text(random), text(random), value(random, 3));
        let (version, at) = (random.u32(..), random.i64(10_000_000_000..=LAST_TIME));
        let [one, other] = [(); 2].map(|()| {
            let members = [
                ("eventId", quote(random, &id)),
                ("eventType", quote(random, &event_type)),
                ("schemaVersion", if random.bool() { version.to_string() } else { format!("\"{version}\"") }),
                ("occurredAt", if random.bool() { at.to_string() } else { quote(random, &rfc3339(at)) }),
                ("payload", payload.clone()),
                ("unknown", value(random, 2)),
            ];
            let (bom, before, after) = (pick(random, &["", "\u{feff}"]), space(random), space(random));
            decode(&format!("{bom}{before}{}{after}", object(random, &members)))
        });
        for event in [&one, &other] {
            let envelope = envelope(event);
            assert_eq!(event.id.to_bytes(), id.as_bytes());
            assert_eq!((&*envelope.event_type, envelope.schema_version), (&*event_type, version));
            assert_eq!((envelope.occurred_at, &envelope.payload[..]), (at, payload.as_bytes()));
        }
        assert_eq!(one.digest, other.digest);
    });
}

#[test]
fn a_numeric_id_keeps_its_digits() {
    for id in ["7", "-7", "1.50", "1e3", "9007199254740993", "123456789012345678901234567890"] {
        assert_eq!(&*decode(&body(&[("eventId", id)])).id, id);
    }
}

#[test]
fn epoch_seconds_are_not_taken_for_a_time_in_1970() {
    let event = decode(&body(&[("occurredAt", "1798880400")]));
    assert_matches!(event.content, Content::Invalid(fault) if fault.reason.contains("epoch seconds"));
}

#[test]
fn a_mended_message_is_no_duplicate_of_the_broken_one() {
    let digest = |time| decode(&body(&[("occurredAt", time)])).digest;
    assert_ne!(digest(r#""2027-01-02T09:00:00""#), digest(r#""2027-01-02T09:00:00Z""#));
}

#[test]
fn the_digest_covers_the_type_and_the_payload_and_not_the_time() {
    let digest = |change| decode(&body(&[change])).digest;
    assert_eq!(digest(("occurredAt", "1")), digest(("occurredAt", "2")));
    assert_ne!(digest(("eventType", r#""A""#)), digest(("eventType", r#""B""#)));
    assert_ne!(digest(("payload", r#"{"n":1}"#)), digest(("payload", r#"{"n":2}"#)));
}

#[test]
fn a_time_is_the_same_in_any_zone() {
    for_seeds(|random| {
        let (at, minutes) = (random.i64(10_000_000_000..4_000_000_000_000), random.i64(-720..=840));
        let (sign, local) = (if minutes < 0 { '-' } else { '+' }, rfc3339(at + minutes * 60_000).replace('Z', "999"));
        let written = format!("\"{local}{sign}{:02}:{:02}\"", minutes.abs() / 60, minutes.abs() % 60);
        assert_eq!(envelope(&decode(&body(&[("occurredAt", &written)]))).occurred_at, at);
    });
}

#[test]
fn a_fault_says_what_is_wrong() {
    let long = format!("\"{}\"", "x".repeat(Name::MAX + 1));
    let cases = [
        (String::new(), "undecodable", "empty"),
        ("[1]".into(), "undecodable", "not a JSON object"),
        (body(&[]) + "x", "undecodable", "not valid JSON"),
        (body(&[("payload", "1"), ("payload", "2")]), "undecodable", "duplicate field"),
        (body(&[("eventId", "null")]), "undecodable", "no eventId"),
        (body(&[("eventId", "\"\"")]), "undecodable", "eventId must be"),
        (body(&[("eventId", &long)]), "id-too-long", "1025 bytes"),
        (body(&[("eventType", "{}")]), "undecodable", "eventType must be"),
        (body(&[("schemaVersion", "1.5")]), "undecodable", "not a whole number"),
        (body(&[("occurredAt", r#""2026-01-02T03:04:05""#)]), "undecodable", "no time zone"),
        (body(&[("occurredAt", "-1")]), "undecodable", "between the years"),
        (body(&[("occurredAt", r#""yesterday""#)]), "undecodable", "neither"),
    ];
    for (body, code, words) in cases {
        let event = decode(&body);
        assert!(fault(&event).0 == code && fault(&event).1.contains(words), "{body}: {:?}", fault(&event));
    }
}

#[test]
fn odd_messages_are_known_by_their_place() {
    let tombstone = decode_with(Policy::default(), Some(b"k"), None);
    assert_matches!(tombstone.content, Content::Tombstone);
    assert_eq!((&*tombstone.id, &*decode("<xml/>").id), ("in/2/3", "in/2/3"));
}

#[test]
fn deep_nesting_overflows_no_stack() {
    let payload = "[".repeat(500_000) + &"]".repeat(500_000);
    let policy = Policy { idempotency_key: vec![pointer("/payload/0/0")], ..Policy::default() };
    let event = decode_with(policy, Some(b"k"), Some(body(&[("payload", &payload)]).as_bytes()));
    assert_eq!(envelope(&event).payload.len(), payload.len());
}

#[test]
fn the_size_limit_is_exact() {
    let body = body(&[]);
    let under = |limit| {
        let mut policy = Policy::default();
        policy.limits.event = Size(limit);
        decode_with(policy, Some(b"k"), Some(body.as_bytes()))
    };
    envelope(&under(body.len()));
    assert_eq!(fault(&under(body.len() - 1)).0, "too-large");
}

#[test]
fn a_key_comes_from_the_pointer_or_else_from_kafka() {
    let body = body(&[("payload", r#"{"order":12}"#)]);
    let keyed = |at: Option<&str>, key: Option<&[u8]>| {
        decode_with(Policy { key: at.map(pointer), ..Policy::default() }, key, Some(body.as_bytes()))
    };
    assert_eq!(&*keyed(Some("/payload/order"), Some(b"k")).key, "12");
    assert_eq!(&*keyed(None, Some(&[b'k'; Name::MAX])).key, "k".repeat(Name::MAX));
    assert_eq!(fault(&keyed(None, Some(&[b'k'; Name::MAX + 1]))).0, "key-too-long");
    assert_eq!(fault(&keyed(Some("/payload/other"), Some(b"k"))).0, "no-key");
    assert_eq!(fault(&keyed(None, None)).0, "no-key");
}

#[test]
fn a_business_key_is_scoped_by_type_and_keeps_its_parts_apart() {
    let business_key = |event_type, payload| {
        let policy = Policy { idempotency_key: ["/payload/a", "/payload/b"].map(pointer).into(), ..Policy::default() };
        let body = body(&[("eventType", event_type), ("payload", payload)]);
        envelope(&decode_with(policy, Some(b"k"), Some(body.as_bytes()))).business_key.clone()
    };
    let usual = business_key("1", r#"{"a":"1","b":"23"}"#);
    assert_eq!(usual, business_key("1", r#"{"b":23,"a":"\u0031","c":0}"#));
    assert_ne!(usual, business_key("2", r#"{"a":"1","b":"23"}"#));
    assert_ne!(usual, business_key("1", r#"{"a":"12","b":"3"}"#));
    assert_eq!(business_key("1", r#"{"a":"1","b":null}"#), None);
}

#[test]
fn any_key_is_spelled_as_text_and_read_back() {
    for_seeds(|random| {
        let mut bytes = text(random).into_bytes();
        if random.bool() {
            bytes.insert(random.usize(..=bytes.len()), random.u8(..));
        }
        let name = decode_with(Policy::default(), Some(&bytes), Some(body(&[]).as_bytes())).key;
        assert_eq!(name.to_bytes(), &bytes[..]);
        assert_eq!(Name::parse(&name), name);
        // A producer cannot write the host's own spellings.
        assert!(!name.contains('\0') && (!name.starts_with('\\') || name.starts_with("\\x")), "{name:?}");
    });
}
