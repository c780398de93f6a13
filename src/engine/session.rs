//! Sessions: values with a directory of their own, kept on disk for resuming. Nothing about one is
//! process-wide, so any number can live side by side.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CreateOutcome, CreateRequest, Diff, Engine, RemoveRequest, Removed, Runnable};
use crate::error::err;
use crate::fs::{self, Lock};
use crate::git::{Git, Inspection, Layout, Refs, changes};
use crate::model::{State, Unsaved, Vars, Work};
use crate::process::Mark;
use crate::store::{self, Record, Table};
use crate::{Code, Context, Event, Name, Result, text};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionInfo {
    pub session_id: String,
    pub project: PathBuf,
    /// Where it works now.
    pub cwd: PathBuf,
    pub original_cwd: PathBuf,
    pub worktree: Option<SessionWorktree>,
    /// What `ramet run` ran, for `--resume`.
    pub command: Vec<String>,
    /// It belongs to a daemon, which finds it again after a restart.
    pub daemon: bool,
    /// It has ended, and its worktree stays because of unsaved work.
    pub cleanup_needed: bool,
    pub exit_code: Option<i32>,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub started_at: SystemTime,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionWorktree {
    pub slug: String,
    pub path: PathBuf,
    pub branch: Option<String>,
    /// The commit that the worktree started from.
    pub base: Option<String>,
    /// Tells it from a later worktree of the same name.
    pub id: String,
    /// This session made it, and so may remove it.
    pub owned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExitAction {
    Keep,
    Remove,
}

/// What became of a session's worktree.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "outcome", rename_all = "camelCase")]
pub enum Ending {
    NotInWorktree,
    Kept {
        worktree: SessionWorktree,
        unsaved: Option<Unsaved>,
    },
    Removed(Removed),
}

pub struct Session {
    engine: Engine,
    info: SessionInfo,
    /// Says that the session is live.
    _lock: Lock,
    /// Keeps others from removing its worktree.
    hold: Option<Lock>,
    /// The ids of the worktrees that it made, which are its own again when it comes back to one.
    made: Vec<String>,
}

impl Engine {
    pub fn start_session(&self) -> Result<Session> {
        let cwd = Some(fs::resolve(self.cx.cwd()))
            .filter(|cwd| cwd.is_dir())
            .unwrap_or_else(|| self.project.root.clone());
        let info = SessionInfo {
            session_id: text::random_hex(6),
            project: self.project.root.clone(),
            original_cwd: cwd.clone(),
            cwd,
            worktree: None,
            command: Vec::new(),
            daemon: false,
            cleanup_needed: false,
            exit_code: None,
            started_at: SystemTime::now(),
        };
        self.open_session(info)
    }

    /// Takes up a recorded session that is not live. Default: the latest one of `ramet run`.
    pub fn resume_session(&self, id: Option<&str>) -> Result<Session> {
        let is_it = |info: &SessionInfo| match id {
            Some(id) => {
                info.session_id == id
                    || info
                        .worktree
                        .as_ref()
                        .is_some_and(|worktree| worktree.slug == id)
            }
            None => !info.daemon && !self.is_live(info),
        };
        let info = self.sessions()?.into_iter().rfind(is_it);
        let info = info.ok_or_else(|| {
            err!(NotFound, "there is no such session to resume")
                .hint("`ramet run NAME` starts one in an existing worktree.")
        })?;
        let mut session = self.open_session(info)?;
        if let Some(record) = session.record()? {
            session.hold = Some(self.hold(&record.checkout.name)?);
        }
        Ok(session)
    }

    /// The recorded sessions, oldest first.
    pub fn sessions(&self) -> Result<Vec<SessionInfo>> {
        let mut sessions = self.session_table().all()?.0;
        sessions.sort_by_key(|info| info.started_at);
        Ok(sessions)
    }

    pub fn is_live(&self, session: &SessionInfo) -> bool {
        Lock::is_held(&self.session_lock_file(&session.session_id))
    }

    /// Drops the records of sessions that have ended and have no worktree to go back to.
    pub(super) fn collect_sessions(&self) -> Result<Vec<String>> {
        for info in self.sessions()? {
            if let Ok(session) = self.open_session(info)
                && session.record()?.is_none()
            {
                session.close()?;
            }
        }
        Ok(Vec::new())
    }

    pub(super) fn hold(&self, name: &Name) -> Result<Lock> {
        Lock::acquire_shared(&self.store.hold_file(name), &format!("`{name}`"), &self.cx)
    }

    fn open_session(&self, info: SessionInfo) -> Result<Session> {
        let lock = Lock::try_acquire(&self.session_lock_file(&info.session_id))?;
        let lock = lock.ok_or_else(|| {
            err!(InUse, "the session {} is still running", info.session_id).hint("End it first.")
        })?;
        Ok(Session {
            engine: self.clone(),
            info,
            _lock: lock,
            hold: None,
            made: Vec::new(),
        })
    }

    fn session_table(&self) -> Table<SessionInfo> {
        Table::new(self.store.dir().join("sessions"))
    }

    fn session_lock_file(&self, id: &str) -> PathBuf {
        self.store.lock_file(&format!("{id}.session"))
    }
}

impl Session {
    pub fn info(&self) -> &SessionInfo {
        &self.info
    }

    /// Gives the next calls their own events and cancellation, and the settings as they are now.
    pub fn use_context(&mut self, cx: &Context) {
        self.engine = self
            .engine
            .with_context(&cx.in_dir(&self.info.original_cwd));
    }

    /// Changes what is remembered about the session.
    pub fn update(&mut self, change: impl FnOnce(&mut SessionInfo)) -> Result<()> {
        change(&mut self.info);
        self.engine.store.register(&self.engine.cx)?;
        self.engine
            .session_table()
            .put(&self.info.session_id, &self.info)
    }

    /// If its directory was deleted by hand, goes back to the original one and says so, once.
    pub fn recover(&mut self) -> Result<Option<String>> {
        let (from, to) = (self.info.cwd.clone(), self.info.original_cwd.clone());
        if from.is_dir() || !to.is_dir() {
            return Ok(None);
        }
        self.leave()?;
        let (old, new) = (from.display(), to.display());
        let note = format!(
            "Note: working directory {old} no longer exists; session working directory recovered to {new}"
        );
        self.engine.cx.note(&note);
        self.engine.cx.emit(Event::Recovered {
            session: self.info.session_id.clone(),
            from,
            to,
        });
        Ok(Some(note))
    }

    /// Creates a worktree, or re-attaches to one, and switches to it.
    pub fn enter(&mut self, request: &CreateRequest) -> Result<CreateOutcome> {
        self.recover()?;
        if let Some(current) = &self.info.worktree {
            return Err(err!(
                Conflict,
                "the session is already in the worktree `{}`",
                current.slug
            )
            .hint("Exit that one first."));
        }
        // Held from before it exists, so that there is no moment at which it could be taken away.
        let (name, _) = self.engine.name_for(request)?;
        match request.runner {
            Some(_) => self.engine.clear_abandoned(&name)?,
            None => self.engine.keep_if_abandoned(&name)?,
        }
        let hold = self.engine.hold(&name)?;
        let outcome = self.engine.create(&CreateRequest {
            name: request.name.clone().or(Some(name.to_string())),
            ..request.clone()
        })?;
        let checkout = self.engine.get(name.as_str())?.checkout;
        // One whose directory was gone has been repaired, and has commits from before.
        let is_made_now =
            outcome.is_new && checkout.fresh && outcome.method != crate::Method::Restore;
        self.made.extend(is_made_now.then(|| checkout.id.clone()));
        let owned = self.made.contains(&checkout.id);
        let worktree = SessionWorktree {
            slug: name.into(),
            path: checkout.path,
            branch: checkout.branch,
            base: checkout.base,
            id: checkout.id,
            owned,
        };
        self.hold = Some(hold);
        self.update(|info| (info.cwd, info.worktree) = (worktree.path.clone(), Some(worktree)))?;
        Ok(outcome)
    }

    /// Goes back to the original directory. It removes only a worktree that this session made, and
    /// unsaved or unverifiable work only with `discard_changes`.
    pub fn exit(&mut self, action: ExitAction, discard_changes: bool) -> Result<Ending> {
        self.recover()?;
        let Some(worktree) = self.info.worktree.clone() else {
            return Ok(Ending::NotInWorktree);
        };
        let record = self.record()?.filter(|_| action == ExitAction::Remove);
        let Some(record) = record else {
            return self.leave().map(|()| Ending::Kept {
                worktree,
                unsaved: None,
            });
        };
        if !worktree.owned {
            return Err(err!(
                InUse,
                "the worktree `{}` existed before this session, which may not remove it",
                worktree.slug
            )
            .hint("Exit with `keep`."));
        }
        self.hold = None;
        match self.engine.remove(&RemoveRequest {
            discard: discard_changes,
            ..RemoveRequest::named(&worktree.slug)
        }) {
            Ok(removed) => self.leave().map(|()| Ending::Removed(removed)),
            Err(error) => {
                self.hold = Some(
                    self.engine
                        .with_context(&self.engine.cx.uninterruptible())
                        .hold(&record.checkout.name)?,
                );
                Err(error)
            }
        }
    }

    /// The end of a session that nobody can be asked about: a clean worktree that it made goes.
    /// With unsaved work the session stays in its worktree, to be resumed or cleaned up.
    pub fn settle(&mut self) -> Result<Ending> {
        self.recover()?;
        let Some(worktree) = self.info.worktree.clone() else {
            return Ok(Ending::NotInWorktree);
        };
        if !worktree.owned {
            return Ok(Ending::Kept {
                worktree,
                unsaved: None,
            });
        }
        match self.exit(ExitAction::Remove, false) {
            Err(error) if matches!(error.code, Code::UnsavedWork | Code::InUse) => {
                Ok(Ending::Kept {
                    worktree,
                    unsaved: error.unsaved.map(|unsaved| *unsaved),
                })
            }
            other => other,
        }
    }

    /// Forgets the session, and ends whatever a daemon started for it. Its worktree is not touched.
    pub fn close(self) -> Result<()> {
        if self.info.daemon {
            self.mark().end()?;
        }
        fs::remove(&store::data_dir(&self.info.session_id, &self.engine.cx)?)?;
        self.engine.session_table().delete(&self.info.session_id)
    }

    /// Where, and with which variables, its command runs.
    pub fn runnable(&self) -> Result<Runnable> {
        let mut runnable = match &self.info.worktree {
            Some(worktree) => self.engine.runnable(&worktree.slug)?,
            None => Runnable {
                dir: self.info.cwd.clone(),
                env: Vars::new(),
                unset: Default::default(),
            },
        };
        runnable
            .env
            .insert("RAMET_SESSION".into(), self.info.session_id.clone());
        Ok(runnable)
    }

    /// Fails for a write to the main checkout or a sibling while the session is in a worktree.
    pub fn check_write(&self, file: &Path) -> Result<()> {
        super::check_write(file, &self.engine.cx.in_dir(&self.info.cwd))
    }

    /// What is unsaved in its own directory.
    pub fn work(&self) -> Result<Work> {
        match self.record()? {
            Some(record) => Ok(self.engine.work_of(&record)),
            None => self.project_git().map_or_else(
                || Ok(Work::default()),
                |git| {
                    Inspection::new(
                        git.clone(),
                        Refs::open(&git).commit("HEAD")?.as_deref(),
                        Some(git.dir()),
                    )
                    .run()
                },
            ),
        }
    }

    /// The changes in its own directory.
    pub fn write_diff(&self, out: &mut dyn Write) -> Result<()> {
        match (&self.info.worktree, self.project_git()) {
            (Some(worktree), _) => self.engine.write_diff(&worktree.slug, out),
            (None, Some(git)) => {
                changes::write_patch(&git, Refs::open(&git).commit("HEAD")?.as_deref(), out)
            }
            (None, None) => Ok(()),
        }
    }

    pub fn diff(&self, limit: usize) -> Result<Diff> {
        Diff::collect(limit, |out| self.write_diff(out))
    }

    /// Says that a [provisional](CreateRequest::provisional) worktree is to stay after all.
    pub fn keep(&self) -> Result<()> {
        self.record()?.map_or(Ok(()), |record| {
            self.engine.keep_for_good(&record.checkout.name)
        })
    }

    /// Lets others remove its worktree, now that nothing runs there.
    pub fn release(&mut self) {
        self.hold = None;
    }

    /// Whether its worktree is still there to be worked in or cleaned up.
    pub fn has_worktree(&self) -> bool {
        self.record().is_ok_and(|record| {
            record.is_some_and(|record| super::show::state_of(&record) != State::Missing)
        })
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark::service(&self.info.session_id)
    }

    fn project_git(&self) -> Option<Git<'_>> {
        let checkout = &self.engine.project.current;
        Layout::at(checkout)
            .filter(Layout::is_checkout)
            .map(|_| Git::new(checkout, &self.engine.cx))
    }

    fn record(&self) -> Result<Option<Record>> {
        let Some(worktree) = &self.info.worktree else {
            return Ok(None);
        };
        Ok(self
            .engine
            .find(&worktree.slug)?
            .filter(|record| record.checkout.id == worktree.id))
    }

    fn leave(&mut self) -> Result<()> {
        self.hold = None;
        self.update(|info| {
            (info.cwd, info.worktree, info.cleanup_needed) =
                (info.original_cwd.clone(), None, false)
        })
    }
}
