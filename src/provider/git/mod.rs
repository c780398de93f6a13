//! The git provider: ordinary linked worktrees.

mod branch;
mod carry;
mod create;
mod plan;
mod prepare;
mod project;
mod registration;
pub mod repo;
mod slimming;
mod spares;
mod strangers;
mod submodules;
mod tracked;
mod trash;
mod tripwire;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

#[cfg(any(feature = "postgres", feature = "mysql"))]
pub use project::store_of;
pub use project::{
    GitRepository, anchor_of, apply_patch, has_repository_link, hide_from_enclosing_checkout,
    is_linked_checkout,
};
use registration::Registration;
pub use repo::Application;
use repo::pins::Pins;
use repo::{Baseline, Config, Git, Inspection, Layout, Refs, changes};

use super::refusals::{not_the_worktree, require_vacant};
use super::{
    Branches, Capabilities, Carrying, Changes, Created, Hiding, Identity, IgnoreRules, LargeFile,
    Preparation, Provider, Removal, Requirements, Spec,
};
use crate::sys::fs;
use crate::{BranchOrigin, Checkout, Context, Result, Summary, Vcs, Work, err, store};

const NAME: &str = "git";
const OLDEST_GIT: [u32; 2] = [2, 39];

/// Made anew for each operation.
#[derive(Default)]
pub struct GitProvider {
    /// The new worktree's config, kept from `create` to save `prepare` a process.
    config: OnceLock<Config>,
}

impl Provider for GitProvider {
    fn name(&self) -> &str {
        NAME
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities {
            revisions: true,
            sparse: true,
            identity: self,
            ignore_rules: self,
            changes: self,
            trash: &trash::GitTrash,
            preparation: Some(self),
            hiding: Some(self),
            carrying: Some(self),
            branches: Some(self),
            spares: Some(&spares::GitSpares),
            requirements: Some(self),
            ..Capabilities::default()
        }
    }

    fn plan(&self, spec: &Spec, cx: &Context) -> Result<Checkout> {
        require_vacant(&spec.checkout.path)?;
        plan::plan(spec, cx)
    }

    fn create(&self, spec: &Spec, planned: &Checkout, cx: &Context) -> Result<Created> {
        let (created, config) = create::create(&Registration::of(planned, cx)?, spec)?;
        if let Some(config) = config {
            self.config.get_or_init(|| config);
        }
        Ok(created)
    }

    fn inspect(&self, checkout: &Checkout, cx: &Context) -> Result<Work> {
        let doomed_branch = match checkout.branch_origin {
            BranchOrigin::Own => checkout.branch.as_deref(),
            BranchOrigin::Existing | BranchOrigin::Requested => None,
        };
        let inspection = |git| Inspection {
            git,
            base: checkout.base.as_deref(),
            stacked: checkout.stacked,
            doomed_branch,
            project: Some(&checkout.project),
            doomed_dir: Some(&checkout.path),
        };
        if fs::exists(&checkout.path) {
            self.verify(checkout, cx)?;
            let inspection = inspection(Git::in_checkout(checkout, cx)?);
            let mut work = inspection.run()?;
            let applied = store::applied_dir(&checkout.id, cx)?;
            if fs::exists(&applied) {
                repo::count_as_saved_if_committed(&inspection, &applied, &mut work)?;
            }
            return Ok(work);
        }
        let Ok(registration) = Registration::of(checkout, cx) else {
            return Ok(Work::default());
        };
        if let Some(path) = self.moved_to(checkout, cx) {
            return Ok(Work::moved_to(&path));
        }
        repo::inspect_gone(&inspection(registration.main()), &registration.git_dir)
    }

    fn remove(&self, checkout: &Checkout, cx: &Context) -> Result<Removal> {
        // Without the repository there is no registration left, and no proof that the directory is ours.
        if let Ok(registration) = Registration::of(checkout, cx) {
            registration.unregister()?;
        }
        Ok(Removal::Removed)
    }
}

impl Identity for GitProvider {
    fn verify(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        let registration = Registration::of(checkout, cx)?;
        if registration.owns_directory() && registration.git_dir.is_dir() {
            Ok(())
        } else {
            Err(not_the_worktree(checkout))
        }
    }

    fn is_replaced(&self, checkout: &Checkout) -> bool {
        let Some(registration) = &checkout.registration else {
            return false;
        };
        match Layout::at(&checkout.path) {
            Some(layout) => !layout.is_linked() || !layout.git_dir.ends_with(registration),
            None => {
                !fs::exists(&checkout.path.join(".git")) && Vcs::marked_at(&checkout.path).is_some()
            }
        }
    }

    fn moved_to(&self, checkout: &Checkout, cx: &Context) -> Option<PathBuf> {
        let registration = Registration::of(checkout, cx).ok()?;
        registration
            .moved_to()
            .or_else(|| registration.renamed_to())
    }

    fn relocate(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        let registration = Registration::of(checkout, cx)?;
        let git_dir = &registration.git_dir;
        let names_it = Layout::linked_from(&checkout.path)
            .is_some_and(|target| target.file_name() == git_dir.file_name());
        if !names_it || !git_dir.is_dir() {
            let path = checkout.path.display();
            return Err(err!(
                PathInUse,
                "{path} is not the worktree `{}`",
                checkout.name
            ));
        }
        registration.link(git_dir, &checkout.path)?;
        repo::submodule_links::relink(git_dir, &checkout.path, cx)?;
        repo::mend_nested_links(&checkout.path)
    }

    fn forget(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        match Registration::of(checkout, cx) {
            Ok(registration) => registration.drop_baseline(),
            Err(_) => Ok(()),
        }
    }
}

impl IgnoreRules for GitProvider {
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
            repo::ignored_and_untracked(&git, paths)
        } else {
            repo::ignored(&git, paths)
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
        tracked::files(&Registration::of(checkout, cx)?, commit, is_wanted).map(Some)
    }
}

impl Changes for GitProvider {
    fn mark_ready(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        let stamp = Registration::of(checkout, cx)?
            .git_dir
            .join(trash::READY_STAMP);
        if !fs::exists(&stamp) {
            fs::touch(&stamp)?;
        }
        Ok(())
    }

    fn summary(&self, checkout: &Checkout, work: &Work, cx: &Context) -> Option<Summary> {
        repo::summary(checkout, work, cx)
    }

    fn write_diff(
        &self,
        checkout: &Checkout,
        _: &[PathBuf],
        out: &mut dyn Write,
        cx: &Context,
    ) -> Result<Vec<LargeFile>> {
        let git = Git::in_checkout(checkout, cx)?;
        let carried = Refs::open(&git).tree(&Registration::of(checkout, cx)?.baseline_ref())?;
        let baseline = Baseline {
            base: checkout.base.as_deref(),
            carried: carried.as_deref(),
            project: Some(&checkout.project),
        };
        changes::write_patch(&git, &baseline, out)
    }
}

impl Preparation for GitProvider {
    fn prepare(&self, checkout: &Checkout, is_new: bool, cx: &Context) -> Result<Vec<PathBuf>> {
        let config = match self.config.get() {
            Some(config) => config.clone(),
            None => Config::read(&Git::new(&checkout.path, cx))?,
        };
        prepare::run(&Registration::of(checkout, cx)?, &config, is_new)
    }
}

impl Hiding for GitProvider {
    fn hide(&self, checkout: &Checkout, paths: &[PathBuf], cx: &Context) -> Result<()> {
        prepare::hide(&Registration::of(checkout, cx)?, paths)
    }
}

impl Carrying for GitProvider {
    fn carry(
        &self,
        from: &Path,
        checkout: &Checkout,
        placed: &[PathBuf],
        cx: &Context,
    ) -> Result<()> {
        carry::carry(from, checkout, placed, cx)
    }
}

impl Branches for GitProvider {
    fn drop_branch(
        &self,
        checkout: &Checkout,
        trash_id: Option<&str>,
        cx: &Context,
    ) -> Result<bool> {
        let (Some(name), Ok(registration)) = (&checkout.branch, Registration::of(checkout, cx))
        else {
            return Ok(false);
        };
        let expected = match (checkout.branch_origin, trash_id) {
            (BranchOrigin::Own, Some(id)) => Pins::new(&registration.main(), id).branch_tip()?,
            (BranchOrigin::Own | BranchOrigin::Requested, None) => checkout.base.clone(),
            (BranchOrigin::Existing, _) | (BranchOrigin::Requested, Some(_)) => None,
        };
        match expected {
            Some(expected) => branch::delete(&registration, name, &expected),
            None => Ok(false),
        }
    }
}

impl Requirements for GitProvider {
    fn check(&self, project: &Path, cx: &Context) -> Result<()> {
        let git = Git::new(project, cx);
        let version = git.run(&["version"])?;
        let numbers: Vec<u32> = version
            .split([' ', '.'])
            .filter_map(|part| part.parse().ok())
            .take(2)
            .collect();
        if numbers[..] < OLDEST_GIT[..] {
            return Err(err!(MissingProgram, "{version} is older than 2.39").hint("Upgrade git."));
        }
        // Git refuses some repositories, such as one that another user owns.
        git.run(&["rev-parse", "--git-dir"])?;
        Ok(())
    }

    fn is_installed(&self, project: &Path, cx: &Context) -> bool {
        crate::sys::process::find("git".as_ref(), project, cx).is_ok()
    }
}
