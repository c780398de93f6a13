//! JSON-RPC 2.0, a message to a line. Each request runs on a thread of its own.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde_json::{Value, json};

use super::lines::{self, INVALID_REQUEST, METHOD_NOT_FOUND, Response, STOP_POLL, Writer};
use crate::api::{Host, operation};
use crate::err;
use crate::sys::sync::{self, locked};

const CANCEL: &str = "$/cancelRequest";
const PROGRESS: &str = "$/progress";

#[derive(Deserialize)]
struct Request {
    /// Wave's front ends leave it out. They get no notifications.
    jsonrpc: Option<String>,
    id: Option<Value>,
    method: String,
    #[serde(default)]
    params: Value,
}

impl Request {
    /// The request in a message. `None` if the message is no request, or names a version other than 2.0.
    fn parse(message: Value) -> Option<Self> {
        if !message.is_object() {
            return None;
        }
        let request: Self = serde_json::from_value(message).ok()?;
        match request.jsonrpc.as_deref() {
            None | Some("2.0") => Some(request),
            Some(_) => None,
        }
    }
}

struct Server<'a> {
    host: &'a Host,
    output: Writer,
    /// The cancellation flags of the requests under way, by id.
    running: Mutex<HashMap<String, Arc<AtomicBool>>>,
}

/// Serves until the input ends and all requests are answered, or until the host's context is cancelled.
pub fn serve(host: &Host, input: impl Read + Send + 'static, output: impl Write + Send + 'static) {
    let server = &Server {
        host,
        output: Writer::new(output),
        running: Mutex::default(),
    };
    let (sender, messages) = sync_channel(0);
    std::thread::spawn(move || {
        for message in lines::read(input) {
            if sender.send(message).is_err() {
                break;
            }
        }
    });
    std::thread::scope(|scope| {
        while host.context().check_cancelled().is_ok() {
            match messages.recv_timeout(STOP_POLL) {
                Ok(Err(error)) => server.output.send(&Response::unreadable(error)),
                Ok(Ok(message)) => {
                    // Here and not on the thread, or a cancellation could overtake its request.
                    let flags: Vec<_> = members(&message)
                        .iter()
                        .map(|member| server.admit(member))
                        .collect();
                    scope.spawn(move || server.answer(&message, &flags));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) if server.running().is_empty() => return,
                Err(RecvTimeoutError::Disconnected) => {
                    std::thread::sleep(std::time::Duration::from_millis(2))
                }
            }
        }
        for flag in server.running().values() {
            flag.store(true, Ordering::Relaxed);
        }
    });
    host.shut_down();
}

/// The requests of a batch, or else the message itself.
fn members(message: &Value) -> &[Value] {
    message
        .as_array()
        .filter(|batch| !batch.is_empty())
        .map_or(std::slice::from_ref(message), Vec::as_slice)
}

impl Server<'_> {
    fn running(&self) -> std::sync::MutexGuard<'_, HashMap<String, Arc<AtomicBool>>> {
        locked(&self.running)
    }

    fn admit(&self, message: &Value) -> Arc<AtomicBool> {
        self.running()
            .entry(message["id"].to_string())
            .or_default()
            .clone()
    }

    fn answer(&self, message: &Value, flags: &[Arc<AtomicBool>]) {
        let calls: Vec<_> = members(message).iter().zip(flags).collect();
        let responses = sync::each(&calls, 16, |(member, flag)| {
            self.call(Value::clone(member), flag)
        });
        match Vec::from_iter(responses.into_iter().flatten()).as_slice() {
            [] => {}
            batch if message.get(0).is_some() => self.output.send(&batch),
            [response, ..] => self.output.send(response),
        }
        self.host.run_jobs();
        for member in members(message) {
            self.running().remove(&member["id"].to_string());
        }
    }

    /// A notification gets no response.
    fn call(&self, message: Value, flag: &Arc<AtomicBool>) -> Option<Response> {
        let id = message["id"].clone();
        let Some(request) = Request::parse(message) else {
            let error = err!(Usage, "this is not a JSON-RPC 2.0 request")
                .hint("Send an object with `id`, `method` and `params`.");
            return Some(Response::failure(id, INVALID_REQUEST, error));
        };
        if request.method == CANCEL {
            let target = request
                .params
                .get("id")
                .and_then(|id| self.running().get(&id.to_string()).cloned());
            if let Some(flag) = target {
                flag.store(true, Ordering::Relaxed);
            }
            return request.id.map(|id| Response::of(id, Ok(Value::Null)));
        }
        let Some(operation) = operation(&request.method) else {
            let error = err!(Usage, "there is no method `{}`", request.method)
                .hint("docs/api.md lists them.");
            return request
                .id
                .map(|id| Response::failure(id, METHOD_NOT_FOUND, error));
        };
        let output = self.output.clone();
        let notifies = request.jsonrpc.is_some();
        let cx = self.host.context().clone().cancelled_by(flag.clone()).on_event(move |event| {
            if notifies {
                output.send(
                    &json!({"jsonrpc": "2.0", "method": PROGRESS, "params": {"id": id, "event": event}}),
                );
            }
        });
        let result = operation.call(self.host, &cx, request.params);
        request.id.map(|id| Response::of(id, result))
    }
}
