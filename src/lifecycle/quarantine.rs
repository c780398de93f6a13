//! A stranger's code gets no secrets, and nothing of it runs, until the user says so with `ramet setup`.
//!
//! Every step that copies an include, writes a dotenv file, makes a resource or runs a setup hook is a
//! method of [`Cleared`]. Only [`LockedWorktree::cleared`] makes one, so no step can forget the check.

use std::path::PathBuf;

use super::engine::Engine;
use super::locked::LockedWorktree;
use crate::provider::{self, Base, Spec};
use crate::store::{Record, Stage};
use crate::sys::fs;
use crate::{Checkout, Result};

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
            let stamps = stamps_dir(self.engine);
            fs::remove(&stamps.join(base))?;
            fs::touch(&stamps.join(format!("{CLEARED}{base}")))?;
        }
        Ok(())
    }
}

/// Whether a worktree's code is the user's own, or has been let run.
pub(super) fn is_cleared(record: &Record) -> bool {
    !record.checkout.quarantined
}

/// Puts a planned worktree into quarantine if it starts from a stranger's code, under whatever name.
pub(super) fn decide(engine: &Engine, spec: &Spec, planned: &mut Checkout) -> Result<()> {
    planned.quarantined = match (&planned.base, &spec.base) {
        (None, _) => false,
        (Some(commit), Base::Request(_)) => {
            fs::touch(&stamps_dir(engine).join(commit))?;
            true
        }
        (Some(commit), _) => is_strangers(engine, commit)?,
    };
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
