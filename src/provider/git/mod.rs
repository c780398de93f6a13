//! The git provider: ordinary linked worktrees.

mod carry;
mod plan;
mod prepare;
mod registration;
mod spares;
mod submodules;
mod tracked;
mod trash;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use registration::Site;

use super::{Created, Hiding, Provider, Removal, Rescue, Spares, Spec};
use crate::error::err;
use crate::git::checkout::{Cone, Target, Tuned, finish_with_git};
use crate::git::pins::Pins;
use crate::git::{self, Config, Git, Inspection, Layout, Refs, changes};
use crate::model::{BranchOrigin, Checkout, Method, Unsaved, Work};
use crate::{Context, Result, fs};

pub const NAME: &str = "git";

/// Made anew for each operation.
#[derive(Default)]
pub struct GitProvider {
    /// The new worktree's, kept from `create` to save `prepare` a process.
    config: OnceLock<Config>,
}

impl Provider for GitProvider {
    fn name(&self) -> &str {
        NAME
    }

    fn plan(&self, spec: &Spec, cx: &Context) -> Result<Checkout> {
        super::require_vacant(&spec.checkout.path)?;
        plan::plan(spec, cx)
    }

    fn create(&self, spec: &Spec, planned: &Checkout, cx: &Context) -> Result<Created> {
        let (site, started) = (Site::of(planned, cx)?, SystemTime::now());
        let register = || {
            site.register(&spec.current)?;
            let git = Git::in_checkout(planned, cx)?;
            Ok::<_, crate::Error>((Config::read(&git)?, git))
        };
        let (branch, registered) = crate::sync::both(|| site.make_branch(spec), register);
        let ((mut config, git), ()) = (registered?, branch?);
        let mut created = Created::new(planned.clone(), Method::Git, started);
        let Some(commit) = &planned.base else {
            return Ok(created);
        };

        site.share_with_group(&config)?;
        prepare::share_crypt_key(&site)?;
        let sparse = plan::sparse_paths(spec)?;
        if !sparse.is_empty() {
            site.make_sparse(&git, &sparse)?;
            config = Config::read(&git)?;
        }
        let (index, proofs) = (
            site.git_dir.join("index"),
            site.store()?.dir().join("proofs"),
        );
        let target = Target {
            dir: &planned.path,
            index: &index,
            proofs: &proofs,
        };
        let mut complete = false;
        if let Some(tuned) = Tuned::new(&site.layout, &config, Cone::of(&sparse), cx) {
            let claimed = if sparse.is_empty() {
                spares::claim(&site, &tuned, commit, &target)?
            } else {
                None
            };
            let written = match claimed {
                Some((written, stock)) => {
                    created.stock = Some(stock);
                    Some(written)
                }
                None => tuned.write(commit, &target)?,
            };
            match written {
                Some(written) => {
                    created.sources_dated =
                        SystemTime::UNIX_EPOCH + Duration::from_nanos(written.dated as u64);
                    // Git gives the index of a shared repository its group's permissions.
                    (created.method, complete) = (
                        written.method,
                        !written.incomplete && config.get("core.sharedrepository").is_none(),
                    );
                }
                None => site.clear()?,
            }
        }
        if !complete {
            finish_with_git(&git, &config)?;
        }
        for dir in sparse.iter().filter(|dir| !planned.path.join(dir).is_dir()) {
            cx.warn(format!(
                "the sparse path {dir} is not a folder in this commit"
            ));
        }
        let _ = self.config.set(config);
        Ok(created)
    }

    fn prepare(&self, checkout: &Checkout, is_new: bool, cx: &Context) -> Result<Vec<PathBuf>> {
        let config = self
            .config
            .get()
            .cloned()
            .map_or_else(|| Config::read(&Git::new(&checkout.path, cx)), Ok)?;
        prepare::run(&Site::of(checkout, cx)?, &config, is_new)
    }

    fn carry(
        &self,
        from: &Path,
        checkout: &Checkout,
        placed: &[PathBuf],
        cx: &Context,
    ) -> Result<()> {
        carry::carry(from, checkout, placed, cx)
    }

    fn ignored(
        &self,
        checkout: &Checkout,
        paths: &[PathBuf],
        cx: &Context,
    ) -> Result<BTreeSet<PathBuf>> {
        // The index is as large as the tree, and has nothing to say about a path that is not there.
        let git = Git::new(&checkout.path, cx);
        if paths
            .iter()
            .any(|path| fs::exists(&checkout.path.join(path)))
        {
            git::ignored_and_untracked(&git, paths)
        } else {
            git::ignored(&git, paths)
        }
    }

    fn tracked(
        &self,
        checkout: &Checkout,
        is_wanted: fn(&Path) -> bool,
        cx: &Context,
    ) -> Result<Option<Vec<PathBuf>>> {
        let Some(commit) = &checkout.base else {
            return Ok(None);
        };
        tracked::files(&Site::of(checkout, cx)?, commit, is_wanted).map(Some)
    }

    fn hiding(&self) -> Option<&dyn Hiding> {
        Some(self)
    }

    fn seal(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        let stamp = Site::of(checkout, cx)?.git_dir.join(trash::SEAL);
        if fs::exists(&stamp) {
            Ok(())
        } else {
            fs::touch(&stamp)
        }
    }

    fn verify(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        let site = Site::of(checkout, cx)?;
        if site.owns_directory() && site.git_dir.is_dir() {
            Ok(())
        } else {
            Err(super::not_the_worktree(checkout))
        }
    }

    fn inspect(&self, checkout: &Checkout, cx: &Context) -> Result<Work> {
        let inspection = |git| Inspection {
            git,
            base: checkout.base.as_deref(),
            stacked: checkout.stacked,
            doomed_branch: checkout
                .branch
                .as_deref()
                .filter(|_| checkout.branch_origin == BranchOrigin::Own),
            project: Some(&checkout.project),
        };
        if fs::exists(&checkout.path) {
            self.verify(checkout, cx)?;
            return inspection(Git::in_checkout(checkout, cx)?).run();
        }
        let Ok(site) = Site::of(checkout, cx) else {
            return Ok(Work::default());
        };
        if let Some(moved) = site.moved_to() {
            let unsaved = Unsaved::unverifiable("it has been moved");
            return Ok(Work {
                unsaved,
                locked: Some(format!(
                    "it is now at {}; run `ramet doctor --fix`",
                    moved.display()
                )),
                ..Work::default()
            });
        }
        git::inspect_gone(&inspection(Git::new(&checkout.project, cx)), &site.git_dir)
    }

    fn remove(&self, checkout: &Checkout, cx: &Context) -> Result<Removal> {
        // Without the repository there is no registration left, and no proof that the directory is ours.
        if let Ok(site) = Site::of(checkout, cx) {
            site.unregister()?;
        }
        Ok(Removal::Removed)
    }

    fn drop_branch(&self, checkout: &Checkout, trash: Option<&str>, cx: &Context) -> Result<bool> {
        let (Some(branch), Ok(site)) = (&checkout.branch, Site::of(checkout, cx)) else {
            return Ok(false);
        };
        let expected = match (checkout.branch_origin, trash) {
            (BranchOrigin::Own, Some(trash)) => Pins::new(&site.main(), trash).branch_tip()?,
            (BranchOrigin::Own | BranchOrigin::Requested, None) => checkout.base.clone(),
            _ => None,
        };
        expected.map_or(Ok(false), |expected| site.delete_branch(branch, &expected))
    }

    fn forget(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        Site::of(checkout, cx).map_or(Ok(()), |site| site.drop_baseline())
    }

    fn write_diff(
        &self,
        checkout: &Checkout,
        _: &[PathBuf],
        out: &mut dyn Write,
        cx: &Context,
    ) -> Result<()> {
        let git = Git::in_checkout(checkout, cx)?;
        let carried = Refs::open(&git).tree(&Site::of(checkout, cx)?.baseline_ref())?;
        changes::write_patch(&git, carried.as_deref().or(checkout.base.as_deref()), out)
    }

    fn relocate(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        let site = Site::of(checkout, cx)?;
        let named = Layout::linked_from(&checkout.path)
            .filter(|target| target.file_name() == site.git_dir.file_name());
        if named.is_none() || !site.git_dir.is_dir() {
            return Err(err!(
                PathInUse,
                "{} is not the worktree `{}`",
                checkout.path.display(),
                checkout.name
            ));
        }
        site.link(&site.git_dir, &checkout.path)?;
        submodules::relink(&site.git_dir, &checkout.path, cx)
    }

    fn rescue(&self) -> &dyn Rescue {
        &trash::Trash
    }

    fn spares(&self) -> Option<&dyn Spares> {
        Some(&spares::Shelf)
    }
}

impl Hiding for GitProvider {
    fn hide(&self, checkout: &Checkout, paths: &[PathBuf], cx: &Context) -> Result<()> {
        prepare::hide(&Site::of(checkout, cx)?, paths)
    }
}

/// Where git says that a recorded worktree is now, if somebody moved it with `git worktree move`.
pub fn moved_to(checkout: &Checkout, cx: &Context) -> Option<PathBuf> {
    Site::of(checkout, cx).ok()?.moved_to()
}
