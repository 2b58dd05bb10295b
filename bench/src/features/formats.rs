//! The order backlog in each format.

use std::fs;

use apache_avro::{Schema, types::Value as Avro, writer::datum::GenericDatumWriter};
use onceward_tests::{Event, Postgres, Record, Registry, Value, Workdir, json};
use prost_reflect::{DynamicMessage, prost::Message as _};

use super::Figures;
use super::rig::{Rig, beside, per_second};
use crate::contender::TRADE_STATE;
use crate::{backlog, scaled};

const PROTO: &str = r#"
    syntax = "proto3";
    import "google/protobuf/timestamp.proto";
    message Event { string event_id = 1; string event_type = 2; google.protobuf.Timestamp occurred_at = 3; Order payload = 4; }
    message Order {
        string order_id = 1; string user_id = 2; int64 amount = 3; string currency = 4; string reason = 5; string refund_id = 6;
    }"#;

/// How an event is written, and the config that reads it. `TOPIC` there stands for its topic.
type Format<'a> = (&'a str, &'a dyn Fn(&Event) -> Record, &'a str);

pub fn beside_the_envelope(postgres: &Postgres) -> Figures {
    let (registry, folder) = (Registry::start(), Workdir::new("schemas"));
    let (avro, protobuf) = (avro(&registry), protobuf(&registry, &folder));
    let (json_frame, schema_file) = (registry.register("JSON", json_schema()), folder.path().join("event.json"));
    fs::write(&schema_file, json_schema().to_string()).expect("write the schema");
    let framed = format!("format.registry.url = '{}'", registry.url());
    let mapped = "format = { kind = 'json', id = '/meta/id', type = '/kind', time = '/meta/at', payload = '/order' }";
    let raw = "format = { kind = 'raw', id = 'header:id', type = 'header:type' }";

    let formats: [Format; _] = [
        ("under its topic's JSON Schema", &Event::record, &format!("[topics.TOPIC]\nschema = {}", json!(schema_file))),
        ("as other JSON", &other_json, mapped),
        ("as binary CloudEvents", &binary, "format = 'cloudevents'"),
        ("as structured CloudEvents", &structured, "format = 'cloudevents'"),
        ("in Avro", &avro, &framed),
        ("in Protobuf", &protobuf, &framed),
        (
            "under a registry's JSON Schema",
            &|event| keyed(event, [&json_frame, event.body().as_bytes()].concat()),
            &framed,
        ),
        ("as raw bytes", &|event| bare(event).header("id", &*event.id).header("type", &*event.kind), raw),
    ];
    let orders = backlog::orders(scaled(600_000));
    let drain = |write: &dyn Fn(&Event) -> Record, config: &str| {
        let rig = Rig::new(postgres, &[24]);
        let config = config.replace("TOPIC", &rig.topics[0]);
        let rig = rig.start(1, TRADE_STATE, &config);
        let rate = rig.drain([&mut orders.events().map(|event| write(&event))]);
        orders.assert_applied(&rig.store, &rig.name);
        rate
    };
    let envelope = drain(&Event::record, "");
    let others =
        formats.map(|(how, write, config)| (format!("The same {how}"), beside(drain(write, config), envelope)));
    [("The order backlog in the envelope".into(), per_second(envelope, "events"))].into_iter().chain(others).collect()
}

fn keyed(event: &Event, body: impl Into<Vec<u8>>) -> Record {
    Record::new(&*event.key, body)
}

fn bare(event: &Event) -> Record {
    keyed(event, event.payload.to_string())
}

fn time(event: &Event) -> String {
    format!("{:.3}", event.occurred_at)
}

fn other_json(event: &Event) -> Record {
    keyed(
        event,
        json!({"meta": {"id": event.id, "at": time(event)}, "kind": event.kind, "order": event.payload}).to_string(),
    )
}

fn attributes(event: &Event) -> [(&str, String); 5] {
    let (id, kind) = (event.id.clone(), event.kind.clone());
    [("specversion", "1.0".into()), ("id", id), ("source", "/trade".into()), ("type", kind), ("time", time(event))]
}

fn binary(event: &Event) -> Record {
    let record = bare(event).header("content-type", "application/json");
    attributes(event).into_iter().fold(record, |record, (name, value)| record.header(&format!("ce_{name}"), value))
}

fn structured(event: &Event) -> Record {
    let mut body = Value::from_iter(attributes(event));
    body["data"] = event.payload.clone();
    keyed(event, body.to_string()).header("content-type", "application/cloudevents+json")
}

fn envelope(event: &Event, time: Value) -> Value {
    json!({"eventId": event.id, "eventType": event.kind, "occurredAt": time, "payload": event.payload})
}

fn avro(registry: &Registry) -> impl Fn(&Event) -> Record + use<> {
    let field = |name, kind| json!({"name": name, "type": kind});
    let optional = |name, kind| json!({"name": name, "type": ["null", kind], "default": null});
    let strings = ["userId", "currency", "reason", "refundId"].map(|name| optional(name, "string"));
    let order = [&[field("orderId", json!("string")), optional("amount", "long")][..], &strings].concat();
    let schema = json!({"type": "record", "name": "Event", "fields": [
        field("eventId", json!("string")),
        field("eventType", json!("string")),
        field("occurredAt", json!({"type": "long", "logicalType": "timestamp-millis"})),
        field("payload", json!({"type": "record", "name": "Order", "fields": order})),
    ]});
    let (frame, schema) =
        (registry.register("AVRO", &schema), Schema::parse_str(&schema.to_string()).expect("it is Avro"));
    move |event| {
        let value = Avro::try_from(envelope(event, event.occurred_at.as_millisecond().into()));
        let writer = GenericDatumWriter::builder(&schema).build().expect("the schema is whole");
        let body = value.and_then(|value| writer.write_value_to_vec(value.resolve(&schema)?));
        keyed(event, [&frame[..], &body.expect("the event fits")].concat())
    }
}

fn protobuf(registry: &Registry, folder: &Workdir) -> impl Fn(&Event) -> Record + use<> {
    fs::write(folder.path().join("event.proto"), PROTO).expect("write the schema");
    let mut compiler = protox::Compiler::new([folder.path()]).expect("read the folder");
    let pool = compiler.open_file("event.proto").expect("it is Protobuf").descriptor_pool();
    let (frame, message) =
        (registry.register("PROTOBUF", PROTO), pool.get_message_by_name("Event").expect("it is there"));
    move |event| {
        let value = DynamicMessage::deserialize(message.clone(), envelope(event, time(event).into()));
        // The 0 stands for the file's first message.
        keyed(event, [&frame[..], &[0], &value.expect("the event fits").encode_to_vec()].concat())
    }
}

fn json_schema() -> Value {
    let string = json!({"type": "string", "minLength": 1});
    let order = json!({"type": "object", "required": ["orderId"], "additionalProperties": false, "properties": {
        "orderId": string, "userId": string, "reason": string, "refundId": string,
        "amount": {"type": "integer", "minimum": 1}, "currency": {"enum": ["EUR", "USD", "GBP"]},
    }});
    json!({"type": "object", "required": ["eventId", "eventType", "occurredAt", "payload"], "properties": {
        "schemaVersion": {"const": 1}, "eventId": string, "eventType": string, "occurredAt": string, "payload": order,
    }})
}
