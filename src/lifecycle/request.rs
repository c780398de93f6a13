//! What `new` is asked, and what it answers.

use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::settings::Span;
use crate::store::Lifetime;
use crate::sys::process::Mark;
use crate::{Method, PullRequest, Result, Worktree, err};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CreateRequest {
    /// A name, `#123`, or a pull request's URL. Default: a generated name.
    pub name: Option<String>,
    /// The revision to start from.
    pub base: Option<String>,
    /// Check out this local or remote branch, or make it.
    pub branch: Option<String>,
    pub provider: Option<String>,
    /// Start from HEAD and bring the uncommitted changes along, and from inside a worktree its data.
    pub carry: bool,
    /// Start with this worktree's commits, uncommitted changes and data.
    pub from: Option<String>,
    /// Check out only these folders.
    pub sparse: Vec<String>,
    /// Fetch first, or do not. Default: if the last fetch is old.
    pub fetch: Option<bool>,
    /// Leave resources, setup hooks and services for `setup`.
    pub no_setup: bool,
    /// If setup fails, keep the worktree in the state `failed`.
    pub keep_on_failure: bool,
    /// Let `gc` remove it once it is idle and has no unsaved work.
    pub ephemeral: bool,
    /// Ephemeral, and due after this time, such as `2h`.
    pub ttl: Option<Span>,
    /// Start from HEAD unless the settings name a `baseRef`, as suits a subagent.
    #[serde(skip)]
    pub prefer_head: bool,
    /// Set by [`CreateRequest::provisional`].
    #[serde(skip)]
    #[doc(hidden)]
    pub runner: Option<String>,
}

impl CreateRequest {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..Self::default()
        }
    }

    /// For a session that will discard the worktree. If that is killed, its next run replaces the
    /// worktree, and `gc` removes it unless it has unsaved work.
    pub fn provisional(self) -> Self {
        Self {
            runner: Some(Mark::new_operation()),
            ..self
        }
    }

    pub(super) fn pull_request(&self) -> Option<PullRequest> {
        PullRequest::parse(self.name.as_deref()?)
    }

    pub(super) fn lifetime(&self, now: SystemTime) -> Lifetime {
        match self.ttl {
            Some(Span(ttl)) => Lifetime::Until(now + ttl),
            None if self.ephemeral => Lifetime::UntilIdle,
            None => Lifetime::Lasting,
        }
    }

    /// Refuses options that contradict each other.
    pub(super) fn check(&self) -> Result<()> {
        let is_pull_request = self.pull_request().is_some();
        if self.from.is_some() && (self.base.is_some() || is_pull_request) {
            return Err(err!(
                Usage,
                "--from starts from that worktree, so it goes with no other base"
            )
            .hint("Leave one of the two out."));
        }
        if self.carry && (self.base.is_some() || is_pull_request) {
            return Err(err!(
                Usage,
                "--carry starts from HEAD, so it goes with no other base"
            )
            .hint("Leave one of the two out."));
        }
        if is_pull_request && (self.base.is_some() || self.branch.is_some()) {
            return Err(err!(
                Usage,
                "a pull request has its own commit, so it goes with neither --base nor --branch"
            ));
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CreateOutcome {
    #[serde(flatten)]
    pub worktree: Worktree,
    pub is_new: bool,
    pub method: Method,
}
