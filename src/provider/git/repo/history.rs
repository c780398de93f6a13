//! Which commits nothing else holds, and whether they have been merged all the same.

use std::collections::BTreeSet;

use super::{Git, Refs};
use crate::sys::fs;
use crate::{Checkout, Result};

/// How far back a squash or a rebase is looked for, in commits that touch the same files.
const SEARCH_DEPTH: &str = "--max-count=2000";

/// The commits, as `id subject`, that `git rev-list` finds for these arguments.
pub fn commits(git: &Git, revisions: &[&str]) -> Result<Vec<String>> {
    let args = [
        &[
            "rev-list",
            "--ignore-missing",
            "--no-commit-header",
            "--format=%h %s",
        ],
        revisions,
        &["--"],
    ]
    .concat();
    Ok(git.run(&args)?.lines().map(Into::into).collect())
}

/// Whether any of `holders`, which are arguments for `git rev-list`, reaches the commit.
pub fn is_held(git: &Git, commit: &str, holders: &[&str]) -> Result<bool> {
    Ok(commits(git, &[&["-1", commit, "--not"], holders].concat())?.is_empty())
}

/// Whether only worktrees hold the commit that this one starts from. Their branches are known by
/// the prefix that its own has.
pub fn is_stacked(main: &Git, checkout: &Checkout) -> Result<bool> {
    let main_line = Refs::open(main).main_line()?;
    let Some(base) = checkout
        .base
        .as_ref()
        .filter(|base| !main_line.contains(base))
    else {
        return Ok(false);
    };
    let prefix = checkout
        .branch
        .as_ref()
        .and_then(|branch| branch.strip_suffix(checkout.name.as_str()));
    let exclude = format!("--exclude={}*", prefix.unwrap_or_default());
    let lasting =
        main_line
            .iter()
            .map(String::as_str)
            .chain([&exclude, "--branches", "--tags", "--remotes"]);
    Ok(!is_held(main, base, &Vec::from_iter(lasting))?
        && is_held(main, base, &["--exclude=HEAD", "--all"])?)
}

/// How many commits `tip` has that `target` lacks, and the reverse.
pub fn ahead_behind(git: &Git, refs: &Refs, tip: &str, target: &str) -> Result<(usize, usize)> {
    if tip == target {
        return Ok((0, 0));
    }
    if let Some(counts) = refs
        .graph()
        .and_then(|graph| graph.ahead_behind(tip, target))
    {
        return Ok(counts);
    }
    let counts = git.run(&[
        "rev-list",
        "--left-right",
        "--count",
        &format!("{tip}...{target}"),
        "--",
    ])?;
    let mut counts = counts
        .split_whitespace()
        .map(|count| count.parse().unwrap_or_default());
    Ok((
        counts.next().unwrap_or_default(),
        counts.next().unwrap_or_default(),
    ))
}

/// Whether `tip` is in the history of `target`.
pub fn is_contained(git: &Git, refs: &Refs, tip: &str, target: &str) -> Result<bool> {
    match refs
        .graph()
        .and_then(|graph| graph.ahead_behind(tip, target))
    {
        Some((ahead, _)) => Ok(ahead == 0),
        None => Ok(git
            .ask(&["merge-base", "--is-ancestor", tip, target])?
            .is_some()),
    }
}

/// The commits that were made in this checkout. Moving forward to a newer main makes none.
pub fn made_here(git: &Git) -> Result<BTreeSet<String>> {
    let log = git
        .output(&[
            "log",
            "--walk-reflogs",
            "--no-show-signature",
            "--format=%H %gs",
            "HEAD",
            "--",
        ])?
        .stdout;
    let log = String::from_utf8_lossy(&log);
    let actions = ["commit", "cherry-pick", "am:", "revert"];
    let entries = log.lines().filter_map(|line| line.split_once(' '));
    Ok(entries
        .filter(|(_, what)| actions.iter().any(|action| what.starts_with(action)))
        .map(|(id, _)| id.into())
        .collect())
}

/// Whether the changes of `tip` reached `target` as other commits: by a squash or a rebase.
pub fn is_absorbed(git: &Git, refs: &Refs, tip: &str, target: &str) -> Result<bool> {
    if refs
        .graph()
        .and_then(|graph| graph.have_changed_the_same_files(tip, target))
        == Some(false)
    {
        return Ok(false);
    }
    let Some(fork) = git
        .ask_line(&["merge-base", tip, target])?
        .filter(|fork| fork != target)
    else {
        return Ok(false);
    };
    let names = |from: &str, to: &str| {
        git.bytes(&[
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--no-renames",
            from,
            to,
        ])
    };
    let changed = names(&fork, tip)?;
    let changed: BTreeSet<_> = fs::split_nul(&changed).collect();
    if changed.is_empty() {
        return Ok(false);
    }
    if fs::split_nul(&names(tip, target)?).all(|path| !changed.contains(path)) {
        return Ok(true);
    }

    // The target has gone on to change those files, so look for the same patch in its past.
    let mut input = format!("{fork}..{target}\n--\n").into_bytes();
    for path in &changed {
        input.extend_from_slice(fs::bytes_of(path));
        input.push(b'\n');
    }
    let theirs =
        git.literal()
            .input(input)
            .bytes(&["rev-list", "--no-merges", SEARCH_DEPTH, "--stdin"])?;
    if theirs.is_empty() {
        return Ok(false);
    }
    let theirs: BTreeSet<String> = patch_ids(git, theirs)?.into_iter().collect();
    let squashed = patch_ids(git, format!("{tip} {fork}\n").into_bytes())?;
    if squashed.first().is_some_and(|id| theirs.contains(id)) {
        return Ok(true);
    }
    // A merge or an empty commit has no patch id, and so is never taken for merged.
    let own = git.run(&["rev-list", &format!("{fork}..{tip}"), "--"])?;
    let ids = patch_ids(git, format!("{own}\n").into_bytes())?;
    Ok(ids.len() == own.lines().count() && ids.iter().all(|id| theirs.contains(id)))
}

/// One id for each line of `commit [parent]` that changes anything. White space and context count.
fn patch_ids(git: &Git, commits: Vec<u8>) -> Result<Vec<String>> {
    let patches = git.input(commits).bytes(&[
        "diff-tree",
        "--stdin",
        "-r",
        "--patch",
        "--full-index",
        "--no-renames",
    ])?;
    let ids = git.input(patches).run(&["patch-id", "--verbatim"])?;
    Ok(ids
        .lines()
        .filter_map(|line| Some(line.split_once(' ')?.0.into()))
        .collect())
}

/// Makes a commit of ramet's own, which no ref holds yet.
pub fn commit_tree(git: &Git, tree: &str, parents: &[&str], message: &str) -> Result<String> {
    let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree];
    args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
    git.config("user.name=ramet")
        .config("user.email=ramet")
        .run(&args)
}

/// Whether the index differs from HEAD.
pub fn has_staged_changes(git: &Git) -> Result<bool> {
    Ok(git
        .ask(&["diff", "--cached", "--quiet", "--no-ext-diff"])?
        .is_none())
}
