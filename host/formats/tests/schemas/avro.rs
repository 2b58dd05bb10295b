use serde_json::{Value, json};

use crate::{LIMIT, assert_fault, damage, serving, text, unpack};

const NODE: &str = r#"{"type": "record", "name": "Node", "namespace": "a.b", "fields": [
    {"name": "flag", "type": "boolean"}, {"name": "big", "type": "long"}, {"name": "rate", "type": "double"},
    {"name": "text", "type": "string"}, {"name": "side", "type": {"type": "enum", "name": "Side", "symbols": ["A", "B"]}},
    {"name": "sides", "type": {"type": "map", "values": {"type": "array", "items": "Side"}}},
    {"name": "next", "type": ["null", "a.b.Node"]}]}"#;

#[test]
fn it_reads_a_record_and_survives_any_damage() {
    let node = |big: &[u8]| {
        [b"\x01", big, &0.1f64.to_le_bytes(), "\x0a語\"\n".as_bytes(), b"\x02", b"\x02\x02k\x04\0\x02\0\0"].concat()
    };
    let (least, odd) = (b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", b"\x82\x80\x80\x80\x80\x80\x80\x20");
    let (catalog, body) = (serving("AVRO", NODE, &[]), [node(least), vec![2], node(odd), vec![0]].concat());
    let json = |big: i64, next: &str| {
        format!(
            r#"{{"flag":true,"big":{big},"rate":0.1,"text":"語\"\n","side":"B","sides":{{"k":["A","B"]}},"next":{next}}}"#
        )
    };
    assert_eq!(text(&catalog, &body), json(i64::MIN, &json(9_007_199_254_740_993, "null")));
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
    let cases: [(&str, &[u8], &str); _] = [
        (r#""int", "logicalType": "time-millis""#, b"\x02", r#""00:00:00.001""#),
        (r#""long", "logicalType": "timestamp-micros""#, b"\x02", r#""1970-01-01T00:00:00.000001Z""#),
        (
            r#""fixed", "name": "U", "size": 16, "logicalType": "uuid""#,
            &[0x1f; 16],
            r#""1f1f1f1f-1f1f-1f1f-1f1f-1f1f1f1f1f1f""#,
        ),
        (r#""string", "logicalType": "uuid""#, b"\x02X", r#""X""#),
        (r#""float""#, b"\0\0\x80\xff", r#""-Infinity""#),
        (r#""bytes", "logicalType": "decimal", "precision": 9, "scale": 3"#, b"\x02\xfb", r#""-0.005""#),
        (r#""bytes", "logicalType": "decimal", "precision": 9"#, b"\x04\x01\x00", r#""256""#),
        (
            r#""fixed", "name": "D", "size": 2, "logicalType": "decimal", "precision": 4, "scale": 2"#,
            b"\x31\x06",
            r#""125.50""#,
        ),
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
    assert_fault(&serving("AVRO", r#"["x.In"]"#, &[]), b"\0\0", "unfit-schema", "x.In");
}

#[test]
fn the_order_of_a_maps_entries_changes_nothing() {
    let catalog = serving("AVRO", r#"{"type": "map", "values": "int"}"#, &[]);
    for body in [&b"\x04\x02a\x02\x02b\x04\0"[..], b"\x02\x02b\x04\x02\x02a\x02\0"] {
        assert_eq!(text(&catalog, body), r#"{"a":1,"b":2}"#);
    }
}

#[test]
fn odd_names_and_wrong_defaults_do_no_harm() {
    for name in ["my-shop.Order", "Order", "", ".", "a.", ".語"] {
        let side = json!({"type": "enum", "name": "Side", "symbols": ["buy-now"], "default": "none"});
        let fields = json!([{"name": "the-side", "type": side, "default": null, "doc": null}]);
        let schema = json!({"type": "record", "name": name, "namespace": "my-shop", "fields": fields});
        assert_eq!(text(&serving("AVRO", &schema.to_string(), &[]), b"\0"), r#"{"the-side":"buy-now"}"#);
    }
}

#[test]
fn a_few_bytes_cannot_take_all_memory_or_stack() {
    let nulls = serving("AVRO", r#"{"type": "array", "items": "null"}"#, &[]);
    let size = unpack(&nulls, b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f").json.len();
    assert!((LIMIT + 1..LIMIT + 10).contains(&size));
    let endless = r#"{"type": "record", "name": "R", "fields": [{"name": "r", "type": "R"}]}"#;
    assert_fault(&serving("AVRO", endless, &[]), b"", "undecodable", "nests over 100 deep");
    let chain =
        serving("AVRO", r#"{"type": "record", "name": "R", "fields": [{"name": "r", "type": ["null", "R"]}]}"#, &[]);
    assert_eq!(text(&chain, &[&[2; 99][..], &[0]].concat()).matches('{').count(), 100);
    assert_fault(&chain, &[2; 50_000], "undecodable", "nests over 100 deep");
    assert_fault(&serving("AVRO", r#""string""#, &[]), b"\x80\x80\x80\x80\x01", "undecodable", "67108864");
    let decimal = serving("AVRO", r#"{"type": "bytes", "logicalType": "big-decimal"}"#, &[]);
    assert_fault(&decimal, b"\x0e\x02\x07\xff\xff\xff\xff\x7f", "undecodable", "over 512 bytes or places");
}
