//! Where a new worktree's folder lies.

use std::path::{Path, PathBuf};

use super::Engine;
use crate::fs::{self, Lock};
use crate::git::{Git, Layout, exclude};
use crate::text::short_hash;
use crate::{Name, Result, store};

/// In the home folder, for the projects whose own parent folder cannot be written.
const SHARED_ROOT: &str = "ramet.worktrees";

/// A folder that no other worktree has. Nobody else chooses it while this value lives.
pub(super) struct Reservation {
    pub path: PathBuf,
    _lock: Lock,
}

impl Engine {
    /// The folder that holds new worktrees. By default that is `<project>.worktrees`, beside the
    /// project: inside it, the project's own tools would find, import and clean up their files.
    pub(super) fn worktree_root(&self) -> Result<PathBuf> {
        if let Some(root) = &self.settings()?.worktree.root {
            return Ok(root.clone());
        }
        let anchor = &self.project.anchor;
        let folder = anchor.file_name().unwrap_or_default().to_string_lossy();
        let name = folder.strip_suffix(".git").unwrap_or(&folder);
        let beside = fs::resolve(&anchor.with_file_name(format!("{name}.worktrees")));
        if !beside.starts_with(anchor) && (beside.is_dir() || fs::can_create_in(&beside)) {
            return Ok(beside);
        }

        let unique_name = format!("{name}-{}", &short_hash(fs::bytes_of(anchor))[..6]);
        let in_home = self
            .cx
            .home()
            .map(|home| fs::resolve(&home.join(SHARED_ROOT)))
            .filter(|root| !root.starts_with(anchor) && fs::can_create_in(root));
        let shared = in_home.unwrap_or_else(|| fs::resolve(&self.store.state().join("worktrees")));
        Ok(shared.join(unique_name))
    }

    /// Takes the folder `wanted` or, if a worktree of another name has it, the first free one of
    /// `wanted-2`, `wanted-3` and so on. The names `fix/login` and `fix-login` want the same one.
    pub(super) fn reserve_folder(&self, wanted: &Path, name: &Name) -> Result<Reservation> {
        let mut path = wanted.to_owned();
        let mut number = 1;
        loop {
            let key = short_hash(fs::bytes_of(&path).to_ascii_lowercase());
            let lock = self.store.lock(&format!("{key}.folder"), &self.cx)?;
            let is_taken = store::record_at(self.store.state(), &path)?.is_some_and(|other| {
                other.checkout.name != *name || other.checkout.project != self.project.root
            });
            if !is_taken {
                return Ok(Reservation { path, _lock: lock });
            }
            number += 1;
            path = wanted.to_owned();
            path.as_mut_os_string().push(format!("-{number}"));
        }
    }

    /// Keeps a worktree out of the status of the git checkout that it lies in, if there is one. That is
    /// the project if the settings say so, or the checkout around a submodule.
    pub(super) fn hide_from_enclosing_checkout(&self, worktree: &Path) -> Result<()> {
        let Some(root) = worktree.parent() else {
            return Ok(());
        };
        let enclosing = root.ancestors().skip(1).find_map(Layout::at);
        let Some(layout) = enclosing.filter(Layout::is_checkout) else {
            return Ok(());
        };
        let inside = root.strip_prefix(&layout.dir).unwrap_or(root);
        let whole_root = [exclude::pattern(inside), b"/".into()].concat();
        if exclude::has(&layout, &whole_root)? {
            return Ok(());
        }

        // Hiding a folder that the checkout uses too would hide the user's new files.
        let git = Git::new(&layout.dir, &self.cx).literal();
        let tracked = git.bytes(&[Path::new("ls-files"), Path::new("--"), inside])?;
        let hidden = if tracked.is_empty() && fs::is_vacant(root) {
            whole_root
        } else {
            exclude::pattern(&inside.join(worktree.file_name().unwrap_or_default()))
        };
        exclude::add(&layout, &[hidden])
    }
}
