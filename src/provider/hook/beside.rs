//! A create hook may name a folder that is no checkout itself: one inside the checkout that it has made, or
//! one around several. The remove hook then takes away commits and indexes that no copy of the folder has.

use std::path::{Path, PathBuf};

use super::answer::Answer;
use crate::provider::git::repo::{self, Git, Inspection, Layout, Refs, nested_repositories};
use crate::sys::fs;
use crate::{Checkout, Context, Result};

/// Why the worktree must stay: one of those checkouts has work that the trash could not hold.
pub fn reason_to_stay(checkout: &Checkout, cx: &Context) -> Result<Option<String>> {
    for dir in checkouts_beside(checkout, cx)? {
        if has_work_beyond(&checkout.path, &dir, cx)? {
            return Ok(Some(format!(
                "the checkout {} has work that ramet could not restore (commit it, and push or merge it)",
                dir.display()
            )));
        }
    }
    Ok(None)
}

fn checkouts_beside(checkout: &Checkout, cx: &Context) -> Result<Vec<PathBuf>> {
    let root = &checkout.path;
    let mut found = Vec::new();
    for inside in nested_repositories(root, Path::new(""))? {
        let dir = root.join(inside);
        // A clone is saved whole.
        if Layout::at(&dir).is_some_and(|layout| layout.is_linked()) {
            found.push(dir);
        }
    }
    if let Some(around) = root.ancestors().find(|dir| fs::exists(&dir.join(".git")))
        && Answer::has_made(checkout, around, cx)?
    {
        found.push(around.into());
    }
    Ok(found)
}

/// Whether the git checkout at `dir` has unsaved work other than files inside `folder`.
fn has_work_beyond(folder: &Path, dir: &Path, cx: &Context) -> Result<bool> {
    let git = Git::new(dir, cx);
    let branch = Refs::open(&git).current_branch()?;
    let inspection = Inspection {
        git: git.clone(),
        base: None,
        stacked: false,
        doomed_branch: branch.as_deref(),
        project: None,
        doomed_dir: Some(dir),
    };
    let unsaved = inspection.run()?.unsaved;
    let lies_outside = |file: &String| !dir.join(file).starts_with(folder);
    Ok(unsaved.commits > 0
        || !unsaved.other.is_empty()
        || unsaved.files.iter().any(lies_outside)
        || repo::has_staged_changes(&git)?)
}
