//! Chooses a new worktree's commit and branch, and refuses what git would refuse.

use std::path::Path;
use std::time::Duration;

use super::registration::Registration;
use crate::provider::git::repo::{Git, Layout, Refs, ahead_behind, fetch, is_stacked};
use crate::provider::{Base, Spec};
use crate::settings::BaseRef;
use crate::{BranchOrigin, Checkout, Context, Result, err};

pub fn plan(spec: &Spec, cx: &Context) -> Result<Checkout> {
    let registration = Registration::of(&spec.checkout, cx)?;
    crate::sys::process::find("git".as_ref(), &spec.checkout.project, cx)?;
    registration.require_own_refs()?;
    let git = registration.main();
    let own = format!("{}{}", spec.settings.branch_prefix, spec.checkout.name);
    let branch = spec.branch.clone().unwrap_or_else(|| own.clone());
    check_branch_name(&branch)?;
    sparse_paths(spec)?;
    let names_a_start = spec.branch.is_some() || matches!(spec.base, Base::Given(_)) || spec.carry;
    if spec.fetch == Some(true) && (names_a_start || spec.settings.base_ref == Some(BaseRef::Head))
    {
        fetch::refresh(
            &git,
            &registration.layout,
            &registration.store()?,
            None,
            Duration::ZERO,
        )?;
    }

    let refs = Refs::open(&git);
    let local = refs.branch(&branch)?;
    let existing = if local.is_some() {
        local.clone()
    } else {
        remote_tip(&registration, spec)?
    };
    let base = match &existing {
        Some(tip) => {
            check_existing_branch(&branch, tip, spec, cx)?;
            Some(tip.clone())
        }
        None => match &spec.base {
            Base::Default if spec.carry => head(spec, cx)?,
            Base::Default => {
                let start = default_start(&registration, spec, !names_a_start)?;
                if let Some(start) = &start {
                    note_unpushed(&git, &refs, start)?;
                }
                start
            }
            Base::Given(revision) | Base::Request(revision) | Base::Resume(revision) => {
                Some(commit_of(revision, spec, cx)?)
            }
        },
    };

    if local.is_some() {
        if let Some(other) = refs.checkout_of(&branch, &registration.layout)? {
            return Err(err!(
                InUse,
                "the branch {branch} is checked out at {}",
                other.display()
            )
            .hint("Work there, or choose another name or branch."));
        }
        if spec.branch.is_none() {
            cx.note(format!(
                "The branch {branch} exists already, and is checked out as it is."
            ));
        }
    }
    if spec.branch.is_some() && existing.is_none() {
        cx.note(format!("There is no branch {branch} yet, so it is made."));
    }
    let branch_origin = if local.is_some() {
        BranchOrigin::Existing
    } else if branch == own && existing.is_none() {
        BranchOrigin::Own
    } else {
        BranchOrigin::Requested
    };
    let may_be_stacked =
        branch_origin == BranchOrigin::Own && !matches!(spec.base, Base::Request(_));
    let registration = Some(spec.checkout.id.clone());
    let planned = Checkout {
        branch: Some(branch),
        base,
        branch_origin,
        registration,
        ..spec.checkout.clone()
    };
    Ok(Checkout {
        stacked: may_be_stacked && is_stacked(&git, &planned)?,
        ..planned
    })
}

/// Refuses a branch that exists already, at `tip`, if the worktree is asked to start elsewhere.
fn check_existing_branch(branch: &str, tip: &str, spec: &Spec, cx: &Context) -> Result<()> {
    if matches!(spec.base, Base::Given(_)) {
        return Err(err!(
            Usage,
            "the branch {branch} exists, so it cannot start from --base"
        )
        .hint("Leave --base out to check the branch out as it is, or choose another name."));
    }
    if let Base::Request(commit) = &spec.base
        && tip != commit
    {
        return Err(err!(
            PathInUse,
            "the branch {branch} exists and is not at that request's commit"
        )
        .hint(format!(
            "Rename it with `git branch -m {branch} NEW`, or delete it."
        )));
    }
    if spec.carry && head(spec, cx)?.as_deref() != Some(tip) {
        return Err(err!(
            Usage,
            "the branch {branch} exists and is not at HEAD, where --carry starts"
        )
        .hint("Choose another name."));
    }
    Ok(())
}

/// The commit that a revision names in the checkout that the call comes from.
fn commit_of(revision: &str, spec: &Spec, cx: &Context) -> Result<String> {
    let commit = Git::new(&spec.current, cx).rev_parse(&format!("{revision}^{{commit}}"))?;
    commit.ok_or_else(|| {
        err!(
            Usage,
            "the base `{revision}` is not a commit that git knows"
        )
        .hint("Check its spelling, or add --fetch.")
    })
}

/// Tells the user if the worktree starts without commits that only the local default branch has.
/// The main checkout's databases and packages follow those commits.
fn note_unpushed(git: &Git, refs: &Refs, start: &str) -> Result<()> {
    let Some((branch, _)) = refs.default_branch()?.filter(|(_, tip)| tip == start) else {
        return Ok(());
    };
    let Some(local) = refs.branch(&branch)? else {
        return Ok(());
    };
    let (ahead, _) = ahead_behind(git, refs, &local, start)?;
    if ahead > 0 {
        let commits = crate::text::count(ahead, "commit");
        git.cx().note(format!("It starts from origin/{branch}, without the {commits} that only your {branch} has. `--base {branch}` starts there."));
    }
    Ok(())
}

fn check_branch_name(branch: &str) -> Result<()> {
    let is_valid =
        gix_validate::reference::name(format!("refs/heads/{branch}").as_str().into()).is_ok();
    if is_valid && !branch.starts_with('-') && !["HEAD", "@"].contains(&branch) {
        return Ok(());
    }
    Err(err!(Usage, "{branch:?} is not a valid branch name")
        .hint("See `git help check-ref-format`."))
}

/// The commit of the remote branch that `--branch` names.
///
/// A branch that was pushed a moment ago, or that a single-branch clone leaves out, is fetched.
fn remote_tip(registration: &Registration, spec: &Spec) -> Result<Option<String>> {
    let git = registration.main();
    let Some(branch) = &spec.branch else {
        return Ok(None);
    };
    let known = || Ok(upstream(&git, spec)?.map(|(_, commit)| commit));
    let may_fetch = spec
        .fetch
        .unwrap_or(spec.settings.base_ref != Some(BaseRef::Head));
    match known()? {
        None if may_fetch && spec.base == Base::Default && !spec.carry => {
            fetch::unknown_branch(&git, &registration.store()?, branch)?;
            known()
        }
        tip => Ok(tip),
    }
}

/// The remote branch that `--branch` names, as its ref and its commit. Origin's wins.
pub fn upstream(git: &Git, spec: &Spec) -> Result<Option<(String, String)>> {
    let Some(branch) = &spec.branch else {
        return Ok(None);
    };
    let listed = git.run(&[
        "for-each-ref",
        "--format=%(refname) %(objectname)",
        &format!("refs/remotes/*/{branch}"),
    ])?;
    let found: Vec<(&str, &str)> = listed
        .lines()
        .filter_map(|line| line.split_once(' '))
        .collect();
    let chosen = found
        .iter()
        .find(|(name, _)| name.starts_with("refs/remotes/origin/"));
    if chosen.is_none() && found.len() > 1 {
        return Err(
            err!(Usage, "several remotes have a branch {branch}").hint(format!(
                "Make a local one first: `git branch {branch} REMOTE/{branch}`."
            )),
        );
    }
    if found.is_empty()
        && Refs::open(git)
            .commit(&format!("refs/remotes/{branch}"))?
            .is_some()
    {
        let short = branch.split_once('/').map_or("", |(_, short)| short);
        return Err(err!(Usage, "{branch} is a remote's branch")
            .hint(format!("Use `--branch {short}` or `--base {branch}`.")));
    }
    Ok(chosen
        .or(found.first())
        .map(|(name, commit)| ((*name).into(), (*commit).into())))
}

/// The commit of the caller's checkout, or else of the project. `None` in a repository without commits.
fn head(spec: &Spec, cx: &Context) -> Result<Option<String>> {
    let is_git = Layout::at(&spec.current).is_some();
    let dir = if is_git {
        &spec.current
    } else {
        &spec.checkout.project
    };
    Refs::open(&Git::new(dir, cx)).commit("HEAD")
}

/// The commit that `baseRef` means.
pub fn default_start(
    registration: &Registration,
    spec: &Spec,
    may_force_fetch: bool,
) -> Result<Option<String>> {
    let git = registration.main();
    let refs = Refs::open(&git);
    // Without origin's word, its default branch is a guess; and a CI job's detached HEAD is what it must test.
    let is_a_guess = refs.target("refs/remotes/origin/HEAD")?.is_none();
    let starts_at_head = spec.settings.base_ref == Some(BaseRef::Head)
        || (is_a_guess && refs.current_branch()?.is_none());
    if starts_at_head {
        return head(spec, git.cx());
    }
    let Some((branch, known)) = refs.default_branch()? else {
        return head(spec, git.cx());
    };
    let max_age = match spec.fetch {
        Some(true) if may_force_fetch => Duration::ZERO,
        None => spec.settings.fetch_after.0,
        Some(_) => return Ok(Some(known)),
    };
    fetch::refresh(
        &git,
        &registration.layout,
        &registration.store()?,
        Some(&branch),
        max_age,
    )?;
    Ok(Refs::open(&git)
        .commit(&format!("refs/remotes/origin/{branch}"))?
        .or(Some(known)))
}

pub fn sparse_paths(spec: &Spec) -> Result<Vec<&str>> {
    let mut paths = Vec::new();
    for given in spec.settings.sparse_paths.iter().chain(&spec.sparse) {
        let path = given.trim().trim_start_matches("./").trim_matches('/');
        if !crate::sys::fs::is_downward(Path::new(path)) {
            return Err(err!(
                Usage,
                "the sparse path {path:?} is not a folder inside the project"
            )
            .hint("Give it relative to the project root, without `..`."));
        }
        paths.push(path);
    }
    Ok(paths)
}
