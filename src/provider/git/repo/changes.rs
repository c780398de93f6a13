//! A checkout's whole state as a tree, and patches between such trees. No real index is touched.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};

use gix_index::entry::Flags;

use super::Baseline;
use super::raw_diff::{self, RawChange};
use super::{Git, Index, Layout, large_files};
use crate::provider::LargeFile;
use crate::sys::fs;
use crate::sys::process::{Exit, Stream};
use crate::{Result, err};

/// Sends the objects that git writes to a folder in `scratch`, so that a look leaves none in the repository.
pub(super) fn with_scratch_objects<'a>(git: &Git<'a>, scratch: &Path) -> Result<Git<'a>> {
    let objects = scratch.join("objects");
    let real = Layout::require(git.dir())?.common.join("objects");
    fs::replace(&objects.join("info/alternates"), fs::bytes_of(&real))?;
    Ok(git
        .env("GIT_OBJECT_DIRECTORY", objects)
        .config("core.compression=0"))
}

/// The tree that `git add -A` would give.
pub fn whole_tree(git: &Git) -> Result<String> {
    let scratch = fs::Scratch::new(git.cx())?;
    let (git, _) = with_scratch_index(git, scratch.path(), false)?;
    git.run(&["write-tree"])
}

/// Git with an index in `scratch` that has all the checkout's files. With `names_only` it writes no
/// objects, and a diff reads the files themselves. Also returns what git said of any that it left out,
/// such as a nested repository without commits.
pub(super) fn with_scratch_index<'a>(
    git: &Git<'a>,
    scratch: &Path,
    names_only: bool,
) -> Result<(Git<'a>, Option<String>)> {
    let layout = Layout::require(git.dir())?;
    let real = layout.git_dir.join("index");
    let copy = scratch.join("index");
    if let Some(stamp) = fs::Stamp::of(&real) {
        fs_err::copy(&real, &copy)?;
        // Git distrusts the entries that are as new as the index, so its time must come along.
        fs::set_mtime(&std::fs::File::open(&copy)?, stamp.mtime)?;
    }
    let git = git
        .without_hooks()
        .config("core.splitIndex=false")
        .config("core.safecrlf=false")
        .config(format!("core.bigFileThreshold={}", LargeFile::LIMIT))
        .env("GIT_INDEX_FILE", &copy);
    let index = Index::of(&git, &layout.git_dir, None)?;
    let flagged = index.entries().iter().filter(|entry| {
        entry
            .flags
            .intersects(Flags::ASSUME_VALID | Flags::SKIP_WORKTREE)
    });
    let hidden = fs::join_nul(
        flagged
            .map(|entry| index.path(entry))
            .filter(|path| git.dir().join(path).is_file()),
    );
    if !hidden.is_empty() {
        for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
            git.input(hidden.clone())
                .run(&["update-index", flag, "-z", "--stdin"])?;
        }
    }
    let mut args = vec![
        "add",
        "--all",
        "--sparse",
        "--ignore-errors",
        "--no-warn-embedded-repo",
    ];
    if names_only {
        args.push("--intent-to-add");
    }
    let added = git.output(&args)?;
    let skipped = match added.exit {
        Exit::Code(0) => None,
        Exit::Code(1) => Some(added.stderr),
        _ => return Err(super::failure(&args, &added)),
    };
    if names_only {
        // Otherwise a file that was only touched would be listed as changed.
        git.output(&["update-index", "-q", "--unmerged", "--refresh"])?;
    }
    Ok((git, skipped))
}

/// The paths whose content on disk differs from that in a tree. `git` must have a scratch index.
pub(super) fn changed_paths(git: &Git, tree: &str) -> Result<BTreeSet<PathBuf>> {
    // Of the ways to list names, only this one compares the content of a file that the index does not have.
    let listed = git.bytes(&["diff-index", "--numstat", "-z", "--no-renames", tree, "--"])?;
    Ok(paths_in_numstat(&listed).map(PathBuf::from).collect())
}

/// The paths in the output of `--numstat -z`. Each entry is two counts and a path, with tabs between.
pub(super) fn paths_in_numstat(listed: &[u8]) -> impl Iterator<Item = &Path> {
    let entries = listed.split(|byte| *byte == 0);
    let names = entries.filter_map(|entry| entry.splitn(3, |byte| *byte == b'\t').nth(2));
    names.map(fs::path_from)
}

/// Writes the patch from `baseline` to the checkout's present state, and returns the files that are too
/// large for it. Plumbing heeds no diff config.
pub fn write_patch(git: &Git, baseline: &Baseline, out: &mut dyn Write) -> Result<Vec<LargeFile>> {
    let scratch = fs::Scratch::new(git.cx())?;
    let git = with_scratch_objects(git, scratch.path())?;
    let carried = baseline.carried_additions(&git)?;
    let baseline = baseline.resolve(&git)?;
    let (git, skipped) = with_scratch_index(&git, scratch.path(), true)?;
    if let Some(cause) = skipped {
        git.cx().warn(format!("the diff is not complete:\n{cause}"));
    }
    let listed = git.bytes(&[
        "diff-index",
        "--raw",
        "-z",
        "--no-renames",
        "--ignore-submodules",
        &baseline,
        "--",
    ])?;
    // A carried file that the checkout now ignores is still there.
    let is_only_ignored = |change: &RawChange| {
        change.is_deletion()
            && carried.contains(change.path)
            && git.dir().join(change.path).is_file()
    };
    let (ignored, changes): (Vec<_>, Vec<_>) = raw_diff::parse(&listed)
        .into_iter()
        .partition(is_only_ignored);
    let large = large_files::find(&git, &changes)?;
    let options = [
        "diff-index",
        "--patch",
        "--binary",
        "--find-renames",
        "--ignore-submodules=dirty",
        &baseline,
        "--",
    ];
    let mut args = Vec::from(options.map(OsString::from));
    let large_paths = large.iter().map(|file| file.path.as_path());
    for path in large_paths.chain(ignored.iter().map(|change| change.path)) {
        let mut exclusion = OsString::from(":(exclude,literal)");
        exclusion.push(path);
        args.push(exclusion);
    }
    stream(&git, &args, &[0], out)?;
    Ok(large)
}

/// Writes the patch between two files or folders, which need be in no repository.
pub fn write_patch_between(git: &Git, old: &str, new: &str, out: &mut dyn Write) -> Result<()> {
    let args = [
        "diff",
        "--no-index",
        "--binary",
        "--no-ext-diff",
        "--no-prefix",
        "--no-renames",
        old,
        new,
    ];
    stream(&git.unconfigured(), &args, &[0, 1], out)
}

pub(super) fn stream(
    git: &Git,
    args: &[impl AsRef<OsStr>],
    good_exits: &[i32],
    out: &mut dyn Write,
) -> Result<()> {
    let mut stderr = crate::sys::process::Tail::default();
    let exit = git
        .config("core.quotePath=false")
        .process(args)?
        .stream(&mut |stream, bytes| match stream {
            Stream::Stdout => Ok(out.write_all(bytes)?),
            Stream::Stderr => {
                stderr.push(bytes);
                Ok(())
            }
        })?;
    match exit {
        Exit::Code(code) if good_exits.contains(&code) => Ok(()),
        _ => Err(err!(
            GitFailed,
            "git {} failed: {}",
            super::verb_of(args),
            stderr.text().trim()
        )),
    }
}
