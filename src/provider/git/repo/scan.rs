//! Compares a checkout's files with its index. Unlike `git status`, it believes no config and no
//! index flag, and it sees repositories inside tracked and ignored folders.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use gix_index::entry::{Flags, Mode};

use super::index::{has_content, has_mode};
use super::layout::vcs_at;
use super::{Git, Index, Layout};
use crate::Result;
use crate::sys::fs::{self, Stamp};

#[derive(Default)]
pub struct Scan {
    /// Tracked paths that differ from the index, or are gone.
    pub changed: Vec<PathBuf>,
    /// Those of `changed` that the user told git not to look at.
    pub hidden: Vec<PathBuf>,
    /// Files, and whole folders that are repositories.
    pub untracked: Vec<PathBuf>,
    /// The topmost ignored files and folders.
    pub ignored: Vec<PathBuf>,
    /// Submodules' folders, with the commit that the index names.
    pub submodules: Vec<(PathBuf, String)>,
    /// Tracked folders that are also repositories of their own.
    pub nested: Vec<PathBuf>,
}

enum Found {
    Changed(usize),
    /// Its bytes differ, but a filter or a line-end conversion may explain that.
    Doubtful(usize),
    Submodule(usize),
    Nested(PathBuf),
    Extra(PathBuf),
}

impl Scan {
    pub fn run(git: &Git, index: &Index) -> Result<Self> {
        let root = git.dir();
        let lookup = index.lookup();
        let entries = index.entries();
        let seen: Vec<AtomicBool> = entries.iter().map(|_| AtomicBool::new(false)).collect();
        let found = fs::walk(root, Path::new(""), &|item, found| {
            let key = fs::bytes_of(item.path);
            if let Some(&at) = lookup.files.get(key) {
                let is_submodule = entries[at].mode == Mode::COMMIT;
                if item.is_dir == is_submodule {
                    if let Some(stamp) = item.stamp()? {
                        seen[at].store(true, Ordering::Relaxed);
                        found.extend(compare(index, at, root, &stamp));
                    }
                    return Ok(false);
                }
            }
            let is_tracked_folder = item.is_dir && lookup.dirs.contains(key);
            if is_tracked_folder {
                return Ok(true);
            }
            if item.name != ".git" {
                found.push(Found::Extra(item.path.into()));
            } else if key != b".git"
                && let Some(dir) = item.path.parent()
            {
                found.push(Found::Nested(dir.into()));
            }
            Ok(false)
        })?;

        let mut scan = Self::default();
        let mut changed = Vec::new();
        let mut doubtful = Vec::new();
        let mut extras = Vec::new();
        for item in found {
            match item {
                Found::Changed(at) => changed.push(at),
                Found::Doubtful(at) => doubtful.push(at),
                Found::Submodule(at) => {
                    let entry = &entries[at];
                    scan.submodules
                        .push((index.path(entry).into(), entry.id.to_string()));
                }
                Found::Nested(dir) => scan.nested.push(dir),
                Found::Extra(path) => extras.push(path),
            }
        }
        let is_gone = |at: &usize| {
            !seen[*at].load(Ordering::Relaxed) && !entries[*at].flags.contains(Flags::SKIP_WORKTREE)
        };
        changed.extend((0..entries.len()).filter(is_gone));
        changed.extend(differ_after_filters(git, index, doubtful)?);
        for entry in changed.into_iter().map(|at| &entries[at]) {
            scan.changed.push(index.path(entry).into());
            if entry
                .flags
                .intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID)
            {
                scan.hidden.push(index.path(entry).into());
            }
        }
        scan.sort_out(git, extras)?;
        Ok(scan)
    }

    /// Sorts the paths that the index lacks into untracked and ignored ones. It goes down level by
    /// level, so that nothing inside an ignored folder is ever asked about.
    fn sort_out(&mut self, git: &Git, mut paths: Vec<PathBuf>) -> Result<()> {
        while !paths.is_empty() {
            let ignored = ignored(git, &paths)?;
            for path in std::mem::take(&mut paths) {
                if ignored.contains(&path) {
                    continue;
                }
                let full = git.dir().join(&path);
                if !fs::is_real_dir(&full) || fs::exists(&full.join(".git")) {
                    // A socket or a pipe holds nothing, and git could not commit it. What cannot be examined may.
                    let is_work = Stamp::of(&full).is_none_or(|stamp| {
                        stamp.is_dir() || stamp.is_file() || stamp.is_symlink()
                    });
                    if is_work {
                        self.untracked.push(path);
                    }
                } else {
                    for child in fs::children(&full)? {
                        if let Some(name) = child.file_name() {
                            paths.push(path.join(name));
                        }
                    }
                }
            }
            self.ignored.extend(ignored);
        }
        Ok(())
    }
}

/// Compares a file with its index entry. Returns `None` if the two are the same.
fn compare(index: &Index, at: usize, root: &Path, stamp: &Stamp) -> Option<Found> {
    let entry = &index.entries()[at];
    if entry.mode == Mode::COMMIT {
        return Some(Found::Submodule(at));
    }
    if entry.stage_raw() != 0 || entry.flags.contains(Flags::INTENT_TO_ADD) {
        return Some(Found::Changed(at));
    }
    if index.is_untouched(entry, stamp) {
        return None;
    }
    // A size of 0 is also how git marks an entry whose stat data it does not trust.
    if !has_mode(entry, stamp) || (entry.stat.size != 0 && entry.stat.size != stamp.size as u32) {
        return Some(Found::Changed(at));
    }
    if has_content(entry, &root.join(index.path(entry)), stamp) {
        None
    } else if stamp.is_file() {
        Some(Found::Doubtful(at))
    } else {
        Some(Found::Changed(at))
    }
}

/// Those of the `doubtful` entries whose files still differ once git has converted them.
fn differ_after_filters(git: &Git, index: &Index, doubtful: Vec<usize>) -> Result<Vec<usize>> {
    let mut differing = Vec::new();
    for batch in doubtful.chunks(500) {
        let paths = batch.iter().map(|at| index.path(&index.entries()[*at]));
        let args: Vec<&Path> = ["hash-object", "--"]
            .map(Path::new)
            .into_iter()
            .chain(paths)
            .collect();
        // If git fails, it has vouched for none of the rest.
        let output = git.output(&args)?.stdout;
        let mut ids = output.split(|byte| *byte == b'\n');
        for &at in batch {
            let expected = index.entries()[at].id.to_string();
            if ids.next() != Some(expected.as_bytes()) {
                differing.push(at);
            }
        }
    }
    Ok(differing)
}

/// Those of `paths` that the ignore rules cover, tracked or not.
pub fn ignored(git: &Git, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    check_ignore(git, paths, &["--no-index"])
}

/// Those of `paths` that are ignored and not tracked. For few paths only: git searches the whole
/// index for each.
pub fn ignored_and_untracked(git: &Git, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    check_ignore(git, paths, &[])
}

fn check_ignore(git: &Git, paths: &[PathBuf], options: &[&str]) -> Result<BTreeSet<PathBuf>> {
    if paths.is_empty() {
        return Ok(BTreeSet::new());
    }
    // The `./` keeps a name that starts with `:` from being read as pathspec magic.
    let input = fs::join_nul(paths.iter().map(|path| Path::new(".").join(path)));
    let output = git
        .input(input)
        .ask(&[&["check-ignore", "--stdin", "-z"], options].concat())?
        .unwrap_or_default();
    Ok(fs::split_nul(&output)
        .filter_map(|path| Some(path.strip_prefix(".").ok()?.into()))
        .collect())
}

/// The outermost repositories of any system at or below `root/start`, bare ones too, other than `root`.
pub fn nested_repositories(root: &Path, start: &Path) -> Result<Vec<PathBuf>> {
    let mut found = all_repositories(root, start)?;
    found.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(found)
}

/// The same with those inside them, each after the one around it.
pub(super) fn all_repositories(root: &Path, start: &Path) -> Result<Vec<PathBuf>> {
    if !fs::is_real_dir(&root.join(start)) {
        return Ok(Vec::new());
    }
    let mut found = fs::walk(root, start, &|entry, found| {
        let is_metadata = fs::is_metadata(entry.name);
        if (is_metadata || entry.name == "HEAD")
            && let Some(dir) = entry.path.parent()
        {
            // A `.git` file that leads nowhere marks no repository, but a damaged `.git` folder may hold work.
            let full = root.join(dir);
            if (is_metadata && entry.is_dir)
                || Layout::at(&full).is_some()
                || vcs_at(&full).is_some()
            {
                found.push(dir.to_owned());
            }
        }
        Ok(!is_metadata)
    })?;
    found.retain(|dir| !dir.as_os_str().is_empty());
    found.sort();
    found.dedup();
    Ok(found)
}
