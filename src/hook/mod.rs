//! The hook protocol: the payload, the variables, and one way to run a handler and log its output.

#[cfg(feature = "http-hooks")]
mod http;
mod log;
pub mod scripts;

use std::path::{Path, PathBuf};

pub use log::Log;
use serde::Serialize;

use crate::settings::{Action, Hook};
use crate::sys::process::{Exit, Process, Stream, Tail};
use crate::text::{Secrets, strip_colour};
use crate::{Checkout, Context, Error, Result, Vars, err, store};

/// The largest request or payload that ramet reads.
pub const MESSAGE_LIMIT: usize = 16 << 20;

const PROJECT_VARIABLES: [&str; 3] = [
    "RAMET_PROJECT_DIR",
    "CLAUDE_PROJECT_DIR",
    "WAVE_PROJECT_DIR",
];

pub const CREATE: &str = "WorktreeCreate";
pub const STATUS: &str = "WorktreeStatus";
pub const DIFF: &str = "WorktreeDiff";
pub const REMOVE: &str = "WorktreeRemove";
pub const SETUP: &str = "WorktreeSetup";
pub const TEARDOWN: &str = "WorktreeTeardown";

/// Exactly these fields: scripts written for agents change their behaviour on others.
#[derive(Serialize)]
struct Payload<'a> {
    session_id: &'a str,
    transcript_path: &'a str,
    cwd: &'a Path,
    hook_event_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    worktree_path: Option<&'a Path>,
}

/// What every command run for a worktree learns about it.
pub fn worktree_vars(checkout: &Checkout) -> Vars {
    let project = checkout.project.to_string_lossy();
    let mut vars = Vars::from(PROJECT_VARIABLES.map(|name| (name.into(), project.to_string())));
    vars.insert("RAMET_NAME".into(), checkout.name.to_string());
    vars.insert("RAMET_PATH".into(), checkout.path.to_string_lossy().into());
    vars.insert(
        "RAMET_BASE".into(),
        checkout.base.clone().unwrap_or_default(),
    );
    vars
}

pub fn log_dir(checkout: &Checkout, cx: &Context) -> Result<PathBuf> {
    Ok(store::data_dir(&checkout.id, cx)?.join("logs"))
}

/// One event for one worktree.
pub struct Call<'a> {
    pub event: &'a str,
    pub checkout: &'a Checkout,
    pub dir: &'a Path,
    pub env: Vars,
    /// Variables that the hook gets from its context, and whose values must not show in its output.
    pub hidden: Secrets,
    /// Only for imported hooks.
    pub imported_env: Vars,
    /// Its stdout is an answer for ramet, which is neither shown nor logged.
    pub private_stdout: bool,
}

pub struct Outcome {
    pub exit: Exit,
    /// The end of what it printed there.
    pub stdout: String,
    pub stderr: String,
    /// Its stdout was an answer for ramet, and explains no failure.
    pub private_stdout: bool,
    pub secrets: Secrets,
}

impl Outcome {
    /// The end of the hook's output, with its exit status if it failed.
    pub fn report(&self) -> String {
        let mut lines = last_lines(&self.stderr);
        if !self.private_stdout || self.stderr.is_empty() {
            lines.extend(last_lines(&self.stdout));
        }
        let output = self.secrets.mask(&lines.join("\n"));
        match (self.exit.success(), output.is_empty()) {
            (true, true) => "no output".into(),
            (true, false) => output,
            (false, true) => self.exit.to_string(),
            (false, false) => format!("{output} ({})", self.exit),
        }
    }
}

/// The last lines of some output that are not blank, shortened and without colour, for a message.
fn last_lines(output: &str) -> Vec<String> {
    const MOST_LINES: usize = 20;
    const MOST_BYTES_IN_A_LINE: usize = 1000;
    let lines: Vec<&str> = output
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    let first_shown = lines.len().saturating_sub(MOST_LINES);
    lines[first_shown..]
        .iter()
        .map(|line| strip_colour(&line[..line.floor_char_boundary(MOST_BYTES_IN_A_LINE)]))
        .collect()
}

/// The last line that is not blank, as a path is read from it.
pub fn last_line(output: &str) -> Option<String> {
    let mut lines = output.lines().rev().map(|line| {
        strip_colour(line)
            .trim()
            .trim_start_matches('\u{feff}')
            .to_owned()
    });
    lines.find(|line| !line.is_empty())
}

impl<'a> Call<'a> {
    /// An event whose hooks run in the project root.
    pub fn new(event: &'a str, checkout: &'a Checkout, env: Vars) -> Self {
        Self {
            event,
            checkout,
            dir: &checkout.project,
            env,
            hidden: Secrets::default(),
            imported_env: Vars::new(),
            private_stdout: false,
        }
    }

    pub fn failure(&self, hook: &Hook, cause: impl std::fmt::Display) -> Error {
        err!(HookFailed, "{} hook failed: {hook}: {cause}", self.event)
    }

    /// Runs the hooks in order, and stops at the first that fails.
    pub fn run_all(&self, hooks: &[Hook], cx: &Context) -> Result<()> {
        for hook in hooks {
            self.run_checked(hook, cx, &mut |_| Ok(()))?;
        }
        Ok(())
    }

    pub fn run_checked(
        &self,
        hook: &Hook,
        cx: &Context,
        on_stdout: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<Outcome> {
        let outcome = self.run(hook, cx, on_stdout)?;
        if outcome.exit.success() {
            Ok(outcome)
        } else {
            Err(self.failure(hook, outcome.report()))
        }
    }

    /// A hook that cannot be started ends as it would under a shell, with 127.
    pub fn run(
        &self,
        hook: &Hook,
        cx: &Context,
        on_stdout: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<Outcome> {
        let secrets =
            Secrets::among(self.env.iter().chain(&self.imported_env)).and(self.hidden.clone());
        let mut log = Log::of(self.checkout, self.event, secrets.clone(), cx)?;
        let mut stdout = Tail::default();
        let mut stderr = Tail::default();
        let log_file = log.path().to_owned();
        let exit = self.start(hook, &log_file, cx, &mut |stream, bytes| {
            if stream == Stream::Stderr || !self.private_stdout {
                log.write(stream, bytes);
            }
            if stream == Stream::Stderr {
                stderr.push(bytes);
                return Ok(());
            }
            stdout.push(bytes);
            on_stdout(bytes)
        });
        let (exit, stdout, stderr) = match exit {
            Err(error) if error.code == crate::Code::MissingProgram => {
                (Exit::Code(127), String::new(), error.message)
            }
            exit => (exit?, stdout.text(), stderr.text()),
        };
        Ok(Outcome {
            exit,
            stdout,
            stderr,
            private_stdout: self.private_stdout,
            secrets,
        })
    }

    fn start(
        &self,
        hook: &Hook,
        log: &Path,
        cx: &Context,
        sink: &mut dyn FnMut(Stream, &[u8]) -> Result<()>,
    ) -> Result<Exit> {
        let mut env = if hook.origin.imported {
            self.imported_env.clone()
        } else {
            Vars::new()
        };
        cx.count_hook();
        env.extend(self.env.clone());
        env.extend(worktree_vars(self.checkout));
        env.insert("HOOK_EVENT".into(), self.event.into());
        let payload = self.payload(cx);

        let process = match &hook.action {
            Action::Shell(command) => Process::shell(command, self.dir, cx)?,
            Action::Exec { program, args } => {
                let project = self.checkout.project.to_string_lossy();
                let fill = |text: &String| {
                    PROJECT_VARIABLES.iter().fold(text.clone(), |text, name| {
                        text.replace(&format!("${{{name}}}"), &project)
                    })
                };
                Process::new(fill(program), self.dir, cx)?.args(args.iter().map(fill))
            }
            Action::BuiltIn { provider, verb } => {
                let script = scripts::source(provider)
                    .ok_or_else(|| err!(Usage, "no provider `{provider}` is built in"))?;
                Process::shell(&script, self.dir, cx)?.args([&format!("{provider}.sh"), verb])
            }
            #[cfg(feature = "http-hooks")]
            Action::Http {
                url,
                headers,
                allowed_env_vars,
            } => {
                let request = http::Request {
                    url,
                    headers,
                    allowed_env_vars,
                    env: &env,
                    timeout: hook.timeout,
                };
                return request.post(payload, self.event, hook.is_async, cx, sink);
            }
            #[cfg(not(feature = "http-hooks"))]
            Action::Http { .. } => {
                return Err(err!(Usage, "this build lacks the `http-hooks` feature"));
            }
        };
        let process = process.envs(env).input(payload);
        if hook.is_async {
            process.detach(Some(crate::sys::fs::append(log)?))?;
            return Ok(Exit::Code(0));
        }
        process.timeout(hook.timeout).late_output(log).stream(sink)
    }

    fn payload(&self, cx: &Context) -> String {
        let caller = cx.caller();
        let creating = self.event == CREATE;
        let payload = Payload {
            session_id: if caller.session_id.is_empty() {
                &self.checkout.id
            } else {
                &caller.session_id
            },
            transcript_path: &caller.transcript_path,
            cwd: self.dir,
            hook_event_name: self.event,
            name: creating.then(|| self.checkout.name.as_str()),
            worktree_path: (!creating).then_some(&self.checkout.path),
        };
        format!("{}\n", serde_json::json!(payload))
    }
}
