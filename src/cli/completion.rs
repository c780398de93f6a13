//! The worktrees that a shell offers for a name.

use clap_complete::CompletionCandidate;

use crate::{Context, Engine, ListRequest, Result, Worktree};

pub fn worktrees(cx: &Context) -> Result<Vec<Worktree>> {
    Ok(Engine::open(cx)?
        .list(&ListRequest {
            quick: true,
            all: false,
        })?
        .worktrees)
}

pub fn worktree_names() -> Vec<CompletionCandidate> {
    worktrees(&Context::from_process())
        .unwrap_or_default()
        .into_iter()
        .map(|worktree| CompletionCandidate::new(worktree.name))
        .collect()
}
