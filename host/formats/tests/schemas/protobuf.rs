use prost_reflect::{DynamicMessage, MessageDescriptor, prost::Message as _};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use serde_json::{Value, json};

use crate::{LIMIT, assert_fault, damage, serving, text, unpack};

const ALL: &str = r#"
    syntax = "proto3";
    import "google/protobuf/timestamp.proto";
    import "google/protobuf/struct.proto";
    import "google/protobuf/wrappers.proto";
    message All {
        enum Side { NONE = 0; BUY = 1; }
        string order_id = 20; bytes blob = 1; bool flag = 2; Side side = 3; optional int32 maybe = 4;
        int32 a = 5; int64 b = 6; uint32 c = 7; uint64 d = 8; sint32 e = 9; sint64 f = 10;
        fixed32 g = 11; fixed64 h = 12; sfixed32 i = 13; sfixed64 j = 14; double k = 15;
        repeated sint64 packed = 16; repeated string texts = 17; map<int32, All> by_number = 18; map<string, Side> sides = 19;
        oneof choice { string word = 21; All inner = 22; }
        google.protobuf.Timestamp at = 23; google.protobuf.Struct extra = 24; google.protobuf.Int64Value boxed = 25;
    }"#;

fn descriptor() -> MessageDescriptor {
    struct One;
    impl FileResolver for One {
        fn open_file(&self, name: &str) -> Result<File, protox::Error> {
            File::from_source(name, ALL)
        }
    }
    let mut files = ChainFileResolver::new();
    files.add(GoogleFileResolver::new());
    files.add(One);
    let pool = protox::Compiler::with_file_resolver(files).open_file("all.proto").unwrap().descriptor_pool();
    pool.get_message_by_name("All").unwrap()
}

/// The frame's 0 stands for the first message.
fn framed(body: &[u8]) -> Vec<u8> {
    [b"\0", body].concat()
}

#[test]
fn it_reads_sound_and_merged_bodies_and_survives_any_damage() {
    let (catalog, descriptor) = (serving("PROTOBUF", ALL, &[]), descriptor());
    let encode = |value: Value| DynamicMessage::deserialize(descriptor.clone(), value).unwrap().encode_to_vec();
    let given = json!({
        "orderId": "語\"", "blob": "/wA=", "flag": true, "side": "BUY", "maybe": 0, "a": -1, "b": i64::MIN, "c": u32::MAX,
        "d": u64::MAX, "e": i32::MIN, "f": -2, "g": 1, "h": 2, "i": -3, "j": -4, "k": 0.1, "packed": [1, -1], "texts": ["", "x"],
        "byNumber": {"-1": {"a": 1}}, "sides": {"": "NONE"}, "inner": {"b": 1, "packed": [2]}, "at": "2027-01-02T09:00:00.123Z",
        "extra": {"y": [null, true]}, "boxed": 5,
    });
    let full = encode(given.clone());
    let read = |parts: &[&[u8]]| text(&catalog, &framed(&parts.concat())).parse::<Value>().unwrap();
    let with = |fields: Value| {
        let mut all = json!({
            "orderId": "", "blob": "", "flag": false, "side": "NONE", "a": 0, "b": 0, "c": 0, "d": 0, "e": 0, "f": 0, "g": 0,
            "h": 0, "i": 0, "j": 0, "k": 0.0, "packed": [], "texts": [], "byNumber": {}, "sides": {},
        });
        all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        all
    };
    assert_eq!(read(&[]), with(json!({})));
    let mut expected = given;
    (expected["byNumber"]["-1"], expected["inner"]) = (with(json!({"a": 1})), with(json!({"b": 1, "packed": [2]})));
    assert_eq!(read(&[&full]), expected);

    let (word, inner) = (encode(json!({"word": "w", "side": 7})), encode(json!({"inner": {"c": 2, "packed": [3]}})));
    assert_eq!(read(&[&full, &inner])["inner"], with(json!({"b": 1, "c": 2, "packed": [2, 3]})));
    assert_eq!(read(&[&inner, &word]), with(json!({"word": "w", "side": 7})));
    let never = json!({"at": "9999-12-31T23:59:59Z"});
    assert_eq!(read(&[&encode(never.clone())]), with(never));
    for seed in 0..1500 {
        let unpacked = unpack(&catalog, &framed(&damage(seed, &full)));
        assert!(unpacked.fault.is_some() || serde_json::from_slice::<Value>(&unpacked.json).is_ok(), "seed {seed}");
    }
}

/// A field of bytes, text or a message.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let mut field = vec![number << 3 | 2];
    prost_reflect::prost::encode_length_delimiter(bytes.len(), &mut field).unwrap();
    [&field, bytes].concat()
}

const NESTED: &str = r#"
    syntax = "proto3";
    import "google/protobuf/any.proto";
    import "google/protobuf/duration.proto";
    import "google/protobuf/timestamp.proto";
    import "google/protobuf/wrappers.proto";
    message M { repeated M m = 1; google.protobuf.Any any = 2; }"#;

fn any(name: &str, body: &[u8]) -> Vec<u8> {
    [field(1, format!("/{name}").as_bytes()), field(2, body)].concat()
}

#[test]
fn an_any_says_what_it_holds() {
    let catalog = serving("PROTOBUF", NESTED, &[]);
    let holding = |name, body: &[u8]| framed(&field(2, &any(name, body)));
    assert_eq!(text(&catalog, &holding("M", b"")), r#"{"m":[],"any":{"@type":"/M","m":[]}}"#);
    assert_eq!(
        text(&catalog, &holding("google.protobuf.FloatValue", b"\x0d\0\0\xc0\x7f")),
        r#"{"m":[],"any":{"@type":"/google.protobuf.FloatValue","value":"NaN"}}"#
    );
    assert_fault(
        &catalog,
        &holding("Theirs", b""),
        "undecodable",
        "/Theirs, which the schema does not import, at /any",
    );
    // The least seconds and nanoseconds that the wire can have.
    let least = b"\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01\x10\x80\x80\x80\x80\x08";
    for name in ["google.protobuf.Timestamp", "google.protobuf.Duration"] {
        assert_fault(&catalog, &holding(name, least), "undecodable", "out of range");
    }
}

#[test]
fn a_few_bytes_cannot_take_all_memory_or_stack() {
    let catalog = serving("PROTOBUF", NESTED, &[]);
    let refuses = |body: &[u8], words| assert_fault(&catalog, &framed(body), "undecodable", words);
    refuses(&(0..3000).fold(Vec::new(), |inner, _| field(1, &inner)), "recursion limit");
    refuses(&[0x1b; 50_000], "recursion limit");
    refuses(
        &field(2, &(0..3000).fold(Vec::new(), |inner, _| any("google.protobuf.Any", &inner))),
        "nests over 100 deep",
    );
    refuses(b"\x12\xff\xff\xff\xff\xff\x7f", "underflow");

    let many = |count| field(1, b"").repeat(count);
    assert_eq!(text(&catalog, &framed(&many(LIMIT / 17))).matches('{').count(), LIMIT / 17 + 1);
    refuses(&many(LIMIT / 16), "more fields than limits.event allows");
    refuses(&[many(LIMIT / 30), field(2, &any("M", &many(LIMIT / 30)))].concat(), "more fields than");

    for entry in ["", "float key = 1; int32 value = 2;", "int32 key = 1; repeated E value = 2;"] {
        let schema = format!(
            r#"syntax = "proto3"; message M {{ repeated E e = 1; }} message E {{ option map_entry = true; {entry} }}"#
        );
        assert_fault(
            &serving("PROTOBUF", &schema, &[]),
            b"\0\x0a\0",
            "unfit-schema",
            "E is not the key and the value of a map",
        );
    }
}

#[test]
fn the_order_of_a_maps_entries_changes_nothing() {
    let catalog = serving("PROTOBUF", r#"syntax = "proto3"; message M { map<string, bool> m = 1; }"#, &[]);
    let [a, b] = [b"\x0a\x05\x0a\x01a\x10\x01", b"\x0a\x05\x0a\x01b\x10\x00"].map(|entry| &entry[..]);
    for body in [[a, b], [b, a]] {
        assert_eq!(text(&catalog, &framed(&body.concat())), r#"{"m":{"a":true,"b":false}}"#);
    }
}

#[test]
fn the_frame_says_which_message_it_is() {
    let inner = "message Inner { optional int32 n = 1; }";
    let entry = "message MEntry { option map_entry = true; optional string key = 1; optional string value = 2; }";
    let spellings = [("map<string, string> m = 1;".to_owned(), 0), (format!("repeated MEntry m = 1; {entry}"), 2)];
    for (map, index) in spellings {
        let schema = format!(r#"syntax = "proto2"; message First {{}} message Second {{ {map} {inner} }}"#);
        let catalog = serving("PROTOBUF", &schema, &[]);
        let unpacked = unpack(&catalog, &[4, 2, index, 8, 7]);
        assert_eq!(
            (unpacked.fault, unpacked.name.as_deref(), &*unpacked.json),
            (None, Some("Inner"), &br#"{"n":7}"#[..])
        );
        assert_fault(&catalog, &[2, 4], "undecodable", "names a message that the schema does not have");
    }
}

#[test]
fn what_registries_have_built_in_needs_no_reference() {
    let google = "calendar_period color date datetime dayofweek decimal expr fraction interval latlng localized_text \
                  money month postal_address quaternion timeofday";
    let confluent = ["meta", "types/decimal", "type/variant"].map(|name| format!("confluent/{name}"));
    let files = google.split(' ').map(|name| format!("google/type/{name}")).chain(confluent);
    let imports = String::from_iter(files.map(|file| format!("import \"{file}.proto\";")));
    let field =
        r#"confluent.type.Decimal d = 1 [(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }];"#;
    let catalog = serving("PROTOBUF", &format!(r#"syntax = "proto3"; {imports} message M {{ {field} }}"#), &[]);
    assert_eq!(text(&catalog, b"\0\x0a\x06\x0a\x02\x31\x06\x18\x02"), r#"{"d":"125.50"}"#);
    assert_fault(&serving("PROTOBUF", r#"import "theirs.proto";"#, &[]), b"\0", "unfit-schema", "theirs.proto");
}
