//! A checkout's whole state as a tree, and patches between such trees. No real index is touched.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use gix_index::entry::Flags;

use super::{Git, Index, Layout};
use crate::error::err;
use crate::process::{Output, Stream};
use crate::{Result, fs};

/// The tree that `git add -A` would give.
pub fn snapshot(git: &Git) -> Result<String> {
    let layout = Layout::at(git.dir())
        .ok_or_else(|| err!(GitFailed, "{} is not a git checkout", git.dir().display()))?;
    let scratch = tempfile::Builder::new().prefix("ramet-").tempdir()?;
    let (real, copy) = (layout.git_dir.join("index"), scratch.path().join("index"));
    if let Some(stamp) = fs::Stamp::of(&real) {
        fs_err::copy(&real, &copy)?;
        // Git distrusts the entries that are as new as the index, so its time must come along.
        fs::set_mtime(&std::fs::File::open(&copy)?, stamp.mtime)?;
    }
    let git = git
        .without_hooks()
        .config("core.splitIndex=false")
        .config("core.safecrlf=false")
        .env("GIT_INDEX_FILE", &copy);
    let index = Index::of(&git, &layout.git_dir, None)?;
    let flagged = index
        .entries()
        .iter()
        .filter(|entry| entry.flags.intersects(Flags::ASSUME_VALID | Flags::SKIP_WORKTREE));
    let hidden =
        fs::join_nul(flagged.map(|entry| index.path(entry)).filter(|path| git.dir().join(path).is_file()));
    for flag in ["--no-assume-unchanged", "--no-skip-worktree"].into_iter().filter(|_| !hidden.is_empty()) {
        git.input(hidden.clone()).run(&["update-index", flag, "-z", "--stdin"])?;
    }
    // It exits with 1 when it had to skip something, such as a nested repository without commits.
    git.ask(&["add", "--all", "--sparse", "--ignore-errors"])?;
    git.run(&["write-tree"])
}

/// Writes the patch from `baseline` to the checkout's present state. Plumbing heeds no diff config.
pub fn write_patch(git: &Git, baseline: Option<&str>, out: &mut dyn Write) -> Result<()> {
    let baseline = match baseline {
        Some(baseline) => baseline.to_owned(),
        None => git.run(&["mktree"])?,
    };
    let args = ["diff-tree", "-r", "--patch", "--binary", "--find-renames", &baseline, &snapshot(git)?];
    stream(git, &args, &[0], out)
}

/// Writes the patch between two files or folders, which need be in no repository.
pub fn write_patch_between(git: &Git, old: &str, new: &str, out: &mut dyn Write) -> Result<()> {
    let args = [
        "diff",
        "--no-index",
        "--binary",
        "--no-color",
        "--no-ext-diff",
        "--no-textconv",
        "--no-prefix",
        "--no-renames",
        old,
        new,
    ];
    stream(git, &args, &[0, 1], out)
}

fn stream(git: &Git, args: &[&str], good_exits: &[i32], out: &mut dyn Write) -> Result<()> {
    let mut stderr = crate::process::Tail::default();
    let exit =
        git.config("core.quotePath=false").process(args)?.stream(&mut |stream, bytes| match stream {
            Stream::Stdout => Ok(out.write_all(bytes)?),
            Stream::Stderr => {
                stderr.push(bytes);
                Ok(())
            }
        })?;
    match exit {
        crate::process::Exit::Code(code) if good_exits.contains(&code) => Ok(()),
        _ => Err(err!(GitFailed, "git {} failed: {}", args[0], stderr.text().trim())),
    }
}

/// Applies a patch to the files in `git`'s directory, wholly or not at all.
pub fn apply(git: &Git, patch: &Path) -> Result<()> {
    // Outside its own repository, git would silently skip the paths that lie outside an enclosing one's prefix.
    let git = git.env("GIT_CEILING_DIRECTORIES", git.dir().parent().unwrap_or(git.dir()));
    let scratch = tempfile::Builder::new().prefix("ramet-").tempdir()?;
    let mut patch = patch.to_owned();
    let mut output = run_apply(&git, &["--check"], &patch)?;
    if !output.exit.success() && Layout::at(git.dir()).is_some() {
        // Nearby lines have changed: merge in a scratch index, and apply only a clean result.
        let before = snapshot(&git)?;
        let merging = git
            .without_hooks()
            .config("core.splitIndex=false")
            .env("GIT_INDEX_FILE", scratch.path().join("index"));
        merging.run(&["read-tree", &before])?;
        if run_apply(&merging, &["--cached", "--3way"], &patch)?.exit.success() {
            patch = scratch.path().join("patch");
            stream(
                &merging,
                &["diff-index", "--cached", "--patch", "--binary", &before],
                &[0],
                &mut fs_err::File::create(&patch)?,
            )?;
            output = run_apply(&git, &["--check"], &patch)?;
        }
    }
    if output.exit.success() {
        output = apply_or_undo(&git, &patch, &scratch.path().join("before"))?;
    }
    if output.exit.success() {
        return Ok(());
    }
    Err(err!(Conflict, "the changes conflict with the main checkout, which is unchanged:\n{}", output.stderr)
        .hint("Merge the worktree's branch yourself, or undo the conflicting edits and apply again."))
}

fn run_apply(git: &Git, options: &[&str], patch: &Path) -> Result<Output> {
    let args =
        ["apply", "--whitespace=nowarn", "--allow-empty"].iter().chain(options).map(Path::new).chain([patch]);
    git.config("apply.ignoreWhitespace=no").output(&args.collect::<Vec<_>>())
}

/// Git checks the hunks first, but finds a folder in a file's way, or a full disk, only halfway through.
fn apply_or_undo(git: &Git, patch: &Path, backup: &Path) -> Result<Output> {
    let (root, mut paths) = (git.dir(), BTreeSet::new());
    // A rename is listed under its new name, and in reverse under its old one.
    for options in [&["--numstat", "-z"][..], &["--numstat", "-z", "--reverse"]] {
        let listed = run_apply(git, options, patch)?.stdout;
        let names =
            listed.split(|byte| *byte == 0).filter_map(|line| line.splitn(3, |byte| *byte == b'\t').nth(2));
        paths.extend(
            names
                .flat_map(|name| fs::path_from(name).ancestors().filter(|path| !path.as_os_str().is_empty()))
                .map(PathBuf::from),
        );
    }
    let stamp =
        |path: &PathBuf| fs::Stamp::of(&root.join(path)).filter(|_| fs::obstacle(root, path).is_none());
    let before =
        fs::Listing::sorted(paths.iter().filter_map(|path| Some((path.clone(), stamp(path)?))).collect());
    fs::create_dir_all(backup)?;
    fs::copy_entries(root, backup, &before, 0, git.cx())?;

    let output = run_apply(git, &[], patch)?;
    if !output.exit.success() {
        for path in paths.iter().rev() {
            match (before.get(path), stamp(path)) {
                (Some(old), Some(new)) if *old == new || (old.is_dir() && new.is_dir()) => {}
                (_, Some(new)) if new.is_dir() => fs::remove_if_empty(&root.join(path)),
                (_, Some(_)) => fs::remove(&root.join(path))?,
                (_, None) => {}
            }
        }
        fs::copy_entries(backup, root, &before.absent_from(root), 0, git.cx())?;
    }
    Ok(output)
}
