//! What a project's own version control can say, whichever provider makes its worktrees.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::{Error, PullRequest, Result, Work, err};

/// The repository behind one checkout. Each default is the answer of a system that cannot be asked.
pub trait Repository {
    /// False for a bare repository.
    fn has_files(&self) -> bool {
        true
    }

    /// A folder inside the repository that is ramet's own. It need not exist yet.
    fn private_dir(&self) -> Option<PathBuf> {
        None
    }

    /// The branch that the checkout is on.
    fn current_branch(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// The names of the local branches.
    fn branches(&self) -> Result<Vec<String>>;

    /// The name of origin's default branch or of the current one, if that is at this commit.
    fn name_of(&self, _commit: &str) -> Option<String> {
        None
    }

    /// What is unsaved in the checkout.
    fn work(&self) -> Result<Work> {
        Ok(Work::default())
    }

    /// Writes the checkout's uncommitted changes as a patch.
    fn write_diff(&self, _out: &mut dyn Write) -> Result<()> {
        Ok(())
    }

    /// Those of these paths that the ignore rules match. `None` if the system cannot be asked.
    fn ignored(&self, _paths: &[PathBuf]) -> Result<Option<BTreeSet<PathBuf>>> {
        Ok(None)
    }

    /// The same, less the paths that are tracked all the same.
    fn ignored_and_untracked(&self, _paths: &[PathBuf]) -> Result<Option<BTreeSet<PathBuf>>> {
        Ok(None)
    }

    fn is_tracked(&self, _path: &Path) -> bool {
        false
    }

    /// Reads the list of tracked paths once, for a search that asks about many.
    fn search_with_tracked(
        &self,
        search: &dyn Fn(&TrackedLookup) -> Result<Vec<PathBuf>>,
    ) -> Result<Vec<PathBuf>> {
        search(&|_| None)
    }

    /// Has the system ignore a path, without changing any tracked file.
    fn exclude(&self, _path: &Path) -> Result<()> {
        Ok(())
    }

    /// Fetches a pull request, and returns its commit.
    fn fetch_request(&self, request: &PullRequest) -> Result<String> {
        Err(no_origin_for(request))
    }

    /// Whether a commit has unmerged code of a stranger in it.
    fn is_strangers(&self, _commit: &str, _strangers: &Strangers) -> Result<bool> {
        Ok(false)
    }

    /// The further checkouts that the system has on record, ramet's own too.
    fn linked_checkouts(&self) -> Result<Vec<LinkedCheckout>> {
        Ok(Vec::new())
    }

    /// What ramet needs to take over the linked checkout at `path`.
    fn identify(&self, path: &Path) -> Result<Adoptable> {
        Err(not_linked(path))
    }

    /// An error for each program that the project's files need and that is not installed.
    fn missing_programs(&self) -> Vec<Error> {
        Vec::new()
    }
}

/// Says whether a path, relative to the checkout, is tracked.
pub type TrackedLookup<'a> = dyn Fn(&Path) -> Option<Tracked> + Sync + 'a;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracked {
    File,
    /// A folder with tracked files in it.
    Folder,
}

/// What ramet knows of strangers' code in a project.
#[derive(Default)]
pub struct Strangers {
    /// The commits of pull requests that the user has not let run.
    pub commits: Vec<String>,
    /// Those that the user has let run.
    pub cleared: Vec<String>,
    /// The quarantined worktree that the call comes from. Its HEAD is a stranger's too.
    pub calling_worktree: Option<PathBuf>,
}

pub struct LinkedCheckout {
    /// The name under which the system knows it.
    pub registration: String,
    /// Where the system believes it to be.
    pub path: Option<PathBuf>,
}

/// A linked checkout that ramet did not make.
pub struct Adoptable {
    /// The provider that can inspect and remove it.
    pub provider: &'static str,
    pub registration: String,
    pub branch: Option<String>,
    /// Where it left the main line, so that all its commits count as its own.
    pub base: Option<String>,
}

/// A folder under no version control, or under one that ramet only drives through hooks.
pub struct Unknown(pub PathBuf);

impl Repository for Unknown {
    fn branches(&self) -> Result<Vec<String>> {
        Err(err!(
            WorktreeNotGitRepo,
            "{} is not a git repository",
            self.0.display()
        )
        .hint("Choose a git checkout."))
    }
}

pub fn no_origin_for(request: &PullRequest) -> Error {
    err!(
        FetchFailed,
        "cannot fetch request #{}: there is no origin remote",
        request.number
    )
    .hint("Add one: `git remote add origin URL`.")
}

pub fn not_linked(path: &Path) -> Error {
    err!(
        InvalidWorktree,
        "{} is not a linked git worktree of this project",
        path.display()
    )
    .hint("`ramet list` shows those that can be adopted.")
}
