//! The Model Context Protocol. One connection is one session.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::{RequestContext, RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::lines::{self, INVALID_REQUEST, Response, Writer};
use crate::api::{Host, Operation, operation, operations};
use crate::{Context, Result, err};

/// The only parameters that a model gets to set. The others are this server's to fill in, or the user's.
const OFFERED: [&str; 6] = [
    "name",
    "from",
    "label",
    "service",
    "action",
    "discard_changes",
];

#[derive(Clone)]
struct Server {
    host: Host,
    session_id: String,
}

/// Serves until the input ends, or until the host's context is cancelled.
pub fn serve(
    host: &Host,
    input: impl Read + Send + 'static,
    output: impl Write + Send + 'static,
) -> Result<()> {
    let session = call_named("session.start", host, host.context(), Value::Null)?;
    let server = Server {
        host: host.clone(),
        session_id: session["sessionId"].as_str().unwrap_or_default().into(),
    };
    let output = Writer::new(output);
    let (sender, messages) = mpsc::channel(1);
    let errors = output.clone();
    std::thread::spawn(move || {
        for message in lines::read(input) {
            let message = match message {
                Ok(message) => message,
                Err(error) => {
                    errors.send(&Response::unreadable(error));
                    continue;
                }
            };
            let id = message["id"].clone();
            match serde_json::from_value(message) {
                Ok(message) => {
                    let _ = sender.blocking_send(message);
                }
                Err(cause) => {
                    let error = err!(Usage, "this is not an MCP message: {cause}");
                    errors.send(&Response::failure(id, INVALID_REQUEST, error));
                }
            }
        }
    });
    let lines = Lines {
        messages: Arc::new(messages.into()),
        output,
    };
    super::runtime()?.block_on(async {
        let serve = async {
            // The SDK gives up on a client whose first message is out of order; such a one may try again.
            while !lines.has_ended().await {
                if let Ok(running) = server.clone().serve(lines.clone()).await {
                    let _ = running.waiting().await;
                }
            }
        };
        tokio::select! { () = serve => {}, () = super::cancelled(host.context()) => {} }
    });
    host.shut_down();
    Ok(())
}

fn call_named(name: &str, host: &Host, cx: &Context, params: Value) -> Result<Value> {
    operation(name)
        .ok_or_else(|| err!(Usage, "there is no operation `{name}`"))?
        .call(host, cx, params)
}

/// In place of the SDK's own transport, which reads a line of any length.
#[derive(Clone)]
struct Lines {
    messages: Arc<tokio::sync::Mutex<mpsc::Receiver<RxJsonRpcMessage<RoleServer>>>>,
    output: Writer,
}

impl Lines {
    async fn has_ended(&self) -> bool {
        let messages = self.messages.lock().await;
        messages.is_closed() && messages.is_empty()
    }
}

impl Transport<RoleServer> for Lines {
    type Error = std::io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = std::io::Result<()>> + Send + 'static {
        self.output.send(&message);
        std::future::ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        self.messages.lock().await.recv().await
    }

    async fn close(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn tool_of(operation: &Operation) -> Option<Tool> {
    let (name, description) = operation.tool?;
    let schema = operation.params_schema();
    let is_offered = |name: &str| OFFERED.contains(&name);
    let properties = schema
        .get("properties")?
        .as_object()?
        .clone()
        .into_iter()
        .filter(|(name, _)| is_offered(name));
    let required = schema
        .get("required")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter(|name| name.as_str().is_some_and(is_offered));
    let offered = json!({"type": "object", "properties": properties.collect::<serde_json::Map<_, _>>(), "required": required.collect::<Vec<_>>()});
    Some(Tool::new(name, description, offered.as_object()?.clone()))
}

/// Cancels the operation when its call goes, however that happens.
struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Server {
    fn run(
        &self,
        operation: &Operation,
        mut params: serde_json::Map<String, Value>,
        cx: &Context,
    ) -> Result<CallToolResult> {
        params.retain(|name, _| OFFERED.contains(&name.as_str()));
        // A subagent of a session that is in a worktree starts from that worktree's commit.
        let place = call_named(
            "session.locate",
            &self.host,
            cx,
            json!({"sessionId": self.session_id}),
        )?;
        params.extend([
            ("sessionId".into(), json!(self.session_id)),
            ("cwd".into(), place["cwd"].clone()),
        ]);
        let mut result = operation.call(&self.host, cx, params.into())?;
        hide_secrets(&mut result);

        let note = place["note"].as_str().map(String::from);
        let notes = note.into_iter().chain(advice(operation.name, &result));
        let mut answer = CallToolResult::structured(result.clone());
        answer.content.splice(..0, notes.map(ContentBlock::text));
        answer.is_error = Some(result.get("error").is_some());
        Ok(answer)
    }
}

/// Whatever a model is told may be logged and sent on. Its commands get the real values from the worktree.
fn hide_secrets(value: &mut Value) {
    match value {
        Value::String(text) => *text = crate::text::mask_passwords(text),
        Value::Array(items) => items.iter_mut().for_each(hide_secrets),
        Value::Object(fields) => {
            for (name, field) in fields {
                match field {
                    // A patch is the project's own text, and must stay one that applies.
                    _ if name == "patch" => {}
                    Value::String(text) => *text = crate::text::mask_variable(name, text),
                    other => hide_secrets(other),
                }
            }
        }
        _ => {}
    }
}

/// What the model must know beyond the data.
fn advice(operation: &str, result: &Value) -> Option<String> {
    const STALE: &str = "Paths inherited from before point into another checkout: read each file again there before editing it.";
    let path = result["path"].as_str().unwrap_or_default();
    let cwd = result["cwd"].as_str().unwrap_or_default();
    match operation {
        "session.enter" => Some(format!("This session now works in {path}. {STALE}")),
        "agent.create" => Some(format!(
            "The subagent must work only in {path}. Tell it: {STALE}"
        )),
        "session.exit" if result["outcome"] == "notInWorktree" => {
            Some("This session is not in a worktree, so nothing was done.".into())
        }
        "session.exit" => Some(format!("This session works in {cwd} again. {STALE}")),
        "agent.finish" if result["unsaved"].is_object() => {
            Some(format!("It has changes, so it is kept at {path}."))
        }
        _ => None,
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("ramet", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            operations().iter().filter_map(tool_of).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let operation = operations()
            .iter()
            .find(|operation| operation.tool.is_some_and(|(name, _)| name == request.name));
        let operation = operation.ok_or_else(|| {
            ErrorData::invalid_params(format!("there is no tool `{}`", request.name), None)
        })?;
        let server = self.clone();
        let cancel = CancelOnDrop(Arc::default());
        let cx = self.host.context().clone().cancelled_by(cancel.0.clone());
        let (sender, result) = tokio::sync::oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let _ = sender.send(server.run(operation, request.arguments.unwrap_or_default(), &cx));
            server.host.run_jobs();
        });
        let result = tokio::select! {
            result = result => result.map_err(|cause| ErrorData::internal_error(cause.to_string(), None))?,
            () = context.ct.cancelled() => Err(crate::Error::cancelled()),
        };
        Ok(result
            .unwrap_or_else(|error| {
                CallToolResult::error(vec![ContentBlock::text(explain(&error))])
            })
            .into())
    }
}

fn explain(error: &crate::Error) -> String {
    match error.code {
        crate::Code::UnsavedWork => format!(
            "{error}\nNothing was removed. Ask the user; then keep it, or call again with discard_changes."
        ),
        crate::Code::Untrusted => {
            format!("{error}\nOnly the user may approve this, by running `ramet trust`.")
        }
        _ => format!("{error}\n{}", error.hint),
    }
}
