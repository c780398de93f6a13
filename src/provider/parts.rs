//! The optional parts of a provider. It offers each through its [`Capabilities`](super::Capabilities).

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::patch::LargeFile;
use super::refusals::not_the_worktree;
use crate::sys::fs;
use crate::{Checkout, Context, Result, Summary, Work};

/// Ties a recorded worktree to a directory on disk.
pub trait Identity {
    /// Fails unless the directory at the recorded path really is this worktree.
    fn verify(&self, checkout: &Checkout, _cx: &Context) -> Result<()> {
        if fs::is_real_dir(&checkout.path) {
            Ok(())
        } else {
            Err(not_the_worktree(checkout))
        }
    }

    /// Whether the directory at the recorded path is provably another repository's checkout.
    fn is_replaced(&self, _checkout: &Checkout) -> bool {
        false
    }

    /// What a creation that stopped halfway has made, if that is known.
    fn recover(&self, planned: &Checkout, _cx: &Context) -> Result<Option<Checkout>> {
        Ok(Some(planned.clone()))
    }

    /// Where the worktree is now, if the user has moved it with the system's own tools.
    fn moved_to(&self, _checkout: &Checkout, _cx: &Context) -> Option<PathBuf> {
        None
    }

    /// Mends the links between a worktree and its project, after either has moved.
    fn relocate(&self, _checkout: &Checkout, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Drops what the provider keeps for ramet about a worktree that stays, but is no longer ramet's.
    fn forget(&self, _checkout: &Checkout, _cx: &Context) -> Result<()> {
        Ok(())
    }
}

/// Says which files ramet may write.
pub trait IgnoreRules {
    /// Those of these paths that could be written without slipping into a commit.
    fn ignored(
        &self,
        checkout: &Checkout,
        paths: &[PathBuf],
        cx: &Context,
    ) -> Result<BTreeSet<PathBuf>>;

    /// The tracked files that `is_wanted` picks, if the provider can name them without a look at the
    /// whole tree. `is_wanted` is always the same function, so the answer may be remembered.
    fn tracked(
        &self,
        _checkout: &Checkout,
        _is_wanted: fn(&Path) -> bool,
        _cx: &Context,
    ) -> Result<Option<Vec<PathBuf>>> {
        Ok(None)
    }
}

/// Tells the user's changes from what ramet and the setup have written.
pub trait Changes {
    /// Called when the worktree is first handed out: whatever changes from now on is the user's work.
    /// A later call for the same worktree must not move that moment.
    fn mark_ready(&self, checkout: &Checkout, cx: &Context) -> Result<()>;

    /// Called instead after a restore or a further setup. The user may have worked in it before that.
    fn mark_ready_again(&self, _checkout: &Checkout, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// What `list` shows of a worktree in which `work` has just been found. It must be quick.
    fn summary(&self, _checkout: &Checkout, _work: &Work, _cx: &Context) -> Option<Summary> {
        None
    }

    /// Writes the changes as a patch that `git apply` takes, less the paths that ramet has `placed`.
    /// Returns the files that were too large for it.
    fn write_diff(
        &self,
        checkout: &Checkout,
        placed: &[PathBuf],
        out: &mut dyn Write,
        cx: &Context,
    ) -> Result<Vec<LargeFile>>;
}

/// The system's own setup of a working copy, such as submodules.
pub trait Preparation {
    /// Runs after each creation, restore and `setup`; `is_new` only the first time. Returns the paths
    /// that it added. If the checkout is quarantined, it must run nothing of it and give it no keys.
    fn prepare(&self, checkout: &Checkout, is_new: bool, cx: &Context) -> Result<Vec<PathBuf>>;
}

/// Keeps any path that ramet adds out of commits. Without it, ramet adds only paths that are ignored already.
pub trait Hiding {
    fn hide(&self, checkout: &Checkout, paths: &[PathBuf], cx: &Context) -> Result<()>;
}

/// Brings uncommitted changes into a new worktree.
pub trait Carrying {
    /// Copies the changes of the checkout at `from`, but not over the paths that ramet has `placed`.
    fn carry(
        &self,
        from: &Path,
        checkout: &Checkout,
        placed: &[PathBuf],
        cx: &Context,
    ) -> Result<()>;
}

/// For a provider that gives each worktree a branch.
pub trait Branches {
    /// Deletes the worktree's own branch, unless that has moved since the work was saved to the trash
    /// entry `trash_id`, or without an entry since the worktree was made. Returns whether the branch is gone.
    fn drop_branch(
        &self,
        checkout: &Checkout,
        trash_id: Option<&str>,
        cx: &Context,
    ) -> Result<bool>;
}

/// What a provider needs of this machine.
pub trait Requirements {
    /// Fails if a program is missing or too old.
    fn check(&self, project: &Path, cx: &Context) -> Result<()>;

    /// Whether the provider's programs are there, whatever the project is. `provider list` asks.
    fn is_installed(&self, project: &Path, cx: &Context) -> bool {
        self.check(project, cx).is_ok()
    }
}

/// The parts for a worktree that no version control knows.
pub(super) struct PlainFolder;

impl Identity for PlainFolder {}

impl IgnoreRules for PlainFolder {
    fn ignored(&self, _: &Checkout, paths: &[PathBuf], _: &Context) -> Result<BTreeSet<PathBuf>> {
        Ok(paths.iter().cloned().collect())
    }
}
