//! The create hook that a restore runs may move work into the new checkout, as `git stash pop` or `mv` does.
//! That is then its only copy, and the restore would overwrite it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::provider::git::repo::{self, Git, Layout, Refs, vcs_at};
use crate::provider::{Disposable, Provider, inventory};
use crate::store::{Safeguard, Store};
use crate::sys::fs;
use crate::{Checkout, Context, Result, Unsaved, Vcs};

/// Runs a step that replaces or deletes the files and the index of a checkout which the user's hook has just made.
/// What the hook has brought, and the step takes away, is kept.
pub fn keeping_brought_work<T>(
    provider: &dyn Provider,
    checkout: &Checkout,
    store: &Store,
    cx: &Context,
    step: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let root = &checkout.path;
    let work = provider.inspect(checkout, cx).unwrap_or_default();
    // A checkout that the hook has left half made must still be removable, so git may fail on it.
    if work.head.is_some() && vcs_at(root) == Some(Vcs::Git) {
        keep_staged_and_committed(checkout, cx)?;
    }
    let brought = brought_files(checkout, &work.unsaved, cx).unwrap_or_default();
    let safeguard = Safeguard::take(root, &brought, store, cx)?;
    let result = step();
    let cause = "of what the create hook has brought, the restore has taken away";
    safeguard.settle(root, cause, cx)?;
    result
}

/// Gives the project a branch for what the hook has staged or committed.
fn keep_staged_and_committed(checkout: &Checkout, cx: &Context) -> Result<()> {
    let git = Git::in_checkout(checkout, cx)?;
    if repo::made_here(&git)?.is_empty() && !repo::has_staged_changes(&git)? {
        return Ok(());
    }
    // An index with conflicts has no tree. Their sides are in commits and stashes.
    let commit = match git.run(&["write-tree"]) {
        Ok(tree) => repo::commit_tree(&git, &tree, &["HEAD"], "Brought by the create hook")?,
        Err(_) => "HEAD".into(),
    };
    give_branch(&commit, checkout, cx)
}

/// Called before the remove hook takes such a checkout away again, and perhaps the branch that it is on.
pub fn keep_commits(checkout: &Checkout, cx: &Context) -> Result<()> {
    let git = Git::new(&checkout.path, cx);
    if vcs_at(&checkout.path) != Some(Vcs::Git) {
        return Ok(());
    }
    let Ok(Some(branch)) = Refs::open(&git).current_branch() else {
        return Ok(());
    };
    let others = [
        &format!("--exclude={branch}"),
        "--branches",
        "--tags",
        "--remotes",
        "--glob=refs/ramet",
    ];
    if repo::is_held(&git, "HEAD", &others).unwrap_or(true) {
        return Ok(());
    }
    give_branch("HEAD", checkout, cx)
}

fn give_branch(commit: &str, checkout: &Checkout, cx: &Context) -> Result<()> {
    if Layout::at(&checkout.project).is_none() {
        return Ok(());
    }
    let branch = repo::restored_name(checkout.name.as_str());
    let refspec = format!("{commit}:refs/heads/{branch}");
    let from = checkout.path.to_string_lossy();
    let project = Git::new(&checkout.project, cx).without_hooks().durably();
    project.run(&[
        "fetch",
        "--quiet",
        "--no-tags",
        "--no-write-fetch-head",
        &from,
        &refspec,
    ])?;
    cx.warn(format!(
        "what the create hook has brought into git is on the branch {branch}"
    ));
    Ok(())
}

/// The files that neither a commit, the project nor a package manager has.
fn brought_files(checkout: &Checkout, unsaved: &Unsaved, cx: &Context) -> Result<Vec<PathBuf>> {
    let root = &checkout.path;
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

    let mut brought = Vec::new();
    for (path, stamp) in &files.0 {
        if !stamp.is_dir() && fs::is_within(path, &uncommitted) {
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
