//! A create hook may make git checkouts that no copy of the folder which it names can hold: one around that
//! folder, worktrees inside it, or one whose own repository lies elsewhere. The remove hook takes them away too.
//! So a removal waits until they have no unsaved work, and [`reflogs`] keeps what only their reflogs hold.

pub mod reflogs;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Disposable;
use crate::provider::git::repo::{
    self, Git, Inspection, Layout, Refs, nested_repositories, vcs_at,
};
use crate::sys::fs;
use crate::{Checkout, Context, Result, Unsaved, store};

/// One such checkout.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Beside {
    dir: PathBuf,
    git_dir: PathBuf,
    repository: PathBuf,
    /// The hook has made that too, so no branch or tag in it keeps anything.
    owns_repository: bool,
    /// The branch that the hook has put it on.
    branch: Option<String>,
}

fn file_of(id: &str, cx: &Context) -> Result<PathBuf> {
    Ok(store::data_dir(id, cx)?.join("beside.json"))
}

/// Those that are noted under the id of a worktree or of a trash entry.
fn noted(id: &str, cx: &Context) -> Result<Vec<Beside>> {
    match fs::read(&file_of(id, cx)?)? {
        Some(bytes) => Ok(serde_json::from_slice(&bytes).map_err(std::io::Error::from)?),
        None => Ok(Vec::new()),
    }
}

fn write(all: &[Beside], id: &str, cx: &Context) -> Result<()> {
    let bytes = serde_json::to_vec(all).map_err(std::io::Error::from)?;
    fs::replace_durably(&file_of(id, cx)?, &bytes)
}

/// Notes them once the hook has ended, since the folder may be gone by the time of a removal.
/// `is_new` says whether the hook has made a directory.
pub fn note(checkout: &Checkout, is_new: impl Fn(&Path) -> bool, cx: &Context) -> Result<()> {
    let root = &checkout.path;
    let inside = nested_repositories(root, Path::new(""))?;
    let mut dirs = Vec::from_iter(inside.iter().map(|path| root.join(path)));
    // A clone or a submodule inside the folder is saved with it.
    dirs.retain(|dir| {
        Layout::at(dir).is_some_and(|layout| layout.is_linked() && !layout.common.starts_with(root))
    });
    if vcs_at(root).is_none() {
        let around = root.ancestors().find(|dir| fs::exists(&dir.join(".git")));
        dirs.extend(around.filter(|dir| is_new(dir)).map(PathBuf::from));
    } else if Layout::at(root)
        .is_some_and(|layout| !layout.common.starts_with(root) && is_new(&layout.common))
    {
        dirs.push(root.clone());
    }

    let mut all = Vec::new();
    for dir in dirs {
        if let Some(Layout {
            git_dir, common, ..
        }) = Layout::at(&dir)
        {
            let branch = Refs::open(&Git::new(&dir, cx)).current_branch()?;
            all.push(Beside {
                dir,
                git_dir,
                owns_repository: is_new(&common),
                repository: common,
                branch,
            });
        }
    }
    if all.is_empty() {
        return Ok(());
    }
    write(&all, &checkout.id, cx)
}

/// The `.git` files of those that lie inside the worktree. The hook's next run gives each a new one.
pub fn links(checkout: &Checkout, cx: &Context) -> Result<Vec<PathBuf>> {
    let link = |beside: &Beside| Some(beside.dir.strip_prefix(&checkout.path).ok()?.join(".git"));
    Ok(noted(&checkout.id, cx)?.iter().filter_map(link).collect())
}

/// Why the worktree must stay: one of those checkouts has work that the trash could not hold.
pub fn reason_to_stay(checkout: &Checkout, cx: &Context) -> Result<Option<String>> {
    for beside in noted(&checkout.id, cx)? {
        if beside.has_work(checkout, cx)? {
            return Ok(Some(format!(
                "the checkout {} has work that ramet could not restore (commit it and push it or merge it into the project, and move ignored files away)",
                beside.dir.display()
            )));
        }
    }
    Ok(None)
}

impl Beside {
    /// Whether it has unsaved work other than files inside the worktree's folder.
    fn has_work(&self, checkout: &Checkout, cx: &Context) -> Result<bool> {
        let lies_outside = |file: &String| !self.dir.join(file).starts_with(&checkout.path);
        let is_beyond = |unsaved: Unsaved| {
            unsaved.commits > 0
                || !unsaved.other.is_empty()
                || unsaved.files.iter().any(lies_outside)
        };
        if self.owns_repository && self.repository.is_dir() && self.git_dir != self.repository {
            let whole = Inspection {
                project: Some(&checkout.project),
                doomed_dir: None,
                ..self.inspection(Git::new(&self.repository, cx), None)
            };
            if whole.run()?.unsaved.commits > 0 {
                return Ok(true);
            }
        }
        if Layout::at(&self.dir).is_none() {
            if !self.repository.is_dir() {
                return Ok(false);
            }
            let inspection =
                self.inspection(Git::new(&self.repository, cx), self.branch.as_deref());
            return Ok(is_beyond(
                repo::inspect_gone(&inspection, &self.git_dir)?.unsaved,
            ));
        }
        let git = Git::new(&self.dir, cx);
        // The remove hook may delete the branch that it has made, or the one that the checkout is on.
        for branch in [self.branch.clone(), Refs::open(&git).current_branch()?] {
            if is_beyond(
                self.inspection(git.clone(), branch.as_deref())
                    .run()?
                    .unsaved,
            ) {
                return Ok(true);
            }
        }
        Ok(repo::has_staged_changes(&git)? || has_ignored_files_beyond(checkout, &git)?)
    }

    fn inspection<'a>(&'a self, git: Git<'a>, doomed_branch: Option<&'a str>) -> Inspection<'a> {
        Inspection {
            git,
            base: None,
            stacked: false,
            doomed_branch,
            project: None,
            doomed_dir: Some(&self.dir),
        }
    }
}

/// Package folders and copies of the project's files do not count.
fn has_ignored_files_beyond(checkout: &Checkout, git: &Git) -> Result<bool> {
    let ignored = git.bytes(&[
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
    ])?;
    let is_work = |path: &Path| {
        let full = git.dir().join(path);
        !full.starts_with(&checkout.path)
            && !Disposable::looks_regenerable(&full)
            && !fs::same_file_or_link(&full, &checkout.project.join(path))
    };
    Ok(fs::split_nul(&ignored).any(is_work))
}
