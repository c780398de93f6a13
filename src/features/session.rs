//! Sessions: values with a directory of their own, kept on disk for resuming. Nothing about one is
//! process-wide, so any number can live side by side.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::provider::{self, Repository};
use crate::sys::fs::{self, Lock};
use crate::sys::process::Mark;
use crate::{
    Checkout, Code, Context, CreateOutcome, CreateRequest, Diff, Engine, Event, Method,
    RemoveRequest, Removed, Result, Runnable, SessionInfo, SessionWorktree, State, Unsaved, Vars,
    Work, err, text,
};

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
        /// Why it could not be removed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    Removed(Removed),
}

/// A live session.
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

impl Session {
    /// Starts a session in the engine's directory.
    pub fn start(engine: &Engine) -> Result<Self> {
        let project = engine.project().root.clone();
        let mut cwd = fs::resolve(engine.context().cwd());
        if !cwd.is_dir() {
            cwd.clone_from(&project);
        }
        let info = SessionInfo {
            session_id: text::random_hex(6),
            project,
            original_cwd: cwd.clone(),
            cwd,
            worktree: None,
            command: Vec::new(),
            daemon: false,
            cleanup_needed: false,
            exit_code: None,
            started_at: SystemTime::now(),
        };
        Self::open(engine, info)
    }

    /// Takes up a recorded session that is not live, by its id or its worktree's name. Default: the
    /// latest one of `ramet run`.
    pub fn resume(engine: &Engine, id: Option<&str>) -> Result<Self> {
        let is_it = |info: &SessionInfo| match id {
            Some(id) => {
                info.session_id == id
                    || info
                        .worktree
                        .as_ref()
                        .is_some_and(|worktree| worktree.slug == id)
            }
            None => !info.daemon && !engine.store().is_session_live(info),
        };
        let Some(info) = Self::recorded(engine)?.into_iter().rfind(is_it) else {
            return Err(err!(NotFound, "there is no such session to resume")
                .hint("`ramet run NAME` starts one in an existing worktree."));
        };
        let mut session = Self::open(engine, info)?;
        if let Some(checkout) = session.checkout()? {
            session.hold = Some(engine.holds().hold(&checkout.name)?);
        }
        Ok(session)
    }

    /// The project's recorded sessions, oldest first.
    pub fn recorded(engine: &Engine) -> Result<Vec<SessionInfo>> {
        engine.store().sessions()
    }

    fn open(engine: &Engine, info: SessionInfo) -> Result<Self> {
        let Some(lock) = engine.store().try_lock_session(&info)? else {
            return Err(
                err!(InUse, "the session {} is still running", info.session_id)
                    .hint("End it first."),
            );
        };
        Ok(Self {
            engine: engine.clone(),
            info,
            _lock: lock,
            hold: None,
            made: Vec::new(),
        })
    }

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
        self.engine
            .store()
            .put_session(&self.info, self.engine.context())
    }

    /// If its directory was deleted by hand, goes back to the original one and says so, once.
    pub fn recover(&mut self) -> Result<Option<String>> {
        let from = self.info.cwd.clone();
        let to = self.info.original_cwd.clone();
        if from.is_dir() || !to.is_dir() {
            return Ok(None);
        }
        self.leave()?;
        let note = format!(
            "Note: working directory {} no longer exists; session working directory recovered to {}",
            from.display(),
            to.display()
        );
        let cx = self.engine.context();
        cx.note(&note);
        cx.emit(Event::Recovered {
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
        let name = self.engine.name_for(request)?;
        let holds = self.engine.holds();
        match request.runner {
            Some(_) => holds.clear_if_abandoned(&name)?,
            None => holds.keep_if_abandoned(&name)?,
        }
        // Held from before it exists, so that there is no moment at which it could be taken away.
        let hold = holds.hold(&name)?;
        let mut request = request.clone();
        request.name.get_or_insert_with(|| name.to_string());
        let outcome = self.engine.create(&request)?;

        let checkout = self.engine.checkout(name.as_str())?;
        // One whose directory was gone has been restored, and has commits from before.
        if outcome.is_new && checkout.fresh && outcome.method != Method::Restore {
            self.made.push(checkout.id.clone());
        }
        let worktree = SessionWorktree {
            owned: self.made.contains(&checkout.id),
            slug: name.into(),
            path: checkout.path,
            branch: checkout.branch,
            base: checkout.base,
            id: checkout.id,
        };
        self.hold = Some(hold);
        self.update(|info| {
            info.cwd = worktree.path.clone();
            info.worktree = Some(worktree);
        })?;
        Ok(outcome)
    }

    /// Goes back to the original directory. It removes only a worktree that this session made, and
    /// unsaved or unverifiable work only with `discard_changes`.
    pub fn exit(&mut self, action: ExitAction, discard_changes: bool) -> Result<Ending> {
        self.recover()?;
        let Some(worktree) = self.info.worktree.clone() else {
            return Ok(Ending::NotInWorktree);
        };
        let (Some(checkout), ExitAction::Remove) = (self.checkout()?, action) else {
            self.leave()?;
            return Ok(Ending::Kept {
                worktree,
                unsaved: None,
                reason: None,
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
        self.release();
        let request = RemoveRequest {
            discard: discard_changes,
            ..RemoveRequest::named(&worktree.slug)
        };
        match self.engine.remove(&request) {
            Ok(removed) => {
                self.leave()?;
                Ok(Ending::Removed(removed))
            }
            Err(error) => {
                let engine = self
                    .engine
                    .with_context(&self.engine.context().uninterruptible());
                self.hold = Some(engine.holds().hold(&checkout.name)?);
                Err(error)
            }
        }
    }

    /// Ends a session that nobody can be asked about: a clean worktree that it made goes. With unsaved
    /// work the session stays in its worktree, to be resumed or cleaned up.
    pub fn settle(&mut self) -> Result<Ending> {
        self.recover()?;
        let Some(worktree) = self.info.worktree.clone() else {
            return Ok(Ending::NotInWorktree);
        };
        if !worktree.owned {
            return Ok(Ending::Kept {
                worktree,
                unsaved: None,
                reason: None,
            });
        }
        match self.exit(ExitAction::Remove, false) {
            Err(error) if matches!(error.code, Code::UnsavedWork | Code::InUse) => {
                Ok(Ending::Kept {
                    worktree,
                    unsaved: error.unsaved.map(|unsaved| *unsaved),
                    reason: Some(error.message),
                })
            }
            other => other,
        }
    }

    /// Forgets the session, and ends whatever a daemon started for it. Its worktree is not touched.
    pub fn close(self) -> Result<()> {
        self.engine
            .store()
            .delete_session(&self.info, self.engine.context())
    }

    /// Where, and with which variables, its command runs.
    pub fn runnable(&self) -> Result<Runnable> {
        let mut runnable = match &self.info.worktree {
            Some(worktree) => self.engine.runnable(&worktree.slug)?,
            None => Runnable {
                dir: self.info.cwd.clone(),
                env: Vars::new(),
                unset: BTreeSet::new(),
            },
        };
        runnable
            .env
            .insert("RAMET_SESSION".into(), self.info.session_id.clone());
        Ok(runnable)
    }

    /// Fails for a write to the main checkout or a sibling while the session is in a worktree.
    pub fn check_write(&self, file: &Path) -> Result<()> {
        super::guard::check_write(file, &self.engine.context().in_dir(&self.info.cwd))
    }

    /// What is unsaved in its own directory.
    pub fn work(&self) -> Result<Work> {
        match self.checkout()? {
            Some(checkout) => self.engine.work(checkout.name.as_str()),
            None => self.repository().work(),
        }
    }

    /// Writes the changes in its own directory as a patch.
    pub fn write_diff(&self, out: &mut dyn Write) -> Result<()> {
        match &self.info.worktree {
            Some(worktree) => self.engine.write_diff(&worktree.slug, out),
            None => self.repository().write_diff(out),
        }
    }

    pub fn diff(&self, limit: usize) -> Result<Diff> {
        Diff::collect(limit, |out| self.write_diff(out))
    }

    /// Says that a [provisional](CreateRequest::provisional) worktree is to stay after all.
    pub fn keep(&self) -> Result<()> {
        match self.checkout()? {
            Some(checkout) => self.engine.holds().finish_run(&checkout.name),
            None => Ok(()),
        }
    }

    /// Lets others remove its worktree, now that nothing runs there.
    pub fn release(&mut self) {
        self.hold = None;
    }

    /// Whether its worktree is still there to be worked in or cleaned up.
    pub fn has_worktree(&self) -> bool {
        let Ok(Some(checkout)) = self.checkout() else {
            return false;
        };
        let worktree = self.engine.worktree(checkout.name.as_str());
        worktree.is_ok_and(|worktree| worktree.state != State::Missing)
    }

    /// Marks the processes that a daemon starts for it.
    pub(crate) fn mark(&self) -> Mark {
        Mark::service(&self.info.session_id)
    }

    /// That of the checkout in which it started.
    fn repository(&self) -> Box<dyn Repository + '_> {
        provider::repository_at(&self.engine.project().current, self.engine.context())
    }

    fn checkout(&self) -> Result<Option<Checkout>> {
        self.engine.checkout_of_session(&self.info)
    }

    fn leave(&mut self) -> Result<()> {
        self.release();
        self.update(|info| {
            info.cwd = info.original_cwd.clone();
            info.worktree = None;
            info.cleanup_needed = false;
        })
    }
}
