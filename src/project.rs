//! Finds the project that a directory belongs to, by looking at files only.

use std::path::{Path, PathBuf};

use crate::error::err;
use crate::git::Layout;
use crate::store::{self, Store};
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
    /// The main checkout.
    pub root: PathBuf,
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
                return Ok(Self::new(record.checkout.project, dir));
            }
            if found.is_none() {
                found = Self::checkout_at(dir);
                // A submodule may lie in one of ramet's worktrees, and then belongs to that.
                if found.is_some() && !dir.join(".git").is_file() {
                    break;
                }
            }
        }
        let project = found.unwrap_or_else(|| {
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
            Self::new(root.into(), root)
        });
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

    pub(crate) fn new(root: PathBuf, current: &Path) -> Self {
        let current = if current.is_dir() {
            current.into()
        } else {
            root.clone()
        };
        Self {
            vcs: Vcs::at(&root),
            root,
            current,
        }
    }

    fn checkout_at(dir: &Path) -> Option<Self> {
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
        Some(Self::new(
            root.clone(),
            if inside_metadata { &root } else { dir },
        ))
    }
}
