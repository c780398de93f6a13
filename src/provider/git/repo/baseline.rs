//! The state from which a checkout's own changes are counted.

use std::path::Path;

use super::{Git, Layout, Refs};
use crate::Result;

pub struct Baseline<'a> {
    /// The commit that the checkout started from.
    pub base: Option<&'a str>,
    /// The tree of `base` with the changes that `--carry` brought along.
    pub carried: Option<&'a str>,
    /// The main checkout. Commits that have come from its line, by a rebase or a merge, are not the checkout's own.
    pub project: Option<&'a Path>,
}

impl Baseline<'_> {
    /// The commit or tree where the checkout forks off now. It may write objects.
    pub(super) fn resolve(&self, git: &Git) -> Result<String> {
        let Some(base) = self.base else {
            return self
                .carried
                .map_or_else(|| git.run(&["mktree"]), |tree| Ok(tree.into()));
        };
        let forks = self.forks(git, base)?;
        if forks == [base] {
            return Ok(self.carried.unwrap_or(base).into());
        }
        // A worktree that started from unmerged work and has merged the main line forks off from both.
        let mut given = forks[1..].to_vec();
        if let Some(carried) = self.carried {
            given.push(commit(git, carried, &[base])?);
        }
        let mut baseline = forks[0].clone();
        for other in given {
            // On a conflict, the worktree's own resolution counts as its change.
            if let Some(tree) = git.ask_line(&[
                "merge-tree",
                "--write-tree",
                "--no-messages",
                &baseline,
                &other,
            ])? {
                baseline = commit(git, &tree, &[&baseline, &other])?;
            }
        }
        Ok(baseline)
    }

    /// The latest commits that HEAD shares with its base or with the main line. There is at least one.
    fn forks(&self, git: &Git, base: &str) -> Result<Vec<String>> {
        let head = Refs::open(git).commit("HEAD")?;
        let project = self.project.filter(|project| Layout::at(project).is_some());
        let (Some(head), Some(project)) = (head.filter(|head| head != base), project) else {
            return Ok(vec![base.into()]);
        };
        let main_line = Refs::open(&git.at(project)).main_line()?;
        let mut args = vec!["merge-base", "--all", &head, base];
        args.extend(main_line.iter().map(String::as_str));
        let forks = git.ask_line(&args)?.unwrap_or(base.into());
        Ok(forks.lines().map(String::from).collect())
    }
}

/// A commit that only serves to give a merge its ancestors.
fn commit(git: &Git, tree: &str, parents: &[&str]) -> Result<String> {
    let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", "baseline", tree];
    args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
    git.config("user.name=ramet")
        .config("user.email=ramet")
        .run(&args)
}
