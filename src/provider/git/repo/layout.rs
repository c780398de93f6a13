//! Where a repository keeps its files, as gitrepository-layout(5) describes.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::sys::fs;
use crate::{Result, Vcs, err};

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// The checkout's root, or the repository itself if it is bare.
    pub dir: PathBuf,
    /// What belongs to this checkout alone: `HEAD`, the index.
    pub git_dir: PathBuf,
    /// What all worktrees share: objects, refs, config.
    pub common: PathBuf,
}

/// The path in a file such as `.git` or `commondir`, which may be relative to `base`.
fn pointer(file: &Path, prefix: &str, base: &Path) -> Option<PathBuf> {
    let bytes = fs::read_up_to(file, 8192).ok()??;
    let target = bytes
        .strip_prefix(prefix.as_bytes())?
        .trim_end_with(|c| c == '\n' || c == '\r');
    Some(fs::resolve(&base.join(fs::path_from(target))))
}

/// The checkout that `core.worktree` names. A submodule has one, since its repository lies inside
/// its superproject's.
fn configured_checkout(repository: &Path) -> Option<PathBuf> {
    let files = ["config.worktree", "config"].map(|name| repository.join(name));
    files.iter().find_map(|file| {
        git2::Config::open(file)
            .ok()?
            .get_path("core.worktree")
            .ok()
    })
}

/// The system whose checkout has its root exactly here. A jj workspace may be a git checkout too.
pub fn vcs_at(dir: &Path) -> Option<Vcs> {
    let other = Vcs::marked_at(dir);
    if other != Some(Vcs::Jj) && Layout::at(dir).is_some() {
        return Some(Vcs::Git);
    }
    other
}

impl Layout {
    /// The repository whose checkout has its root exactly here, or that is bare here.
    pub fn at(dir: &Path) -> Option<Self> {
        let dot_git = dir.join(".git");
        let git_dir = match dot_git.metadata() {
            Ok(metadata) if metadata.is_dir() => dot_git,
            Ok(_) => Self::linked_from(dir)?,
            Err(_) if dir.join("objects").is_dir() && dir.join("refs").is_dir() => dir.into(),
            Err(_) => return None,
        };
        let common =
            pointer(&git_dir.join("commondir"), "", &git_dir).unwrap_or_else(|| git_dir.clone());
        fs::exists(&git_dir.join("HEAD")).then(|| Self {
            dir: dir.into(),
            git_dir,
            common,
        })
    }

    /// Like [`Layout::at`], for a folder that must have a repository.
    pub fn require(dir: &Path) -> Result<Self> {
        Self::at(dir).ok_or_else(|| err!(GitFailed, "{} is not a git checkout", dir.display()))
    }

    /// Where the `.git` file in `dir` points, whether or not anything is there.
    pub fn linked_from(dir: &Path) -> Option<PathBuf> {
        pointer(&dir.join(".git"), "gitdir: ", dir)
    }

    /// Where a linked worktree's private git directory says that its checkout is.
    pub fn registered_path(git_dir: &Path) -> Option<PathBuf> {
        let dot_git = pointer(&git_dir.join("gitdir"), "", git_dir)?;
        dot_git.parent().map(PathBuf::from)
    }

    /// A recorded linked worktree of the project's repository, also if its directory is gone.
    pub fn registered(checkout: &crate::Checkout) -> Option<Self> {
        let common = Self::at(&checkout.project)?.common;
        Some(Self {
            dir: checkout.path.clone(),
            git_dir: common
                .join("worktrees")
                .join(checkout.registration.as_ref()?),
            common,
        })
    }

    pub fn is_linked(&self) -> bool {
        self.git_dir != self.common
    }

    pub fn is_bare(&self) -> bool {
        self.dir == self.git_dir
    }

    /// The config file that all worktrees share, without the user's own or the system's.
    pub fn shared_config(&self) -> Result<git2::Config, git2::Error> {
        git2::Config::open(&self.common.join("config"))
    }

    pub fn uses_reftable(&self) -> bool {
        self.common.join("reftable").is_dir()
    }

    /// The root of the main checkout, or the repository if there is none.
    pub fn main_checkout(&self) -> PathBuf {
        if !self.is_linked() && !self.is_bare() {
            return self.dir.clone();
        }
        let is_main =
            |dir: &Path| Self::at(dir).is_some_and(|layout| layout.git_dir == self.common);
        if let Some(parent) = self.common.parent()
            && is_main(parent)
        {
            return parent.into();
        }
        if let Some(configured) = configured_checkout(&self.common) {
            let dir = fs::resolve(&self.common.join(configured));
            if is_main(&dir) {
                return dir;
            }
        }
        self.common.clone()
    }

    /// Whether the repository has no checkout of its own, whichever of its worktrees this is.
    pub fn repository_is_bare(&self) -> bool {
        if self.is_bare() && !self.is_linked() {
            return true;
        }
        // A bare repository has no index, and looking for one is cheaper than reading config.
        if self.common.join("index").exists() {
            return false;
        }
        let says_bare = |name: &str| {
            git2::Config::open(&self.common.join(name))
                .and_then(|config| config.get_bool("core.bare"))
                .unwrap_or(false)
        };
        says_bare("config") || says_bare("config.worktree")
    }

    /// Whether this folder holds a working tree, and is not a bare repository or the folder around one.
    pub fn is_checkout(&self) -> bool {
        self.is_linked() || !self.repository_is_bare()
    }

    /// Whether a submodule's repository has a checkout, which `git submodule deinit` takes away.
    pub fn names_a_checkout(repository: &Path) -> bool {
        configured_checkout(repository).is_some()
    }

    /// The private git directories of all linked worktrees.
    pub fn linked_git_dirs(&self) -> Result<Vec<PathBuf>> {
        fs::children(&self.common.join("worktrees"))
    }

    /// ramet's own corner of the repository, which `git clean` and `git worktree` never look at.
    pub fn ramet_dir(&self) -> PathBuf {
        self.common.join("ramet")
    }
}
