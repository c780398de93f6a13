//! Removal as two renames: the tree and its private git directory move into the trash as they are.

use std::path::{Path, PathBuf};

use super::branch;
use super::registration::{Registration, holding_dir_beside};
use super::slimming::TrackedFiles;
use crate::provider::git::repo::pins::Pins;
use crate::provider::git::repo::{
    Config, Git, Index, NestedWorktrees, Refs, Scan, nested_repositories, registered_inside,
};
use crate::provider::{Provider, Spec, TrashEntry, TrashStorage};
use crate::sys::fs::{self, Stamp};
use crate::{BranchOrigin, Checkout, Context, Loss, Result, err};

/// In the private git directory; its time is when the worktree became ready.
pub const READY_STAMP: &str = "ramet-sealed";

/// In the private git directory; the config of the worktree's branch.
const BRANCH_CONFIG: &str = "ramet-branch-config";

pub struct GitTrash;

/// When the worktree with this private git directory became ready, in nanoseconds.
fn ready_at(git_dir: &Path) -> i64 {
    // Its `ctime` is by the coarse clock that dates other files too.
    Stamp::of(&git_dir.join(READY_STAMP)).map_or(0, |stamp| stamp.mtime.min(stamp.ctime))
}

/// Where one trash entry's tree, private git directory and commits are kept.
struct Places<'a> {
    registration: Registration<'a>,
    tree: PathBuf,
    git_dir: PathBuf,
    pins: Pins<'a>,
}

fn tree_name(saved: &TrashEntry) -> String {
    format!("trash-{}", saved.id)
}

impl<'a> Places<'a> {
    fn of(saved: &TrashEntry<'a>, cx: &'a Context) -> Result<Self> {
        let registration = Registration::of(saved.checkout, cx)?;
        let name = tree_name(saved);
        let candidates = registration.holding_dirs().map(|holder| holder.join(&name));
        let tree = candidates.into_iter().find(|place| fs::exists(place));
        let tree = tree.unwrap_or_else(|| registration.holding_dir().join(&name));
        let git_dir = registration.aside("trash", saved.id);
        Ok(Self {
            pins: Pins::new(&registration.main(), saved.id),
            registration,
            tree,
            git_dir,
        })
    }

    fn scrap(&self) -> PathBuf {
        self.tree.with_added_extension("scrap")
    }

    fn git(&self) -> Result<Git<'_>> {
        let git = match self.registration.checkout.quarantined {
            true => Git::wary(&self.registration.checkout.project, self.registration.cx)?,
            false => self.registration.main().without_hooks(),
        };
        Ok(git
            .at(&self.tree)
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.tree))
    }

    /// Moves in whichever of the two is not in yet.
    fn take_in(&self, registration: &Registration, take_tree: bool) -> Result<()> {
        if take_tree && !fs::exists(&self.tree) {
            fs::create_parent(&self.tree)?;
            fs::move_dir(&registration.checkout.path, &self.tree)?;
            registration.cx.step("tree in the trash");
        }
        if registration.git_dir.is_dir()
            && !fs::exists(&self.git_dir)
            && registration.moved_to().is_none()
        {
            fs::create_parent(&self.git_dir)?;
            fs::rename(&registration.git_dir, &self.git_dir)?;
            registration.cx.step("registration in the trash");
        }
        Ok(())
    }

    fn tracked_files<'b>(&'b self, git: Git<'b>) -> TrackedFiles<'b> {
        TrackedFiles {
            git,
            tree: &self.tree,
            git_dir: &self.git_dir,
        }
    }

    fn nested(&self) -> NestedWorktrees<'_> {
        NestedWorktrees {
            tree: &self.tree,
            notes: &self.git_dir,
        }
    }

    /// Writes the tracked files that are not there. This happens while the tree is still in the
    /// trash, so that a half-written file is never taken for the user's.
    fn regenerate(&self, saved: &TrashEntry, restored: &Registration) -> Result<()> {
        let files = self.tracked_files(self.git()?);
        if !saved.had_directory && !fs::exists(&self.tree) {
            // Git may have pruned the registration, too.
            if !fs::exists(&self.git_dir.join("HEAD")) {
                restored.stage(&self.git_dir)?;
            }
            files.begin_from_nothing()?;
        }
        files.write_again(saved.head)
    }

    /// Fails if a part of the entry is gone, without which the worktree would lack files.
    fn require_whole(&self, saved: &TrashEntry) -> Result<()> {
        let tree = self.tree.display();
        if saved.had_directory && !fs::exists(&self.tree) {
            return Err(err!(NotFound, "its files are not in {tree}")
                .hint("If that is on another disk, mount it."));
        }
        if saved.had_directory && saved.head.is_some() && !self.git_dir.is_dir() {
            return Err(err!(
                NotFound,
                "it was removed from another repository than the one that is here now"
            )
            .hint(format!("The files that were changed or new are in {tree}.")));
        }
        Ok(())
    }

    /// The branch that a restored worktree gets, and whether it is then the worktree's own.
    fn branch_for_restore(
        &self,
        old: &Checkout,
        spec: &Spec,
    ) -> Result<(Option<String>, BranchOrigin)> {
        let was_own = old.branch_origin == BranchOrigin::Own;
        let keeps_name = old.name == spec.checkout.name;
        let wanted = if was_own && !keeps_name {
            Some(format!(
                "{}{}",
                spec.settings.branch_prefix, spec.checkout.name
            ))
        } else {
            old.branch.clone()
        };
        let tip = match &wanted {
            Some(branch) => Refs::open(&self.registration.main()).branch(branch)?,
            None => None,
        };
        if tip.is_some() && tip != self.pins.branch_tip()? {
            // The name has been used again, and the saved commits need a branch of their own.
            let renamed = wanted.as_deref().map(super::repo::restored_name);
            return Ok((renamed, BranchOrigin::Requested));
        }
        let origin = match tip {
            None if was_own => BranchOrigin::Own,
            None => BranchOrigin::Requested,
            Some(_) if was_own && keeps_name => BranchOrigin::Own,
            Some(_) => BranchOrigin::Existing,
        };
        Ok((wanted, origin))
    }

    /// Puts HEAD on its branch if that is still at the saved commit, and detaches it otherwise.
    fn attach(&self, saved: &TrashEntry, restored: &Registration) -> Result<()> {
        let Some(head) = saved.head else {
            return Ok(());
        };
        let inside = self.registration.main().inside(&self.git_dir).durably();
        let refs = Refs::open(&restored.main());
        let Some(was_on) = Refs::open(&inside).current_branch()? else {
            if let (Some(old), Some(new)) = (&saved.checkout.branch, &restored.checkout.branch) {
                super::repo::rename_branch_under_way(&self.git_dir, old, new)?;
            }
            return Ok(());
        };
        let is_own =
            Some(&was_on) == saved.checkout.branch.as_ref() || refs.branch(&was_on)?.is_none();
        let branch = if is_own {
            restored.checkout.branch.clone()
        } else {
            Some(was_on.clone())
        };
        match branch {
            Some(branch)
                if refs.branch(&branch)?.as_deref() == Some(head)
                    && refs.checkout_of(&branch, &restored.layout)?.is_none() =>
            {
                inside.run(&["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")])?;
            }
            _ => {
                inside.run(&["update-ref", "--no-deref", "HEAD", head])?;
                restored.cx.note(format!(
                    "The branch {was_on} is gone, has moved or is in use, so HEAD is detached."
                ));
            }
        }
        Ok(())
    }
}

impl TrashStorage for GitTrash {
    fn save(&self, saved: &TrashEntry, cx: &Context) -> Result<()> {
        let has_directory = fs::exists(&saved.checkout.path);
        let places = match Places::of(saved, cx) {
            Err(_) if !has_directory => return Ok(()),
            places => places?,
        };
        if !fs::exists(&places.git_dir) {
            let has_staged = !saved.unsaved.is_empty() || !has_directory;
            places.pins.pin(
                &places.registration.git_dir,
                saved.checkout.branch.as_deref(),
                has_staged,
            )?;
            places
                .pins
                .keep_baseline(&places.registration.baseline_ref())?;
            cx.step("objects pinned");
            if let Some(branch) = &saved.checkout.branch
                && places.registration.git_dir.is_dir()
            {
                let file = places.registration.git_dir.join(BRANCH_CONFIG);
                branch::save_config(&places.registration, branch, &file)?;
            }
        }
        places.take_in(&places.registration, has_directory)?;
        // The others are found in the background.
        let with_work = saved.unsaved.other.iter().filter_map(|loss| match loss {
            Loss::Nested { path, .. } => Some(path.clone()),
            _ => None,
        });
        let untracked = saved.unsaved.files.iter().map(PathBuf::from);
        let of_the_project = registered_inside(&places.registration.layout, &saved.checkout.path)?;
        let nested = with_work.chain(untracked).chain(of_the_project);
        places.nested().hold(&Vec::from_iter(nested))
    }

    fn slim(&self, saved: &TrashEntry, cx: &Context) -> Result<()> {
        let places = Places::of(saved, cx)?;
        let (Some(head), true) = (
            saved.head,
            fs::is_real_dir(&places.tree) && places.git_dir.is_dir(),
        ) else {
            return Ok(());
        };
        let git = places.git()?;
        let index = Index::of(&git, &places.git_dir, Some(head))?;
        let scan = Scan::run(&git, &index)?;
        let mut nested = [scan.nested.as_slice(), &scan.untracked].concat();
        for ignored in &scan.ignored {
            nested.extend(nested_repositories(&places.tree, ignored)?);
        }
        places.nested().hold(&nested)?;

        crate::provider::refusals::require_unused(&places.tree)?;
        let ready_at = ready_at(&places.git_dir);
        fs::remove(&places.scrap())?;
        saved.disposable.ready_at(ready_at).free(
            &places.tree,
            &scan.ignored,
            &saved.checkout.project,
            saved.placed,
            &places.scrap(),
        )?;
        cx.step("ignored files freed");

        if Some(head) != saved.checkout.base.as_deref() {
            // Git does not flush a new commit's objects, which are about to be the only copy.
            fs::flush_filesystem(&places.registration.layout.common)?;
        }
        places
            .tracked_files(git)
            .elide(&index, head, &scan, ready_at)?;
        fs::remove(&places.scrap())
    }

    fn is_empty(&self, saved: &TrashEntry, _: &Context) -> bool {
        !saved.had_directory && saved.head.is_none()
    }

    fn plan_restore(
        &self,
        _: &dyn Provider,
        saved: &TrashEntry,
        spec: &Spec,
        cx: &Context,
    ) -> Result<Checkout> {
        crate::provider::refusals::require_vacant(&spec.checkout.path)?;
        let places = Places::of(saved, cx)?;
        places.require_whole(saved)?;
        let old = saved.checkout;
        let (branch, branch_origin) = places.branch_for_restore(old, spec)?;
        let registration = if fs::exists(&places.registration.git_dir) {
            Some(spec.checkout.id.clone())
        } else {
            old.registration.clone()
        };
        Ok(Checkout {
            branch,
            branch_origin,
            registration,
            base: old.base.clone(),
            stacked: old.stacked,
            ..spec.checkout.clone()
        })
    }

    fn restore(
        &self,
        _: &dyn Provider,
        saved: &TrashEntry,
        _: &Spec,
        planned: &Checkout,
        cx: &Context,
    ) -> Result<Checkout> {
        let places = Places::of(saved, cx)?;
        let registration = Registration::of(planned, cx)?;
        places.pins.lfs_objects()?.put_back()?;
        places.regenerate(saved, &registration)?;
        places.pins.restore_baseline(&registration.baseline_ref())?;
        if let (Some(branch), Some(tip)) = (&planned.branch, places.pins.branch_tip()?)
            && Refs::open(&registration.main()).branch(branch)?.is_none()
        {
            // Under another name, it would push to the old one's remote branch.
            if planned.branch == saved.checkout.branch {
                branch::restore_config(&registration, branch, &places.git_dir.join(BRANCH_CONFIG))?;
            }
            branch::create(&registration, branch, &tip)?;
        }
        let is_worktree = places.git_dir.is_dir()
            && fs::is_real_dir(&places.tree)
            && !places.tree.join(".git").is_dir();
        if is_worktree {
            places.attach(saved, &registration)?;
            registration.link(&places.git_dir, &places.tree)?;
        }
        fs::create_parent(&planned.path)?;
        fs::remove_if_empty(&planned.path);
        fs::move_dir(&places.tree, &planned.path)?;
        cx.step("tree back");
        if is_worktree {
            registration.publish(&places.git_dir)?;
            cx.step("registration back");
            super::repo::submodule_links::relink(&registration.git_dir, &planned.path, cx)?;
            let nested = NestedWorktrees {
                tree: &planned.path,
                notes: &registration.git_dir,
            };
            nested.reconnect()?;
            fs::remove(&registration.git_dir.join(BRANCH_CONFIG))?;
            registration.follow_path_style(&Config::read(&registration.main())?)?;
            // The entry is deleted next, maybe on another disk.
            fs::flush_each(&[&planned.path, &registration.git_dir])?;
        }
        Ok(planned.clone())
    }

    fn put_back(&self, saved: &TrashEntry, restoring: &Checkout, cx: &Context) -> Result<()> {
        Places::of(saved, cx)?.take_in(
            &Registration::of(restoring, cx)?,
            fs::exists(&restoring.path),
        )
    }

    fn purge(&self, saved: &TrashEntry, cx: &Context) -> Result<()> {
        // With the repository, the part of the trash that lay inside it has gone.
        let Ok(places) = Places::of(saved, cx) else {
            return fs::remove(&holding_dir_beside(saved.checkout).join(tree_name(saved)));
        };
        places.nested().let_go()?;
        fs::remove(&places.scrap())?;
        fs::remove(&places.tree)?;
        fs::remove(&places.git_dir)?;
        cx.step("trash deleted");
        places.pins.unpin()
    }

    fn disk_use(&self, saved: &TrashEntry, cx: &Context) -> u64 {
        Places::of(saved, cx).map_or(0, |places| {
            fs::disk_use(&places.tree) + fs::disk_use(&places.git_dir)
        })
    }
}
