//! The one table of operations. JSON-RPC, MCP, HTTP, the OpenAPI document and the reference all come from it.

mod host;
mod params;
mod sessions;
mod slot;
mod table;
mod wave;

use std::collections::BTreeMap;
use std::sync::OnceLock;

pub use host::Host;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use slot::{SessionState, SessionView};
pub use table::operations;

use crate::hook::MESSAGE_LIMIT;
use crate::text::fold_key;
use crate::{Context, Result, err};

type Dispatch = dyn Fn(&Host, &Context, Value) -> Result<Value> + Send + Sync;

pub struct Operation {
    /// Its JSON-RPC method.
    pub name: &'static str,
    pub summary: &'static str,
    /// Its HTTP method and path, if the daemon offers it.
    pub route: Option<(&'static str, &'static str)>,
    /// Its name as an MCP tool, and what tells a model when to call it.
    pub tool: Option<(&'static str, &'static str)>,
    pub params: fn(&mut SchemaGenerator) -> Schema,
    pub result: fn(&mut SchemaGenerator) -> Schema,
    dispatch: Box<Dispatch>,
    /// Its parameters, by their names in lower case without `_` and `-`.
    known: OnceLock<BTreeMap<String, Parameter>>,
}

struct Parameter {
    name: String,
    is_flag: bool,
}

pub fn operation(name: &str) -> Option<&'static Operation> {
    operations().iter().find(|operation| operation.name == name)
}

impl Operation {
    fn new<P, R>(
        name: &'static str,
        summary: &'static str,
        run: fn(&Host, &Context, P) -> Result<R>,
    ) -> Self
    where
        P: DeserializeOwned + JsonSchema + 'static,
        R: Serialize + JsonSchema + 'static,
    {
        let dispatch = move |host: &Host, cx: &Context, params: Value| {
            let params = serde_json::from_value(params).map_err(|cause| invalid(name, cause))?;
            let result = run(host, cx, params)?;
            serde_json::to_value(result)
                .map_err(|cause| err!(Io, "cannot encode the result: {cause}"))
        };
        Self {
            name,
            summary,
            route: None,
            tool: None,
            params: P::json_schema,
            result: SchemaGenerator::subschema_for::<R>,
            dispatch: Box::new(dispatch),
            known: OnceLock::new(),
        }
    }

    fn route(self, method: &'static str, path: &'static str) -> Self {
        Self {
            route: Some((method, path)),
            ..self
        }
    }

    fn tool(self, name: &'static str, description: &'static str) -> Self {
        Self {
            tool: Some((name, description)),
            ..self
        }
    }

    /// Runs the operation, and blocks until it is done.
    pub fn call(&self, host: &Host, cx: &Context, params: Value) -> Result<Value> {
        let given = match params {
            Value::Null => serde_json::Map::new(),
            Value::Object(given) => given,
            _ => return Err(invalid(self.name, "they must be an object")),
        };
        // Any spelling of a name counts: a `dry_run` that was ignored as unknown would really delete.
        let known = given
            .into_iter()
            .filter_map(|(name, value)| Some((self.parameter(&name)?.name.clone(), value)));
        (self.dispatch)(host, cx, Value::Object(known.collect()))
    }

    /// Whether this parameter is a boolean.
    pub fn has_flag(&self, name: &str) -> bool {
        self.parameter(name)
            .is_some_and(|parameter| parameter.is_flag)
    }

    /// The parameter of this name, in any spelling.
    fn parameter(&self, name: &str) -> Option<&Parameter> {
        let known = self.known.get_or_init(|| self.parameters_from_schema());
        known.get(&fold_key(name))
    }

    fn parameters_from_schema(&self) -> BTreeMap<String, Parameter> {
        let schema = self.params_schema();
        let properties = schema.get("properties").and_then(Value::as_object);
        let mut parameters = BTreeMap::new();
        for (name, property) in properties.into_iter().flatten() {
            // An optional boolean has the type `["boolean", "null"]`.
            let kind = &property["type"];
            let parameter = Parameter {
                name: name.clone(),
                is_flag: kind == "boolean" || kind[0] == "boolean",
            };
            parameters.insert(fold_key(name), parameter);
        }
        parameters
    }

    /// The schema of its parameters, with no references in it.
    pub fn params_schema(&self) -> Schema {
        let settings = schemars::generate::SchemaSettings::draft2020_12()
            .with(|settings| settings.inline_subschemas = true);
        (self.params)(&mut settings.into_generator())
    }
}

fn invalid(operation: &str, cause: impl std::fmt::Display) -> crate::Error {
    err!(Usage, "invalid parameters for {operation}: {cause}").hint("docs/api.md lists them.")
}

/// Parses a request or a payload within the limits.
pub fn parse_message(bytes: &[u8]) -> Result<Value> {
    if bytes.len() > MESSAGE_LIMIT {
        return Err(too_large());
    }
    serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)).map_err(|cause| {
        match cause.to_string() {
            cause if cause.starts_with("recursion limit") => err!(
                LimitExceeded,
                "the message nests deeper than the limit of 128 levels"
            )
            .hint("Flatten it."),
            cause => err!(Usage, "the message is not JSON: {cause}").hint("Send one JSON object."),
        }
    })
}

pub(crate) fn too_large() -> crate::Error {
    err!(
        LimitExceeded,
        "the message is larger than the limit of 16 MiB"
    )
    .hint("Send a smaller one.")
}
