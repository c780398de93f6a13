//! A user's create hook may move work into the new worktree, as `git stash pop` or `mv` does. That is then
//! its only copy.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Disposable, inventory};
use crate::provider::git::repo::{Git, vcs_at};
use crate::store::{Safeguard, Store};
use crate::sys::fs::{self, Stamp};
use crate::{Checkout, Context, Result, Unsaved, Vcs};

/// Runs a step that deletes or overwrites files of a checkout which the user's hook has just made.
/// What the hook has brought, and the step takes away, is kept.
pub fn keeping_brought_work<T>(
    checkout: &Checkout,
    unsaved: &Unsaved,
    store: &Store,
    cx: &Context,
    step: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let root = &checkout.path;
    // What cannot be read must still be removable.
    let brought = brought_files(checkout, unsaved, cx).unwrap_or_default();
    let safeguard = Safeguard::take(root, &brought, store, cx)?;
    let result = step();
    let cause = "of the uncommitted work that the create hook has brought, the worktree has lost";
    safeguard.settle(root, cause, cx)?;
    result
}

/// The files that the hook has written, and that neither a commit, the project nor a package manager has.
fn brought_files(checkout: &Checkout, unsaved: &Unsaved, cx: &Context) -> Result<Vec<PathBuf>> {
    let root = &checkout.path;
    let Some(created_at) = inventory::created_at(checkout, cx) else {
        return Ok(Vec::new());
    };
    let files = inventory::current(checkout)?;
    let mut uncommitted: BTreeSet<PathBuf> = unsaved.files.iter().map(PathBuf::from).collect();
    match vcs_at(root) {
        None => uncommitted.extend(files.topmost()),
        Some(Vcs::Git) => {
            let links = files.paths().filter(|path| path.ends_with(".git"));
            uncommitted.extend(untracked(checkout, links, cx)?);
        }
        Some(_) => {}
    }

    let is_the_hooks = |stamp: &Stamp| !stamp.is_dir() && stamp.ctime <= created_at;
    let mut brought = Vec::new();
    for (path, stamp) in &files.0 {
        if is_the_hooks(stamp) && fs::is_within(path, &uncommitted) {
            brought.push(path.clone());
        }
    }
    let packages = Disposable::new(&[])?.ready_at(i64::MAX);
    let packages = packages.covering(root, brought.iter().map(PathBuf::as_path));
    brought.retain(|path| {
        !fs::is_within(path, &packages)
            && !fs::same_file_or_link(&root.join(path), &checkout.project.join(path))
    });
    Ok(brought)
}

/// The topmost paths that git does not track, ignored or not, in a checkout and in the submodules that have
/// these `.git` links.
pub fn untracked<'a>(
    checkout: &Checkout,
    links: impl Iterator<Item = &'a Path>,
    cx: &Context,
) -> Result<BTreeSet<PathBuf>> {
    let git = Git::in_checkout(checkout, cx)?;
    let submodules = links.filter_map(Path::parent);
    let mut untracked = BTreeSet::new();
    for folder in std::iter::once(Path::new("")).chain(submodules) {
        let args = ["ls-files", "-z", "--others", "--directory"];
        let listed = git.at(&checkout.path.join(folder)).output(&args)?.stdout;
        untracked.extend(fs::split_nul(&listed).map(|path| folder.join(path)));
    }
    Ok(untracked)
}
