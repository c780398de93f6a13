//! Applies a patch to a folder's files, wholly or not at all. No index is touched.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::changes::{snapshot, stream, with_scratch_objects};
use super::{Git, Layout};
use crate::error::err;
use crate::fs::{self, Listing, Stamp};
use crate::process::Output;
use crate::{Context, Error, Result};

/// Applies `patch` in `git`'s directory, and keeps in `memory` what that replaced. In a file that the
/// next patch with the same `memory` changes too, it takes this one's place, unless the file was edited.
pub fn apply(git: &Git, patch: &Path, memory: &Path) -> Result<()> {
    let (root, cx, scratch) = (git.dir(), git.cx(), fs::scratch_dir()?);
    // Outside its own repository, git would silently skip the paths that lie outside an enclosing one's prefix.
    let git = git.env("GIT_CEILING_DIRECTORIES", root.parent().unwrap_or(root));
    let git = &if Layout::at(root).is_some() { git } else { git.unconfigured() };
    let (paths, last) = (paths_in(git, patch)?, Backup::open(&memory.join("last"))?);
    let redone = last.as_ref().map(|last| last.part_as_left(root, &paths));
    // Git checks the hunks first, but finds a folder in a file's way, or a full disk, only halfway through.
    let before = Backup::take(root, paths, &memory.join("before"), cx)?;
    refuse_lossy_filters(git, &before.files, scratch.path())?;

    let attempt = || {
        redone.as_ref().map_or(Ok(()), |redone| redone.put_back(root, cx))?;
        let fitted = fit(git, patch, scratch.path())?;
        let replaced = Backup::take(root, before.paths.clone(), &memory.join("next"), cx)?;
        require(run(git, &[], &fitted)?).map(|()| replaced)
    };
    let replaced = attempt().or_else(|error| {
        before.put_back(root, cx)?;
        redone.as_ref().map_or(Ok(()), |redone| redone.note_result(root)).and(Err(error))
    })?;
    replaced.note_result(root)?;

    // The worktree may no longer have the earlier result.
    let differs = |path: &PathBuf| {
        before.files.get(path).is_some_and(Stamp::is_file)
            && !fs::same_content(&before.files_dir().join(path), &root.join(path))
    };
    if redone.is_some_and(|redone| redone.paths.iter().any(differs)) {
        let kept = memory.join(format!("earlier-{}", crate::text::random_hex(4)));
        fs::rename(before.files_dir(), &kept)?;
        cx.note(format!(
            "This replaces an earlier apply, whose files are in {} until the worktree is removed.",
            kept.display()
        ));
    }
    fs::remove(&before.dir)?;
    fs::remove(&memory.join("last")).and_then(|()| Ok(fs::rename(&replaced.dir, memory.join("last"))?))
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
        fs::copy_entries(&self.files_dir(), root, &self.files.absent_from(root), 0, cx)
    }

    /// Remembers the state that its paths are left in, beside what is known of others.
    fn note_result(&self, root: &Path) -> Result<()> {
        let file = self.dir.join("result");
        let Listing(mut result) = Listing::load(&file).unwrap_or_default();
        result.retain(|(path, _)| !self.paths.contains(path));
        let result = Listing::sorted([result, state_of(root, &self.paths).0].concat());
        result.save(&file).map(|()| result.settle())
    }

    /// Those of `paths` that are in the state that they were left in.
    fn part_as_left(&self, root: &Path, paths: &BTreeSet<PathBuf>) -> Self {
        let left = Listing::load(&self.dir.join("result"));
        let is_as_left = |path: &&PathBuf| {
            let (then, now) = (left.as_ref().map(|left| left.get(path).copied()), stamp_of(root, path));
            then == Some(now)
                || then.flatten().zip(now).is_some_and(|(then, now)| then.is_dir() && now.is_dir())
        };
        let paths: BTreeSet<PathBuf> = self.paths.intersection(paths).filter(is_as_left).cloned().collect();
        let files = Listing(self.files.0.iter().filter(|(path, _)| paths.contains(path)).cloned().collect());
        Self { dir: self.dir.clone(), paths, files }
    }

    fn files_dir(&self) -> PathBuf {
        self.dir.join("files")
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
    let unfiltered = with_scratch_objects(&Git::wary(git.dir(), git.cx())?, scratch)?;
    for [path, _, filter] in fields.as_chunks().0 {
        if matches!(*filter, b"unspecified" | b"unset" | b"lfs") {
            continue;
        }
        let path = fs::path_from(path);
        let hash = ["hash-object", "-w", "--"].map(Path::new).into_iter().chain([path]).collect::<Vec<_>>();
        let id = git.run(&hash)?;
        // Line ends are converted with or without the filter.
        if id == unfiltered.run(&hash)? {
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
