//! The commits, index and unfinished operations of a linked git worktree that a hook has made.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Places, lay_over};
use crate::provider::git::repo::pins::Pins;
use crate::provider::git::repo::{self, Git, Layout, Refs};
use crate::provider::trash::TrashEntry;
use crate::sys::fs::{self, Listing};
use crate::{Checkout, Code, Context, Result, err};

/// The parts of a linked git worktree's private directory that belong to its place, not its work.
const OF_THE_PLACE: [&str; 4] = ["HEAD", "commondir", "gitdir", "locked"];

/// A linked git worktree has its commits, index and unfinished operations outside its directory.
pub(super) fn save(
    saved: &TrashEntry,
    layout: &Layout,
    places: &Places,
    cx: &Context,
) -> Result<()> {
    let git = Git::new(&layout.common, cx);
    fs::replace(&places.pinned_in, fs::bytes_of(&layout.common))?;
    Pins::new(&git, saved.id).pin(
        &layout.git_dir,
        saved.checkout.branch.as_deref(),
        !saved.unsaved.is_empty(),
    )?;
    if layout.git_dir.is_dir() {
        match Refs::open(&git.inside(&layout.git_dir)).current_branch()? {
            None => fs::touch(&places.detached)?,
            Some(branch) if Some(&branch) != saved.checkout.branch.as_ref() => {
                fs::replace(&places.switched_to, branch.as_bytes())?;
            }
            Some(_) => {}
        }
    }
    let work = |entry: &fs::Entry| {
        !OF_THE_PLACE
            .iter()
            .any(|name| entry.path == Path::new(name))
    };
    fs::create_private_dir(&places.git_dir)?;
    lay_over(
        &layout.git_dir,
        &places.git_dir,
        &Listing::take(&layout.git_dir, Path::new(""), work)?,
        cx,
    )
}

/// Runs `create`. Many remove hooks leave the branch, and many create hooks insist on making it. After
/// such a failure it is tried once more without the branch, whose commits the trash holds meanwhile.
pub(super) fn create_despite_branch(
    saved: &TrashEntry,
    places: &Places,
    create: impl Fn() -> Result<Checkout>,
    cx: &Context,
) -> Result<Checkout> {
    let error = match create() {
        Err(error) if error.code == Code::HookFailed => error,
        result => return result,
    };
    let common = fs::read(&places.pinned_in)?.unwrap_or_default();
    let (Some(branch), Some(layout)) = (&saved.checkout.branch, Layout::at(fs::path_from(&common)))
    else {
        return Err(error);
    };
    let git = Git::new(&layout.common, cx).without_hooks().durably();
    let refs = Refs::open(&git);
    let Some(tip) = Pins::new(&git, saved.id).branch_tip()? else {
        return Err(error);
    };
    if refs.branch(branch)?.as_ref() != Some(&tip) || refs.checkout_of(branch, &layout)?.is_some() {
        return Err(error);
    }

    cx.note(format!(
        "Trying again with the branch {branch} out of the hook's way."
    ));
    let name = format!("refs/heads/{branch}");
    git.run(&["update-ref", "--no-deref", "-d", &name, &tip])?;
    let created = create();
    let lasting = cx.uninterruptible();
    let git = Git::new(&layout.common, &lasting).without_hooks().durably();
    if created.is_err() || Refs::open(&git).branch(branch)?.is_none() {
        git.run(&["update-ref", &name, &tip])?;
    }
    created
}

/// The name and the commit of each branch in the repository that has the entry's commits.
pub(super) fn branches(places: &Places, cx: &Context) -> Result<BTreeMap<String, String>> {
    let common = fs::read(&places.pinned_in)?.unwrap_or_default();
    let common = fs::path_from(&common);
    if !common.is_dir() {
        return Ok(BTreeMap::new());
    }
    let format = "--format=%(refname:lstrip=2) %(objectname)";
    let listed = Git::new(common, cx).run(&["for-each-ref", format, "refs/heads/"])?;
    let pairs = listed.lines().filter_map(|line| line.split_once(' '));
    Ok(pairs.map(|(name, tip)| (name.into(), tip.into())).collect())
}

/// Puts a new checkout on the saved commit. Its branch comes along only if that drops no commit, and if
/// it is not one of the branches from `before` the hook that is somewhere else now.
pub(super) fn restore(
    saved: &TrashEntry,
    head: &str,
    git: &Git,
    layout: &Layout,
    places: &Places,
    before: &BTreeMap<String, String>,
) -> Result<()> {
    if git.rev_parse(&format!("{head}^{{commit}}"))?.is_none() {
        return require_lost(head, places, git.cx());
    }
    Pins::new(git, saved.id).lfs_objects()?.put_back()?;
    let git = &git.durably();
    let is_held = |commit: &str, but: &[&str]| {
        repo::is_held(
            git,
            commit,
            &[&[head], but, &["--branches", "--tags", "--remotes"]].concat(),
        )
    };
    let given_branch = Refs::open(git).current_branch()?;
    let exclude = format!("--exclude={}", given_branch.as_deref().unwrap_or_default());
    let tip = Pins::new(git, saved.id).branch_tip()?;
    let given_commit = Refs::open(git).commit("HEAD")?;
    let former_commit = given_branch.as_ref().and_then(|branch| before.get(branch));
    let has_its_own_life = former_commit.is_some_and(|commit| {
        Some(commit) == given_commit.as_ref() && commit != head && Some(commit) != tip.as_ref()
    });
    let may_move_branch = !has_its_own_life && is_held("HEAD", &[&exclude])?;
    if let Some(branch) = given_branch.as_ref().filter(|_| !may_move_branch) {
        git.cx().note(format!(
            "HEAD is detached, since the branch {branch} is at another commit."
        ));
    }
    let switched_to =
        fs::read(&places.switched_to)?.map(|name| String::from_utf8_lossy(&name).into_owned());
    if fs::exists(&places.detached) || switched_to.is_some() || !may_move_branch {
        git.run(&["update-ref", "--no-deref", "HEAD", "HEAD"])?;
    }
    // The hook may have checked submodules out for another commit. One of those may lack this commit's.
    let reset = |option: &str| git.run(&["reset", "--hard", "--quiet", option, head]);
    let has_submodules = layout.git_dir.join("modules").is_dir();
    if has_submodules {
        restore_submodule_objects(layout, places, git.cx())?;
    }
    if !has_submodules || reset("--recurse-submodules").is_err() {
        reset("--no-recurse-submodules")?;
    }
    if let Some(branch) = switched_to {
        return_to_branch(&branch, head, git, layout)?;
    }
    restore_private_files(head, git, layout, places)?;
    if !saved.had_directory {
        git.run(&["checkout-index", "--force", "-u", "--all"])?;
    }

    // A hook may reset a branch that has got further commits since the removal.
    if let (Some(branch), Some(commit)) = (&given_branch, former_commit)
        && Some(commit) != tip.as_ref()
        && !is_held(commit, &[])?
    {
        give_own_branch(branch, commit, git)?;
    }

    // HEAD may have left the branch, whose commits only the trash holds.
    let (Some(tip), Some(branch)) = (tip, &saved.checkout.branch) else {
        return Ok(());
    };
    if let Some(given) = given_branch.filter(|_| may_move_branch)
        && repo::rename_branch_under_way(&layout.git_dir, branch, &given)?
    {
        git.run(&["update-ref", &format!("refs/heads/{given}"), &tip])?;
    } else if !is_held(&tip, &[])? {
        let name = give_own_branch(branch, &tip, git)?;
        repo::rename_branch_under_way(&layout.git_dir, branch, &name)?;
    }
    Ok(())
}

/// Called if the new checkout's repository lacks the saved commit. While another has it, the restore must
/// not succeed, and so let go of it.
fn require_lost(head: &str, places: &Places, cx: &Context) -> Result<()> {
    let common = fs::read(&places.pinned_in)?.unwrap_or_default();
    let common = fs::path_from(&common);
    if common.is_dir()
        && Git::new(common, cx)
            .rev_parse(&format!("{head}^{{commit}}"))?
            .is_some()
    {
        return Err(err!(Conflict, "the create hook has given a checkout of another repository than {}, which has the saved commit {head}", common.display())
            .hint("Restore it with the hook that made it."));
    }
    cx.warn(format!(
        "the commit {head} is gone, so the files are laid over what the create hook has given"
    ));
    Ok(())
}

/// Gives the submodules that the hook has cloned the commits that only the saved ones have.
fn restore_submodule_objects(layout: &Layout, places: &Places, cx: &Context) -> Result<()> {
    let saved = Listing::take(&places.git_dir, Path::new("modules"), |_| true)?;
    let is_in_a_clone = |folder: &Path| {
        folder.ends_with("objects")
            && fs::exists(&layout.git_dir.join(folder).with_file_name("HEAD"))
    };
    let objects = saved
        .paths()
        .filter(|path| path.ancestors().any(is_in_a_clone));
    let objects = Listing::of(
        &places.git_dir,
        Vec::from_iter(objects.map(PathBuf::from)).iter(),
    );
    lay_over(&places.git_dir, &layout.git_dir, &objects, cx)
}

/// Makes a new branch for a commit that `branch` was at, and returns its name.
fn give_own_branch(branch: &str, commit: &str, git: &Git) -> Result<String> {
    let name = repo::restored_name(branch);
    git.run(&["branch", &name, commit])?;
    git.cx()
        .note(format!("The commits of {branch} are now on {name}."));
    Ok(name)
}

/// Brings back the index, the reflog, private refs and unfinished operations. HEAD stays as it is.
fn restore_private_files(head: &str, git: &Git, layout: &Layout, places: &Places) -> Result<()> {
    let branch = Refs::open(git).current_branch()?;
    let files = Listing::take(&places.git_dir, Path::new(""), |_| true)?;
    // A ref of the submodule that the hook has cloned would hide a saved one that is packed.
    for path in files.paths().filter(|path| path.starts_with("modules")) {
        if path.ends_with("refs") && files.get(&path.with_file_name("HEAD")).is_some() {
            fs::remove(&layout.git_dir.join(path))?;
        }
    }
    lay_over(&places.git_dir, &layout.git_dir, &files, git.cx())?;
    // There HEAD lies among the other refs, and has come back with them.
    if layout.uses_reftable() {
        match branch {
            Some(branch) => git.run(&["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")])?,
            None => git.run(&["update-ref", "--no-deref", "HEAD", head])?,
        };
    }
    Ok(())
}

/// Puts a detached HEAD on the branch that it was on, unless that has moved or is in use.
fn return_to_branch(branch: &str, head: &str, git: &Git, layout: &Layout) -> Result<()> {
    let refs = Refs::open(git);
    let tip = refs.branch(branch)?;
    if tip.as_ref().is_some_and(|tip| tip != head) || refs.checkout_of(branch, layout)?.is_some() {
        git.cx().note(format!(
            "HEAD is detached, since the branch {branch} has moved on or is checked out elsewhere."
        ));
        return Ok(());
    }
    let name = format!("refs/heads/{branch}");
    if tip.is_none() {
        git.run(&["update-ref", &name, head, ""])?;
    }
    git.run(&["symbolic-ref", "HEAD", &name]).map(drop)
}
