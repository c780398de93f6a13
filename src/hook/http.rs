//! `type: "http"` hooks, made to look like a process: an answer on stdout, a failure on stderr.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::Duration;

use serde::Deserialize;
use ureq::tls::{TlsConfig, TlsProvider};

use super::{CREATE, MESSAGE_LIMIT};
use crate::sys::process::{Exit, Stream};
use crate::text::regex;
use crate::{Context, Result, Vars};

pub struct Request<'a> {
    pub url: &'a str,
    pub headers: &'a BTreeMap<String, String>,
    pub allowed_env_vars: &'a [String],
    pub env: &'a Vars,
    pub timeout: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    hook_specific_output: AnswerOutput,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AnswerOutput {
    worktree_path: String,
}

impl Request<'_> {
    pub fn post(
        &self,
        payload: String,
        event: &str,
        is_async: bool,
        cx: &Context,
        sink: &mut dyn FnMut(Stream, &[u8]) -> Result<()>,
    ) -> Result<Exit> {
        let mut request = self.agent().post(self.url).content_type("application/json");
        for (name, value) in self.headers {
            request = request.header(name, self.fill(value, cx));
        }

        // On a thread, since a blocked request cannot see a cancellation.
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            sender.send(request.send(payload).and_then(|mut response| {
                let body = response
                    .body_mut()
                    .with_config()
                    .limit(MESSAGE_LIMIT as u64)
                    .read_to_vec()?;
                Ok((response.status(), body))
            }))
        });
        let response = loop {
            cx.check_cancelled()?;
            // An async hook gets a moment to send its payload, in case the process is about to end.
            match receiver.recv_timeout(Duration::from_millis(if is_async { 250 } else { 25 })) {
                _ if is_async => return Ok(Exit::Code(0)),
                Ok(response) => break response,
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => {
                    break Err(ureq::Error::ConnectionFailed);
                }
            }
        };

        let failure = match response {
            Err(ureq::Error::Timeout(_)) => return Ok(Exit::TimedOut(self.timeout)),
            Err(ureq::Error::BodyExceedsLimit(_)) => {
                "the answer is larger than the limit of 16 MiB".into()
            }
            Err(error) => error.to_string(),
            Ok((status, body)) if !status.is_success() => {
                format!("{status} {}", String::from_utf8_lossy(&body))
            }
            Ok((_, body)) if event != CREATE => {
                sink(Stream::Stdout, &body)?;
                return Ok(Exit::Code(0));
            }
            Ok((_, body)) => match serde_json::from_slice::<Answer>(&body) {
                Ok(answer) => {
                    let path = answer.hook_specific_output.worktree_path;
                    sink(Stream::Stdout, path.as_bytes())?;
                    return Ok(Exit::Code(0));
                }
                Err(cause) => format!("the answer has no hookSpecificOutput.worktreePath: {cause}"),
            },
        };
        sink(Stream::Stderr, failure.as_bytes())?;
        Ok(Exit::Code(1))
    }

    fn agent(&self) -> ureq::Agent {
        let crypto = crate::sys::tls::crypto();
        let tls = TlsConfig::builder()
            .provider(TlsProvider::Rustls)
            .unversioned_rustls_crypto_provider(crypto)
            .build();
        // A redirect or a proxy would take the headers to a host that nobody approved.
        ureq::Agent::config_builder()
            .tls_config(tls)
            .max_redirects(0)
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(self.timeout))
            .build()
            .new_agent()
    }

    /// Fills the variables into a header's value. A variable that is not allowed becomes empty, and no
    /// value can start another header.
    fn fill(&self, template: &str, cx: &Context) -> String {
        let filled = regex(r"\$(?:\{(\w+)\}|(\w+))").replace_all(
            template,
            |found: &regex_lite::Captures| {
                let name = found
                    .get(1)
                    .or(found.get(2))
                    .map_or("", |name| name.as_str());
                let value = self
                    .env
                    .get(name)
                    .cloned()
                    .or_else(|| Some(cx.var(name)?.to_string_lossy().into()));
                let is_allowed = self.allowed_env_vars.iter().any(|allowed| allowed == name);
                match value {
                    Some(value) if is_allowed => value,
                    _ => String::new(),
                }
            },
        );
        filled.replace(['\r', '\n', '\0'], "")
    }
}
