//! JSON-RPC messages, one to a line, in bounded memory.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::api::{parse_message, too_large};
use crate::hook::MESSAGE_LIMIT;
use crate::sys::sync::locked;
use crate::{Code, Error, Result};

pub const STOP_POLL: Duration = Duration::from_millis(250);

const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;

/// Each line as JSON, or why it is not. Blank lines are skipped.
pub fn read(input: impl Read) -> impl Iterator<Item = Result<Value>> {
    let mut input = BufReader::new(input);
    std::iter::from_fn(move || {
        loop {
            let mut line = Vec::new();
            let mut limited = (&mut input).take(MESSAGE_LIMIT as u64 + 1);
            let length = limited.read_until(b'\n', &mut line).ok()?;
            if length == 0 {
                return None;
            }
            if line.len() > MESSAGE_LIMIT && !line.ends_with(b"\n") {
                input.skip_until(b'\n').ok()?;
                return Some(Err(too_large()));
            }
            if !line.trim_ascii().is_empty() {
                return Some(parse_message(line.trim_ascii()));
            }
        }
    })
}

#[derive(Clone)]
pub struct Writer(Arc<Mutex<dyn Write + Send>>);

impl Writer {
    pub fn new(output: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(output)))
    }

    /// A client that has hung up gets nothing more, and what it asked for is finished all the same.
    pub fn send(&self, message: &impl Serialize) {
        if let Ok(mut line) = serde_json::to_vec(message) {
            line.push(b'\n');
            let mut output = locked(&self.0);
            let _ = output.write_all(&line).and_then(|()| output.flush());
        }
    }
}

#[derive(Serialize)]
pub struct Response {
    jsonrpc: &'static str,
    id: Value,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Result(Value),
    Error {
        code: i32,
        message: String,
        data: Error,
    },
}

impl Response {
    pub fn of(id: Value, result: Result<Value>) -> Self {
        match result {
            Ok(result) => Self {
                jsonrpc: "2.0",
                id,
                outcome: Outcome::Result(result),
            },
            Err(error) => Self::failure(id, error.code.rpc_code(), error),
        }
    }

    pub fn failure(id: Value, code: i32, error: Error) -> Self {
        Self {
            jsonrpc: "2.0",
            id,
            outcome: Outcome::Error {
                code,
                message: error.message.clone(),
                data: error,
            },
        }
    }

    /// The answer to a line that could not be read.
    pub fn unreadable(error: Error) -> Self {
        Self::failure(
            Value::Null,
            if error.code == Code::LimitExceeded {
                INVALID_REQUEST
            } else {
                PARSE_ERROR
            },
            error,
        )
    }
}
