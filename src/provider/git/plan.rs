//! Chooses a new worktree's commit and branch, and refuses what git would refuse.

use std::path::Path;
use std::time::Duration;

use super::registration::Registration;
use crate::provider::git::repo::{Git, Refs, fetch};
use crate::provider::{Base, Spec};
use crate::settings::BaseRef;
use crate::{BranchOrigin, Checkout, Context, Result, err};

pub fn plan(spec: &Spec, cx: &Context) -> Result<Checkout> {
    let registration = Registration::of(&spec.checkout, cx)?;
    crate::sys::process::find("git".as_ref(), &spec.checkout.project, cx)?;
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
    let base = match (&existing, &spec.base) {
        (Some(_), Base::Given(_)) => {
            return Err(err!(
                Usage,
                "the branch {branch} exists, so it cannot start from --base"
            )
            .hint("Leave --base out to check the branch out as it is, or choose another name."));
        }
        (Some(tip), Base::Request(commit)) if tip != commit => {
            return Err(err!(
                PathInUse,
                "the branch {branch} exists and is not at that request's commit"
            )
            .hint(format!(
                "Rename it with `git branch -m {branch} NEW`, or delete it."
            )));
        }
        (Some(tip), _) if spec.carry && Some(tip) != head(spec, cx)?.as_ref() => {
            return Err(err!(
                Usage,
                "the branch {branch} exists and is not at HEAD, where --carry starts"
            )
            .hint("Choose another name."));
        }
        (Some(tip), _) => Some(tip.clone()),
        (None, Base::Default) if spec.carry => head(spec, cx)?,
        (None, Base::Default) => {
            let start = default_start(&registration, spec, !names_a_start)?;
            start
                .as_deref()
                .map_or(Ok(()), |start| note_unpushed(&git, &refs, start))?;
            start
        }
        (None, Base::Given(revision) | Base::Request(revision) | Base::Resume(revision)) => {
            let commit =
                Git::new(&spec.current, cx).rev_parse(&format!("{revision}^{{commit}}"))?;
            Some(commit.ok_or_else(|| {
                err!(
                    Usage,
                    "the base `{revision}` is not a commit that git knows"
                )
                .hint("Check its spelling, or add --fetch.")
            })?)
        }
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
    let branch_origin = match (local, branch == own && existing.is_none()) {
        (Some(_), _) => BranchOrigin::Existing,
        (None, true) => BranchOrigin::Own,
        (None, false) => BranchOrigin::Requested,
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
        stacked: may_be_stacked && crate::provider::git::repo::is_stacked(&git, &planned)?,
        ..planned
    })
}

/// The main checkout's databases and packages follow its own commits, which origin may lack.
fn note_unpushed(git: &Git, refs: &Refs, start: &str) -> Result<()> {
    let Some((branch, _)) = refs.default_branch()?.filter(|(_, tip)| tip == start) else {
        return Ok(());
    };
    let Some(local) = refs.branch(&branch)? else {
        return Ok(());
    };
    if let (ahead @ 1.., _) = crate::provider::git::repo::ahead_behind(git, &local, start)? {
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

/// A branch that was pushed a moment ago, or that a single-branch clone leaves out, is fetched.
fn remote_tip(registration: &Registration, spec: &Spec) -> Result<Option<String>> {
    let (git, Some(branch)) = (registration.main(), &spec.branch) else {
        return Ok(None);
    };
    let known = || Ok(upstream(&git, spec)?.map(|(_, commit)| commit));
    let may_fetch = spec
        .fetch
        .unwrap_or(spec.settings.base_ref != Some(BaseRef::Head));
    match known()? {
        None if may_fetch && spec.base == Base::Default && !spec.carry => {
            fetch::unknown_branch(&git, &registration.store()?, branch).and_then(|()| known())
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

/// `None` in a repository without commits.
fn head(spec: &Spec, cx: &Context) -> Result<Option<String>> {
    let is_git = crate::provider::git::repo::Layout::at(&spec.current).is_some();
    Refs::open(&Git::new(
        if is_git {
            &spec.current
        } else {
            &spec.checkout.project
        },
        cx,
    ))
    .commit("HEAD")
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
    let fresh = spec.settings.base_ref != Some(BaseRef::Head)
        && !(is_a_guess && refs.current_branch()?.is_none());
    let Some((branch, known)) = fresh.then(|| refs.default_branch()).transpose()?.flatten() else {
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
    let paths = spec
        .settings
        .sparse_paths
        .iter()
        .chain(&spec.sparse)
        .map(|path| path.trim().trim_start_matches("./").trim_matches('/'));
    paths
        .map(|path| match crate::sys::fs::is_downward(Path::new(path)) {
            true => Ok(path),
            false => Err(err!(
                Usage,
                "the sparse path {path:?} is not a folder inside the project"
            )
            .hint("Give it relative to the project root, without `..`.")),
        })
        .collect()
}
