//! The OpenAPI document, made from the route table and the handlers' signatures.

use std::sync::LazyLock;

use axum::{
    Extension, Json,
    body::Bytes,
    extract::{Path, Query, State},
};
use onceward_store::Approval;
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    PROBLEM_JSON,
    caller::Caller,
    extract::{Body, By, Named, Reason},
    route::Route,
    table,
};
use crate::problem::{Problem, Result};

pub async fn serve() -> Json<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(document);
    Json(&DOCUMENT)
}

pub fn document() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let (mut schemas, mut paths) = (settings.into_generator(), json!({}));
    for route in table::routes() {
        let (path, method) = (format!("/v1{}", route.path.replace('*', "")), route.method.as_str().to_lowercase());
        paths[path][method] = operation(&route, &mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Onceward admin API", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "schemas": schemas.take_definitions(true),
        },
    })
}

fn operation(route: &Route, schemas: &mut SchemaGenerator) -> Value {
    let problem = json!({ PROBLEM_JSON: { "schema": schemas.subschema_for::<Problem>() } });
    let mut json = json!({
        "summary": route.summary,
        "x-role": route.role,
        "x-scope": route.scope,
        "x-approval": Vec::from_iter(route.changes.iter().map(|(change, _)| change)),
        "responses": {
            "200": { "description": "Done" },
            "default": { "description": "Refused or failed", "content": problem },
        },
    });
    if !route.changes.is_empty() {
        let content = json!({ "application/json": { "schema": schemas.subschema_for::<Approval>() } });
        json["responses"]["202"] =
            json!({ "description": "Stored until a second person approves", "content": content });
    }
    let names = route.path.split('/').filter_map(|step| step.strip_circumfix('{', '}'));
    let parameters = names.map(|name| {
        json!({ "name": name.trim_start_matches('*'), "in": "path", "required": true, "schema": { "type": "string" } })
    });
    let mut operation = Operation { schemas, json, parameters: parameters.collect() };
    (route.describe)(&mut operation);
    operation.json["parameters"] = operation.parameters.into();
    operation.json
}

/// One route's part of the document, while it is being written.
pub struct Operation<'a> {
    schemas: &'a mut SchemaGenerator,
    json: Value,
    parameters: Vec<Value>,
}

impl Operation<'_> {
    /// Each field of `T` is a parameter in the query.
    fn query<T: JsonSchema>(&mut self) {
        let object = T::json_schema(self.schemas).to_value();
        for (name, schema) in object["properties"].as_object().into_iter().flatten() {
            if !self.parameters.iter().any(|known| known["name"] == *name && known["in"] == "query") {
                let required = object["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
                self.parameters.push(json!({ "name": name, "in": "query", "required": required, "schema": schema }));
            }
        }
    }

    pub fn takes(&mut self, media_type: &str, schema: Value) {
        self.json["requestBody"]["content"][media_type]["schema"] = schema;
    }

    pub fn answers(&mut self, media_type: &str, schema: Value) {
        self.json["responses"]["200"]["content"][media_type]["schema"] = schema;
    }

    fn schema<T: JsonSchema>(&mut self) -> Value {
        json!(self.schemas.subschema_for::<T>())
    }
}

/// A handler's argument or answer.
pub trait Part {
    fn describe(_: &mut Operation) {}
}

impl<T> Part for State<T> {}
impl<T> Part for Extension<T> {}
impl<T> Part for Path<T> {}
impl Part for Named {}
impl Part for Caller {}

impl Part for By {
    fn describe(operation: &mut Operation) {
        operation.query::<Reason>();
    }
}

impl<T: JsonSchema> Part for Query<T> {
    fn describe(operation: &mut Operation) {
        operation.query::<T>();
    }
}

impl<T: JsonSchema> Part for Body<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.schema::<T>();
        operation.takes("application/json", schema);
    }
}

impl Part for Bytes {
    fn describe(operation: &mut Operation) {
        operation.takes("application/octet-stream", json!({}));
    }
}

impl<T: JsonSchema> Part for Json<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.schema::<T>();
        operation.answers("application/json", schema);
    }
}

impl<T: Part> Part for Result<T> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}

/// A handler whose arguments and answer are all [`Part`]s.
pub trait Described<Arguments> {
    fn describe(operation: &mut Operation);
}

macro_rules! described {
    ($([$($argument:ident)*])*) => {$(
        impl<H, Answer, $($argument: Part),*> Described<($($argument,)*)> for H
        where
            H: FnOnce($($argument),*) -> Answer,
            Answer: Future<Output: Part>,
        {
            fn describe(operation: &mut Operation) {
                $($argument::describe(operation);)*
                Answer::Output::describe(operation);
            }
        }
    )*};
}
described!([] [A] [A B] [A B C] [A B C D] [A B C D E]);
