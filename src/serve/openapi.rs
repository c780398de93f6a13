//! The OpenAPI document, generated from the table of operations.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::operations;
use crate::{Code, Unsaved};

/// The body of every failed request.
#[derive(Serialize, JsonSchema)]
pub struct Failure {
    pub error: String,
    pub code: Code,
    pub hint: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsaved: Option<Box<Unsaved>>,
}

/// Describes each parameter as a part of the route's path if the path names it, and else of the query.
fn url_parameters(params: &Schema, path: &str) -> Value {
    let required = params.get("required").and_then(Value::as_array);
    let properties = params.get("properties").and_then(Value::as_object);
    let mut described = Vec::new();
    for (name, schema) in properties.into_iter().flatten() {
        let is_required = required.is_some_and(|names| names.contains(&json!(name)));
        let is_in_path = path.contains(&format!("{{{name}}}"));
        let place = if is_in_path { "path" } else { "query" };
        described
            .push(json!({"name": name, "in": place, "required": is_required, "schema": schema}));
    }
    Value::Array(described)
}

pub fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut results = settings.for_serialize().into_generator();
    let as_json = |schema: Value| json!({"application/json": {"schema": schema}});
    let failure = json!({"description": "A failure", "content": as_json(results.subschema_for::<Failure>().into())});

    let mut paths = json!({});
    for (operation, (method, path)) in operations()
        .iter()
        .filter_map(|operation| Some((operation, operation.route?)))
    {
        let success = json!({"description": "Done", "content": as_json((operation.result)(&mut results).into())});
        let mut described = json!({"operationId": operation.name, "summary": operation.summary, "responses": {"200": success, "default": failure}});
        let params = operation.params_schema();
        if method == "POST" {
            described["requestBody"] = json!({"content": as_json(params.into())});
        } else {
            described["parameters"] = url_parameters(&params, path);
        }
        paths[path][method.to_lowercase()] = described;
    }
    paths["/events"]["get"] = json!({
        "operationId": "events",
        "summary": "Server-sent events: `changed` when sessions or worktrees have, and `activity` with an operation's progress.",
        "responses": {"200": {"description": "A stream that does not end", "content": {"text/event-stream": {}}}, "default": failure},
    });
    json!({
        "openapi": "3.1.0",
        "info": {"title": "ramet", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": results.take_definitions(true), "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    })
}
