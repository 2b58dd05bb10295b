use apache_avro::{Schema, types::Value as Avro, writer::datum::GenericDatumWriter};
use serde_json::{Value, json};

use crate::{LIMIT, assert_fault, damage, serving, text, unpack};

fn encode(schema: &str, value: Value) -> Vec<u8> {
    let schema = Schema::parse_str(schema).unwrap();
    let value = Avro::try_from(value).unwrap().resolve(&schema).unwrap();
    GenericDatumWriter::builder(&schema).build().unwrap().write_value_to_vec(value).unwrap()
}

const NODE: &str = r#"{"type": "record", "name": "Node", "namespace": "a.b", "fields": [
    {"name": "flag", "type": "boolean"}, {"name": "big", "type": "long"}, {"name": "rate", "type": "double"},
    {"name": "text", "type": "string"}, {"name": "side", "type": {"type": "enum", "name": "Side", "symbols": ["A", "B"]}},
    {"name": "sides", "type": {"type": "map", "values": {"type": "array", "items": "Side"}}},
    {"name": "next", "type": ["null", "a.b.Node"]}]}"#;

#[test]
fn it_reads_what_the_library_writes_and_survives_any_damage() {
    let node = |big: i64, next| json!({"flag": true, "big": big, "rate": 0.1, "text": "語\"\n", "side": "B", "sides": {"k": ["A", "B"]}, "next": next});
    let value = node(i64::MIN, node(9_007_199_254_740_993, Value::Null));
    let (catalog, body) = (serving("AVRO", NODE, &[]), encode(NODE, value.clone()));
    assert_eq!(text(&catalog, &body).parse::<Value>().unwrap(), value);
    assert_eq!(unpack(&catalog, &body).name.as_deref(), Some("Node"));
    assert_fault(&catalog, &body[..body.len() - 2], "undecodable", "ends too soon, at /next/sides");
    assert_fault(&catalog, &[&body[..], b"x"].concat(), "undecodable", "1 bytes are left over");
    for seed in 0..3000 {
        let unpacked = unpack(&catalog, &damage(seed, &body));
        assert!(unpacked.fault.is_some() || serde_json::from_slice::<Value>(&unpacked.json).is_ok(), "seed {seed}");
    }
}

#[test]
fn logical_types_keep_every_digit() {
    let cases: [(&str, &[u8], &str); 9] = [
        (r#""bytes", "logicalType": "decimal", "scale": 3"#, b"\x02\xfb", r#""-0.005""#),
        (r#""bytes", "logicalType": "decimal""#, b"\x04\x01\x00", r#""256""#),
        (r#""fixed", "name": "D", "size": 2, "logicalType": "decimal", "scale": 2"#, b"\x31\x06", r#""125.50""#),
        (r#""bytes", "logicalType": "big-decimal""#, b"\x06\x02\x07\x03", r#""700""#),
        (r#""int", "logicalType": "date""#, b"\x01", r#""1969-12-31""#),
        (r#""long", "logicalType": "local-timestamp-nanos""#, b"\x02", r#""1970-01-01T00:00:00.000000001""#),
        (
            r#""long", "logicalType": "timestamp-millis""#,
            b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01",
            "9223372036854775807",
        ),
        (r#""long", "logicalType": "their-own""#, b"\x02", "1"),
        // A block that gives its size.
        (r#""array", "items": "int""#, b"\x03\x04\x02\x04\x00", "[1,2]"),
    ];
    for (kind, body, json) in cases {
        assert_eq!(text(&serving("AVRO", &format!(r#"{{"type": {kind}}}"#), &[]), body), json);
    }
}

#[test]
fn records_in_a_union_say_which_they_are() {
    let record = |name| json!({"type": "record", "name": name, "fields": [{"name": "n", "type": "int"}]}).to_string();
    let references = [("In", &*record("x.In")), ("Out", &*record("x.Out"))];
    let catalog = serving("AVRO", r#"{"type": "array", "items": ["null", "x.In", "x.Out"]}"#, &references);
    assert_eq!(text(&catalog, b"\x04\x04\x02\x00\x00"), r#"[{"@type":"Out","n":1},null]"#);
    let top = unpack(&serving("AVRO", r#"["x.In", "x.Out"]"#, &references), b"\x02\x02");
    assert_eq!((top.name.as_deref(), &*top.json), (Some("Out"), &br#"{"n":1}"#[..]));
    assert_fault(&serving("AVRO", r#"["x.In"]"#, &[]), b"\0\0", "unfit-schema", "x.In is not defined");
}

#[test]
fn a_few_bytes_cannot_take_all_memory_or_stack() {
    let nulls = serving("AVRO", r#"{"type": "array", "items": "null"}"#, &[]);
    let size = unpack(&nulls, b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f").json.len();
    assert!((LIMIT + 1..LIMIT + 10).contains(&size));
    let endless = r#"{"type": "record", "name": "R", "fields": [{"name": "r", "type": "R"}]}"#;
    assert_fault(&serving("AVRO", endless, &[]), b"", "undecodable", "nests over 100 deep");
}
