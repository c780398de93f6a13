//! The one table of operations. JSON-RPC, MCP, HTTP, the OpenAPI document and the reference all come from it.

mod host;
mod params;
mod sessions;
mod table;
mod wave;

pub use host::Host;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use sessions::{SessionState, SessionView};
pub use table::operations;

use crate::error::err;
use crate::hook::MESSAGE_LIMIT;
use crate::{Context, Result};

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
}

impl Operation {
    fn new<P, R>(name: &'static str, summary: &'static str, run: fn(&Host, &Context, P) -> Result<R>) -> Self
    where
        P: DeserializeOwned + JsonSchema + 'static,
        R: Serialize + JsonSchema + 'static,
    {
        let dispatch = move |host: &Host, cx: &Context, params: Value| {
            let invalid = |cause: &dyn std::fmt::Display| {
                err!(Usage, "invalid parameters for {name}: {cause}").hint("docs/api.md lists them.")
            };
            let params = match params {
                Value::Null => Value::Object(serde_json::Map::new()),
                Value::Object(_) => params,
                _ => return Err(invalid(&"they must be an object")),
            };
            let result = run(host, cx, serde_json::from_value(params).map_err(|cause| invalid(&cause))?)?;
            serde_json::to_value(result).map_err(|cause| err!(Io, "cannot encode the result: {cause}"))
        };
        Self {
            name,
            summary,
            route: None,
            tool: None,
            params: P::json_schema,
            result: SchemaGenerator::subschema_for::<R>,
            dispatch: Box::new(dispatch),
        }
    }

    fn route(self, method: &'static str, path: &'static str) -> Self {
        Self { route: Some((method, path)), ..self }
    }

    fn tool(self, name: &'static str, description: &'static str) -> Self {
        Self { tool: Some((name, description)), ..self }
    }

    /// Blocks until it is done.
    pub fn call(&self, host: &Host, cx: &Context, params: Value) -> Result<Value> {
        (self.dispatch)(host, cx, params)
    }

    /// The schema of its parameters, with no references in it.
    pub fn params_schema(&self) -> Schema {
        let settings = schemars::generate::SchemaSettings::draft2020_12()
            .with(|settings| settings.inline_subschemas = true);
        (self.params)(&mut settings.into_generator())
    }
}

/// Parses a request or a payload within the limits.
pub fn parse_message(bytes: &[u8]) -> Result<Value> {
    if bytes.len() > MESSAGE_LIMIT {
        return Err(too_large());
    }
    serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)).map_err(|cause| match cause
        .to_string()
    {
        cause if cause.starts_with("recursion limit") => {
            err!(LimitExceeded, "the message nests deeper than the limit of 128 levels").hint("Flatten it.")
        }
        cause => err!(Usage, "the message is not JSON: {cause}").hint("Send one JSON object."),
    })
}

pub(crate) fn too_large() -> crate::Error {
    err!(LimitExceeded, "the message is larger than the limit of 16 MiB").hint("Send a smaller one.")
}
