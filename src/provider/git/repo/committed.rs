//! Work that `apply` has brought to the main checkout, and that was committed there, is saved.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::changes::{changed_paths, with_scratch_index, with_scratch_objects};
use super::last_apply::WORKTREE_HEAD;
use super::{Baseline, Git, Inspection, Refs};
use crate::sys::fs;
use crate::{Result, Unsaved, Work};

/// Clears the unsaved files and commits if the main checkout's HEAD has every changed file as the worktree has it.
/// `memory` is that of the last application.
pub fn count_as_saved_if_committed(
    inspection: &Inspection,
    memory: &Path,
    work: &mut Work,
) -> Result<()> {
    let git = &inspection.git;
    let Some(project) = inspection.project else {
        return Ok(());
    };
    let is_off_its_branch = inspection
        .doomed_branch
        .is_some_and(|own| work.branch.as_deref() != Some(own));
    if work.unsaved.is_empty() || !work.unsaved.other.is_empty() || is_off_its_branch {
        return Ok(());
    }
    let Some(main_head) = Refs::open(&git.at(project)).commit("HEAD")? else {
        return Ok(());
    };

    let scratch = fs::Scratch::new(git.cx())?;
    let (all_files, skipped) = with_scratch_index(
        &with_scratch_objects(git, scratch.path())?,
        scratch.path(),
        true,
    )?;
    let baseline = Baseline {
        base: inspection.base,
        carried: None,
        project: Some(project),
    };
    let mut changed = changed_paths(&all_files, &baseline.resolve(&all_files)?)?;
    changed.extend(work.unsaved.files.iter().map(PathBuf::from));
    let unlike_main = changed_paths(&all_files, &main_head)?;
    if skipped.is_none() && changed.is_disjoint(&unlike_main) && !has_other_staged_content(git)? {
        work.unsaved.files.clear();
        // Later commits may hold something that the files no longer show.
        if fs::read(&memory.join(WORKTREE_HEAD))? == work.head.clone().map(String::into_bytes) {
            work.unsaved = Unsaved::default();
        }
    }
    Ok(())
}

/// Whether the index has a version of a file that is neither in HEAD nor on disk.
fn has_other_staged_content(git: &Git) -> Result<bool> {
    let staged = git.bytes(&[
        "diff-index",
        "--cached",
        "--name-only",
        "-z",
        "--diff-filter=d",
        "HEAD",
        "--",
    ])?;
    let staged: BTreeSet<_> = fs::split_nul(&staged).collect();
    let edited = git.bytes(&["diff-files", "--name-only", "-z"])?;
    Ok(fs::split_nul(&edited).any(|path| staged.contains(path)))
}
