//! The last commit's subject and the number of changed lines, for a list of many worktrees. No program is
//! started, and only the files that are known to differ are read.

use std::collections::BTreeSet;
use std::path::PathBuf;

use git2::{DiffOptions, Oid, Repository, Tree};

use super::graph::Graph;
use super::{Git, Refs};
use crate::{Checkout, Context, Lines, Summary, Work, text};

/// With more changed files than this, their lines are not counted.
const MOST_FILES: usize = 2000;
/// A larger file counts as binary.
const LARGEST_FILE: i64 = 4 << 20;

/// `None` if the checkout has no commit, or the library cannot read it.
pub fn summary(checkout: &Checkout, work: &Work, cx: &Context) -> Option<Summary> {
    let refs = Refs::open(&Git::new(&checkout.path, cx));
    let graph = refs.graph()?;
    let repository = graph.0;
    let head = repository
        .find_commit(work.head.as_ref()?.parse().ok()?)
        .ok()?;
    let subject = String::from_utf8_lossy(head.summary_bytes().unwrap_or_default());
    let fork = fork_point(repository, head.id(), checkout, work, cx);
    Some(Summary {
        subject: text::printable(&subject),
        lines: count_lines(&graph, fork, head.id(), work),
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

fn count_lines(graph: &Graph, fork: Oid, head: Oid, work: &Work) -> Option<Lines> {
    let mut paths: BTreeSet<PathBuf> = work.unsaved.files.iter().map(PathBuf::from).collect();
    if fork != head {
        paths.extend(graph.paths_between(fork, head)?);
    }
    match paths.len() {
        0 => Some(Lines::default()),
        1..=MOST_FILES => compare_files(graph.0, &graph.tree_of(fork)?, &paths).ok(),
        _ => None,
    }
}

fn compare_files(
    repository: &Repository,
    old: &Tree,
    paths: &BTreeSet<PathBuf>,
) -> Result<Lines, git2::Error> {
    // The real index is not needed, and reading it would take longer than all the rest.
    repository.set_index(&mut git2::Index::new()?)?;
    let mut options = DiffOptions::new();
    options
        .disable_pathspec_match(true)
        .show_untracked_content(true)
        .recurse_untracked_dirs(true)
        .ignore_submodules(true)
        .max_size(LARGEST_FILE);
    for path in paths {
        options.pathspec(path)?;
    }
    let mut diff = repository.diff_tree_to_workdir(Some(old), Some(&mut options))?;
    diff.find_similar(Some(
        git2::DiffFindOptions::new()
            .renames(true)
            .for_untracked(true),
    ))?;
    let stats = diff.stats()?;
    Ok(Lines {
        added: stats.insertions(),
        removed: stats.deletions(),
    })
}
