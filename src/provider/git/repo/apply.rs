//! Applies a patch to a folder's files, wholly or not at all. No index is touched.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::changes::{stream, whole_tree, with_scratch_objects};
use super::{Git, Layout, Refs, large_files};
use crate::provider::LargeFile;
use crate::sys::fs::{self, Backup, Listing, Stamp};
use crate::sys::process::Output;
use crate::{Error, Result, err};

/// In the memory of an application; has the commit that the worktree was on.
pub(super) const APPLIED_HEAD: &str = "worktree-head";

/// Git refuses a patch of about this size.
const PATCH_LIMIT: u64 = 1000 << 20;

/// A worktree's changes, and the places that applying them needs.
pub struct Application<'a> {
    pub patch: &'a Path,
    pub large_files: &'a [LargeFile],
    pub worktree: &'a Path,
    /// Remembers the last application from this worktree.
    pub memory: &'a Path,
    /// Gets a [`Backup`] before any file changes. If that is still there afterwards, it must be put back.
    pub backup: &'a Path,
    /// A vacant place for what an earlier application had written, if that is replaced.
    pub keep_in: &'a Path,
}

/// Applies the changes in `git`'s directory. They take the place of the last ones from the same
/// worktree, in the files that have not been edited since.
pub fn apply(git: &Git, application: &Application) -> Result<()> {
    let Application {
        patch,
        memory,
        worktree,
        ..
    } = *application;
    if patch.metadata()?.len() > PATCH_LIMIT {
        return Err(
            err!(LimitExceeded, "the changes make a patch of over 1000 MiB")
                .hint("Commit them, and merge the worktree's branch."),
        );
    }
    let root = git.dir();
    let cx = git.cx();
    let scratch = fs::Scratch::new(cx)?;
    // Outside its own repository, git would silently skip the paths that lie outside an enclosing one's prefix.
    let git = git.env("GIT_CEILING_DIRECTORIES", root.parent().unwrap_or(root));
    let (git, head) = match Layout::at(root) {
        Some(_) => (&git, Refs::open(&git).commit("HEAD")?.unwrap_or_default()),
        None => (&git.unconfigured(), String::new()),
    };
    let mut paths = paths_in(git, patch)?;
    for file in application.large_files {
        paths.extend(file.path.ancestors().map(PathBuf::from));
    }
    paths.remove(Path::new(""));
    let last = memory.join("last");
    let last_head = memory.join("head");

    // What may have been committed since is the main checkout's own, and only updated.
    let is_uncommitted = fs::read(&last_head)?.is_some_and(|last| last == head.as_bytes());
    // Once the worktree has taken in those commits, its patch no longer has what it gave then.
    let worktree_head = head_of(git, worktree)?;
    let fork = git.output(&["merge-base", &head, &worktree_head])?.stdout;
    let has_same_fork = fs::read(&memory.join("fork"))?.unwrap_or_default() == fork;
    let is_redone = |path: &PathBuf| is_uncommitted || (has_same_fork && paths.contains(path));
    let redone = Backup::open(&last)?.map(|last| last.part_as_left(root, is_redone));
    let touched = redone
        .iter()
        .flat_map(|redone| &redone.paths)
        .chain(&paths)
        .cloned()
        .collect::<BTreeSet<_>>();
    refuse_lossy_filters(git, &Listing::of(root, &touched), scratch.path())?;
    // Git checks the hunks first, but finds a folder in a file's way, or a full disk, only halfway through.
    let before = Backup::take(root, touched, application.backup, cx)?;
    before.flush()?;
    cx.step("backup taken");

    let attempt = || -> Result<Backup> {
        if let Some(redone) = &redone {
            redone.put_back(root, cx)?;
            cx.step("earlier apply undone");
        }
        let large_files = large_files::still_to_bring(git, application.large_files, worktree)?;
        let fitted = fit(git, patch, scratch.path())?;
        let replaced = Backup::take(root, paths.clone(), &memory.join("next"), cx)?;
        require(run(git, &[], &fitted)?)?;
        cx.step("patch applied");
        for file in large_files {
            large_files::bring(git, file, worktree)?;
        }
        Ok(replaced)
    };
    let result = attempt();
    if result.is_err() {
        before.put_back(root, cx)?;
    }
    before.close(root)?;
    cx.step("apply settled");

    if let Ok(replaced) = &result {
        replaced.note_result(root)?;
    }
    match (&result, &redone) {
        (Ok(_), Some(redone)) => {
            keep_earlier_result(git, &redone.paths, &paths, &before, application.keep_in)?
        }
        (Err(_), Some(redone)) => redone.note_result(root)?,
        (_, None) => {}
    }
    let replaced = result?;
    replaced.flush()?;
    fs::remove(&last)?;
    fs::rename(&replaced.dir, &last)?;
    fs::replace(&memory.join("fork"), &fork)?;
    fs::replace(&memory.join(APPLIED_HEAD), worktree_head.as_bytes())?;
    fs::replace(&last_head, head.as_bytes())
}

/// The commit of a git checkout. Empty for any other folder.
fn head_of(git: &Git, dir: &Path) -> Result<String> {
    if Layout::at(dir).is_none() {
        return Ok(String::new());
    }
    Ok(Refs::open(&git.at(dir)).commit("HEAD")?.unwrap_or_default())
}

/// The worktree may have been reset for another task, and no longer have what it gave earlier.
fn keep_earlier_result(
    git: &Git,
    redone: &BTreeSet<PathBuf>,
    patched: &BTreeSet<PathBuf>,
    before: &Backup,
    kept: &Path,
) -> Result<()> {
    let root = git.dir();
    let cx = git.cx();
    for path in redone
        .difference(patched)
        .filter(|path| before.files.get(path).is_none_or(|stamp| !stamp.is_dir()))
    {
        cx.note(format!(
            "{} is as before the earlier apply again.",
            path.display()
        ));
        // With its old time, a build of the earlier result would pass as fresh.
        if Stamp::of(&root.join(path)).is_some_and(|stamp| stamp.is_file()) {
            fs::set_modified(&root.join(path), SystemTime::now())?;
        }
    }
    let differs = |path: &PathBuf| {
        before.files.get(path).is_some_and(Stamp::is_file)
            && !fs::same_content(&before.files_dir().join(path), &root.join(path))
    };
    if redone.iter().any(differs) {
        fs::create_parent(kept)?;
        fs::rename(before.files_dir(), kept)?;
        cx.note(format!(
            "This replaces an earlier apply, whose files are in {} for as long as a removal is kept.",
            kept.display()
        ));
    }
    Ok(())
}

fn run(git: &Git, options: &[&str], patch: &Path) -> Result<Output> {
    let args = ["apply", "--whitespace=nowarn", "--allow-empty"]
        .iter()
        .chain(options)
        .map(Path::new)
        .chain([patch]);
    git.config("apply.ignoreWhitespace=no")
        .output(&args.collect::<Vec<_>>())
}

fn require(output: Output) -> Result<()> {
    if output.exit.success() {
        Ok(())
    } else {
        Err(conflict(&output.stderr))
    }
}

fn conflict(cause: &str) -> Error {
    err!(
        Conflict,
        "the changes conflict with the main checkout, which is unchanged:\n{cause}"
    )
    .hint("Merge the worktree's branch yourself, or undo the conflicting edits and apply again.")
}

/// The patch as it is, or if nearby lines have changed, the result of a clean merge in a scratch index.
fn fit(git: &Git, patch: &Path, scratch: &Path) -> Result<PathBuf> {
    if run(git, &["--check"], patch)?.exit.success() || Layout::at(git.dir()).is_none() {
        return Ok(patch.into());
    }
    let git = with_scratch_objects(git, scratch)?;
    let before = whole_tree(&git)?;
    let git = git
        .without_hooks()
        .config("core.splitIndex=false")
        .env("GIT_INDEX_FILE", scratch.join("index"));
    git.run(&["read-tree", &before])?;
    if !run(&git, &["--cached", "--3way"], patch)?.exit.success() {
        return Ok(patch.into());
    }
    let merged = scratch.join("patch");
    let args = ["diff-index", "--cached", "--patch", "--binary", &before];
    stream(&git, &args, &[0], &mut fs_err::File::create(&merged)?).map(|()| merged)
}

/// The files that a patch touches, and the folders above them.
fn paths_in(git: &Git, patch: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut paths = BTreeSet::new();
    // A rename is listed under its new name, and in reverse under its old one.
    for options in [&["--numstat", "-z"][..], &["--numstat", "-z", "--reverse"]] {
        let listed = run(git, options, patch)?.stdout;
        let names = listed
            .split(|byte| *byte == 0)
            .filter_map(|line| line.splitn(3, |byte| *byte == b'\t').nth(2));
        let ways = names.flat_map(|name| fs::path_from(name).ancestors());
        paths.extend(
            ways.filter(|path| !path.as_os_str().is_empty())
                .map(PathBuf::from),
        );
    }
    Ok(paths)
}

/// Git patches what a clean filter leaves of a file. One that strips, as for a notebook's output, would lose the rest.
fn refuse_lossy_filters(git: &Git, present: &Listing, scratch: &Path) -> Result<()> {
    if Layout::at(git.dir()).is_none() {
        return Ok(());
    }
    let files = present
        .0
        .iter()
        .filter(|(_, stamp)| stamp.is_file())
        .map(|(path, _)| path);
    let listed =
        git.input(fs::join_nul(files))
            .bytes(&["check-attr", "--stdin", "-z", "filter"])?;
    let fields: Vec<&[u8]> = listed.split(|byte| *byte == 0).collect();
    let has_filter =
        |[_, _, filter]: &&[&[u8]; 3]| !matches!(*filter, b"unspecified" | b"unset" | b"lfs");
    let filtered: Vec<&Path> = fields
        .as_chunks()
        .0
        .iter()
        .filter(has_filter)
        .map(|[path, ..]| fs::path_from(path))
        .collect();
    if filtered.is_empty() {
        return Ok(());
    }
    let git = with_scratch_objects(git, scratch)?;
    let rewritten = scratch.join("rewritten");
    let unfiltered = with_scratch_objects(&Git::wary(git.dir(), git.cx())?, scratch)?;
    for path in filtered {
        let hash = ["hash-object", "-w", "--"]
            .map(Path::new)
            .into_iter()
            .chain([path])
            .collect::<Vec<_>>();
        let id = git.run(&hash)?;
        // Line ends are converted with or without the filter.
        if id == unfiltered.run(&hash)? {
            continue;
        }
        let args = [
            "cat-file",
            "--filters",
            &format!("--path={}", path.display()),
            &id,
        ];
        stream(&git, &args, &[0], &mut fs_err::File::create(&rewritten)?)?;
        if !fs::same_content(&git.dir().join(path), &rewritten) {
            return Err(conflict(&format!(
                "{} has content that its filter would strip",
                path.display()
            )));
        }
    }
    Ok(())
}
