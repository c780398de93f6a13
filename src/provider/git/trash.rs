//! Removal as two renames: the tree and its private git directory move into the trash as they are.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gix_index::entry::Mode;
use rayon::prelude::*;

use super::registration::{Site, shelf_beside};
use super::submodules;
use crate::fs::{self, Stamp};
use crate::git::pins::Pins;
use crate::git::{Git, Index, Refs, Scan, has_content};
use crate::model::{BranchOrigin, Checkout};
use crate::provider::{Provider, Rescue, Saved, Spec};
use crate::{Context, Result};

/// In the private git directory; its time is when the worktree became ready.
pub const SEAL: &str = "ramet-sealed";
/// In the private git directory; lists the tracked files that slimming deleted.
const ELIDED: &str = "ramet-elided";

/// In the private git directory; says that no file of the tree is written yet.
const UNWRITTEN: &str = "ramet-unwritten";

pub struct Trash;

struct Entry<'a> {
    site: Site<'a>,
    tree: PathBuf,
    git_dir: PathBuf,
    pins: Pins<'a>,
}

fn tree_name(saved: &Saved) -> String {
    format!("trash-{}", saved.id)
}

impl<'a> Entry<'a> {
    fn of(saved: &Saved<'a>, cx: &'a Context) -> Result<Self> {
        let site = Site::of(saved.checkout, cx)?;
        let name = tree_name(saved);
        let places = site.shelves().map(|shelf| shelf.join(&name));
        let tree = places.into_iter().find(|place| fs::exists(place));
        let tree = tree.unwrap_or_else(|| site.shelf().join(&name));
        let git_dir = site.aside("trash", saved.id);
        Ok(Self {
            pins: Pins::new(&site.main(), saved.id),
            site,
            tree,
            git_dir,
        })
    }

    fn scrap(&self) -> PathBuf {
        self.tree.with_added_extension("scrap")
    }

    fn git(&self) -> Result<Git<'_>> {
        let git = match self.site.checkout.quarantined {
            true => Git::wary(&self.site.checkout.project, self.site.cx)?,
            false => self.site.main().without_hooks(),
        };
        Ok(git
            .at(&self.tree)
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.tree))
    }

    /// Moves in whichever of the two is not in yet.
    fn take_in(&self, site: &Site, take_tree: bool) -> Result<()> {
        if take_tree && !fs::exists(&self.tree) {
            fs::create_parent(&self.tree)?;
            fs::move_dir(&site.checkout.path, &self.tree)?;
            site.cx.step("tree in the trash");
        }
        if site.git_dir.is_dir() && !fs::exists(&self.git_dir) && site.moved_to().is_none() {
            fs::create_parent(&self.git_dir)?;
            fs::rename(&site.git_dir, &self.git_dir)?;
            site.cx.step("registration in the trash");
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
        let sealed =
            Stamp::of(&self.git_dir.join(SEAL)).map_or(0, |seal| seal.mtime.min(seal.ctime));
        let usual_mode = Stamp::of(&self.tree).unwrap_or_default().mode & 0o666;
        let is_regenerable = |entry: &&gix_index::Entry| {
            let (path, full) = (index.path(entry), self.tree.join(index.path(entry)));
            let stamp =
                Stamp::of(&full).filter(|_| entry.mode != Mode::COMMIT && !work.contains(path));
            // The attribute files decide how all others are written, and a nested repository is kept whole.
            let is_needed = path.ends_with(".gitattributes")
                || scan.nested.iter().any(|dir| path.starts_with(dir));
            stamp.filter(|_| !is_needed).is_some_and(|stamp| {
                let as_checked_out = index.is_untouched(entry, &stamp) && stamp.ctime < sealed;
                as_checked_out
                    || ((stamp.is_symlink() || stamp.mode & 0o666 == usual_mode)
                        && has_content(entry, &full, &stamp))
            })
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
    fn regenerate(&self, saved: &Saved, restored: &Site) -> Result<()> {
        let (elided, unwritten) = (self.git_dir.join(ELIDED), self.git_dir.join(UNWRITTEN));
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
            if let Some(head) = saved
                .head
                .filter(|_| !fs::exists(&self.git_dir.join("index")))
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

    /// Puts HEAD on its branch if that is still at the saved commit, and detaches it otherwise.
    fn attach(&self, saved: &Saved, restored: &Site) -> Result<()> {
        let Some(head) = saved.head else {
            return Ok(());
        };
        let (inside, refs) = (
            self.site.main().inside(&self.git_dir),
            Refs::open(&restored.main()),
        );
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
    fn rename_rebased(&self, saved: &Saved, restored: &Site) -> Result<()> {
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

impl Rescue for Trash {
    fn save(&self, saved: &Saved, cx: &Context) -> Result<()> {
        let has_directory = fs::exists(&saved.checkout.path);
        let entry = match Entry::of(saved, cx) {
            Err(_) if !has_directory => return Ok(()),
            entry => entry?,
        };
        if !fs::exists(&entry.git_dir) {
            let has_staged = !saved.unsaved.is_empty() || !has_directory;
            entry.pins.pin(
                &entry.site.git_dir,
                saved.checkout.branch.as_deref(),
                has_staged,
            )?;
            entry.pins.keep_baseline(&entry.site.baseline_ref())?;
            cx.step("objects pinned");
        }
        entry.take_in(&entry.site, has_directory)
    }

    fn slim(&self, saved: &Saved, cx: &Context) -> Result<()> {
        let entry = Entry::of(saved, cx)?;
        let (Some(head), true) = (
            saved.head,
            fs::is_real_dir(&entry.tree) && entry.git_dir.is_dir(),
        ) else {
            return Ok(());
        };
        let (git, list) = (entry.git()?, entry.git_dir.join(ELIDED));
        let index = Index::of(&git, &entry.git_dir, Some(head))?;
        let scan = Scan::run(&git, &index)?;
        fs::remove(&entry.scrap())?;
        saved.disposable.free(
            &entry.tree,
            &scan.ignored,
            &saved.checkout.project,
            saved.placed,
            &entry.scrap(),
        )?;
        cx.step("ignored files freed");

        // Listed before the first goes, or a restore could not tell them from files that the user deleted.
        let elided = match fs::read(&list)? {
            Some(listed) => fs::split_nul(&listed).map(PathBuf::from).collect(),
            None => entry.regenerable(&git, &index, head, &scan)?,
        };
        fs::replace(&list, &fs::join_nul(&elided))?;
        cx.step("regenerable files listed");
        elided.par_iter().with_min_len(256).try_for_each(|path| {
            cx.check_cancelled()
                .map(|()| drop(std::fs::remove_file(entry.tree.join(path))))
        })?;
        let dirs: BTreeSet<&Path> = elided.iter().filter_map(|path| path.parent()).collect();
        let dirs: BTreeSet<&Path> = dirs
            .into_iter()
            .flat_map(Path::ancestors)
            .filter(|dir| !dir.as_os_str().is_empty())
            .collect();
        dirs.iter()
            .rev()
            .for_each(|dir| fs::remove_if_empty(&entry.tree.join(dir)));
        fs::remove(&entry.scrap())
    }

    fn plan_restore(
        &self,
        _: &dyn Provider,
        saved: &Saved,
        spec: &Spec,
        cx: &Context,
    ) -> Result<Checkout> {
        crate::provider::require_vacant(&spec.checkout.path)?;
        let (entry, old) = (Entry::of(saved, cx)?, saved.checkout);
        let refs = Refs::open(&entry.site.main());
        let own = format!("{}{}", spec.settings.branch_prefix, spec.checkout.name);
        let same_name = old.name == spec.checkout.name || old.branch_origin != BranchOrigin::Own;
        let wanted = if same_name {
            old.branch.clone()
        } else {
            Some(own)
        };
        let tip = wanted
            .as_deref()
            .map(|branch| refs.branch(branch))
            .transpose()?
            .flatten();
        let (branch, branch_origin) = match tip {
            None if old.branch_origin == BranchOrigin::Own => (wanted, BranchOrigin::Own),
            None => (wanted, BranchOrigin::Requested),
            Some(tip) if Some(&tip) == entry.pins.branch_tip()?.as_ref() => (
                wanted,
                if same_name && old.branch_origin == BranchOrigin::Own {
                    BranchOrigin::Own
                } else {
                    BranchOrigin::Existing
                },
            ),
            // The name has been used again, and the saved commits need a branch of their own.
            Some(_) => (
                wanted.as_deref().map(crate::git::restored_name),
                BranchOrigin::Requested,
            ),
        };
        let registration = if fs::exists(&entry.site.git_dir) {
            Some(spec.checkout.id.clone())
        } else {
            old.registration.clone()
        };
        let (base, stacked) = (old.base.clone(), old.stacked);
        Ok(Checkout {
            branch,
            branch_origin,
            registration,
            base,
            stacked,
            ..spec.checkout.clone()
        })
    }

    fn restore(
        &self,
        _: &dyn Provider,
        saved: &Saved,
        _: &Spec,
        planned: &Checkout,
        cx: &Context,
    ) -> Result<Checkout> {
        let (entry, site) = (Entry::of(saved, cx)?, Site::of(planned, cx)?);
        entry.regenerate(saved, &site)?;
        entry.pins.restore_baseline(&site.baseline_ref())?;
        if let (Some(branch), Some(tip)) = (&planned.branch, entry.pins.branch_tip()?)
            && Refs::open(&site.main()).branch(branch)?.is_none()
        {
            site.create_branch(branch, &tip)?;
        }
        let is_worktree = entry.git_dir.is_dir()
            && fs::is_real_dir(&entry.tree)
            && !entry.tree.join(".git").is_dir();
        if is_worktree {
            entry.attach(saved, &site)?;
            site.link(&entry.git_dir, &entry.tree)?;
        }
        fs::create_parent(&planned.path)?;
        fs::remove_if_empty(&planned.path);
        fs::move_dir(&entry.tree, &planned.path)?;
        cx.step("tree back");
        if is_worktree {
            site.publish(&entry.git_dir)?;
            cx.step("registration back");
            submodules::relink(&site.git_dir, &planned.path, cx)?;
        }
        Ok(planned.clone())
    }

    fn put_back(&self, saved: &Saved, restoring: &Checkout, cx: &Context) -> Result<()> {
        Entry::of(saved, cx)?.take_in(&Site::of(restoring, cx)?, fs::exists(&restoring.path))
    }

    fn discard(&self, saved: &Saved, cx: &Context) -> Result<()> {
        // With the repository, the part of the trash that lay inside it has gone.
        let Ok(entry) = Entry::of(saved, cx) else {
            return fs::remove(&shelf_beside(saved.checkout).join(tree_name(saved)));
        };
        fs::remove(&entry.scrap())?;
        fs::remove(&entry.tree)?;
        fs::remove(&entry.git_dir)?;
        cx.step("trash deleted");
        entry.pins.unpin()
    }

    fn disk_use(&self, saved: &Saved, cx: &Context) -> u64 {
        Entry::of(saved, cx).map_or(0, |entry| {
            fs::disk_use(&entry.tree) + fs::disk_use(&entry.git_dir)
        })
    }
}
