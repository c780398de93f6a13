//! A server's sessions, and the command that a daemon runs in each.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Host;
use super::params::End;
use super::slot::{SessionState, SessionView, Slot};
use crate::features::session::{Ending, ExitAction, Session};
use crate::sys::fs;
use crate::sys::process::{self, Process, SERVICE};
use crate::sys::sync::{self, locked};
use crate::{Code, Context, CreateRequest, Error, LogFile, Name, Result, err, store};

/// Ended sessions stay listed, for their output and exit code, up to this many.
const ENDED_KEPT: usize = 100;

#[derive(Serialize, JsonSchema)]
pub struct Sessions {
    sessions: Vec<SessionView>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ended {
    session_id: String,
    cleanup_needed: bool,
    #[serde(flatten)]
    ending: Ending,
}

/// A result, with the note that the session's directory had vanished, if it just had.
#[derive(Serialize, JsonSchema)]
pub struct Noted<T> {
    #[serde(flatten)]
    pub result: T,
    /// Where the session works after the call.
    pub cwd: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Start {
    /// Give the session a worktree of its own. Without this it runs in the project itself.
    #[schemars(with = "Option<WorktreeWish>")]
    worktree: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
struct WorktreeWish {
    /// Default: a generated name.
    slug: Option<String>,
}

fn unknown(id: &str) -> Error {
    err!(NotFound, "there is no session {id}").hint("Start one, or list the sessions.")
}

impl Start {
    /// Each of its two mistakes has a code of its own, so it is taken apart here.
    fn request(self, prefer_head: bool) -> Result<Option<CreateRequest>> {
        let Some(wish) = self.worktree else {
            return Ok(None);
        };
        if !wish.is_object() {
            return Err(err!(InvalidWorktree, "`worktree` must be an object")
                .hint(r#"Send {} or {"slug": "name"}."#));
        }
        let wish: WorktreeWish = serde_json::from_value(wish)
            .map_err(|_| err!(WorktreeInvalidSlug, "`slug` must be a string"))?;
        if let Some(slug) = &wish.slug {
            Name::new(slug)?;
        }
        Ok(Some(CreateRequest {
            name: wish.slug,
            prefer_head,
            ..CreateRequest::default()
        }))
    }
}

impl Host {
    pub(super) fn start_session(
        &self,
        cx: &Context,
        cwd: Option<PathBuf>,
        start: Start,
    ) -> Result<SessionView> {
        let daemon = self.projects.is_some();
        let request = start.request(daemon)?;
        let mut session = Session::start(&self.engine(cx, cwd.as_deref())?)?;
        if let Some(request) = request {
            session.enter(&request).map_err(|error| match error.code {
                Code::WorktreeNotGitRepo => error,
                code if code.exit_code() == 1 => Error {
                    code: Code::WorktreeCreateFailed,
                    ..error
                },
                _ => error,
            })?;
        }
        let started = session
            .update(|info| {
                info.daemon = daemon;
                info.command = self.command.to_vec();
            })
            .and_then(|()| self.spawn(&session));
        let child = match started {
            Ok(child) => child,
            Err(error) => {
                session.settle()?;
                session.close()?;
                return Err(error);
            }
        };
        let view = self.admit(session);
        if let Some(mut child) = child {
            let host = self.clone();
            let id = view.info.session_id.clone();
            std::thread::spawn(move || {
                let exit_code = child.wait().ok().map(process::exit_code);
                host.command_ended(&id, exit_code);
            });
        }
        Ok(view)
    }

    pub(super) fn admit(&self, session: Session) -> SessionView {
        let view = SessionView {
            info: session.info().clone(),
            state: SessionState::Active,
            ending: None,
        };
        let slot = Slot {
            session: Mutex::new(Some(session)),
            view: Mutex::new(view.clone()),
        };
        locked(&self.sessions).insert(view.info.session_id.clone(), Arc::new(slot));
        (self.on_change)();
        view
    }

    fn spawn(&self, session: &Session) -> Result<Option<std::process::Child>> {
        let Some((program, args)) = self.command.split_first() else {
            return Ok(None);
        };
        let runnable = session.runnable()?;
        let id = &session.info().session_id;
        // The operator's own script, not whatever has that name in the worktree.
        let program = process::find(program.as_ref(), self.cx.cwd(), &self.cx)
            .or_else(|_| process::find(program.as_ref(), &runnable.dir, &self.cx))?;
        let log = fs::append(&self.output_file(id)?)?;
        let cx = runnable.context(&self.cx);
        let process = Process::new(program, &runnable.dir, &cx)?
            .args(args)
            .envs([(SERVICE, id)]);
        process.start_logged(Stdio::null(), Some(log)).map(Some)
    }

    fn output_file(&self, id: &str) -> Result<PathBuf> {
        Ok(store::data_dir(id, &self.cx)?.join("output.log"))
    }

    pub(super) fn session_output(&self, id: &str, limit: u64) -> Result<String> {
        let info = self.session_view(id)?.info;
        let file = self.output_file(id)?;
        let secrets = crate::lifecycle::secrets_at(&info.cwd, &self.cx)?;
        if file.exists() {
            LogFile::at(file, secrets).tail(limit)
        } else {
            Ok(String::new())
        }
    }

    fn slot(&self, id: &str) -> Result<Arc<Slot>> {
        locked(&self.sessions)
            .get(id)
            .cloned()
            .ok_or_else(|| unknown(id))
    }

    pub(super) fn session_view(&self, id: &str) -> Result<SessionView> {
        Ok(locked(&self.slot(id)?.view).clone())
    }

    pub(super) fn list_sessions(&self) -> Sessions {
        let mut sessions: Vec<_> = locked(&self.sessions)
            .values()
            .map(|slot| locked(&slot.view).clone())
            .collect();
        // A session that waited for cleanup is done once its worktree is gone, whoever removed it.
        for view in &mut sessions {
            view.info.cleanup_needed &= view.info.cwd.exists();
        }
        sessions.sort_by_key(|view| view.info.started_at);
        Sessions { sessions }
    }

    /// One call on a session, after the check that its directory is still there.
    pub(super) fn with_session<T>(
        &self,
        cx: &Context,
        id: &str,
        call: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<Noted<T>> {
        let slot = self.slot(id)?;
        let mut guard = locked(&slot.session);
        let session = guard.as_mut().ok_or_else(|| unknown(id))?;
        session.use_context(cx);
        let result = session.recover().and_then(|note| {
            Ok(Noted {
                result: call(session)?,
                cwd: session.info().cwd.clone(),
                note,
            })
        });
        let previous = std::mem::replace(&mut locked(&slot.view).info, session.info().clone());
        if previous.cwd != session.info().cwd {
            (self.on_change)();
        }
        result
    }

    pub(super) fn end_session(&self, cx: &Context, id: &str, end: &End) -> Result<Ended> {
        let slot = self.slot(id)?;
        let dir = self.session_view(id)?.info.cwd;
        let wound_up = self.with_session(cx, id, |session| wind_up(session, &slot, end))?;
        (self.on_change)();
        let (ending, cleanup_needed) = wound_up.result;
        if !cleanup_needed {
            self.close(id)?;
        }
        self.settle_waiting(id, &dir);
        Ok(Ended {
            session_id: id.into(),
            cleanup_needed,
            ending,
        })
    }

    /// A clean worktree outlasts its own session while another is in it.
    fn settle_waiting(&self, ended: &str, dir: &Path) {
        for SessionView { info, .. } in self.list_sessions().sessions {
            if info.cleanup_needed && info.cwd == dir && info.session_id != ended {
                let settle = |session: &mut Session| {
                    let gone = matches!(session.settle()?, Ending::Removed(_));
                    session.release();
                    Ok(gone)
                };
                if self
                    .with_session(&self.cx, &info.session_id, settle)
                    .is_ok_and(|settled| settled.result)
                {
                    let _ = self.close(&info.session_id);
                }
            }
        }
    }

    fn close(&self, id: &str) -> Result<()> {
        let slot = locked(&self.sessions).remove(id);
        (self.on_change)();
        let session = slot.and_then(|slot| locked(&slot.session).take());
        if let Some(session) = session {
            session.close()?;
        }
        Ok(())
    }

    fn command_ended(&self, id: &str, exit_code: Option<i32>) {
        let Ok(slot) = self.slot(id) else { return };
        let dir = locked(&slot.view).info.cwd.clone();
        let ended = self.with_session(&self.cx.uninterruptible(), id, |session| {
            session.update(|info| info.exit_code = exit_code.or(info.exit_code))?;
            let is_active = locked(&slot.view).state == SessionState::Active;
            if is_active {
                // A command that the daemon's own end has cut short is not done with its worktree.
                let is_cut_short = exit_code.is_none() || self.cx.check_cancelled().is_err();
                let is_clean = || session.work().is_ok_and(|work| work.unsaved.is_empty());
                let keeps = is_cut_short && session.has_worktree() && is_clean();
                let end = End {
                    action: keeps.then_some(ExitAction::Keep),
                    discard_changes: false,
                };
                wind_up(session, &slot, &end)?;
            }
            Ok(())
        });
        if let Err(error) = ended
            && error.code != Code::NotFound
        {
            self.cx.warn(format!("session {id}: {error}"));
        }
        self.settle_waiting(id, &dir);
        self.close_oldest_ended();
        (self.on_change)();
        self.run_jobs();
    }

    /// Closes the ended sessions that need no cleanup, but for the newest `ENDED_KEPT`.
    fn close_oldest_ended(&self) {
        let newest_first = self.list_sessions().sessions.into_iter().rev();
        let ended = newest_first
            .filter(|view| view.state == SessionState::Ended && !view.info.cleanup_needed);
        for view in ended.skip(ENDED_KEPT) {
            let _ = self.close(&view.info.session_id);
        }
    }

    /// Takes up the sessions of a daemon that has stopped. Those that ran a command have lost their
    /// supervisor, so what is left of it is ended, and they end.
    pub fn recover_sessions(&self) -> Result<()> {
        for engine in self.engines(&self.cx, None)? {
            for info in Session::recorded(&engine)?
                .into_iter()
                .filter(|info| info.daemon)
            {
                let Ok(session) = Session::resume(&engine, Some(&info.session_id)) else {
                    continue;
                };
                self.admit(session);
                if !info.command.is_empty() || info.cleanup_needed {
                    self.command_ended(&info.session_id, None);
                }
            }
        }
        Ok(())
    }

    /// Ends the sessions' commands, as a daemon does when it stops. Sessions in a worktree stay on record.
    pub fn shut_down(&self) {
        let views = self.list_sessions().sessions;
        sync::each(&views, 16, |SessionView { info, .. }| {
            if !info.command.is_empty() {
                self.command_ended(&info.session_id, None);
            } else if info.worktree.is_none() && !info.daemon {
                let _ = self.close(&info.session_id);
            }
        });
        self.run_jobs();
    }
}

/// Ends a session's processes and deals with its worktree. Says whether that now waits for cleanup.
fn wind_up(session: &mut Session, slot: &Slot, end: &End) -> Result<(Ending, bool)> {
    if !session.info().command.is_empty() {
        session.mark().end()?;
    }
    locked(&slot.view).state = SessionState::Ended;
    let ending = match end.action {
        Some(action) => session.exit(action, end.discard_changes),
        None => session.settle(),
    };
    let cleanup_needed = session.has_worktree()
        && session
            .info()
            .worktree
            .as_ref()
            .is_some_and(|worktree| worktree.owned);
    session.release();
    session.update(|info| info.cleanup_needed = cleanup_needed)?;
    locked(&slot.view).ending = ending.as_ref().ok().cloned();
    Ok((ending?, cleanup_needed))
}
