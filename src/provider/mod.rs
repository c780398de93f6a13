//! Providers make, inspect and remove the working copy itself. The engine does everything around that.

pub(crate) mod git;
pub(crate) mod hook;
mod listing;
mod saved_copy;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use listing::inspect_by_listing;
pub(crate) use listing::write_under_seal;

use crate::error::err;
use crate::model::{Checkout, Method, Unsaved, Work};
pub use crate::populate::Disposable;
use crate::settings::WorktreeSettings;
use crate::{Context, Result, fs};

/// What to make.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Spec {
    /// The id, name and project, and the suggested path.
    pub checkout: Checkout,
    /// The checkout that the call comes from.
    pub current: PathBuf,
    pub base: Base,
    pub branch: Option<String>,
    /// Fetch first always, never, or if the last fetch is old.
    pub fetch: Option<bool>,
    pub sparse: Vec<String>,
    pub carry: bool,
    pub settings: WorktreeSettings,
}

/// Where a worktree starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Base {
    /// What `baseRef` says.
    Default,
    /// A revision that the user gave, in the version control system's own syntax.
    Given(String),
    /// A pull request's commit.
    Request(String),
    /// Where a worktree was that is being restored.
    Resume(String),
}

impl Base {
    pub fn revision(&self) -> Option<&str> {
        match self {
            Self::Default => None,
            Self::Given(revision) | Self::Request(revision) | Self::Resume(revision) => {
                Some(revision)
            }
        }
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Created {
    pub checkout: Checkout,
    pub method: Method,
    /// No source file is older. Copied build output is dated before this.
    pub sources_dated: SystemTime,
    /// A spare's folder, in which includes lie ready.
    pub(crate) stock: Option<PathBuf>,
}

impl Created {
    /// `started` is when the first file was written, or earlier.
    pub fn new(checkout: Checkout, method: Method, started: SystemTime) -> Self {
        Self {
            checkout,
            method,
            sources_dated: started,
            stock: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Removal {
    Removed,
    /// The directory is still there, for this reason.
    Left(String),
}

/// One version control system. Four methods are required; the others refine what the engine does.
pub trait Provider: Send + Sync {
    /// Recorded with each worktree, and picks the provider that removes it.
    fn name(&self) -> &str;

    /// Makes what [`Provider::plan`] promised.
    fn create(&self, spec: &Spec, planned: &Checkout, cx: &Context) -> Result<Created>;

    /// What removal would lose. The directory may be gone. An error counts as unsaved work.
    fn inspect(&self, checkout: &Checkout, cx: &Context) -> Result<Work>;

    /// Must be safe to repeat, and to call on a creation that stopped halfway.
    fn remove(&self, checkout: &Checkout, cx: &Context) -> Result<Removal>;

    /// Checks the request and says what will be made, changing nothing. The engine records the
    /// answer first, so that a creation that is killed can be undone.
    fn plan(&self, spec: &Spec, _cx: &Context) -> Result<Checkout> {
        refuse_git_options(self.name(), spec)?;
        require_vacant(&spec.checkout.path)?;
        Ok(spec.checkout.clone())
    }

    /// What an unfinished creation has made, if that is known.
    fn recover(&self, planned: &Checkout, _cx: &Context) -> Result<Option<Checkout>> {
        Ok(Some(planned.clone()))
    }

    /// The system's own setup of a checkout, which is new or has been restored. Returns the paths that it added.
    fn prepare(&self, _checkout: &Checkout, _is_new: bool, _cx: &Context) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }

    /// Brings the uncommitted changes of the checkout at `from` along, but for what ramet has `placed`.
    fn carry(
        &self,
        _from: &Path,
        _checkout: &Checkout,
        _placed: &[PathBuf],
        _cx: &Context,
    ) -> Result<()> {
        Err(err!(
            Usage,
            "the provider `{}` cannot carry changes",
            self.name()
        ))
    }

    /// Those of these paths that could be written without slipping into a commit.
    fn ignored(
        &self,
        _checkout: &Checkout,
        paths: &[PathBuf],
        _cx: &Context,
    ) -> Result<BTreeSet<PathBuf>> {
        Ok(paths.iter().cloned().collect())
    }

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

    /// For a provider that can keep any added path out of commits.
    fn hiding(&self) -> Option<&dyn Hiding> {
        None
    }

    /// Called once, when all that is in the worktree is still ramet's own doing.
    fn seal(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        listing::seal(checkout, cx)
    }

    /// Fails unless the existing directory really is this worktree.
    fn verify(&self, checkout: &Checkout, _cx: &Context) -> Result<()> {
        if fs::is_real_dir(&checkout.path) {
            Ok(())
        } else {
            Err(not_the_worktree(checkout))
        }
    }

    /// False if [`Provider::remove`] would do nothing.
    fn can_remove(&self) -> bool {
        true
    }

    /// Deletes the worktree's own branch, if it still is where it was when the work was saved
    /// to `trash`, or without that where it began. Says whether the branch is gone.
    fn drop_branch(
        &self,
        _checkout: &Checkout,
        _trash: Option<&str>,
        _cx: &Context,
    ) -> Result<bool> {
        Ok(false)
    }

    /// Drops what it keeps for ramet's sake about a worktree that stays, but is no longer ramet's.
    fn forget(&self, _checkout: &Checkout, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Writes the changes since the baseline as a patch that `git apply` takes, less what ramet has `placed`.
    fn write_diff(
        &self,
        checkout: &Checkout,
        placed: &[PathBuf],
        out: &mut dyn Write,
        cx: &Context,
    ) -> Result<()> {
        listing::write_diff(checkout, placed, out, cx)
    }

    /// Mends the links between a worktree and its project after either has moved.
    fn relocate(&self, _checkout: &Checkout, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// How removals become restorable. By default, by a copy of what changed since the seal.
    fn rescue(&self) -> &dyn Rescue {
        &saved_copy::SavedCopy
    }

    fn spares(&self) -> Option<&dyn Spares> {
        None
    }
}

pub trait Hiding {
    fn hide(&self, checkout: &Checkout, paths: &[PathBuf], cx: &Context) -> Result<()>;
}

/// One removal's place in the trash.
#[non_exhaustive]
pub struct Saved<'a> {
    pub id: &'a str,
    /// The worktree as it was.
    pub checkout: &'a Checkout,
    pub unsaved: &'a Unsaved,
    pub head: Option<&'a str>,
    /// What ramet had copied or linked into it.
    pub placed: &'a [PathBuf],
    pub disposable: &'a Disposable,
    /// False if the directory had been deleted by hand, so that only what lay outside it is saved.
    pub had_directory: bool,
}

/// Every method must be safe to repeat after a kill.
pub trait Rescue {
    /// Runs before [`Provider::remove`], which is not called if this fails.
    fn save(&self, saved: &Saved, cx: &Context) -> Result<()>;

    /// A vacant path on the worktree's filesystem, for a remove hook to move the tree to. `slim` deletes it.
    fn scrap(&self, _saved: &Saved, _cx: &Context) -> Option<PathBuf> {
        None
    }

    /// Frees what can be made again. It runs in the background.
    fn slim(&self, _saved: &Saved, _cx: &Context) -> Result<()> {
        Ok(())
    }

    fn plan_restore(
        &self,
        provider: &dyn Provider,
        _saved: &Saved,
        spec: &Spec,
        cx: &Context,
    ) -> Result<Checkout> {
        provider.plan(spec, cx)
    }

    fn restore(
        &self,
        provider: &dyn Provider,
        saved: &Saved,
        spec: &Spec,
        planned: &Checkout,
        cx: &Context,
    ) -> Result<Checkout>;

    /// Takes back from an unfinished restore whatever was moved out of the trash.
    fn put_back(&self, _saved: &Saved, _restoring: &Checkout, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Deletes it for good.
    fn discard(&self, saved: &Saved, cx: &Context) -> Result<()>;

    fn disk_use(&self, saved: &Saved, cx: &Context) -> u64;
}

/// A checkout made in advance, which [`Provider::create`] claims.
#[derive(Clone, Debug)]
pub struct Spare {
    pub dir: PathBuf,
    pub sources_dated: SystemTime,
}

/// The caller holds the project's lock on spares for `prepare` and `sweep`.
pub trait Spares {
    /// The spares that a worktree of this spec could claim.
    fn ready(&self, spec: &Spec, cx: &Context) -> Vec<PathBuf>;

    /// Makes one more, and lets `stock` add to it before it can be claimed. False if there can be none.
    fn prepare(
        &self,
        spec: &Spec,
        stock: &dyn Fn(&Spare) -> Result<()>,
        cx: &Context,
    ) -> Result<bool>;

    /// Gives back what is left of a claimed spare, for `sweep` to delete.
    fn release(&self, claimed: &Path);

    /// Deletes all but `keep` spares, and what claims and kills have left behind.
    fn sweep(&self, spec: &Spec, keep: usize, cx: &Context) -> Result<()>;
}

fn refuse_git_options(provider: &str, spec: &Spec) -> Result<()> {
    let given = [
        ("--branch", spec.branch.is_some()),
        ("--carry", spec.carry),
        ("--sparse", !spec.sparse.is_empty()),
    ];
    match given.iter().find(|(_, is_given)| *is_given) {
        Some((option, _)) => Err(err!(
            Usage,
            "{option} needs the git provider, and this project uses `{provider}`"
        )
        .hint("Leave the option out, or in a git repository add `--provider git`.")),
        None => Ok(()),
    }
}

fn require_vacant(path: &Path) -> Result<()> {
    if fs::is_vacant(path) {
        return Ok(());
    }
    Err(err!(
        PathInUse,
        "{} exists and is not a worktree that ramet knows",
        path.display()
    )
    .hint(
        "Choose another name, or move it away. `ramet adopt` takes over a git worktree; \
         `ramet doctor --fix` finds the worktrees of a project that has moved.",
    ))
}

fn not_the_worktree(checkout: &Checkout) -> crate::Error {
    let name = &checkout.name;
    err!(
        PathInUse,
        "{} is no longer the worktree `{name}`",
        checkout.path.display()
    )
    .hint(format!(
        "Move it away and run the command again, or drop the record with `ramet forget {name}`."
    ))
}
