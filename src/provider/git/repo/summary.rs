//! The last commit's subject and the number of changed lines, for a list of many worktrees. No program is
//! started, and only the files that are known to differ are read.

use std::collections::BTreeSet;
use std::path::PathBuf;

use git2::{DiffOptions, Oid, Repository};

use super::{Git, Refs};
use crate::{Checkout, Context, Lines, Summary, Work, text};

/// With more changed files than this, their lines are not counted.
const MOST_FILES: usize = 2000;
/// A larger file counts as binary.
const LARGEST_FILE: i64 = 4 << 20;

/// `None` if the checkout has no commit, or the library cannot read it.
pub fn summary(checkout: &Checkout, work: &Work, cx: &Context) -> Option<Summary> {
    let repository = Refs::open(&Git::new(&checkout.path, cx)).into_library()?;
    let head = repository
        .find_commit(work.head.as_ref()?.parse().ok()?)
        .ok()?;
    let subject = String::from_utf8_lossy(head.summary_bytes().unwrap_or_default());
    let fork = fork_point(&repository, head.id(), checkout, work, cx);
    Some(Summary {
        subject: text::printable(&subject),
        lines: count_lines(&repository, fork, head.id(), work)
            .ok()
            .flatten(),
    })
}

/// The latest commit below `head` that the worktree was given, or that the main line has too.
fn fork_point(
    repository: &Repository,
    head: Oid,
    checkout: &Checkout,
    work: &Work,
    cx: &Context,
) -> Oid {
    if work.head == checkout.base {
        return head;
    }
    let main_line = Refs::open(&Git::new(&checkout.project, cx)).main_line();
    let given = main_line
        .unwrap_or_default()
        .into_iter()
        .chain(checkout.base.clone());
    let known = given.filter_map(|commit| commit.parse().ok());
    let mut commits = vec![head];
    commits.extend(known.filter(|commit| repository.find_commit(*commit).is_ok()));
    repository.merge_base_many(&commits).unwrap_or(head)
}

fn count_lines(
    repository: &Repository,
    fork: Oid,
    head: Oid,
    work: &Work,
) -> Result<Option<Lines>, git2::Error> {
    let mut paths: BTreeSet<PathBuf> = work.unsaved.files.iter().map(PathBuf::from).collect();
    if fork == head && paths.is_empty() {
        return Ok(Some(Lines::default()));
    }
    let old = repository.find_commit(fork)?.tree()?;
    if fork != head {
        let new = repository.find_commit(head)?.tree()?;
        for change in repository
            .diff_tree_to_tree(Some(&old), Some(&new), None)?
            .deltas()
        {
            paths.extend(change.new_file().path().map(PathBuf::from));
        }
    }
    if paths.is_empty() || paths.len() > MOST_FILES {
        return Ok(paths.is_empty().then(Lines::default));
    }

    // The real index is not needed, and reading it would take longer than all the rest.
    repository.set_index(&mut git2::Index::new()?)?;
    let mut options = DiffOptions::new();
    options
        .disable_pathspec_match(true)
        .show_untracked_content(true)
        .recurse_untracked_dirs(true)
        .ignore_submodules(true)
        .max_size(LARGEST_FILE);
    for path in &paths {
        options.pathspec(path)?;
    }
    let mut diff = repository.diff_tree_to_workdir(Some(&old), Some(&mut options))?;
    diff.find_similar(Some(
        git2::DiffFindOptions::new()
            .renames(true)
            .for_untracked(true),
    ))?;
    let stats = diff.stats()?;
    Ok(Some(Lines {
        added: stats.insertions(),
        removed: stats.deletions(),
    }))
}
