//! A stranger's code gets no secrets, and nothing of it runs, until the user says so with `ramet setup`.
//!
//! Every step that copies an include, writes a dotenv file, makes a resource or runs a setup hook is a
//! method of [`Cleared`]. Only [`LockedWorktree::cleared`] makes one, so no step can forget the check.

use std::path::PathBuf;

use super::engine::Engine;
use super::locked::LockedWorktree;
use crate::provider::{self, Base, Provider, Spec};
use crate::store::{Record, Stage};
use crate::sys::fs;
use crate::{Checkout, PullRequest, Result, err};

/// Begins the name of a stamp whose commit the user has let run.
const CLEARED: char = '^';

/// A locked worktree that is not in quarantine.
pub(super) struct Cleared<'a>(&'a LockedWorktree<'a>);

impl<'a> std::ops::Deref for Cleared<'a> {
    type Target = LockedWorktree<'a>;

    fn deref(&self) -> &Self::Target {
        self.0
    }
}

impl LockedWorktree<'_> {
    /// Returns `None` for a worktree in quarantine.
    pub fn cleared(&self) -> Option<Cleared<'_>> {
        is_cleared(&self.record()).then_some(Cleared(self))
    }

    /// Ends the quarantine, also for later worktrees that start from the same commit.
    pub fn lift_quarantine(&self) -> Result<()> {
        let record = self.record();
        if is_cleared(&record) {
            return Ok(());
        }
        self.update(|record| {
            record.checkout.quarantined = false;
            // The provider's own setup left things out, and must run as for a new worktree.
            record.stage = Stage::CheckedOut;
        })?;
        if let Some(base) = &record.checkout.base {
            clear(self.engine, base)?;
        }
        Ok(())
    }
}

/// Whether a worktree's code is the user's own, or has been let run.
pub(super) fn is_cleared(record: &Record) -> bool {
    !record.checkout.quarantined
}

impl Engine {
    /// Fetches a pull request, and lets its present commit run: with secrets, and through a create hook.
    /// Returns that commit. It fails, once, if that is not the commit which the user last had.
    pub fn trust_request(&self, request: &str) -> Result<String> {
        let request = PullRequest::parse(request).ok_or_else(|| {
            err!(Usage, "`{request}` is not a pull request")
                .hint("Give its number, as in '#7', or its URL.")
        })?;
        let seen = fs::read(&seen_stamp(self, &request))?;
        let commit = fetch(self, &request)?;
        if let Some(seen) = seen.filter(|seen| seen != commit.as_bytes()) {
            let seen = String::from_utf8_lossy(&seen);
            return Err(err!(
                Untrusted,
                "request #{} has moved from {seen} to {commit} since you last had it",
                request.number
            )
            .hint(format!(
                "Read `git diff {seen} {commit}`, then run this command again."
            )));
        }
        self.store.register(&self.cx)?;
        clear(self, &commit)?;
        Ok(commit)
    }
}

/// Fetches a pull request, and remembers the commit that the user has now got.
pub(super) fn fetch(engine: &Engine, request: &PullRequest) -> Result<String> {
    let commit = engine.repository().fetch_request(request)?;
    fs::replace(&seen_stamp(engine, request), commit.as_bytes())?;
    Ok(commit)
}

fn seen_stamp(engine: &Engine, request: &PullRequest) -> PathBuf {
    engine
        .store
        .stamp_file(&format!("request-{}", request.number))
}

fn clear(engine: &Engine, commit: &str) -> Result<()> {
    fs::remove(&stamps_dir(engine).join(commit))?;
    fs::touch(&cleared_stamp(engine, commit))
}

fn cleared_stamp(engine: &Engine, commit: &str) -> PathBuf {
    stamps_dir(engine).join(format!("{CLEARED}{commit}"))
}

/// Puts a planned worktree into quarantine if it starts from a stranger's code, under whatever name. It
/// fails if the user's own hook would make that worktree: ramet cannot keep such a hook from running it.
pub(super) fn decide(
    engine: &Engine,
    provider: &dyn Provider,
    spec: &Spec,
    planned: &mut Checkout,
) -> Result<()> {
    planned.quarantined = match (&planned.base, &spec.base) {
        (None, _) => false,
        (Some(commit), Base::Request(_)) if fs::exists(&cleared_stamp(engine, commit)) => false,
        (Some(commit), Base::Request(_)) => {
            fs::touch(&stamps_dir(engine).join(commit))?;
            true
        }
        (Some(commit), _) => is_strangers(engine, commit)?,
    };
    if planned.quarantined && provider.capabilities().runs_user_code {
        let commit = planned.base.as_deref().unwrap_or_default();
        return Err(err!(Untrusted, "{commit} has a stranger's code, which your WorktreeCreate hook may run or give secrets to")
            .hint("Read it, as with `--provider git`. Then allow the request with `ramet trust '#NUMBER'`."));
    }
    Ok(())
}

/// A restored worktree is in quarantine if it was before.
pub(super) fn inherit(removed: &Record, spec: &mut Spec) {
    spec.checkout.quarantined = !is_cleared(removed);
}

fn is_strangers(engine: &Engine, commit: &str) -> Result<bool> {
    let mut strangers = provider::Strangers::default();
    for stamp in fs::children(&stamps_dir(engine))? {
        let name = stamp.file_name().unwrap_or_default().to_string_lossy();
        match name.strip_prefix(CLEARED) {
            Some(cleared) => strangers.cleared.push(cleared.into()),
            None => strangers.commits.push(name.into()),
        }
    }
    if let Ok(Some(caller)) = engine.records().current()
        && !is_cleared(&caller)
    {
        strangers.calling_worktree = Some(caller.checkout.path);
    }
    if strangers.commits.is_empty() && strangers.calling_worktree.is_none() {
        return Ok(false);
    }
    engine.repository().is_strangers(commit, &strangers)
}

/// Has an empty file for each pull request that was checked out, named after its commit.
fn stamps_dir(engine: &Engine) -> PathBuf {
    engine.store.stamp_file("strangers")
}
