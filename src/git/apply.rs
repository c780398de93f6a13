//! Applies a patch to a folder's files, wholly or not at all. No index is touched.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::changes::{snapshot, stream, with_scratch_objects};
use super::{Git, Layout};
use crate::error::err;
use crate::fs::{self, Listing, Stamp};
use crate::process::Output;
use crate::{Error, Result};

/// Applies `patch` in `git`'s directory, and notes in `memory` what that did. While those files
/// stay untouched, the next patch with the same `memory` takes this one's place.
pub fn apply(git: &Git, patch: &Path, memory: &Path) -> Result<()> {
    let (root, scratch) = (git.dir(), fs::scratch_dir()?);
    // Outside its own repository, git would silently skip the paths that lie outside an enclosing one's prefix.
    let git = &git.env("GIT_CEILING_DIRECTORIES", root.parent().unwrap_or(root));
    let (last, last_result) = (memory.join("patch"), memory.join("result"));
    let last_paths = if fs::exists(&last) { paths_in(git, &last)? } else { BTreeSet::new() };
    let replaces = Listing::load(&last_result).is_some_and(|left| left.equals(&state_of(root, &last_paths)));

    let mut paths = paths_in(git, patch)?;
    paths.extend(last_paths.into_iter().filter(|_| replaces));
    let (before, backup) = (state_of(root, &paths), scratch.path().join("before"));
    refuse_lossy_filters(git, &before, scratch.path())?;
    // Git checks the hunks first, but finds a folder in a file's way, or a full disk, only halfway through.
    fs::create_dir_all(&backup)?;
    fs::copy_entries(root, &backup, &before, 0, git.cx())?;

    let attempt = || {
        if replaces {
            require(run(git, &["--reverse"], &last)?)?;
        }
        let fitted = fit(git, patch, scratch.path())?;
        require(run(git, &[], &fitted)?).map(|()| fitted)
    };
    let applied = attempt();
    match &applied {
        Ok(fitted) => {
            fs::remove(memory)?;
            fs::create_private_dir(memory)?;
            fs_err::copy(fitted, &last)?;
        }
        Err(_) => undo(git, &paths, &before, &backup)?,
    }
    if applied.is_ok() || replaces {
        let result = state_of(root, &paths_in(git, &last)?);
        result.save(&last_result)?;
        result.settle();
    }
    applied.map(drop)
}

fn run(git: &Git, options: &[&str], patch: &Path) -> Result<Output> {
    let args =
        ["apply", "--whitespace=nowarn", "--allow-empty"].iter().chain(options).map(Path::new).chain([patch]);
    git.config("apply.ignoreWhitespace=no").output(&args.collect::<Vec<_>>())
}

fn require(output: Output) -> Result<()> {
    if output.exit.success() { Ok(()) } else { Err(conflict(&output.stderr)) }
}

fn conflict(cause: &str) -> Error {
    err!(Conflict, "the changes conflict with the main checkout, which is unchanged:\n{cause}")
        .hint("Merge the worktree's branch yourself, or undo the conflicting edits and apply again.")
}

/// The patch as it is, or if nearby lines have changed, the result of a clean merge in a scratch index.
fn fit(git: &Git, patch: &Path, scratch: &Path) -> Result<PathBuf> {
    if run(git, &["--check"], patch)?.exit.success() || Layout::at(git.dir()).is_none() {
        return Ok(patch.into());
    }
    let git = with_scratch_objects(git, scratch)?;
    let before = snapshot(&git)?.tree;
    let git =
        git.without_hooks().config("core.splitIndex=false").env("GIT_INDEX_FILE", scratch.join("index"));
    git.run(&["read-tree", &before])?;
    if !run(&git, &["--cached", "--3way"], patch)?.exit.success() {
        return Ok(patch.into());
    }
    let (merged, args) = (scratch.join("patch"), ["diff-index", "--cached", "--patch", "--binary", &before]);
    stream(&git, &args, &[0], &mut fs_err::File::create(&merged)?).map(|()| merged)
}

/// The files that a patch touches, and the folders above them.
fn paths_in(git: &Git, patch: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut paths = BTreeSet::new();
    // A rename is listed under its new name, and in reverse under its old one.
    for options in [&["--numstat", "-z"][..], &["--numstat", "-z", "--reverse"]] {
        let listed = run(git, options, patch)?.stdout;
        let names =
            listed.split(|byte| *byte == 0).filter_map(|line| line.splitn(3, |byte| *byte == b'\t').nth(2));
        let ways = names.flat_map(|name| fs::path_from(name).ancestors());
        paths.extend(ways.filter(|path| !path.as_os_str().is_empty()).map(PathBuf::from));
    }
    Ok(paths)
}

fn stamp_of(root: &Path, path: &Path) -> Option<Stamp> {
    Stamp::of(&root.join(path)).filter(|_| fs::obstacle(root, path).is_none())
}

fn state_of(root: &Path, paths: &BTreeSet<PathBuf>) -> Listing {
    Listing::sorted(paths.iter().filter_map(|path| Some((path.clone(), stamp_of(root, path)?))).collect())
}

/// Git patches what a clean filter leaves of a file. One that strips, as for a notebook's output, would lose the rest.
fn refuse_lossy_filters(git: &Git, present: &Listing, scratch: &Path) -> Result<()> {
    if Layout::at(git.dir()).is_none() {
        return Ok(());
    }
    let files = present.0.iter().filter(|(_, stamp)| stamp.is_file()).map(|(path, _)| path);
    let listed = git.input(fs::join_nul(files)).bytes(&["check-attr", "--stdin", "-z", "filter"])?;
    let fields: Vec<&[u8]> = listed.split(|byte| *byte == 0).collect();
    let (git, rewritten) = (with_scratch_objects(git, scratch)?, scratch.join("rewritten"));
    for [path, _, filter] in fields.as_chunks().0 {
        if matches!(*filter, b"unspecified" | b"unset" | b"lfs") {
            continue;
        }
        let path = fs::path_from(path);
        let id = git
            .run(&["hash-object", "-w", "--"].map(Path::new).into_iter().chain([path]).collect::<Vec<_>>())?;
        let args = ["cat-file", "--filters", &format!("--path={}", path.display()), &id];
        stream(&git, &args, &[0], &mut fs_err::File::create(&rewritten)?)?;
        if !fs::same_content(&git.dir().join(path), &rewritten) {
            return Err(conflict(&format!("{} has content that its filter would strip", path.display())));
        }
    }
    Ok(())
}

fn undo(git: &Git, paths: &BTreeSet<PathBuf>, before: &Listing, backup: &Path) -> Result<()> {
    let root = git.dir();
    for path in paths.iter().rev() {
        match (before.get(path), stamp_of(root, path)) {
            (Some(old), Some(new)) if *old == new || (old.is_dir() && new.is_dir()) => {}
            (_, Some(new)) if new.is_dir() => fs::remove_if_empty(&root.join(path)),
            (_, Some(_)) => fs::remove(&root.join(path))?,
            (_, None) => {}
        }
    }
    fs::copy_entries(backup, root, &before.absent_from(root), 0, git.cx())
}
