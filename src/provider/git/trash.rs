//! Removal as two renames: the tree and its private git directory move into the trash as they are.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gix_index::entry::Mode;
use rayon::prelude::*;

use super::registration::{Registration, holding_dir_beside};
use super::submodules;
use crate::provider::git::repo::pins::Pins;
use crate::provider::git::repo::{Git, Index, Refs, Scan, has_content};
use crate::provider::{Provider, Spec, TrashEntry, TrashStorage};
use crate::sys::fs::{self, Stamp};
use crate::{BranchOrigin, Checkout, Context, Result};

/// In the private git directory; its time is when the worktree became ready.
pub const READY_STAMP: &str = "ramet-sealed";
/// In the private git directory; lists the tracked files that slimming deleted.
const ELIDED: &str = "ramet-elided";

/// In the private git directory; says that no file of the tree is written yet.
const UNWRITTEN: &str = "ramet-unwritten";

pub struct GitTrash;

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

    /// The tracked files that git can write again exactly as they are.
    fn regenerable(
        &self,
        git: &Git,
        index: &Index,
        head: &str,
        scan: &Scan,
    ) -> Result<Vec<PathBuf>> {
        let staged = git.bytes(&["diff-index", "--cached", "--name-only", "-z", head, "--"])?;
        let work: BTreeSet<&Path> = fs::split_nul(&staged)
            .chain(scan.changed.iter().map(PathBuf::as_path))
            .collect();
        // Its `ctime` is by the coarse clock that dates other files too.
        let ready_at = Stamp::of(&self.git_dir.join(READY_STAMP))
            .map_or(0, |stamp| stamp.mtime.min(stamp.ctime));
        let usual_mode = Stamp::of(&self.tree).unwrap_or_default().mode & 0o666;
        let is_regenerable = |entry: &&gix_index::Entry| {
            let path = index.path(entry);
            // The attribute files decide how all others are written, and a nested repository is kept whole.
            let is_needed = path.ends_with(".gitattributes")
                || scan.nested.iter().any(|dir| path.starts_with(dir));
            if is_needed || entry.mode == Mode::COMMIT || work.contains(path) {
                return false;
            }
            let full = self.tree.join(path);
            let Some(stamp) = Stamp::of(&full) else {
                return false;
            };
            let is_as_checked_out = index.is_untouched(entry, &stamp) && stamp.ctime < ready_at;
            let has_usual_mode = stamp.is_symlink() || stamp.mode & 0o666 == usual_mode;
            is_as_checked_out || (has_usual_mode && has_content(entry, &full, &stamp))
        };
        let ordinary = index
            .entries()
            .par_iter()
            .filter(|entry| !entry.flags.contains(gix_index::entry::Flags::SKIP_WORKTREE));
        Ok(ordinary
            .filter(is_regenerable)
            .map(|entry| index.path(entry).into())
            .collect())
    }

    /// Writes the tracked files that are not there. This happens while the tree is still in the
    /// trash, so that a half-written file is never taken for the user's.
    fn regenerate(&self, saved: &TrashEntry, restored: &Registration) -> Result<()> {
        let elided = self.git_dir.join(ELIDED);
        let unwritten = self.git_dir.join(UNWRITTEN);
        if !saved.had_directory && !fs::exists(&self.tree) {
            // Git may have pruned the registration, too.
            if !fs::exists(&self.git_dir.join("HEAD")) {
                restored.stage(&self.git_dir)?;
            }
            fs::touch(&unwritten)?;
            fs::create_dir_all(&self.tree)?;
        }
        let git = self.git()?.config("checkout.workers=0");
        if fs::exists(&unwritten) {
            if let Some(head) = saved.head
                && !fs::exists(&self.git_dir.join("index"))
            {
                git.run(&["read-tree", head])?;
            }
            git.run(&["checkout-index", "--force", "-u", "--all"])?;
        } else if let Some(paths) = fs::read(&elided)? {
            git.input(paths)
                .run(&["checkout-index", "--force", "-u", "-z", "--stdin"])?;
        }
        restored.cx.step("files written again");
        fs::remove(&elided).and_then(|()| fs::remove(&unwritten))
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
        let inside = self.registration.main().inside(&self.git_dir);
        let refs = Refs::open(&restored.main());
        let Some(was_on) = Refs::open(&inside).current_branch()? else {
            return self.rename_rebased(saved, restored);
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

    /// A rebase under way has HEAD detached, and names the branch that it will move at its end.
    fn rename_rebased(&self, saved: &TrashEntry, restored: &Registration) -> Result<()> {
        let line = |checkout: &Checkout| {
            Some(format!("refs/heads/{}\n", checkout.branch.as_ref()?).into_bytes())
        };
        let Some((old, new)) = line(saved.checkout).zip(line(restored.checkout)) else {
            return Ok(());
        };
        for file in
            ["rebase-merge/head-name", "rebase-apply/head-name"].map(|name| self.git_dir.join(name))
        {
            if fs::read(&file)?.as_ref() == Some(&old) {
                fs::replace(&file, &new)?;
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
        }
        places.take_in(&places.registration, has_directory)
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
        let list = places.git_dir.join(ELIDED);
        let index = Index::of(&git, &places.git_dir, Some(head))?;
        let scan = Scan::run(&git, &index)?;
        fs::remove(&places.scrap())?;
        saved.disposable.free(
            &places.tree,
            &scan.ignored,
            &saved.checkout.project,
            saved.placed,
            &places.scrap(),
        )?;
        cx.step("ignored files freed");

        // Listed before the first goes, or a restore could not tell them from files that the user deleted.
        let elided = match fs::read(&list)? {
            Some(listed) => fs::split_nul(&listed).map(PathBuf::from).collect(),
            None => places.regenerable(&git, &index, head, &scan)?,
        };
        fs::replace(&list, &fs::join_nul(&elided))?;
        cx.step("regenerable files listed");
        elided.par_iter().with_min_len(256).try_for_each(|path| {
            cx.check_cancelled()
                .map(|()| drop(std::fs::remove_file(places.tree.join(path))))
        })?;
        let dirs: BTreeSet<&Path> = elided.iter().filter_map(|path| path.parent()).collect();
        let dirs: BTreeSet<&Path> = dirs
            .into_iter()
            .flat_map(Path::ancestors)
            .filter(|dir| !dir.as_os_str().is_empty())
            .collect();
        dirs.iter()
            .rev()
            .for_each(|dir| fs::remove_if_empty(&places.tree.join(dir)));
        fs::remove(&places.scrap())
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
        places.regenerate(saved, &registration)?;
        places.pins.restore_baseline(&registration.baseline_ref())?;
        if let (Some(branch), Some(tip)) = (&planned.branch, places.pins.branch_tip()?)
            && Refs::open(&registration.main()).branch(branch)?.is_none()
        {
            super::branch::create(&registration, branch, &tip)?;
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
            submodules::relink(&registration.git_dir, &planned.path, cx)?;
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
