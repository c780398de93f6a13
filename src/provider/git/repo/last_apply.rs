//! What ramet remembers of a worktree's last `apply`, so that the next can take its place.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Git, Layout, Refs};
use crate::Result;
use crate::provider::LargeFile;
use crate::sys::fs::{self, Backup};

/// The files as they were before it.
const FILES: &str = "last";
/// In that folder: the files as it left them.
const RESULTS: &str = "results";
const MAIN_HEAD: &str = "head";
pub(super) const WORKTREE_HEAD: &str = "worktree-head";
/// The last commit that the worktree and the main checkout shared.
const FORK: &str = "fork";
/// Lists the paths whose saved state is older than a commit to them.
const COMMITTED: &str = "committed";

/// The last application, seen from now. Without git, every commit here is empty.
pub(super) struct LastApply<'a> {
    git: &'a Git<'a>,
    memory: &'a Path,
    worktree: &'a Path,
    main_head: String,
    worktree_head: String,
    fork: Vec<u8>,
    files: Option<Backup>,
    /// Its paths that a commit in the main checkout has changed since.
    committed: BTreeSet<PathBuf>,
}

/// The commit of a git checkout. Empty for any other folder.
fn head_of(git: &Git) -> Result<String> {
    if Layout::at(git.dir()).is_none() {
        return Ok(String::new());
    }
    Ok(Refs::open(git).commit("HEAD")?.unwrap_or_default())
}

fn is_mergeable(file: &Path) -> bool {
    fs::Stamp::of(file).is_some_and(|stamp| stamp.is_file() && stamp.size <= LargeFile::LIMIT)
}

impl<'a> LastApply<'a> {
    pub fn open(git: &'a Git<'a>, memory: &'a Path, worktree: &'a Path) -> Result<Self> {
        let main_head = head_of(git)?;
        let worktree_head = head_of(&git.at(worktree))?;
        let mut last = Self {
            git,
            memory,
            worktree,
            fork: git
                .output(&["merge-base", &main_head, &worktree_head])?
                .stdout,
            main_head,
            worktree_head,
            files: Backup::open(&memory.join(FILES))?,
            committed: BTreeSet::new(),
        };
        last.committed = last.find_committed()?;
        Ok(last)
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        Ok(fs::read(&self.memory.join(name))?.unwrap_or_default())
    }

    fn find_committed(&self) -> Result<BTreeSet<PathBuf>> {
        let Some(files) = &self.files else {
            return Ok(BTreeSet::new());
        };
        let mut listed = self.read(COMMITTED)?;
        let earlier_head = String::from_utf8_lossy(&self.read(MAIN_HEAD)?).into_owned();
        if earlier_head != self.main_head {
            let args = [
                "diff-tree",
                "-r",
                "-t",
                "-z",
                "--name-only",
                &earlier_head,
                &self.main_head,
                "--",
            ];
            let changed = self.git.output(&args)?;
            if !changed.exit.success() {
                return Ok(files.paths.clone());
            }
            listed.extend(changed.stdout);
        }
        let changed = fs::split_nul(&listed).filter(|path| files.paths.contains(*path));
        Ok(changed.map(PathBuf::from).collect())
    }

    /// The part to undo before the next patch: the files that nobody has edited or committed since.
    pub fn uncommitted_part(&self) -> Option<Backup> {
        let files = self.files.as_ref()?;
        Some(files.part_as_left(self.git.dir(), |path| !self.committed.contains(path)))
    }

    /// The committed files that a patch of these paths may replace, if it cannot be merged with them.
    /// Once the worktree has taken in those commits, its patch no longer has what it gave then.
    pub fn committed_part(&self, patched: &BTreeSet<PathBuf>) -> Result<Option<Backup>> {
        if self.read(FORK)? != self.fork {
            return Ok(None);
        }
        let is_wanted = |path: &PathBuf| self.committed.contains(path) && patched.contains(path);
        let part = self
            .files
            .as_ref()
            .map(|files| files.part_as_left(self.git.dir(), is_wanted));
        Ok(part.filter(|part| !part.paths.is_empty()))
    }

    /// Takes it out of the patched files that were edited or committed since, where that merges cleanly.
    /// Otherwise a change that the worktree has taken back would stay in them. Returns those files.
    pub fn merge_out_of(
        &self,
        patched: &BTreeSet<PathBuf>,
        undone: Option<&Backup>,
    ) -> Result<BTreeSet<PathBuf>> {
        let mut merged = BTreeSet::new();
        let Some(files) = &self.files else {
            return Ok(merged);
        };
        // After a rebase or a merge, what was committed is the worktree's start, and no part of its patch.
        let has_moved_on = self.read(FORK)? != self.fork;
        let is_taken_in = |path: &PathBuf| has_moved_on && self.is_committed(path);
        let is_undone = |path: &PathBuf| undone.is_some_and(|undone| undone.paths.contains(path));
        for path in patched
            .intersection(&files.paths)
            .filter(|path| !is_undone(path) && !is_taken_in(path))
        {
            let versions = [
                self.git.dir().join(path),
                files.dir.join(RESULTS).join(path),
                files.files_dir().join(path),
            ];
            if !versions.iter().all(|file| is_mergeable(file)) {
                continue;
            }
            let [now, after, before] = &versions;
            let without_it = |file: &Path| {
                let output = self.git.output(&[
                    Path::new("merge-file"),
                    Path::new("--stdout"),
                    file,
                    after,
                    before,
                ])?;
                Result::<_>::Ok(output.exit.success().then_some(output.stdout))
            };
            // A worktree that has nothing left of what was committed has been reset for another task.
            let theirs = self.worktree.join(path);
            if self.is_committed(path)
                && is_mergeable(&theirs)
                && without_it(&theirs)? == fs::read(&theirs)?
            {
                self.warn_that_it_stays(path);
            } else if let Some(content) = without_it(now)? {
                fs::replace(now, &content)?;
                merged.insert(path.clone());
            }
        }
        Ok(merged)
    }

    pub fn is_committed(&self, path: &Path) -> bool {
        self.committed.contains(path)
    }

    /// Names the files that it changed, that the worktree has taken back since, and that stay as they are.
    pub fn warn_of_what_stays(&self, patched: &BTreeSet<PathBuf>, undone: &Backup) {
        let earlier = self.files.iter().flat_map(|files| &files.paths);
        for path in earlier.filter(|path| !patched.contains(*path) && !undone.paths.contains(*path))
        {
            let (here, theirs) = (self.git.dir().join(path), self.worktree.join(path));
            if (here.is_file() || theirs.is_file()) && !fs::same_content(&here, &theirs) {
                self.warn_that_it_stays(path);
            }
        }
    }

    fn warn_that_it_stays(&self, path: &Path) {
        self.git.cx().warn(format!(
            "the worktree no longer has its earlier change to {}, but that was committed or edited here, and stays",
            path.display()
        ));
    }

    /// A place for the files as they are before the application under way.
    pub fn next_dir(&self) -> PathBuf {
        self.memory.join("next")
    }

    /// Remembers the application that has just succeeded in this one's place.
    /// `undone_commits` are the committed files that this one was taken out of.
    pub fn replace_with(&self, next: &Backup, undone_commits: &BTreeSet<PathBuf>) -> Result<()> {
        let root = self.git.dir();
        let edited = next
            .files
            .0
            .iter()
            .map(|(path, _)| path)
            .filter(|path| is_mergeable(&root.join(path)));
        fs::copy_files(root, &next.dir.join(RESULTS), edited, self.git.cx())?;
        next.flush()?;
        fs::remove(&self.memory.join(FILES))?;
        fs::replace_durably(&self.memory.join(COMMITTED), &fs::join_nul(undone_commits))?;
        fs::replace_durably(&self.memory.join(FORK), &self.fork)?;
        fs::replace_durably(
            &self.memory.join(WORKTREE_HEAD),
            self.worktree_head.as_bytes(),
        )?;
        fs::replace_durably(&self.memory.join(MAIN_HEAD), self.main_head.as_bytes())?;
        Ok(fs::rename(&next.dir, self.memory.join(FILES))?)
    }
}
