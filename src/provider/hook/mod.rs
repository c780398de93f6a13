//! The provider that is a set of hooks: the user's own, or one of the built-in scripts.

mod answer;
mod status;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use answer::Answer;

use super::{Base, Created, Provider, Removal, Spec, listing};
use crate::git::{self, Git, Layout, Refs, changes};
use crate::hook::{self, Call, scripts};
use crate::model::{Checkout, Method, Vars, Work};
use crate::project::Vcs;
use crate::settings::{Hook, ProviderHooks};
use crate::{Context, Result, fs};

pub const NAME: &str = "hook";

pub struct HookProvider {
    pub name: String,
    pub hooks: ProviderHooks,
    pub env: Vars,
    pub imported_env: Vars,
}

impl HookProvider {
    fn call<'a>(&self, event: &'a str, checkout: &'a Checkout) -> Call<'a> {
        let private_stdout = event != hook::REMOVE && (event != hook::CREATE || self.name != NAME);
        Call {
            imported_env: self.imported_env.clone(),
            private_stdout,
            ..Call::new(event, checkout, self.env.clone())
        }
    }

    /// The provider's own hook for an event, else the built-in one of the system that the directory is a checkout of.
    fn hook_for(
        &self,
        checkout: &Checkout,
        event: fn(&ProviderHooks) -> &Vec<Hook>,
    ) -> Option<Hook> {
        let built_in = || scripts::hooks(Vcs::at(&checkout.path)?.name());
        event(&self.hooks)
            .first()
            .cloned()
            .or_else(|| event(&built_in()?).first().cloned())
    }

    /// Runs all create hooks, and returns the output of the first that succeeds and prints something.
    fn run_create_hooks(
        &self,
        asked: &Checkout,
        answer: &mut Answer,
        cx: &Context,
    ) -> Result<hook::Outcome> {
        let call = self.call(hook::CREATE, asked);
        let (mut winner, mut failures) = (None, Vec::new());
        for hook in &self.hooks.create {
            let outcome = call.run(hook, cx, &mut |bytes| {
                if winner.is_none() {
                    answer.append(bytes)
                } else {
                    Ok(())
                }
            })?;
            match (hook::last_line(&outcome.stdout).filter(|_| outcome.exit.success()), &winner) {
                (Some(_), None) => winner = Some(outcome),
                (Some(path), Some(_)) => cx.warn(format!(
                    "an earlier WorktreeCreate hook gave the path, so `{path}` from {hook} is ignored"
                )),
                (None, Some(_)) if outcome.exit.success() => {}
                (None, Some(_)) => cx.warn(call.failure(hook, outcome.report()).message),
                (None, None) => {
                    // A hook that timed out had no chance to clean up, so what it printed stays known.
                    if matches!(outcome.exit, crate::process::Exit::Code(_)) {
                        answer.clear()?;
                    }
                    failures.push((outcome.exit.success(), call.failure(hook, outcome.report())));
                }
            }
        }
        failures.sort_by_key(|(succeeded, _)| *succeeded);
        winner.ok_or_else(|| {
            let messages: Vec<_> = failures
                .into_iter()
                .map(|(_, failure)| failure.message)
                .collect();
            let error = crate::Error::new(crate::Code::HookFailed, messages.join("\n"));
            match self.name.as_str() {
                NAME => error.hint(
                    "A create hook must exit 0 and print the worktree's path as its last line.",
                ),
                _ => error.hint("Fix what the message names, then run the command again."),
            }
        })
    }
}

impl Provider for HookProvider {
    fn name(&self) -> &str {
        &self.name
    }

    fn plan(&self, spec: &Spec, _: &Context) -> Result<Checkout> {
        super::refuse_git_options(&self.name, spec)?;
        if self.name != NAME {
            super::require_vacant(&spec.checkout.path)?;
        }
        let (base, fresh) = (
            spec.base.revision().map(Into::into),
            fs::is_vacant(&spec.checkout.path),
        );
        Ok(Checkout {
            hook_based: true,
            base,
            fresh,
            ..spec.checkout.clone()
        })
    }

    fn create(&self, spec: &Spec, planned: &Checkout, cx: &Context) -> Result<Created> {
        let (started, mut answer) = (SystemTime::now(), Answer::begin(planned, cx)?);
        cx.step("create hooks starting");
        let outcome = self
            .run_create_hooks(planned, &mut answer, cx)
            .inspect_err(|error| answer.settle(error))?;
        cx.step("create hooks done");
        let mut checkout = answer.checkout(&outcome.stdout, cx).map_err(|cause| {
            answer.forget();
            let said = hook::Outcome {
                stdout: String::new(),
                ..outcome
            };
            let stderr = if said.stderr.trim().is_empty() {
                String::new()
            } else {
                format!("\n{}", said.report())
            };
            let commands: Vec<String> = self.hooks.create.iter().map(Hook::to_string).collect();
            crate::error::err!(
                HookFailed,
                "WorktreeCreate hook failed: {}: {cause}{stderr}",
                commands.join("; ")
            )
            .hint(
                "Make the hook print, as its last line, a directory that holds only this worktree.",
            )
        })?;
        if Vcs::at(&checkout.path) == Some(Vcs::Git) {
            let refs = Refs::open(&Git::new(&checkout.path, cx));
            let (base, branch) = (
                refs.commit("HEAD").ok().flatten(),
                refs.current_branch().ok().flatten(),
            );
            drop(refs);
            // In a checkout that was there before, HEAD may be somebody's unpushed work.
            checkout.registration = Layout::at(&checkout.path)
                .filter(Layout::is_linked)
                .and_then(|layout| Some(layout.git_dir.file_name()?.to_str()?.into()));
            (checkout.base, checkout.branch) = (base.filter(|_| checkout.fresh), branch);
            if Layout::registered(&checkout).is_some() && !matches!(spec.base, Base::Request(_)) {
                // A failure here would leave the new directory unrecorded.
                checkout.stacked =
                    git::is_stacked(&Git::new(&checkout.project, cx), &checkout).unwrap_or(false);
            }
        }
        Ok(Created::new(checkout, Method::Hook, started))
    }

    fn recover(&self, planned: &Checkout, cx: &Context) -> Result<Option<Checkout>> {
        // The built-in scripts always take the suggested path, which was vacant.
        if self.name == NAME {
            Answer::recover(planned, cx)
        } else {
            Ok(Some(planned.clone()))
        }
    }

    /// A plain copy brings the project's virtualenvs along.
    fn prepare(&self, checkout: &Checkout, is_new: bool, _: &Context) -> Result<Vec<PathBuf>> {
        if is_new && self.name == "copy" {
            crate::populate::virtualenv::repoint_tree(&checkout.project, &checkout.path)?;
        }
        Ok(Vec::new())
    }

    fn inspect(&self, checkout: &Checkout, cx: &Context) -> Result<Work> {
        status::inspect(self, checkout, cx)
    }

    fn ignored(
        &self,
        checkout: &Checkout,
        paths: &[PathBuf],
        cx: &Context,
    ) -> Result<BTreeSet<PathBuf>> {
        status::ignored(self, checkout, paths, cx)
    }

    fn can_remove(&self) -> bool {
        !self.hooks.remove.is_empty()
    }

    fn remove(&self, checkout: &Checkout, cx: &Context) -> Result<Removal> {
        let call = self.call(hook::REMOVE, checkout);
        let mut reports = Vec::new();
        for hook in &self.hooks.remove {
            reports.push(format!(
                "{hook}: {}",
                call.run(hook, cx, &mut |_| Ok(()))?.report()
            ));
        }
        let path = checkout.path.display();
        Ok(match (fs::exists(&checkout.path), self.can_remove()) {
            (false, _) => Removal::Removed,
            (true, true) => Removal::Left(format!(
                "the WorktreeRemove hook left {path} in place: {}",
                reports.join("\n")
            )),
            (true, false) => Removal::Left(format!(
                "No WorktreeRemove hook configured, hook-based worktree left at: {path}"
            )),
        })
    }

    fn write_diff(
        &self,
        checkout: &Checkout,
        placed: &[PathBuf],
        out: &mut dyn Write,
        cx: &Context,
    ) -> Result<()> {
        match self.hook_for(checkout, |hooks| &hooks.diff) {
            Some(hook) => self
                .call(hook::DIFF, checkout)
                .run_checked(&hook, cx, &mut |bytes| Ok(out.write_all(bytes)?))
                .map(drop),
            None if Vcs::at(&checkout.path) == Some(Vcs::Git) => changes::write_patch(
                &Git::in_checkout(checkout, cx)?,
                Some(checkout.base.as_deref().unwrap_or("HEAD")),
                out,
            ),
            None => listing::write_diff(checkout, placed, out, cx),
        }
    }
}
