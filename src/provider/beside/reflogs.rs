//! Keeps the commits that only the reflog of such a checkout holds, and gives them to its successor at a restore.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Beside, noted, write};
use crate::provider::git::repo::pins::Pins;
use crate::provider::git::repo::{Git, Refs};
use crate::provider::trash::TrashEntry;
use crate::sys::fs;
use crate::{Checkout, Context, Result, err, store};

/// The reflog of one checkout, as a trash entry keeps it.
struct Kept {
    checkout: Beside,
    /// What its pins are named after.
    id: String,
    /// A copy of the repository, if the remove hook may delete that and the pins with it.
    mirror: PathBuf,
}

impl Kept {
    fn all(saved: &TrashEntry, cx: &Context) -> Result<Vec<Self>> {
        let dir = store::data_dir(saved.id, cx)?;
        let checkouts = noted(saved.id, cx)?.into_iter().enumerate();
        let all = checkouts.map(|(number, checkout)| Self {
            checkout,
            id: format!("{}-{number}", saved.id),
            mirror: dir.join(format!("beside-{number}.git")),
        });
        Ok(all.collect())
    }

    fn pins_in<'a>(&self, repository: &'a Path, cx: &'a Context) -> Option<Pins<'a>> {
        let git = Git::new(repository, cx);
        repository.is_dir().then(|| Pins::new(&git, &self.id))
    }

    /// The repository that holds the commits by now.
    fn keeper(&self) -> &Path {
        if self.mirror.is_dir() {
            &self.mirror
        } else {
            &self.checkout.repository
        }
    }

    fn make_mirror(&self, cx: &Context) -> Result<()> {
        let unfinished = fs::staging_name(&self.mirror);
        fs::remove(&unfinished)?;
        let git = Git::new(&self.checkout.repository, cx).without_hooks();
        let clone = ["clone", "--quiet", "--mirror", "."].map(OsStr::new);
        git.run(&[&clone[..], &[unfinished.as_os_str()]].concat())?;
        std::fs::rename(&unfinished, &self.mirror).map_err(fs::at(&self.mirror))
    }
}

pub fn save(saved: &TrashEntry, cx: &Context) -> Result<()> {
    let checkouts = noted(&saved.checkout.id, cx)?;
    if checkouts.is_empty() {
        return Ok(());
    }
    write(&checkouts, saved.id, cx)?;
    for kept in Kept::all(saved, cx)? {
        let checkout = &kept.checkout;
        let Some(pins) = kept.pins_in(&checkout.repository, cx) else {
            continue;
        };
        pins.pin(&checkout.git_dir, checkout.branch.as_deref(), false)?;
        let needs_mirror = checkout.owns_repository && !kept.mirror.is_dir();
        if needs_mirror && !pins.loose_commits()?.is_empty() {
            kept.make_mirror(cx)?;
        }
    }
    Ok(())
}

/// Enters the commits in the reflog of the checkout that the hook has made in the same place.
pub fn restore(saved: &TrashEntry, restored: &Checkout, cx: &Context) -> Result<()> {
    let successors = noted(&restored.id, cx)?;
    for kept in Kept::all(saved, cx)? {
        let Some(pins) = kept.pins_in(kept.keeper(), cx) else {
            continue;
        };
        let commits = pins.loose_commits()?;
        if commits.is_empty() {
            continue;
        }
        // The one checkout around the worktree has no path inside it.
        let place = kept.checkout.dir.strip_prefix(&saved.checkout.path).ok();
        let is_there = |new: &&Beside| new.dir.strip_prefix(&restored.path).ok() == place;
        let successor = successors.iter().find(is_there).ok_or_else(|| {
            let dir = kept.checkout.dir.display();
            err!(HookFailed, "the create hook no longer makes a checkout like {dir}").hint(format!(
                "Restore with the hook as it was. The commits of its reflog are under refs/ramet/trash in {}.",
                kept.keeper().display()
            ))
        })?;
        let git = Git::new(&successor.dir, cx).without_hooks().durably();
        fetch(&commits, kept.keeper(), &git)?;
        enter_in_reflog(&commits, &git)?;
    }
    Ok(())
}

pub fn purge(saved: &TrashEntry, cx: &Context) -> Result<()> {
    for kept in Kept::all(saved, cx)? {
        if let Some(pins) = kept.pins_in(&kept.checkout.repository, cx) {
            pins.unpin()?;
        }
    }
    Ok(())
}

fn fetch(commits: &[String], from: &Path, git: &Git) -> Result<()> {
    let fetch = [
        "fetch",
        "--quiet",
        "--stdin",
        "--no-tags",
        "--no-auto-gc",
        "--no-write-fetch-head",
        "--no-recurse-submodules",
    ];
    let args = [&fetch.map(OsStr::new)[..], &[from.as_os_str()]].concat();
    git.input(commits.join("\n")).run(&args).map(drop)
}

/// Moves HEAD, and no file, to each commit and back: older git has no other way to write to a reflog.
fn enter_in_reflog(commits: &[String], git: &Git) -> Result<()> {
    let refs = Refs::open(git);
    let branch = refs.current_branch()?;
    let head = refs.commit("HEAD")?;
    let detach = [
        "update-ref",
        "--no-deref",
        "--create-reflog",
        "-m",
        "ramet restore",
        "HEAD",
    ];
    for commit in commits.iter().chain(&head) {
        git.run(&[&detach[..], &[commit]].concat())?;
    }
    if let Some(branch) = branch {
        git.run(&["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")])?;
    }
    Ok(())
}
