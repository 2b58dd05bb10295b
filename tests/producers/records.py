"""Makes Kafka records with other people's libraries, and reads ours with them. Each record is a line of JSON.

records.py schemas REGISTRY_URL   events for the probe, in Avro, Protobuf and JSON Schema
records.py cloudevents            events for the probe, in both modes
records.py read RECORD...         the attributes and data of CloudEvents
"""

import base64
import importlib
import json
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
AT = datetime(2027, 1, 2, 9, 0, 0, 123456, tzinfo=UTC)
# No float holds it.
BIG = 2**53 + 1
ORDER = {"orderNumber": BIG, "side": "BUY", "notes": ["注文", '"🦀"'], "rates": {"usd": 1.1, "gbp": 0.85}}
PRICE = Decimal("-12345678901234567890.10")
SIGNATURE = b"\xff\x00"

# A serializer's class, its schema, and a value.
Case = tuple[Any, Any, Any]


def show(key: str, value: bytes, headers: dict[str, bytes]) -> None:
    print(json.dumps({"key": key, "value": list(value), "headers": {name: list(it) for name, it in headers.items()}}))


def avro(client: Any) -> Iterator[Case]:
    from confluent_kafka.schema_registry import Schema, SchemaReference
    from confluent_kafka.schema_registry.avro import AvroSerializer

    def record(name: str, **fields: Any) -> dict[str, Any]:
        listed = [{"name": field, "type": kind} for field, kind in fields.items()]
        return {"type": "record", "name": name, "namespace": "shop", "fields": listed}

    time = {"type": "long", "logicalType": "timestamp-micros"}
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
    client.register_schema("shop/money", Schema(json.dumps(record("Money", amount=decimal, currency="string")), "AVRO"))
    order = record(
        "Order",
        orderNumber="long",
        price=["null", "shop.Money"],
        side={"type": "enum", "name": "Side", "symbols": ["BUY", "SELL"]},
        notes={"type": "array", "items": "string"},
        rates={"type": "map", "values": "double"},
        signature="bytes",
        due=time,
    )
    count = Schema(json.dumps(record("Count", id="string", at=time, n="long")), "AVRO")
    yield AvroSerializer, count, {"id": "avro-count", "at": AT, "n": BIG}
    references = [SchemaReference("shop.Money", "shop/money", 1)]
    call = Schema(json.dumps(record("Call", id="string", at=time, service="string", body=order)), "AVRO", references)
    body = ORDER | {"price": {"amount": PRICE, "currency": "EUR"}, "signature": SIGNATURE, "due": AT}
    yield AvroSerializer, call, {"id": "avro-call", "at": AT, "service": "echo", "body": body}


def protobuf(client: Any) -> Iterator[Case]:
    import grpc_tools
    from confluent_kafka.schema_registry.common.protobuf import decimal_to_protobuf
    from confluent_kafka.schema_registry.confluent.type import decimal_pb2
    from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
    from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
    from grpc_tools import protoc

    with tempfile.TemporaryDirectory() as folder:
        built_in = Path(folder, "built-in")
        files = [FileDescriptorProto.FromString(decimal_pb2.DESCRIPTOR.serialized_pb)]
        built_in.write_bytes(FileDescriptorSet(file=files).SerializeToString())
        paths = [f"-I{HERE}", f"-I{grpc_tools.__path__[0]}/_proto", f"--descriptor_set_in={built_in}"]
        assert protoc.main(["protoc", *paths, f"--python_out={folder}", "events.proto", "money.proto"]) == 0
        sys.modules["confluent.type.decimal_pb2"] = decimal_pb2
        sys.modules["confluent.type"] = sys.modules[decimal_pb2.__name__.rpartition(".")[0]]
        sys.path.insert(0, folder)
        events = importlib.import_module("events_pb2")

    # The serializer sends a descriptor, which a registry turns into text. The one in the tests is given the text.
    post = client._rest_client.post

    def post_text(url: str, body: dict[str, Any]) -> Any:
        if body.get("schemaType") == "PROTOBUF":
            file = FileDescriptorProto.FromString(base64.b64decode(body["schema"]))
            body = body | {"schema": (HERE / file.name).read_text()}
        return post(url, body=body)

    client._rest_client.post = post_text
    yield ProtobufSerializer, events.Count, events.Count(id="protobuf-count", at=AT, n=BIG)
    price = {"amount": decimal_to_protobuf(PRICE, 2), "currency": "EUR"}
    body = events.Order(
        order_number=BIG, price=price, notes=ORDER["notes"], rates=ORDER["rates"], signature=SIGNATURE, due=AT
    )
    yield ProtobufSerializer, events.Probe.Call, events.Probe.Call(id="protobuf-call", at=AT, service="echo", body=body)


def json_schema(client: Any) -> Iterator[Case]:
    from confluent_kafka.schema_registry import Schema, SchemaReference
    from confluent_kafka.schema_registry.json_schema import JSONSerializer

    client.register_schema("order", Schema(json.dumps({"type": "object", "required": ["price"]}), "JSON"))
    count = Schema(json.dumps({"title": "Count", "properties": {"n": {"type": "integer"}}}), "JSON")
    yield JSONSerializer, count, {"id": "json-count", "at": AT.isoformat(), "n": BIG}
    text = json.dumps({"title": "Call", "properties": {"body": {"$ref": "order.json"}}})
    price, signature = {"amount": str(PRICE), "currency": "EUR"}, base64.b64encode(SIGNATURE).decode()
    body = ORDER | {"price": price, "signature": signature, "due": AT.isoformat().replace("+00:00", "Z")}
    call = {"id": "json-call", "at": AT.isoformat(), "service": "echo", "body": body}
    yield JSONSerializer, Schema(text, "JSON", [SchemaReference("order.json", "order", 1)]), call


def schemas(url: str) -> None:
    """Each event three times: with an id before it, with a GUID before it, and with a GUID in a header."""
    from confluent_kafka import schema_registry as registry
    from confluent_kafka.serialization import MessageField, SerializationContext

    def prefix_guid(payload: bytes, _: Any, schema_id: Any) -> bytes:
        return bytes(schema_id.guid_to_bytes() + payload)

    client = registry.SchemaRegistryClient({"url": url})
    for cases in avro, protobuf, json_schema:
        for serializer, schema, value in cases(client):
            for frame in registry.prefix_schema_id_serializer, prefix_guid, registry.header_schema_id_serializer:
                conf = {"schema.id.serializer": frame, "subject.name.strategy": registry.record_subject_name_strategy}
                arguments = (client, schema) if cases is avro else (schema, client)
                headers: dict[str, bytes] = {}
                context = SerializationContext("events", MessageField.VALUE, headers)
                show(cases.__name__, serializer(*arguments, conf=conf)(value, context), headers)


def cloudevents() -> None:
    """One id from two sources, each in both modes."""
    from cloudevents.core.bindings import kafka
    from cloudevents.core.v1.event import CloudEvent

    modes = [kafka.to_binary_event, kafka.to_structured_event]
    for source, n in ("https://shop.example/eu", BIG), ("urn:shop:us", 1):
        attributes = {"id": "1", "source": source, "type": "Count", "time": AT, "subject": "注文"}
        for mode in modes:
            message = mode(CloudEvent(attributes | {"datacontenttype": "application/json"}, {"n": n}))
            show("unused", message.value, message.headers)
        modes.reverse()


def read(*records: str) -> None:
    from cloudevents.core.bindings import kafka

    for record in map(json.loads, records):
        headers = {name: bytes(value) for name, value in record["headers"]}
        event = kafka.from_kafka_event(kafka.KafkaMessage(headers, None, bytes(record["value"])))
        print(json.dumps(event.get_attributes() | {"data": event.get_data()}, default=datetime.isoformat))


if __name__ == "__main__":
    commands: dict[str, Any] = {"schemas": schemas, "cloudevents": cloudevents, "read": read}
    commands[sys.argv[1]](*sys.argv[2:])
