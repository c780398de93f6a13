//! Everything that the lifecycle needs to know about a provider, in one value.

use super::inventory::Inventory;
use super::parts::{
    Branches, Carrying, Changes, Hiding, Identity, IgnoreRules, PlainFolder, Preparation,
    Requirements,
};
use super::saved_copy::SavedCopy;
use super::spares::SpareStorage;
use super::spec::{Base, Spec};
use super::trash::TrashStorage;
use crate::{Result, err};

/// What a provider can do. Start from the default, and name what differs:
/// `Capabilities { carrying: Some(self), ..Capabilities::default() }`.
#[derive(Clone, Copy)]
pub struct Capabilities<'a> {
    /// Its methods run the user's `Worktree*` hooks. Those are then recorded with each worktree, and
    /// need approval even for a look at it.
    pub runs_user_code: bool,
    /// What is in a worktree is its own affair. It gets no links, and includes only with `includeForHooks`.
    pub fills_worktree: bool,
    /// When [`Provider::remove`](super::Provider::remove) may be called.
    pub removes: Removes,
    /// After a kill during setup, `new` continues that setup. Otherwise it saves the files and starts again.
    pub resumes_setup: bool,
    /// A restored worktree gets its former path, even if the root has changed since.
    pub restores_in_place: bool,
    /// It honours [`Spec::base`]. Without this, `--base` and pull requests are refused.
    pub revisions: bool,
    /// It honours [`Spec::sparse`].
    pub sparse: bool,

    /// Default: any directory at the recorded path is the worktree.
    pub identity: &'a dyn Identity,
    /// Default: every path counts as ignored.
    pub ignore_rules: &'a dyn IgnoreRules,
    /// Default: the files are compared with an inventory, taken when the worktree became ready.
    pub changes: &'a dyn Changes,
    /// Default: a copy of what differs from that inventory.
    pub trash: &'a dyn TrashStorage,

    pub preparation: Option<&'a dyn Preparation>,
    pub hiding: Option<&'a dyn Hiding>,
    /// Needed for `--carry`.
    pub carrying: Option<&'a dyn Carrying>,
    /// Needed for `--branch`.
    pub branches: Option<&'a dyn Branches>,
    /// Needed for `warm`.
    pub spares: Option<&'a dyn SpareStorage>,
    /// Checked by `doctor`.
    pub requirements: Option<&'a dyn Requirements>,
}

/// When a provider may be asked to remove a worktree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removes {
    Always,
    /// For a directory that is gone, only when the user runs `remove` or `gc`.
    OnRequest,
    /// Asking does nothing, so a removal leaves the directory.
    Never,
}

impl Default for Capabilities<'_> {
    fn default() -> Self {
        Self {
            runs_user_code: false,
            fills_worktree: false,
            removes: Removes::Always,
            resumes_setup: true,
            restores_in_place: true,
            revisions: false,
            sparse: false,
            identity: &PlainFolder,
            ignore_rules: &PlainFolder,
            changes: &Inventory,
            trash: &SavedCopy,
            preparation: None,
            hiding: None,
            carrying: None,
            branches: None,
            spares: None,
            requirements: None,
        }
    }
}

impl Capabilities<'_> {
    /// Fails if the spec has an option that this provider cannot honour.
    pub(crate) fn check(&self, provider: &str, spec: &Spec) -> Result<()> {
        let option = if spec.branch.is_some() && self.branches.is_none() {
            "--branch"
        } else if matches!(spec.base, Base::Given(_)) && !self.revisions {
            "--base"
        } else if matches!(spec.base, Base::Request(_)) && !self.revisions {
            "a pull request"
        } else if spec.carry && self.carrying.is_none() {
            "--carry"
        } else if !spec.sparse.is_empty() && !self.sparse {
            "--sparse"
        } else {
            return Ok(());
        };
        Err(err!(
            Usage,
            "{option} needs the git provider, and this project uses `{provider}`"
        )
        .hint("Leave the option out, or in a git repository add `--provider git`."))
    }

    /// The part that keeps spares, for a command that needs it.
    pub(crate) fn require_spares(&self, provider: &str) -> Result<&dyn SpareStorage> {
        self.spares.ok_or_else(|| {
            err!(Usage, "the provider `{provider}` has no spares")
                .hint("Only git worktrees can be made in advance.")
        })
    }
}
