use serde_json::json;

use crate::{assert_fault, serving, text, unpack};

#[test]
fn a_fault_has_the_path_in_the_alternative_that_was_meant() {
    let kind = |name, payload| json!({"properties": {"kind": {"const": name}, "payload": payload}});
    let alternatives = [kind("Closed", json!({"required": ["why"]})), kind("Paid", json!({"$ref": "../money.json"}))];
    let schema = json!({"$id": "https://schemas.invalid/a/event.json", "title": "Event", "oneOf": alternatives});
    let money = json!({"properties": {"amount": {"type": "integer", "minimum": 1}}});
    let catalog = serving("JSON", &schema.to_string(), &[("../money.json", &money.to_string())]);

    let sound = r#"{"kind": "Paid", "payload": {"amount": 9007199254740993, "rate": 1.10}}"#;
    assert_eq!(text(&catalog, sound.as_bytes()), sound);
    assert_eq!(unpack(&catalog, sound.as_bytes()).name.as_deref(), Some("Event"));
    let unsound = br#"{"kind": "Paid", "payload": {"amount": 0}}"#;
    assert_fault(&catalog, unsound, "schema-violation", "does not meet schema 1: at /payload/amount, must be >=1");
}

#[test]
fn a_registered_schema_reaches_only_its_references() {
    for target in ["https://schemas.invalid/money.json", concat!("file://", env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")]
    {
        let catalog = serving("JSON", &json!({"$ref": target}).to_string(), &[]);
        assert_fault(&catalog, b"{}", "unfit-schema", "a $ref is never fetched");
    }
}
