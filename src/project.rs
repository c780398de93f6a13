//! Finds the project that a directory belongs to, by looking at files only.

use std::path::{Path, PathBuf};

use crate::error::err;
use crate::git::{Layout, stand_in_checkout};
use crate::store::{self, ProjectInfo, Store, Trashed};
use crate::{Context, Result, fs, settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vcs {
    Jj,
    Git,
    Hg,
    Svn,
    Fossil,
}

impl Vcs {
    /// The system whose checkout has its root exactly here.
    pub fn at(dir: &Path) -> Option<Self> {
        let has = |marker| dir.join(marker).exists();
        if has(".jj/repo") {
            Some(Self::Jj)
        } else if Layout::at(dir).is_some() {
            Some(Self::Git)
        } else if has(".hg/requires") {
            Some(Self::Hg)
        } else if has(".svn/wc.db") {
            Some(Self::Svn)
        } else {
            (has(".fslckout") || has("_FOSSIL_")).then_some(Self::Fossil)
        }
    }

    /// The name of its provider and of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Jj => "jj",
            Self::Git => "git",
            Self::Hg => "hg",
            Self::Svn => "svn",
            Self::Fossil => "fossil",
        }
    }
}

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
    pub(crate) fn discover(cx: &Context) -> Result<Self> {
        let (start, state) = (fs::resolve(cx.cwd()), cx.state_dir()?);
        let ceilings: Vec<PathBuf> = cx
            .var("GIT_CEILING_DIRECTORIES")
            .iter()
            .flat_map(std::env::split_paths)
            .collect();
        let dirs = || {
            start
                .ancestors()
                .take_while(|dir| *dir == start || !ceilings.iter().any(|ceiling| ceiling == dir))
        };

        let mut found = None;
        for dir in dirs() {
            let recorded = store::record_at(&state, dir).ok().flatten();
            if let Some(record) = recorded.filter(|record| record.checkout.project.is_dir()) {
                return Self::new(&record.checkout.project, dir, cx);
            }
            if found.is_none()
                && let Some(owner) = owner_of_worktree_folder(dir, &state)
            {
                return Self::new(&owner, &owner, cx);
            }
            if found.is_none() {
                found = Self::checkout_at(dir, cx).transpose()?;
                // A submodule may lie in one of ramet's worktrees, and then belongs to that.
                if found.is_some() && !dir.join(".git").is_file() {
                    break;
                }
            }
        }
        let unversioned = || {
            let home = cx.home().map(|home| fs::resolve(&home));
            let has_worktrees = |dir| {
                Store::open(&state, dir)
                    .worktrees()
                    .keys()
                    .is_ok_and(|keys| !keys.is_empty())
            };
            let mut below_home = dirs().take_while(|dir| home.as_deref() != Some(dir));
            let root = below_home
                .find(|dir| settings::exist_in(dir) || has_worktrees(dir))
                .unwrap_or(&start);
            Self::new(root, root, cx)
        };
        let project = found.map_or_else(unversioned, Ok)?;
        match project.root.to_str() {
            Some(_) if project.root.is_absolute() && project.root.is_dir() => Ok(project),
            Some(_) => Err(err!(Usage, "{} is not a directory", cx.cwd().display())
                .hint("Go to the project first.")),
            None => Err(
                err!(Usage, "the path {} is not UTF-8", project.root.display())
                    .hint("Rename the folder."),
            ),
        }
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
            vcs: Vcs::at(&root),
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

    /// The project's part of ramet's state.
    pub(crate) fn store(&self, cx: &Context) -> Result<Store> {
        Ok(Store::open(&cx.state_dir()?, &self.anchor).with_main_checkout(&self.root))
    }

    fn checkout_at(dir: &Path, cx: &Context) -> Option<Result<Self>> {
        let vcs = Vcs::at(dir)?;
        let root = match Layout::at(dir).filter(|_| vcs == Vcs::Git) {
            // The copy of a worktree still points at the original's repository, and is no part of that.
            Some(layout)
                if Layout::registered_path(&layout.git_dir)
                    .is_some_and(|path| path != dir && path.is_dir())
                    && !layout.is_bare() =>
            {
                return None;
            }
            Some(layout) => layout.main_checkout(),
            None => dir.into(),
        };
        let inside_metadata = dir.file_name().is_some_and(fs::is_metadata);
        let current = if inside_metadata { &root } else { dir };
        Some(Self::new(&root, current, cx))
    }
}

/// The folder that ramet knows the project of this main checkout by.
fn anchor_of(main_checkout: &Path) -> PathBuf {
    match Layout::at(main_checkout) {
        Some(layout) if layout.is_linked() && layout.repository_is_bare() => layout.main_checkout(),
        _ => main_checkout.into(),
    }
}

/// The state of the project that has this main checkout.
pub(crate) fn store_of(main_checkout: &Path, cx: &Context) -> Result<Store> {
    Ok(Store::open(&cx.state_dir()?, &anchor_of(main_checkout)))
}

/// The project of a folder that is no worktree, but in which a shell ends up: the default root of the
/// worktrees, a removed worktree's former place, or its place in the trash.
fn owner_of_worktree_folder(dir: &Path, state: &Path) -> Option<PathBuf> {
    if dir.extension().is_some_and(|ending| ending == "worktrees") && Vcs::at(dir).is_none() {
        let is_known = |root: &PathBuf| Store::open(state, root).dir().is_dir() && root.is_dir();
        return [dir.with_extension(""), dir.with_extension("git")]
            .into_iter()
            .find(is_known);
    }
    let name = dir.file_name()?.to_str()?;
    let trash_id = name
        .strip_prefix("trash-")
        .filter(|_| Vcs::at(dir).is_none());
    if trash_id.is_none() && fs::exists(dir) {
        return None;
    }
    let has_removed_it = |project: &ProjectInfo| {
        let store = Store::open(state, &project.root);
        let (entries, _) = store.trash().all().unwrap_or_default();
        let is_it = |entry: &Trashed| {
            Some(entry.id.as_str()) == trash_id || entry.record.checkout.path == dir
        };
        entries.iter().any(is_it) || store.was_removed(dir)
    };
    let projects = Store::projects(state).ok()?;
    Some(projects.into_iter().find(has_removed_it)?.root)
}
