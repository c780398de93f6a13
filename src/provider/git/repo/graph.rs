//! The questions about history that `list` asks of every worktree, answered without starting a program.
//! Each gives `None` if the library cannot tell, or if git would be quicker.

use std::path::PathBuf;

use git2::{Oid, Repository, Tree};

/// Up to this many commits, and this many files, are looked through.
const MOST: usize = 64;

pub struct Graph<'a>(pub &'a Repository);

impl Graph<'_> {
    /// How many commits `tip` has that `target` lacks, and the reverse.
    pub fn ahead_behind(&self, tip: &str, target: &str) -> Option<(usize, usize)> {
        self.0
            .graph_ahead_behind(tip.parse().ok()?, target.parse().ok()?)
            .ok()
    }

    /// Whether `target` has, at any time since `tip` forked off, changed a file that `tip` has changed.
    pub fn have_changed_the_same_files(&self, tip: &str, target: &str) -> Option<bool> {
        let (tip, target) = (tip.parse().ok()?, target.parse().ok()?);
        let fork = self.0.merge_base(tip, target).ok()?;
        let mut walk = self.0.revwalk().ok()?;
        walk.push(target).ok()?;
        walk.hide(fork).ok()?;
        let theirs: Vec<Oid> = walk.take(MOST + 1).collect::<Result<_, _>>().ok()?;
        let changed = self.paths_between(fork, tip)?;
        if theirs.len() > MOST || changed.len() > MOST {
            return None;
        }

        let versions = |commit| {
            let tree = self.tree_of(commit)?;
            let version = |path: &PathBuf| {
                tree.get_path(path)
                    .ok()
                    .map(|entry| (entry.id(), entry.filemode()))
            };
            Some(Vec::from_iter(changed.iter().map(version)))
        };
        let at_fork = versions(fork)?;
        for commit in theirs {
            if versions(commit)? != at_fork {
                return Some(true);
            }
        }
        Some(false)
    }

    /// The files in which two commits differ.
    pub fn paths_between(&self, old: Oid, new: Oid) -> Option<Vec<PathBuf>> {
        let (old, new) = (self.tree_of(old)?, self.tree_of(new)?);
        let diff = self
            .0
            .diff_tree_to_tree(Some(&old), Some(&new), None)
            .ok()?;
        diff.deltas()
            .map(|change| Some(change.new_file().path()?.into()))
            .collect()
    }

    pub fn tree_of(&self, commit: Oid) -> Option<Tree<'_>> {
        self.0.find_commit(commit).ok()?.tree().ok()
    }
}
