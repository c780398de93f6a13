//! Applies a patch to a folder's files, wholly or not at all. No index is touched.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::changes::{snapshot, stream, with_scratch_objects};
use super::{Git, Layout};
use crate::error::err;
use crate::fs::{self, Listing, Stamp};
use crate::process::Output;
use crate::{Context, Error, Result};

/// Applies `patch` in `git`'s directory, and keeps in `memory` what that replaced. While the files
/// that it wrote stay untouched, the next patch with the same `memory` takes this one's place.
pub fn apply(git: &Git, patch: &Path, memory: &Path) -> Result<()> {
    let (root, cx, scratch) = (git.dir(), git.cx(), fs::scratch_dir()?);
    // Outside its own repository, git would silently skip the paths that lie outside an enclosing one's prefix.
    let git = &git.env("GIT_CEILING_DIRECTORIES", root.parent().unwrap_or(root));
    let (last, paths) = (Backup::open(memory)?.filter(|last| last.is_as_left(root)), paths_in(git, patch)?);
    let all = last.iter().flat_map(|last| &last.paths).chain(&paths).cloned().collect();
    // Git checks the hunks first, but finds a folder in a file's way, or a full disk, only halfway through.
    let before = Backup::take(root, all, &scratch.path().join("before"), cx)?;
    refuse_lossy_filters(git, &before.files, scratch.path())?;

    let attempt = || {
        last.as_ref().map_or(Ok(()), |last| last.put_back(root, cx))?;
        let fitted = fit(git, patch, scratch.path())?;
        let replaced = Backup::take(root, paths_in(git, &fitted)?, &memory.with_extension("new"), cx)?;
        require(run(git, &[], &fitted)?).map(|()| replaced)
    };
    let replaced = attempt().or_else(|error| {
        before.put_back(root, cx)?;
        last.as_ref().map_or(Ok(()), |last| last.note_result(root)).and(Err(error))
    })?;
    replaced.note_result(root)?;
    for path in last.iter().flat_map(|last| last.paths.difference(&paths)) {
        if before.files.get(path).is_none_or(|stamp| !stamp.is_dir()) {
            cx.note(format!("{} is as before the earlier apply again.", path.display()));
        }
        // With its old time, a build of the earlier result would pass as fresh.
        if stamp_of(root, path).is_some_and(|stamp| stamp.is_file()) {
            fs_err::File::open(root.join(path))?.file().set_modified(SystemTime::now())?;
        }
    }
    fs::remove(memory).and_then(|()| Ok(fs::rename(&replaced.dir, memory)?))
}

/// Some paths of a folder as they were at one moment, those that were absent too.
struct Backup {
    dir: PathBuf,
    paths: BTreeSet<PathBuf>,
    files: Listing,
}

impl Backup {
    fn take(root: &Path, paths: BTreeSet<PathBuf>, dir: &Path, cx: &Context) -> Result<Self> {
        let files = state_of(root, &paths);
        fs::remove(dir)?;
        fs::create_private_dir(&dir.join("files"))?;
        fs::copy_entries(root, &dir.join("files"), &files, 0, cx)?;
        files.save(&dir.join("listing"))?;
        fs::replace(&dir.join("paths"), &fs::join_nul(&paths))?;
        Ok(Self { dir: dir.into(), paths, files })
    }

    fn open(dir: &Path) -> Result<Option<Self>> {
        let paths =
            fs::read(&dir.join("paths"))?.map(|paths| fs::split_nul(&paths).map(Into::into).collect());
        let files = Listing::load(&dir.join("listing"));
        Ok(paths.zip(files).map(|(paths, files)| Self { dir: dir.into(), paths, files }))
    }

    fn put_back(&self, root: &Path, cx: &Context) -> Result<()> {
        for path in self.paths.iter().rev() {
            match (self.files.get(path), stamp_of(root, path)) {
                (Some(old), Some(new)) if *old == new || (old.is_dir() && new.is_dir()) => {}
                (_, Some(new)) if new.is_dir() => fs::remove_if_empty(&root.join(path)),
                (_, Some(_)) => fs::remove(&root.join(path))?,
                (_, None) => {}
            }
        }
        fs::copy_entries(&self.dir.join("files"), root, &self.files.absent_from(root), 0, cx)
    }

    /// Remembers the state that its paths are left in.
    fn note_result(&self, root: &Path) -> Result<()> {
        let result = state_of(root, &self.paths);
        result.save(&self.dir.join("result")).map(|()| result.settle())
    }

    fn is_as_left(&self, root: &Path) -> bool {
        Listing::load(&self.dir.join("result")).is_some_and(|left| left.equals(&state_of(root, &self.paths)))
    }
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
        let hash = ["hash-object", "-w", "--"].map(Path::new).into_iter().chain([path]).collect::<Vec<_>>();
        let id = git.run(&hash)?;
        // Line ends are converted with or without the filter.
        if id == with_scratch_objects(&Git::wary(git.dir(), git.cx())?, scratch)?.run(&hash)? {
            continue;
        }
        let args = ["cat-file", "--filters", &format!("--path={}", path.display()), &id];
        stream(&git, &args, &[0], &mut fs_err::File::create(&rewritten)?)?;
        if !fs::same_content(&git.dir().join(path), &rewritten) {
            return Err(conflict(&format!("{} has content that its filter would strip", path.display())));
        }
    }
    Ok(())
}
