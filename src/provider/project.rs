//! Finds the project that a directory belongs to, by looking at files only.

use std::path::{Path, PathBuf};

use super::git::repo::{Layout, stand_in_checkout, vcs_at};
use super::git::{GitRepository, anchor_of};
use super::repository::{Repository, Unknown};
use crate::store::{self, ProjectInfo, Store, TrashRecord};
use crate::sys::fs;
use crate::{Context, Result, Vcs, err, settings};

/// The repository behind the checkout whose root is exactly here.
pub fn repository_at<'a>(dir: &'a Path, cx: &'a Context) -> Box<dyn Repository + 'a> {
    match GitRepository::at(dir, cx) {
        Some(repository) => Box::new(repository),
        None => Box::new(Unknown(dir.into())),
    }
}

/// The checkout that worktrees are made from.
#[derive(Clone, Debug)]
pub struct Project {
    /// The main checkout. A bare repository has none, so one of its checkouts stands in.
    pub root: PathBuf,
    /// The folder that ramet knows the project by: the main checkout, or else the bare repository.
    pub(crate) anchor: PathBuf,
    /// The checkout that the call comes from: the main one, or a worktree.
    pub current: PathBuf,
    pub vcs: Option<Vcs>,
}

impl Project {
    /// Finds the project of the context's directory.
    pub(crate) fn discover(cx: &Context) -> Result<Self> {
        let start = fs::resolve(cx.cwd());
        let dirs = dirs_to_search(&start, cx);
        let project = match Self::versioned(&dirs, cx)? {
            Some(project) => project,
            None => Self::unversioned(&dirs, cx)?,
        };
        let root = &project.root;
        if root.to_str().is_none() {
            return Err(
                err!(Usage, "the path {} is not UTF-8", root.display()).hint("Rename the folder.")
            );
        }
        if !root.is_absolute() || !root.is_dir() {
            return Err(err!(Usage, "{} is not a directory", cx.cwd().display())
                .hint("Go to the project first."));
        }
        Ok(project)
    }

    /// The project of the nearest worktree or checkout among `dirs`, which go from the inside out.
    fn versioned(dirs: &[&Path], cx: &Context) -> Result<Option<Self>> {
        let state = cx.state_dir()?;
        let mut found = None;
        for dir in dirs {
            if let Ok(Some(record)) = store::record_at(&state, dir)
                && record.checkout.project.is_dir()
            {
                return Self::new(&record.checkout.project, dir, cx).map(Some);
            }
            if found.is_some() {
                continue;
            }
            if let Some(owner) = owner_of_worktree_folder(dir, &state) {
                return Self::new(&owner, &owner, cx).map(Some);
            }
            found = Self::checkout_at(dir, cx).transpose()?;
            // A submodule may lie in one of ramet's worktrees, and then belongs to that.
            let may_be_a_submodule = || dir.join(".git").is_file();
            if found.is_some() && !may_be_a_submodule() {
                break;
            }
        }
        Ok(found)
    }

    /// The nearest of `dirs` below the home folder that has settings or worktrees, or else the first.
    fn unversioned(dirs: &[&Path], cx: &Context) -> Result<Self> {
        let state = cx.state_dir()?;
        let home = cx.home().map(|home| fs::resolve(&home));
        let has_worktrees = |dir| {
            let keys = Store::open(&state, dir).worktrees().keys();
            keys.is_ok_and(|keys| !keys.is_empty())
        };
        let mut below_home = dirs
            .iter()
            .copied()
            .take_while(|dir| home.as_deref() != Some(dir));
        let root = below_home
            .find(|dir| settings::exist_in(dir) || has_worktrees(dir))
            .unwrap_or(dirs[0]);
        Self::new(root, root, cx)
    }

    /// The project whose main checkout, or bare repository, is or was at `root`.
    pub(crate) fn new(root: &Path, current: &Path, cx: &Context) -> Result<Self> {
        let state = cx.state_dir()?;
        let anchor = anchor_of(root);
        let is_not_ramets = |dir: &Path| matches!(store::record_at(&state, dir), Ok(None));
        let root = Layout::at(&anchor)
            .filter(|layout| !layout.is_checkout())
            .and_then(|repository| stand_in_checkout(&repository, is_not_ramets, cx))
            .unwrap_or_else(|| anchor.clone());
        let current = if current.is_dir() && current != anchor {
            current.into()
        } else {
            root.clone()
        };
        Ok(Self {
            vcs: vcs_at(&root),
            root,
            anchor,
            current,
        })
    }

    /// Fails in a bare repository that has no checkout which could stand in for the main one.
    pub(crate) fn require_main_checkout(&self) -> Result<()> {
        if Layout::at(&self.root).is_none_or(|layout| layout.is_checkout()) {
            return Ok(());
        }
        let repository = self.root.display();
        Err(err!(
            Usage,
            "{repository} is a bare repository without a main checkout"
        )
        .hint("Make one with `git worktree add PATH BRANCH`."))
    }

    /// The name of its folder, without a bare repository's usual ending.
    pub(crate) fn name(&self) -> String {
        let folder = self
            .anchor
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        folder.strip_suffix(".git").unwrap_or(&folder).into()
    }

    /// The folder whose `.ramet` counts. Only a bare repository has two to choose from.
    pub(crate) fn settings_dir(&self) -> &Path {
        let Self { root, anchor, .. } = self;
        if anchor != root && !settings::exist_in(root) && settings::exist_in(anchor) {
            anchor
        } else {
            root
        }
    }

    /// The project's part of ramet's state.
    pub(crate) fn store(&self, cx: &Context) -> Result<Store> {
        Ok(Store::open(&cx.state_dir()?, &self.anchor).with_main_checkout(&self.root))
    }

    /// The project of the checkout whose root is exactly here, if there is one.
    fn checkout_at(dir: &Path, cx: &Context) -> Option<Result<Self>> {
        let root = match (vcs_at(dir)?, Layout::at(dir)) {
            (Vcs::Git, Some(layout)) if is_copy_of_a_worktree(&layout) => return None,
            (Vcs::Git, Some(layout)) => layout.main_checkout(),
            _ => dir.into(),
        };
        let inside_metadata = dir.file_name().is_some_and(fs::is_metadata);
        let current = if inside_metadata { &root } else { dir };
        Some(Self::new(&root, current, cx))
    }
}

/// `start` and the folders above it, up to one that `GIT_CEILING_DIRECTORIES` names.
fn dirs_to_search<'a>(start: &'a Path, cx: &Context) -> Vec<&'a Path> {
    let listed = cx.var("GIT_CEILING_DIRECTORIES").unwrap_or_default();
    let ceilings: Vec<PathBuf> = std::env::split_paths(listed).collect();
    let is_a_ceiling = |dir: &Path| dir != start && ceilings.iter().any(|ceiling| ceiling == dir);
    start
        .ancestors()
        .take_while(|dir| !is_a_ceiling(dir))
        .collect()
}

/// A copy of a worktree still points at the original's repository, and is no part of that.
fn is_copy_of_a_worktree(layout: &Layout) -> bool {
    let original = Layout::registered_path(&layout.git_dir);
    !layout.is_bare() && original.is_some_and(|path| path != layout.dir && path.is_dir())
}

/// The project of a folder that is no worktree, but in which a shell ends up: the default root of the
/// worktrees, a removed worktree's former place, or its place in the trash.
fn owner_of_worktree_folder(dir: &Path, state: &Path) -> Option<PathBuf> {
    if dir.extension().is_some_and(|ending| ending == "worktrees") && vcs_at(dir).is_none() {
        let is_known = |root: &PathBuf| Store::open(state, root).dir().is_dir() && root.is_dir();
        return [dir.with_extension(""), dir.with_extension("git")]
            .into_iter()
            .find(is_known);
    }
    let name = dir.file_name()?.to_str()?;
    let trash_id = match name.strip_prefix("trash-") {
        Some(id) if vcs_at(dir).is_none() => Some(id),
        _ => None,
    };
    if trash_id.is_none() && fs::exists(dir) {
        return None;
    }
    let has_removed_it = |project: &ProjectInfo| {
        let store = Store::open(state, &project.root);
        let entries = store.trash().all().unwrap_or_default();
        let is_it = |entry: &TrashRecord| {
            Some(entry.id.as_str()) == trash_id || entry.record.checkout.path == dir
        };
        entries.iter().any(is_it) || store.was_removed(dir)
    };
    let projects = Store::projects(state).ok()?;
    Some(projects.into_iter().find(has_removed_it)?.root)
}
