use prost_reflect::{DynamicMessage, MessageDescriptor, SerializeOptions, prost::Message as _};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use serde_json::{Value, json};

use crate::{assert_fault, damage, serving, text, unpack};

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
fn it_agrees_with_the_library_on_sound_merged_and_damaged_bodies() {
    let (catalog, descriptor) = (serving("PROTOBUF", ALL, &[]), descriptor());
    let encode = |value: Value| DynamicMessage::deserialize(descriptor.clone(), value).unwrap().encode_to_vec();
    let full = encode(json!({
        "orderId": "語\"", "blob": "/wA=", "flag": true, "side": "BUY", "maybe": 0, "a": -1, "b": i64::MIN, "c": u32::MAX,
        "d": u64::MAX, "e": i32::MIN, "f": -2, "g": 1, "h": 2, "i": -3, "j": -4, "k": 0.1, "packed": [1, -1], "texts": ["", "x"],
        "byNumber": {"-1": {"a": 1}}, "sides": {"": "NONE"}, "inner": {"b": 1, "packed": [2]}, "at": "2027-01-02T09:00:00.123Z",
        "extra": {"y": [null, true]}, "boxed": 5,
    }));
    let (word, inner) = (encode(json!({"word": "w", "side": 7})), encode(json!({"inner": {"c": 2, "packed": [3]}})));
    let options = SerializeOptions::new().stringify_64_bit_integers(false).skip_default_fields(false);
    let theirs = |body: &[u8]| {
        let message = DynamicMessage::decode(descriptor.clone(), body).ok()?;
        let mut json = Vec::new();
        message.serialize_with_options(&mut serde_json::Serializer::new(&mut json), &options).ok().map(|()| json)
    };
    // The library pads a fraction of a second to 3, 6 or 9 digits.
    let comparable = |json: &[u8]| {
        let mut value: Value = serde_json::from_slice(json).unwrap();
        value["at"] =
            value["at"].as_str().and_then(|at| at.parse::<jiff::Timestamp>().ok()).map(|at| at.to_string()).into();
        value
    };

    let never = encode(json!({"at": "9999-12-31T23:59:59Z"}));
    for parts in [&[][..], &[&*full], &[&full, &inner], &[&full, &word], &[&full, &word, &inner], &[&never]] {
        let body = parts.concat();
        assert_eq!(
            text(&catalog, &framed(&body)).parse::<Value>().ok(),
            serde_json::from_slice(&theirs(&body).unwrap()).ok()
        );
    }
    let mut compared = 0;
    for seed in 0..1500 {
        let body = damage(seed, &full);
        let ours =
            Some(unpack(&catalog, &framed(&body))).filter(|ours| ours.fault.is_none()).map(|it| comparable(&it.json));
        if let (Some(ours), Some(theirs)) = (ours, theirs(&body)) {
            assert_eq!(ours, comparable(&theirs), "seed {seed}");
            compared += 1;
        }
    }
    assert!(compared > 200, "{compared}");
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
