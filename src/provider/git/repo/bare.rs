//! Chooses the checkout that stands in for the main one in a bare repository, which has none.

use std::path::{Path, PathBuf};

use super::{Git, Layout, Refs};
use crate::Context;
use crate::sys::fs;

/// The checkout in a folder that is named after the default branch, else the one that is on that
/// branch, else the first by path. `is_eligible` keeps ramet's own worktrees out.
pub fn stand_in_checkout(
    repository: &Layout,
    is_eligible: impl Fn(&Path) -> bool,
    cx: &Context,
) -> Option<PathBuf> {
    let branch_of = |dir: &Path| Refs::open(&Git::new(dir, cx)).current_branch().ok()?;
    let is_usable = |dir: &PathBuf| {
        let is_linked_here = Layout::at(dir)
            .is_some_and(|layout| layout.is_linked() && layout.common == repository.common);
        is_linked_here && is_eligible(dir)
    };
    let default_branch = branch_of(&repository.common).unwrap_or_default();

    // The usual layout is found without reading every registration.
    let beside = fs::resolve(&repository.common.with_file_name(&default_branch));
    if is_usable(&beside) {
        return Some(beside);
    }
    let mut checkouts: Vec<PathBuf> = repository
        .linked_git_dirs()
        .ok()?
        .iter()
        .filter_map(|git_dir| Layout::registered_path(git_dir))
        .filter(is_usable)
        .collect();
    checkouts.sort();
    let named_after_it = checkouts.iter().find(|dir| dir.ends_with(&default_branch));
    let on_it = || {
        checkouts
            .iter()
            .find(|dir| branch_of(dir).as_ref() == Some(&default_branch))
    };
    named_after_it.or_else(on_it).or(checkouts.first()).cloned()
}
