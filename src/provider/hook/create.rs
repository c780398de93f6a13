//! Runs the create hooks, and turns their answer into a checkout.

use std::time::SystemTime;

use super::HookProvider;
use super::answer::Answer;
use crate::hook::{self, Outcome};
use crate::provider::git::repo::{self, Git, Layout, Refs, vcs_at};
use crate::provider::{Base, Created, Spec, inventory};
use crate::settings::Hook;
use crate::sys::process::Exit;
use crate::{Checkout, Code, Context, Error, Method, Result, Vcs, err};

pub fn create(
    provider: &HookProvider,
    spec: &Spec,
    planned: &Checkout,
    cx: &Context,
) -> Result<Created> {
    let started = SystemTime::now();
    let mut answer = Answer::begin(planned, cx)?;
    cx.step("create hooks starting");
    let outcome =
        run_hooks(provider, planned, &mut answer, cx).inspect_err(|error| answer.settle(error))?;
    cx.step("create hooks done");

    let mut checkout = answer.checkout(&outcome.stdout, cx).map_err(|cause| {
        answer.forget();
        unusable_answer(&provider.hooks.create, outcome, &cause)
    })?;
    if vcs_at(&checkout.path) == Some(Vcs::Git) {
        read_git_state(&mut checkout, spec, cx);
    }
    if provider.is_users() {
        answer.note_checkouts_beside(&checkout, cx)?;
    }
    inventory::mark_created(&checkout, cx)?;
    Ok(Created::new(checkout, Method::Hook, started))
}

/// Runs all create hooks, and returns the output of the first that succeeds and prints something.
fn run_hooks(
    provider: &HookProvider,
    planned: &Checkout,
    answer: &mut Answer,
    cx: &Context,
) -> Result<Outcome> {
    let call = provider.call(hook::CREATE, planned);
    let mut hooks = provider.hooks.create.iter();
    let mut failed = Vec::new();
    let mut silent = Vec::new();
    let winner = loop {
        let Some(hook) = hooks.next() else {
            return Err(no_path(provider, &[failed, silent].concat()));
        };
        let outcome = call.run(hook, cx, &mut |bytes| answer.append(bytes))?;
        if outcome.exit.success() && hook::last_line(&outcome.stdout).is_some() {
            break outcome;
        }
        // A hook that timed out had no chance to clean up, so what it printed stays known.
        if matches!(outcome.exit, Exit::Code(_)) {
            answer.clear()?;
        }
        let reports = if outcome.exit.success() {
            &mut silent
        } else {
            &mut failed
        };
        reports.push(call.failure(hook, outcome.report()).message);
    };

    for hook in hooks {
        let outcome = call.run(hook, cx, &mut |_| Ok(()))?;
        if !outcome.exit.success() {
            cx.warn(call.failure(hook, outcome.report()).message);
        } else if let Some(path) = hook::last_line(&outcome.stdout) {
            cx.warn(format!(
                "an earlier WorktreeCreate hook gave the path, so `{path}` from {hook} is ignored"
            ));
        }
    }
    Ok(winner)
}

fn no_path(provider: &HookProvider, reports: &[String]) -> Error {
    let hint = if provider.is_users() {
        "A create hook must exit 0 and print the worktree's path as its last line."
    } else {
        "Fix what the message names, then run the command again."
    };
    Error::new(Code::HookFailed, reports.join("\n")).hint(hint)
}

fn unusable_answer(hooks: &[Hook], mut outcome: Outcome, cause: &str) -> Error {
    let commands: Vec<String> = hooks.iter().map(Hook::to_string).collect();
    let mut message = format!("{}: {cause}", commands.join("; "));
    if !outcome.stderr.trim().is_empty() {
        outcome.stdout.clear();
        message += &format!("\n{}", outcome.report());
    }
    err!(HookFailed, "WorktreeCreate hook failed: {message}")
        .hint("Make the hook print, as its last line, a directory that holds only this worktree.")
}

/// Notes the commit, branch and registration of a git checkout that a hook has made. It never fails,
/// which would leave the new directory unrecorded.
fn read_git_state(checkout: &mut Checkout, spec: &Spec, cx: &Context) {
    let path = checkout.path.clone();
    let refs = Refs::open(&Git::new(&path, cx));
    checkout.branch = refs.current_branch().ok().flatten();
    // In a checkout that was there before, HEAD may be somebody's unpushed work.
    checkout.base = if checkout.fresh {
        refs.commit("HEAD").ok().flatten()
    } else {
        None
    };
    let linked = Layout::at(&path).filter(Layout::is_linked);
    checkout.registration =
        linked.and_then(|layout| Some(layout.git_dir.file_name()?.to_str()?.into()));
    if Layout::registered(checkout).is_some() && !matches!(spec.base, Base::Request(_)) {
        checkout.stacked =
            repo::is_stacked(&Git::new(&checkout.project, cx), checkout).unwrap_or(false);
    }
}
