//! A checkout's whole state as a tree, and patches between such trees. No real index is touched.

use std::io::Write;
use std::path::Path;

use super::{Git, Layout};
use crate::error::err;
use crate::process::Stream;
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
    // It exits with 1 when it had to skip something, such as a nested repository without commits.
    git.ask(&["add", "--all", "--ignore-errors"])?;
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
    let apply = |git: &Git, how: &[&str], patch: &Path| {
        let args = ["apply", "--whitespace=nowarn"].iter().chain(how).map(Path::new).chain([patch]);
        git.config("apply.ignoreWhitespace=no").output(&args.collect::<Vec<_>>())
    };
    let mut output = apply(&git, &[], patch)?;
    if !output.exit.success() && Layout::at(git.dir()).is_some() {
        // Nearby lines have changed: merge in a scratch index, and apply only a clean result.
        let (before, scratch) = (snapshot(&git)?, tempfile::Builder::new().prefix("ramet-").tempdir()?);
        let merging = git
            .without_hooks()
            .config("core.splitIndex=false")
            .env("GIT_INDEX_FILE", scratch.path().join("index"));
        merging.run(&["read-tree", &before])?;
        if apply(&merging, &["--cached", "--3way"], patch)?.exit.success() {
            let merged = scratch.path().join("patch");
            let args = ["diff-index", "--cached", "--patch", "--binary", &before];
            stream(&merging, &args, &[0], &mut fs_err::File::create(&merged)?)?;
            output = apply(&git, &["--allow-empty"], &merged)?;
        }
    }
    if output.exit.success() {
        return Ok(());
    }
    Err(err!(Conflict, "the changes conflict with the main checkout, which is unchanged:\n{}", output.stderr)
        .hint("Merge the worktree's branch yourself, or undo the conflicting edits and apply again."))
}
