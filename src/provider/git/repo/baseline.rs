//! The state from which a checkout's own changes are counted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::raw_diff::{self, RawChange};
use super::{Git, Layout, Refs, history};
use crate::Result;
use crate::sys::fs;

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
            let carried = without_absorbed(git, base, carried, &forks)?;
            given.push(history::commit_tree(git, &carried, &[base], "baseline")?);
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
                baseline = history::commit_tree(git, &tree, &[&baseline, &other], "baseline")?;
            }
        }
        Ok(baseline)
    }

    /// The carried files that no commit had.
    pub(super) fn carried_additions(&self, git: &Git) -> Result<BTreeSet<PathBuf>> {
        let (Some(base), Some(carried)) = (self.base, self.carried) else {
            return Ok(BTreeSet::new());
        };
        let listed = git.bytes(&[
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--diff-filter=A",
            base,
            carried,
        ])?;
        Ok(fs::split_nul(&listed).map(PathBuf::from).collect())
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

/// The carried tree, less the changes that the main line has committed on its way to `forks`. What became
/// of those afterwards is the main line's affair.
fn without_absorbed(git: &Git, base: &str, carried: &str, forks: &[String]) -> Result<String> {
    const RAW: [&str; 4] = ["--raw", "-z", "--no-renames", "--no-abbrev"];
    let before_base = format!("^{base}");
    let mut range = vec!["rev-list", &before_base];
    range.extend(forks.iter().map(String::as_str));
    let commits = git.bytes(&range)?;
    let listed = git
        .input(commits)
        .bytes(&[&["diff-tree", "-r", "--stdin", "--no-commit-id"], &RAW[..]].concat())?;
    let committed: BTreeSet<Vec<u8>> = raw_diff::parse(&listed)
        .iter()
        .map(RawChange::index_info)
        .collect();

    let listed = git.bytes(&[&["diff-tree", "-r"], &RAW[..], &[base, carried]].concat())?;
    let mut changes: Vec<Vec<u8>> = raw_diff::parse(&listed)
        .iter()
        .map(RawChange::index_info)
        .collect();
    if !changes.iter().any(|change| committed.contains(change)) {
        return Ok(carried.into());
    }
    changes.retain(|change| !committed.contains(change));
    let scratch = fs::Scratch::new(git.cx())?;
    let git = git
        .without_hooks()
        .env("GIT_INDEX_FILE", scratch.path().join("index"));
    git.run(&["read-tree", base])?;
    git.input(changes.concat())
        .run(&["update-index", "-z", "--index-info"])?;
    git.run(&["write-tree"])
}
