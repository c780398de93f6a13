//! A tree in the trash loses the tracked files that git can write again, and gets them back at a restore.
//!
//! A process that stood in the worktree follows it into the trash, and may write there at any time. So a
//! file goes only in the state in which it was checked, and comes back only to a place that is free.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gix_index::entry::{Flags, Mode};
use rayon::prelude::*;

use super::repo::{Git, Index, Scan, has_content};
use crate::Result;
use crate::sys::fs::{self, Stamp};

/// In the private git directory; lists the tracked files that were deleted.
const ELIDED: &str = "ramet-elided";
/// In the private git directory; lists the files that a restore has begun to write.
const BEING_WRITTEN: &str = "ramet-being-written";
/// In the private git directory; says that no file of the tree is written yet.
const UNWRITTEN: &str = "ramet-unwritten";

/// In the private git directory; lists the files that `--carry` has written. Git might write them otherwise.
pub const CARRIED: &str = "ramet-carried";

pub struct TrackedFiles<'a> {
    /// Git in the tree.
    pub git: Git<'a>,
    pub tree: &'a Path,
    pub git_dir: &'a Path,
}

impl TrackedFiles<'_> {
    /// Deletes the files that git can write again exactly as they are.
    pub fn elide(&self, index: &Index, head: &str, scan: &Scan, ready_at: i64) -> Result<()> {
        let cx = self.git.cx();
        let regenerable = self.regenerable(index, head, scan, ready_at)?;

        // Listed before the first goes, or a restore could not tell them from files that the user deleted.
        let mut listed = self.read_list(ELIDED)?;
        listed.extend(regenerable.iter().map(|(path, _)| path.clone()));
        fs::replace_durably(&self.git_dir.join(ELIDED), &fs::join_nul(&listed))?;
        fs::flush_each(&[self.git_dir.join(ELIDED), self.git_dir.into()])?;
        cx.step("regenerable files listed");

        regenerable
            .par_iter()
            .with_min_len(256)
            .try_for_each(|(path, checked)| {
                let file = self.tree.join(path);
                if Stamp::of(&file) == Some(*checked) {
                    let _ = std::fs::remove_file(file);
                }
                cx.check_cancelled()
            })?;
        let parents: BTreeSet<&Path> = listed.iter().filter_map(|path| path.parent()).collect();
        let mut dirs: BTreeSet<&Path> = parents.into_iter().flat_map(Path::ancestors).collect();
        dirs.remove(Path::new(""));
        for dir in dirs.iter().rev() {
            fs::remove_if_empty(&self.tree.join(dir));
        }
        Ok(())
    }

    fn regenerable(
        &self,
        index: &Index,
        head: &str,
        scan: &Scan,
        ready_at: i64,
    ) -> Result<Vec<(PathBuf, Stamp)>> {
        let staged =
            self.git
                .bytes(&["diff-index", "--cached", "--name-only", "-z", head, "--"])?;
        let mut work: BTreeSet<&Path> = fs::split_nul(&staged).collect();
        work.extend(scan.changed.iter().map(PathBuf::as_path));
        let kept_whole = [scan.nested.clone(), fs::mounts_below(self.tree)].concat();
        let usual_mode = Stamp::of(self.tree).unwrap_or_default().mode & 0o666;

        let carried = self.read_list(CARRIED)?;

        let check = |entry: &gix_index::Entry| {
            let path = index.path(entry);
            // The attribute files decide how all others are written.
            let is_needed = path.ends_with(".gitattributes")
                || kept_whole.iter().any(|dir| path.starts_with(dir));
            let is_ordinary =
                entry.mode != Mode::COMMIT && !entry.flags.contains(Flags::SKIP_WORKTREE);
            if is_needed || !is_ordinary || work.contains(path) {
                return None;
            }
            let full = self.tree.join(path);
            let stamp = Stamp::of(&full)?;
            let is_as_checked_out = index.is_untouched(entry, &stamp)
                && stamp.ctime < ready_at
                && !carried.contains(path);
            let has_usual_mode = stamp.is_symlink() || stamp.mode & 0o666 == usual_mode;
            let can_go = is_as_checked_out || (has_usual_mode && has_content(entry, &full, &stamp));
            can_go.then(|| (path.into(), stamp))
        };
        Ok(index.entries().par_iter().filter_map(check).collect())
    }

    /// Makes an empty tree, for a worktree whose directory was gone when it was removed.
    pub fn begin_from_nothing(&self) -> Result<()> {
        fs::touch(&self.git_dir.join(UNWRITTEN))?;
        Ok(fs::create_dir_all(self.tree)?)
    }

    /// Writes the files that are missing.
    pub fn write_again(&self, head: Option<&str>) -> Result<()> {
        let git = self.git.durably().config("checkout.workers=0");
        if fs::exists(&self.git_dir.join(UNWRITTEN)) {
            if let Some(head) = head
                && !fs::exists(&self.git_dir.join("index"))
            {
                git.run(&["read-tree", head])?;
            }
            git.run(&["checkout-index", "--force", "-u", "--all"])?;
            fs::flush_filesystem(self.tree)?;
        } else {
            self.write_elided(&git)?;
        }
        git.cx().step("files written again");
        for list in [ELIDED, BEING_WRITTEN, UNWRITTEN] {
            fs::remove(&self.git_dir.join(list))?;
        }
        Ok(())
    }

    fn write_elided(&self, git: &Git) -> Result<()> {
        let is_free = |path: &PathBuf| {
            !fs::exists(&self.tree.join(path)) && fs::obstacle(self.tree, path).is_none()
        };
        // Those of a restore that was killed may be half written.
        let mut paths = self.read_list(BEING_WRITTEN)?;
        paths.extend(self.read_list(ELIDED)?.into_iter().filter(is_free));
        if paths.is_empty() {
            return Ok(());
        }
        let list = fs::join_nul(&paths);
        fs::replace_durably(&self.git_dir.join(BEING_WRITTEN), &list)?;
        git.input(list)
            .run(&["checkout-index", "--force", "-u", "-z", "--stdin"])?;
        fs::flush_below(self.tree, paths.iter().map(PathBuf::as_path))
    }

    fn read_list(&self, name: &str) -> Result<BTreeSet<PathBuf>> {
        let listed = fs::read(&self.git_dir.join(name))?.unwrap_or_default();
        Ok(fs::split_nul(&listed).map(PathBuf::from).collect())
    }
}
