//! A checkout's whole state as a tree, and patches between such trees. No real index is touched.

use std::io::Write;
use std::path::Path;

use gix_index::entry::Flags;

use super::{Git, Index, Layout};
use crate::sys::fs;
use crate::sys::process::{Exit, Stream};
use crate::{Result, err};

pub struct WholeTree {
    pub tree: String,
    /// What git said of the files that it left out, such as a nested repository without commits.
    skipped: Option<String>,
}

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
pub fn whole_tree(git: &Git) -> Result<WholeTree> {
    let layout = Layout::require(git.dir())?;
    let scratch = fs::scratch_dir()?;
    let real = layout.git_dir.join("index");
    let copy = scratch.path().join("index");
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
    let args = [
        "add",
        "--all",
        "--sparse",
        "--ignore-errors",
        "--no-warn-embedded-repo",
    ];
    let added = git.output(&args)?;
    let skipped = match added.exit {
        Exit::Code(0) => None,
        Exit::Code(1) => Some(added.stderr),
        _ => return Err(super::failure(&args, &added)),
    };
    Ok(WholeTree {
        tree: git.run(&["write-tree"])?,
        skipped,
    })
}

/// Writes the patch from `baseline` to the checkout's present state. Plumbing heeds no diff config.
pub fn write_patch(git: &Git, baseline: Option<&str>, out: &mut dyn Write) -> Result<()> {
    let scratch = fs::scratch_dir()?;
    let git = with_scratch_objects(git, scratch.path())?;
    let baseline = match baseline {
        Some(baseline) => baseline.to_owned(),
        None => git.run(&["mktree"])?,
    };
    let WholeTree { tree, skipped } = whole_tree(&git)?;
    skipped.inspect(|cause| git.cx().warn(format!("the diff is not complete:\n{cause}")));
    stream(
        &git,
        &[
            "diff-tree",
            "-r",
            "--patch",
            "--binary",
            "--find-renames",
            &baseline,
            &tree,
        ],
        &[0],
        out,
    )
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
    args: &[&str],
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
            args[0],
            stderr.text().trim()
        )),
    }
}
