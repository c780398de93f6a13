//! What removing a hook-based worktree would lose: by its status hook, its version control, or its listing.

use std::path::Path;

use serde::Deserialize;

use super::HookProvider;
use crate::hook::{self, MESSAGE_LIMIT};
use crate::provider::Identity;
use crate::provider::git::repo::{self, Git, Inspection, Layout, nested_repositories, vcs_at};
use crate::provider::inventory::inspect_by_listing;
use crate::settings::Hook;
use crate::sys::fs::{self, read_user_file};
use crate::{Checkout, Context, Loss, Nested, Result, Unsaved, Vcs, Work, err};

/// What a `WorktreeStatus` hook prints.
#[derive(Deserialize)]
struct Status {
    files: Option<Vec<String>>,
    commits: Option<usize>,
    /// Anything else that would be lost, in words.
    #[serde(default)]
    other: Vec<Loss>,
    /// Some of the files belong to another repository, and are not in the diff.
    #[serde(default)]
    externals: bool,
    /// The revision to start from when the worktree is restored.
    revision: Option<String>,
}

impl Status {
    /// Reads the whole output or, if a hook printed other things first, its last line.
    fn parse(printed: &str) -> Result<Self, String> {
        let from_last_line = || serde_json::from_str(&hook::last_line(printed)?).ok();
        let status: Self = serde_json::from_str(printed)
            .or_else(|cause| from_last_line().ok_or(cause.to_string()))?;
        if status.files.is_none() && status.commits.is_none() {
            return Err("it has neither".into());
        }
        Ok(status)
    }
}

pub fn inspect(provider: &HookProvider, checkout: &Checkout, cx: &Context) -> Result<Work> {
    let is_git = vcs_at(&checkout.path) == Some(Vcs::Git);
    let inspection = Inspection {
        doomed_dir: Some(&checkout.path),
        git: if is_git {
            Git::in_checkout(checkout, cx)?
        } else {
            Git::new(&checkout.path, cx)
        },
        base: checkout.base.as_deref(),
        stacked: checkout.stacked,
        // Whether the remove hook deletes the branch is its own affair, so assume that it does.
        doomed_branch: checkout.branch.as_deref(),
        project: Some(&checkout.project),
    };
    if !fs::exists(&checkout.path) {
        if let Some(path) = provider.moved_to(checkout, cx) {
            return Ok(Work::moved_to(&path));
        }
        let gone = |layout: Layout| {
            repo::inspect_gone(
                &Inspection {
                    git: Git::new(&checkout.project, cx),
                    ..inspection
                },
                &layout.git_dir,
            )
        };
        return Layout::registered(checkout).map_or_else(|| Ok(Work::default()), gone);
    }
    let Some(hook) = provider.hook_for(checkout, |hooks| &hooks.status) else {
        return if is_git {
            inspection.run()
        } else {
            inspect_by_listing(checkout, cx)
        };
    };

    let (status, nested) = crate::sys::sync::both(
        || ask(provider, &hook, checkout, cx),
        || nested_repositories(&checkout.path, Path::new("")),
    );
    let mut work = status?;
    if is_git && let Some(layout) = Layout::at(&checkout.path) {
        work.head = work
            .head
            .or(repo::Refs::open(&inspection.git).commit("HEAD")?);
        work.locked = repo::lock_reason(&layout.git_dir)?;
    }
    for path in nested?
        .iter()
        .filter(|path| !is_git && !is_part_of(checkout, path))
    {
        inspection.inner(path, Nested::Repository, None, &mut work.unsaved);
    }
    Ok(work)
}

/// Externals are the status hook's to report, and so are the subrepositories that the project has too.
fn is_part_of(checkout: &Checkout, nested: &Path) -> bool {
    let root = &checkout.path;
    let is_declared = |line: &str| {
        line.split_once('=')
            .is_some_and(|(path, _)| Path::new(path.trim()) == nested)
    };
    match (vcs_at(root), vcs_at(&root.join(nested))) {
        (Some(Vcs::Svn), Some(Vcs::Svn)) => true,
        (Some(Vcs::Hg), Some(Vcs::Hg))
            if fs::exists(&checkout.project.join(nested).join(".hg")) =>
        {
            read_user_file(&root.join(".hgsub"))
                .ok()
                .flatten()
                .is_some_and(|text| text.lines().any(is_declared))
        }
        _ => false,
    }
}

/// Runs a status hook.
pub fn ask(
    provider: &HookProvider,
    hook: &Hook,
    checkout: &Checkout,
    cx: &Context,
) -> Result<Work> {
    let call = provider.call(hook::STATUS, checkout);
    let mut printed = Vec::new();
    call.run_checked(hook, &cx.silent(), &mut |bytes| {
        printed.extend_from_slice(bytes);
        match printed.len() {
            0..=MESSAGE_LIMIT => Ok(()),
            _ => Err(err!(
                LimitExceeded,
                "the WorktreeStatus hook printed more than the limit of 16 MiB"
            )),
        }
    })?;
    let status = Status::parse(&String::from_utf8_lossy(&printed)).map_err(|cause| {
        call.failure(
            hook,
            format!("its output is not {{\"files\": [...], \"commits\": N}}: {cause}"),
        )
    })?;
    let mut unsaved = Unsaved {
        files: status.files.unwrap_or_default(),
        commits: status.commits.unwrap_or_default(),
        other: status.other,
        log: Vec::new(),
    };
    if status.externals {
        unsaved.other.push(Loss::Externals);
    }
    Ok(Work {
        unsaved,
        head: status.revision,
        ..Work::default()
    })
}
