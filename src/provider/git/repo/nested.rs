//! Linked worktrees that lie inside a removed one. Their repositories take them for deleted, and
//! `git worktree prune` would drop their index and their detached commits. A lock prevents that.

use std::path::{Path, PathBuf};

use super::Layout;
use super::scan::all_repositories;
use crate::Name;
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
    /// Locks the linked worktrees at and below these paths.
    pub fn hold(&self, paths: &[PathBuf]) -> Result<()> {
        let mut held = self.held()?;
        let mut repositories = Vec::new();
        for path in paths {
            repositories.extend(all_repositories(self.tree, path)?);
        }
        for path in &repositories {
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
        mend_nested_links(self.tree)?;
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

/// The paths, from `tree`, of those worktrees of a repository that are registered inside it.
pub fn registered_inside(repository: &Layout, tree: &Path) -> Result<Vec<PathBuf>> {
    // Ramet's own may be hundreds, and lie side by side.
    let mut git_dirs = repository.linked_git_dirs()?;
    git_dirs.retain(|git_dir| !Name::ends_like_an_id(&git_dir.to_string_lossy()));
    let inside = |git_dir: &PathBuf| {
        let path = Layout::registered_path(git_dir)?;
        let inside = path.strip_prefix(tree).ok()?;
        (path != tree).then(|| inside.to_owned())
    };
    Ok(git_dirs.iter().filter_map(inside).collect())
}

/// Mends the links between the worktrees inside `tree` and their repositories, after either has moved.
pub fn mend_nested_links(tree: &Path) -> Result<()> {
    let outer = Layout::at(tree);
    let mut repositories = Vec::new();
    for path in all_repositories(tree, Path::new(""))? {
        repositories.extend(Layout::at(&tree.join(path)).map(|layout| layout.common));
    }
    // A link may lead into whatever has taken the tree's former place, so the tree's own come first.
    let is_own = |repository: &PathBuf| {
        let is_in = |outer: &Layout| repository.starts_with(&outer.git_dir);
        repository.starts_with(tree) || outer.as_ref().is_some_and(is_in)
    };
    repositories.sort_by_key(|repository| !is_own(repository));
    repositories.extend(outer.map(|layout| layout.common));

    let linking = fs::walk(tree, Path::new(""), &|entry, found| {
        if entry.name == ".git" && !entry.is_dir {
            found.extend(entry.path.parent().map(PathBuf::from));
        }
        Ok(!fs::is_metadata(entry.name))
    })?;
    for path in linking.iter().filter(|path| !path.as_os_str().is_empty()) {
        mend_link(tree, path, &repositories)?;
    }
    Ok(())
}

/// Links one worktree with the registration of its name that ends in its path, and that no other has.
fn mend_link(tree: &Path, path: &Path, repositories: &[PathBuf]) -> Result<()> {
    let dir = tree.join(path);
    let Some(target) = Layout::linked_from(&dir) else {
        return Ok(());
    };
    let name = target.file_name().unwrap_or_default();
    for repository in repositories {
        let git_dir = repository.join("worktrees").join(name);
        let Some(registered) = Layout::registered_path(&git_dir) else {
            continue;
        };
        let is_taken = Layout::linked_from(&registered).as_ref() == Some(&git_dir);
        if is_taken && registered == dir {
            break;
        }
        if !is_taken && registered.ends_with(path) {
            let to_worktree = [fs::bytes_of(&dir), b"/.git\n"].concat();
            fs::replace_durably(&git_dir.join("gitdir"), &to_worktree)?;
            let to_repository = [b"gitdir: ", fs::bytes_of(&git_dir), b"\n"].concat();
            return fs::replace_durably(&dir.join(".git"), &to_repository);
        }
    }
    Ok(())
}
