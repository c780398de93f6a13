//! Recognises a stranger's code under any name: on a branch that was kept, or in a sibling made from it.

use std::collections::BTreeSet;

use super::repo::{Git, Refs};
use crate::Result;
use crate::provider::repository::Strangers;

/// Whether `commit` is a stranger's, or shares unmerged history with one that is.
pub fn have_written(git: &Git, commit: &str, strangers: &Strangers) -> Result<bool> {
    let main_line = Refs::open(git).main_line()?;
    // Once merged, it is the project's own.
    if main_line.iter().any(|tip| tip == commit) {
        return Ok(false);
    }
    if strangers.commits.iter().any(|known| known == commit) {
        return Ok(true);
    }
    if let Some(worktree) = &strangers.calling_worktree
        && Refs::open(&git.at(worktree)).commit("HEAD")?.as_deref() == Some(commit)
    {
        return Ok(true);
    }

    // It may be an earlier commit of a request, or a later one on top of it.
    let trusted: Vec<String> = main_line
        .iter()
        .chain(&strangers.cleared)
        .map(|tip| format!("^{tip}"))
        .collect();
    let mut args =
        Vec::from(["rev-list", "--ignore-missing", "--stdin", "--not"].map(String::from));
    args.extend(origins_branches(git)?);
    let unmerged_history =
        |tips: &[String]| git.input([tips, &trusted].concat().join("\n")).run(&args);
    let theirs = unmerged_history(&strangers.commits)?;
    let theirs: BTreeSet<&str> = theirs.lines().collect();
    let ours = unmerged_history(&[commit.into()])?;
    Ok(ours.lines().any(|commit| theirs.contains(commit)))
}

/// The `git rev-list` arguments for origin's branches, without the requests that a refspec puts among them.
fn origins_branches(git: &Git) -> Result<Vec<String>> {
    let refspecs = git
        .ask_line(&["config", "--get-all", "remote.origin.fetch"])?
        .unwrap_or_default();
    let mut args = Vec::new();
    for refspec in refspecs.lines() {
        if let Some((source, place)) = refspec.split_once(":refs/remotes/")
            && !source.trim_start_matches('+').starts_with("refs/heads/")
        {
            args.push(format!("--exclude={place}"));
        }
    }
    args.push("--remotes=origin".into());
    Ok(args)
}
