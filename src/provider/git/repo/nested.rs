//! Linked worktrees that lie inside a removed one. Their repositories take them for deleted, and
//! `git worktree prune` would drop their index and their detached commits. A lock prevents that.

use std::path::{Path, PathBuf};

use super::Layout;
use crate::Result;
use crate::sys::fs;

/// Among the notes; lists the nested ones that ramet has locked.
const HELD: &str = "ramet-nested";
const REASON: &[u8] = b"it is inside a worktree that is in ramet's trash\n";

pub struct NestedWorktrees<'a> {
    /// The outer worktree's files, wherever they are now.
    pub tree: &'a Path,
    /// A folder that goes with the trash entry.
    pub notes: &'a Path,
}

impl NestedWorktrees<'_> {
    /// Locks those of these paths that are linked worktrees.
    pub fn hold(&self, paths: &[PathBuf]) -> Result<()> {
        let mut held = self.held()?;
        for path in paths {
            if let Some(lock) = self.lock_file(path)
                && !fs::exists(&lock)
                && self.notes.is_dir()
            {
                held.push(path.clone());
                fs::replace(&self.notes.join(HELD), &fs::join_nul(&held))?;
                fs_err::write(lock, REASON)?;
            }
        }
        Ok(())
    }

    /// Tells their repositories where they are after a restore, and unlocks them.
    pub fn reconnect(&self) -> Result<()> {
        for path in self.held()? {
            if let Some(lock) = self.lock_file(&path) {
                let link = [fs::bytes_of(&self.tree.join(path)), b"/.git\n"].concat();
                fs::replace_durably(&lock.with_file_name("gitdir"), &link)?;
            }
        }
        self.let_go()
    }

    pub fn let_go(&self) -> Result<()> {
        for path in self.held()? {
            if let Some(lock) = self.lock_file(&path)
                && fs::read(&lock)?.as_deref() == Some(REASON)
            {
                fs::remove(&lock)?;
            }
        }
        fs::remove(&self.notes.join(HELD))
    }

    fn held(&self) -> Result<Vec<PathBuf>> {
        let listed = fs::read(&self.notes.join(HELD))?.unwrap_or_default();
        Ok(fs::split_nul(&listed).map(PathBuf::from).collect())
    }

    /// `None` if the repository at this path is not a linked worktree.
    fn lock_file(&self, path: &Path) -> Option<PathBuf> {
        let layout = Layout::at(&self.tree.join(path)).filter(Layout::is_linked)?;
        Some(layout.git_dir.join("locked"))
    }
}
