//! The provider that is a set of hooks: the user's own, or one of the built-in scripts.

mod answer;
mod create;
mod probe;
mod status;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use answer::Answer;

use super::git::repo::{Baseline, Git, Layout, changes, vcs_at};
use super::inventory::Inventory;
use super::refusals::require_vacant;
use super::{
    Capabilities, Changes, Created, Identity, IgnoreRules, Preparation, Provider, Removal, Removes,
    Requirements, Spec, beside,
};
use crate::hook::{self, Call, scripts};
use crate::provider::LargeFile;
use crate::settings::{Hook, ProviderHooks};
use crate::sys::{fs, process};
use crate::{Checkout, Context, Result, Summary, Vars, Vcs, Work, virtualenv};

/// The name of the provider that runs the user's hooks.
pub const NAME: &str = "hook";
/// The script that copies a plain folder. Each other one is named after the program that it drives.
const COPY: &str = "copy";

/// What a provider that runs hooks is given.
pub struct Configuration<'a> {
    /// The user's hooks.
    pub hooks: &'a ProviderHooks,
    pub env: &'a Vars,
    /// Gives the variables for imported hooks. It is called only if there are such hooks.
    pub imported_env: &'a dyn Fn() -> Vars,
}

#[derive(Default)]
pub struct HookProvider {
    name: String,
    hooks: ProviderHooks,
    env: Vars,
    imported_env: Vars,
}

impl HookProvider {
    /// The user's hooks or a built-in script. `None` if the name is neither.
    pub fn named(name: &str, configuration: &Configuration) -> Option<Self> {
        let hooks = if name == NAME {
            configuration.hooks.clone()
        } else {
            scripts::hooks(name)?
        };
        let imported_env = if hooks.all().any(|hook| hook.origin.imported) {
            (configuration.imported_env)()
        } else {
            Vars::new()
        };
        Some(Self {
            name: name.into(),
            hooks,
            env: configuration.env.clone(),
            imported_env,
        })
    }

    /// The built-in scripts, only to be asked what they need.
    pub fn built_in() -> impl Iterator<Item = Self> {
        let names = scripts::BUILT_IN.into_iter().map(|(name, _)| name.into());
        names.map(|name| Self {
            name,
            ..Self::default()
        })
    }

    fn is_users(&self) -> bool {
        self.name == NAME
    }

    fn call<'a>(&self, event: &'a str, checkout: &'a Checkout) -> Call<'a> {
        let is_for_people = event == hook::REMOVE || (event == hook::CREATE && self.is_users());
        Call {
            imported_env: self.imported_env.clone(),
            private_stdout: !is_for_people,
            ..Call::new(event, checkout, self.env.clone())
        }
    }

    /// The provider's own hook for an event, else the built-in one of the system that the directory is a checkout of.
    fn hook_for(
        &self,
        checkout: &Checkout,
        event: fn(&ProviderHooks) -> &Vec<Hook>,
    ) -> Option<Hook> {
        if let Some(own) = event(&self.hooks).first() {
            return Some(own.clone());
        }
        let built_in = scripts::hooks(vcs_at(&checkout.path)?.name())?;
        event(&built_in).first().cloned()
    }
}

impl Provider for HookProvider {
    fn name(&self) -> &str {
        &self.name
    }

    fn capabilities(&self) -> Capabilities<'_> {
        let mut capabilities = Capabilities {
            runs_user_code: self.is_users(),
            revisions: true,
            fills_worktree: true,
            removes: Removes::OnRequest,
            resumes_setup: false,
            restores_in_place: false,
            identity: self,
            ignore_rules: self,
            changes: self,
            ..Capabilities::default()
        };
        if self.hooks.remove.is_empty() {
            capabilities.removes = Removes::Never;
        }
        match self.name.as_str() {
            NAME => {}
            COPY => capabilities.preparation = Some(&RepointVirtualenvs),
            _ => capabilities.requirements = Some(self),
        }
        capabilities
    }

    fn plan(&self, spec: &Spec, _: &Context) -> Result<Checkout> {
        // The user's hook may choose any path, so the suggested one need not be free.
        if !self.is_users() {
            require_vacant(&spec.checkout.path)?;
        }
        Ok(Checkout {
            hook_based: true,
            base: spec.base.revision().map(String::from),
            fresh: fs::is_vacant(&spec.checkout.path),
            ..spec.checkout.clone()
        })
    }

    fn create(&self, spec: &Spec, planned: &Checkout, cx: &Context) -> Result<Created> {
        create::create(self, spec, planned, cx)
    }

    fn inspect(&self, checkout: &Checkout, cx: &Context) -> Result<Work> {
        let work = status::inspect(self, checkout, cx);
        match beside::reason_to_stay(checkout, cx)? {
            None => work,
            locked => Ok(Work {
                locked,
                ..work.unwrap_or_else(Work::unverifiable)
            }),
        }
    }

    /// The directory decides whether the hooks have succeeded, whatever their exit codes.
    fn remove(&self, checkout: &Checkout, cx: &Context) -> Result<Removal> {
        let call = self.call(hook::REMOVE, checkout);
        let mut reports = Vec::new();
        for hook in &self.hooks.remove {
            let outcome = call.run(hook, cx, &mut |_| Ok(()))?;
            reports.push(format!("{hook}: {}", outcome.report()));
        }
        if !fs::exists(&checkout.path) {
            return Ok(Removal::Removed);
        }
        let path = checkout.path.display();
        Ok(Removal::Left(if reports.is_empty() {
            format!("No WorktreeRemove hook configured, hook-based worktree left at: {path}")
        } else {
            format!(
                "the WorktreeRemove hook left {path} in place: {}",
                reports.join("\n")
            )
        }))
    }
}

impl Identity for HookProvider {
    fn recover(&self, planned: &Checkout, cx: &Context) -> Result<Option<Checkout>> {
        if self.is_users() {
            return Answer::recover(planned, cx);
        }
        // The built-in scripts always take the suggested path, which was vacant.
        Ok(Some(planned.clone()))
    }

    fn is_replaced(&self, checkout: &Checkout) -> bool {
        super::git::GitProvider::default().is_replaced(checkout)
    }

    fn moved_to(&self, checkout: &Checkout, cx: &Context) -> Option<PathBuf> {
        super::git::GitProvider::default().moved_to(checkout, cx)
    }

    fn relocate(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        if Layout::registered(checkout).is_some_and(|layout| layout.git_dir.is_dir()) {
            super::git::GitProvider::default().relocate(checkout, cx)?;
        }
        Ok(())
    }
}

impl IgnoreRules for HookProvider {
    fn ignored(
        &self,
        checkout: &Checkout,
        paths: &[PathBuf],
        cx: &Context,
    ) -> Result<BTreeSet<PathBuf>> {
        probe::ignored(self, checkout, paths, cx)
    }
}

impl Changes for HookProvider {
    fn mark_ready(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        Inventory.mark_ready(checkout, cx)
    }

    fn mark_ready_again(&self, checkout: &Checkout, cx: &Context) -> Result<()> {
        Inventory.mark_ready_again(checkout, cx)
    }

    fn summary(&self, checkout: &Checkout, work: &Work, cx: &Context) -> Option<Summary> {
        super::git::repo::summary(checkout, work, cx)
    }

    fn write_diff(
        &self,
        checkout: &Checkout,
        placed: &[PathBuf],
        out: &mut dyn Write,
        cx: &Context,
    ) -> Result<Vec<LargeFile>> {
        if let Some(hook) = self.hook_for(checkout, |hooks| &hooks.diff) {
            let call = self.call(hook::DIFF, checkout);
            call.run_checked(&hook, cx, &mut |bytes| Ok(out.write_all(bytes)?))?;
            return Ok(Vec::new());
        }
        if vcs_at(&checkout.path) == Some(Vcs::Git) {
            let baseline = Baseline {
                base: Some(checkout.base.as_deref().unwrap_or("HEAD")),
                carried: None,
                project: Some(checkout.project.as_path())
                    .filter(|_| checkout.registration.is_some()),
            };
            return changes::write_patch(&Git::in_checkout(checkout, cx)?, &baseline, out);
        }
        Inventory.write_diff(checkout, placed, out, cx)
    }
}

impl Requirements for HookProvider {
    fn check(&self, project: &Path, cx: &Context) -> Result<()> {
        process::find(self.name.as_ref(), project, cx).map(drop)
    }
}

/// A plain copy brings the project's virtualenvs along, which still name the project.
struct RepointVirtualenvs;

impl Preparation for RepointVirtualenvs {
    fn prepare(&self, checkout: &Checkout, is_new: bool, _: &Context) -> Result<Vec<PathBuf>> {
        if is_new {
            virtualenv::repoint_tree(&checkout.project, &checkout.path)?;
        }
        Ok(Vec::new())
    }
}
