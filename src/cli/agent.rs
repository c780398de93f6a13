//! The commands that coding agents call, and the one that tells them to.

use std::io::{IsTerminal, Read, Write};

use serde_json::json;

use super::{App, DONE, Exit};
use crate::api::parse_message;
use crate::features::agent::AgentPayload;
use crate::features::guard::whereabouts;
use crate::features::install::{Agent, InstallRequest};
use crate::hook::MESSAGE_LIMIT;
use crate::sys::{fs, process};
use crate::{Code, Result, err};

/// To an agent, this exit code from a `PreToolUse` hook means "do not".
const DENY: u8 = 2;

/// Stops at the end of the object, so an agent that keeps stdin open is no obstacle.
fn read_payload() -> Result<AgentPayload> {
    let mut input = std::io::stdin().lock().take(MESSAGE_LIMIT as u64 + 1);
    let mut bytes = Vec::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = input.read(&mut buffer)?;
        bytes.extend_from_slice(&buffer[..length]);
        // A full buffer says that more is on its way.
        if length == 0 || (length < buffer.len() && bytes.trim_ascii_end().ends_with(b"}")) {
            match parse_message(&bytes) {
                // A field that ramet skips may hold half a surrogate pair, which no `Value` can.
                Err(error)
                    if error.code == Code::Usage
                        && let Ok(payload) = serde_json::from_slice(&bytes) =>
                {
                    return Ok(payload);
                }
                Err(_) if length > 0 => {}
                message => {
                    return serde_json::from_value(message?)
                        .map_err(|cause| err!(Usage, "the payload cannot be read: {cause}"));
                }
            }
        }
    }
}

impl App {
    pub(super) fn install(&self, agent: Agent, user: bool, uninstall: bool) -> Exit {
        // A bare name works on everyone's machine, which matters in a file that is committed.
        let own = std::env::current_exe()?;
        let on_path = process::find("ramet".as_ref(), self.cx.cwd(), &self.cx);
        let program = if on_path.is_ok_and(|found| fs::resolve(&found) == own) {
            "ramet".into()
        } else {
            own.to_string_lossy().into_owned()
        };
        let engine = self.engine()?;
        let done = crate::features::install::run(
            &engine,
            &InstallRequest {
                agent,
                user,
                uninstall,
                program,
            },
        )?;
        for file in &done.moved_to {
            self.ui.note(format!(
                "The agent's worktree hooks are now in {}, and stay the provider.",
                file.display()
            ));
        }
        if !uninstall
            && self
                .engine()?
                .approval()
                .is_ok_and(|approval| !approval.trusted)
        {
            self.cx.warn("the project's settings need approval before the agent can create a worktree: run `ramet trust`");
        }
        self.ui.done(
            &done,
            format!(
                "{} {}.",
                if uninstall {
                    "Took ramet out of"
                } else {
                    "Added ramet to"
                },
                done.file.display()
            ),
        )
    }

    pub(super) fn hook(&self) -> Exit {
        if std::io::stdin().is_terminal() {
            return Err(err!(
                Usage,
                "`ramet hook` reads a coding agent's payload from stdin"
            )
            .hint("`ramet install claude` sets that up."));
        }
        let payload = read_payload()?;
        if payload.hook_event_name == "SessionStart" {
            return self.follow_in_agents_shell();
        }
        if payload.hook_event_name.starts_with("Worktree") {
            self.interrupts.listen()?;
        }
        match payload.handle(&crate::Registry::default(), &self.cx) {
            Ok(Some(path)) => {
                let output =
                    json!({"hookEventName": payload.hook_event_name, "worktreePath": path});
                self.ui
                    .result(&json!({"hookSpecificOutput": output}), || path.display())
            }
            Ok(None) => DONE,
            Err(error) if error.code == Code::Forbidden => {
                self.ui.say(error.message);
                Ok(DENY)
            }
            Err(error) => Err(error),
        }
    }

    /// A subagent's commands inherit the variables of the agent, which may run in another worktree. Claude
    /// Code runs this file before each, in the directory that the command starts in.
    fn follow_in_agents_shell(&self) -> Exit {
        let Some(file) = self.cx.var("CLAUDE_ENV_FILE") else {
            return DONE;
        };
        let program = std::env::current_exe()?;
        let program = shell_words::quote(&program.to_string_lossy()).into_owned();
        writeln!(
            fs::append(file.as_ref())?,
            "eval \"$({program} shell-env bash)\""
        )?;
        DONE
    }

    /// Prints an agent's status line. A bad payload is ignored: a status line has no place for an error.
    pub(super) fn statusline(&self) -> Exit {
        let payload = if std::io::stdin().is_terminal() {
            AgentPayload::default()
        } else {
            read_payload().unwrap_or_default()
        };
        let Some(place) = whereabouts(&payload.context(&self.cx)) else {
            return self
                .ui
                .result(&json!({"name": null, "branch": null}), || "");
        };
        let value = json!({"name": place.name, "branch": place.branch});
        let branch = place.branch.as_ref().unwrap_or(&place.name);
        self.ui
            .result(&value, || format!("⎇ {branch} ({})", place.name))
    }
}
