//! Applies a patch to a folder's files, wholly or not at all. No index is touched.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::changes::{paths_in_numstat, stream, with_scratch_index, with_scratch_objects};
use super::last_apply::LastApply;
use super::{Git, Layout, large_files, vcs_at};
use crate::provider::LargeFile;
use crate::sys::fs::{self, Backup, Listing, Stamp};
use crate::sys::process::Output;
use crate::{Code, Error, Result, err};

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
    /// A vacant place for the earlier versions of uncommitted files.
    pub keep_in: &'a Path,
}

/// Applies the changes in `git`'s directory. They take the place of the last ones from the same
/// worktree, as far as that leaves what has been edited since.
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
    let git = &match Layout::at(root) {
        Some(_) => git,
        None => git.unconfigured(),
    };
    let mut paths = paths_in(git, patch)?;
    for file in application.large_files {
        paths.extend(file.path.ancestors().map(PathBuf::from));
    }
    paths.remove(Path::new(""));

    let last = LastApply::open(git, memory, worktree)?;
    let redone = last.uncommitted_part();
    let committed = last.committed_part(&paths)?;
    let touched = redone
        .iter()
        .flat_map(|redone| &redone.paths)
        .chain(&paths)
        .cloned()
        .collect::<BTreeSet<_>>();
    refuse_lossy_filters(git, &Listing::of(root, &touched), scratch.path())?;
    let uncommitted = uncommitted_among(git, &touched)?;
    // Git checks the hunks first, but finds a folder in a file's way, or a full disk, only halfway through.
    let before = Backup::take(root, touched, application.backup, cx)?;
    before.flush()?;
    cx.step("backup taken");

    let fit_all = || -> Result<_> {
        let large_files = large_files::still_to_bring(git, application.large_files, worktree)?;
        Ok((fit(git, patch, scratch.path())?, large_files))
    };
    let attempt = || -> Result<()> {
        if let Some(redone) = &redone {
            redone.put_back(root, cx)?;
            cx.step("earlier apply undone");
        }
        let conflicts = |fitted: &Result<_>| {
            fitted
                .as_ref()
                .is_err_and(|error| error.code == Code::Conflict)
        };
        let mut taken_out = last.merge_out_of(&paths, redone.as_ref())?;
        let mut fitted = fit_all();
        if conflicts(&fitted) && !taken_out.is_empty() {
            before
                .part(|path| taken_out.contains(path))
                .put_back(root, cx)?;
            taken_out.clear();
            fitted = fit_all();
        }
        taken_out.retain(|path| last.is_committed(path));
        if conflicts(&fitted)
            && let Some(committed) = &committed
        {
            committed.put_back(root, cx)?;
            taken_out.clone_from(&committed.paths);
            fitted = fit_all();
        }
        let (patch, large_files) = fitted?;

        let replaced = Backup::take(root, paths.clone(), &last.next_dir(), cx)?;
        require(run(git, &[], &patch)?)?;
        cx.step("patch applied");
        for file in large_files {
            large_files::bring(git, file, worktree)?;
        }
        keep_permissions(root, &before.files)?;

        if let Some(redone) = &redone {
            report_undone(git, redone.paths.difference(&paths), &before)?;
            last.warn_of_what_stays(&paths, redone);
        }
        for path in &taken_out {
            let file = root.join(path);
            if file.is_file() && !fs::same_content(&file, &before.files_dir().join(path)) {
                cx.note(format!(
                    "In {}, this takes the place of an earlier apply that was committed.",
                    path.display()
                ));
            }
        }
        keep_uncommitted_versions(git, &uncommitted, &before, application.keep_in)?;
        replaced.note_result(root)?;
        last.replace_with(&replaced, &taken_out)
    };
    let result = attempt();
    if result.is_err() {
        before.put_back(root, cx)?;
        for part in redone.iter().chain(&committed) {
            part.note_result(root)?;
        }
    }
    before.close(root)?;
    cx.step("apply settled");
    result
}

/// Those of these paths that are not as a commit has them. Without git, that is all.
fn uncommitted_among(git: &Git, paths: &BTreeSet<PathBuf>) -> Result<Vec<PathBuf>> {
    if Layout::at(git.dir()).is_none() {
        return Ok(paths.iter().cloned().collect());
    }
    let status = git.bytes(&[
        "status",
        "--porcelain",
        "-z",
        "--untracked-files=all",
        "--ignored=matching",
        "--no-renames",
        "--ignore-submodules",
    ])?;
    // Each entry is two letters, a space and the path.
    let listed = status
        .split(|byte| *byte == 0)
        .filter_map(|entry| entry.get(3..))
        .map(fs::path_from);
    let listed: BTreeSet<&Path> = listed.collect();
    Ok(paths
        .iter()
        .filter(|path| fs::is_within(path, &listed))
        .cloned()
        .collect())
}

/// Git writes each file anew, with the usual permissions. A private one must stay private.
fn keep_permissions(root: &Path, before: &Listing) -> Result<()> {
    for (path, old) in before.0.iter().filter(|(_, old)| old.is_file()) {
        let file = root.join(path);
        if let Some(new) = Stamp::of(&file).filter(Stamp::is_file)
            && new.mode & 0o666 != old.mode & 0o666
        {
            let may_run = new.mode & 0o111 & (old.mode >> 2);
            fs::set_mode(&file, old.mode & 0o666 | may_run)?;
        }
    }
    Ok(())
}

/// The worktree may have been reset for another task, and no longer have what it gave earlier.
fn report_undone<'a>(
    git: &Git,
    undone: impl Iterator<Item = &'a PathBuf>,
    before: &Backup,
) -> Result<()> {
    for path in undone.filter(|path| before.files.get(path).is_none_or(|stamp| !stamp.is_dir())) {
        git.cx().note(format!(
            "{} is as before the earlier apply again.",
            path.display()
        ));
        fs::mark_as_changed(&git.dir().join(path))?;
    }
    Ok(())
}

/// An apply may replace what is in no commit: an earlier apply's result, or carried work that the worktree has dropped.
fn keep_uncommitted_versions(
    git: &Git,
    uncommitted: &[PathBuf],
    before: &Backup,
    kept: &Path,
) -> Result<()> {
    let was_replaced = |path: &&PathBuf| {
        before.files.get(path).is_some_and(Stamp::is_file)
            && !fs::same_content(&before.files_dir().join(path), &git.dir().join(path))
    };
    let replaced: Vec<&PathBuf> = uncommitted.iter().filter(was_replaced).collect();
    if !replaced.is_empty() {
        let copied = fs::copy_files(&before.files_dir(), kept, replaced.into_iter(), git.cx())?;
        fs::flush_below(kept, copied.paths())?;
        git.cx().note(format!(
            "This changes or deletes files that are in no git commit. Their earlier versions are in {} for as long as a removal is kept.",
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

/// The patch as it is if each hunk fits in its own place. Otherwise the result of a clean merge in a
/// scratch index: left to itself, git would put a hunk wherever the lines around it look alike.
fn fit(git: &Git, patch: &Path, scratch: &Path) -> Result<PathBuf> {
    let checked = run(&git.env("LC_ALL", "C"), &["--check", "--verbose"], patch)?;
    let has_moved_hunks = checked
        .stderr
        .lines()
        .any(|line| line.starts_with("Hunk #"));
    if checked.exit.success() && !has_moved_hunks {
        return Ok(patch.into());
    }
    match vcs_at(git.dir()) {
        None if has_moved_hunks => {
            return Err(conflict(
                "a file has changed in both, and no version control can merge it",
            ));
        }
        _ if Layout::at(git.dir()).is_none() => return Ok(patch.into()),
        _ => {}
    }
    let git = with_scratch_objects(git, scratch)?;
    let (git, _) = with_scratch_index(&git, scratch, false)?;
    let before = git.run(&["write-tree"])?;
    let merging = run(&git, &["--cached", "--3way"], patch)?;
    if !merging.exit.success() {
        let unmerged = git.run(&["diff-files", "--name-only", "--diff-filter=U"])?;
        return Err(conflict(if unmerged.is_empty() {
            &merging.stderr
        } else {
            &unmerged
        }));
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
        let ways = paths_in_numstat(&listed).flat_map(Path::ancestors);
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
