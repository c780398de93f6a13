//! Copies a checkout's uncommitted state into a new worktree. The source and the stash are only read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::registration::Registration;
use super::slimming::CARRIED;
use crate::provider::git::repo::{Git, Index, Layout, Scan, changes, raw_diff};
use crate::sys::fs;
use crate::{Checkout, Context, Result, err};

pub fn carry(from: &Path, checkout: &Checkout, placed: &[PathBuf], cx: &Context) -> Result<()> {
    let layout = Layout::at(from).filter(Layout::is_checkout);
    let layout = layout.ok_or_else(|| {
        err!(
            Usage,
            "--carry needs a git checkout to start from, and {} is none",
            from.display()
        )
    })?;
    // A worktree that starts from a quarantined one is in quarantine too.
    let target = Git::in_checkout(checkout, cx)?;
    let source = target.at(from);
    let target = target.without_hooks();
    let index = Index::of(&source, &layout.git_dir, checkout.base.as_deref())?;
    if index.entries().iter().any(|entry| entry.stage_raw() != 0) {
        return Err(
            err!(Usage, "--carry cannot bring unresolved conflicts along")
                .hint("Finish or abort the merge first."),
        );
    }
    let scan = Scan::run(&source, &index)?;
    let base = match &checkout.base {
        Some(base) => base.clone(),
        None => source.run(&["mktree"])?,
    };
    let Staged {
        mut paths,
        index_info,
    } = staged_changes(&source, &base)?;
    for (path, _) in &scan.submodules {
        let dir = from.join(path);
        if Layout::at(&dir).is_some()
            && !source.at(&dir).run(&["status", "--porcelain"])?.is_empty()
        {
            paths.insert(path.clone());
        }
    }
    for path in &scan.hidden {
        cx.warn(format!(
            "the edit to {} is hidden from git, and is not carried",
            path.display()
        ));
    }
    // An edit that the user hid from git would be in plain sight here, and slip into a commit.
    paths.extend(
        scan.changed
            .into_iter()
            .filter(|path| !scan.hidden.contains(path)),
    );
    let placed: BTreeSet<&Path> = placed.iter().map(PathBuf::as_path).collect();
    paths.extend(
        scan.untracked
            .into_iter()
            .filter(|path| !fs::is_within(path, &placed)),
    );
    let registration = Registration::of(checkout, cx)?;
    fs::replace_durably(&registration.git_dir.join(CARRIED), &fs::join_nul(&paths))?;
    copy_state(from, &checkout.path, &paths, cx)?;

    target
        .input(index_info)
        .run(&["update-index", "-z", "--index-info"])?;
    let announced = index
        .entries()
        .iter()
        .filter(|entry| entry.flags.contains(gix_index::entry::Flags::INTENT_TO_ADD));
    let announced = fs::join_nul(
        announced
            .map(|entry| index.path(entry))
            .filter(|path| fs::exists(&from.join(path))),
    );
    if !announced.is_empty() {
        target.literal().input(announced).run(&[
            "add",
            "--intent-to-add",
            "--force",
            "--sparse",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        ])?;
    }
    let baseline_ref = registration.baseline_ref();
    let baseline = changes::whole_tree(&target)?;
    // Its new objects must be on disk before a ref names them.
    fs::flush_filesystem(&layout.common)?;
    target
        .durably()
        .run(&["update-ref", &baseline_ref, &baseline])?;
    Ok(())
}

/// How a checkout's index differs from a base.
#[derive(Default)]
struct Staged {
    paths: BTreeSet<PathBuf>,
    /// The input for `git update-index -z --index-info` that stages the same changes.
    index_info: Vec<u8>,
}

fn staged_changes(source: &Git, base: &str) -> Result<Staged> {
    let listed = source.bytes(&[
        "diff-index",
        "--cached",
        "--raw",
        "-z",
        "--no-renames",
        "--ita-invisible-in-index",
        base,
        "--",
    ])?;
    let mut staged = Staged::default();
    for change in raw_diff::parse(&listed) {
        staged.index_info.extend(change.index_info());
        staged.paths.insert(change.path.into());
    }
    Ok(staged)
}

fn copy_state(from: &Path, to: &Path, paths: &BTreeSet<PathBuf>, cx: &Context) -> Result<()> {
    let (repositories, others): (Vec<_>, Vec<_>) = paths
        .iter()
        .partition(|path| fs::exists(&from.join(path).join(".git")));
    for path in others
        .iter()
        .filter(|path| fs::obstacle(to, path).is_none())
    {
        fs::remove(&to.join(path))?;
    }
    for path in repositories {
        cx.warn(format!(
            "{} is a repository of its own, and its changes are not carried",
            path.display()
        ));
        // Without a folder, a newly staged submodule would count as deleted.
        if fs::obstacle(to, path).is_none() && !fs::exists(&to.join(path)) {
            fs::create_dir_all(to.join(path))?;
        }
    }
    let files = fs::copy_files(from, to, others.into_iter(), cx)?;
    for path in files.paths() {
        fs::mark_as_changed(&to.join(path))?;
    }
    Ok(())
}
