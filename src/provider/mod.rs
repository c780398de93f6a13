//! Providers make, inspect and remove the working copy itself. The lifecycle does everything around that.
//!
//! This is the only module that knows any version control system. A [`Provider`] has four required
//! methods. Whatever else it can do, it says in its [`Capabilities`].

mod beside;
mod capabilities;
mod catalog;
mod disposable;
mod git;
mod hook;
mod inventory;
mod parts;
mod patch;
mod patch_files;
mod project;
mod refusals;
mod regenerable;
mod repository;
mod saved_copy;
mod spares;
mod spec;
mod trash;

pub use capabilities::{Capabilities, Removes};
pub(crate) use catalog::Providers;
pub use catalog::{ProviderInfo, script};
pub use disposable::Disposable;
#[cfg(any(feature = "postgres", feature = "mysql"))]
pub(crate) use git::store_of;
pub(crate) use git::{
    Application, apply_patch, has_repository_link, hide_from_enclosing_checkout, is_linked_checkout,
};
pub(crate) use hook::Configuration;
pub use inventory::inspect_by_listing;
pub(crate) use inventory::{own_files, write_as_original};
pub use parts::{
    Branches, Carrying, Changes, Hiding, Identity, IgnoreRules, Preparation, Requirements,
};
pub(crate) use patch::Tally;
pub use patch::{Diff, DiffStat, LargeFile, Original};
pub use patch_files::{Change, ChangedFile, FileDiffs};
pub use project::Project;
pub(crate) use project::repository_at;
pub(crate) use repository::{Repository, Strangers, Tracked, TrackedLookup};
pub(crate) use saved_copy::{keep_commits, keeping_brought_work};
pub use spares::{Spare, SpareStorage};
pub use spec::{Base, Created, Spec};
pub use trash::{TrashEntry, TrashStorage};

use crate::{Checkout, Context, Result, Work};

/// One way of making working copies, such as a version control system.
///
/// The lifecycle calls `plan` and records the answer, then `create`. Before any removal it calls
/// `inspect`, saves the work to the trash, and calls `remove`.
pub trait Provider: Send + Sync {
    /// The name by which requests and settings choose it. It is recorded with each worktree.
    fn name(&self) -> &str;

    /// Makes the working copy at `planned.path`, where there is nothing yet, or an empty folder.
    /// The parent folder may not exist either. After an error, the lifecycle calls `remove`.
    ///
    /// The user may have put the worktrees inside `planned.project`. A provider that copies that
    /// folder must leave them out, or refuse in `plan`.
    fn create(&self, spec: &Spec, planned: &Checkout, cx: &Context) -> Result<Created>;

    /// Finds what a removal would lose. The directory may be gone. An error counts as unsaved work.
    /// A provider without version control can call [`inspect_by_listing`].
    fn inspect(&self, checkout: &Checkout, cx: &Context) -> Result<Work>;

    /// Deletes the working copy. It must be safe to repeat, and to call on a creation that stopped halfway.
    fn remove(&self, checkout: &Checkout, cx: &Context) -> Result<Removal>;

    /// Checks the request and says what will be made, changing nothing. The lifecycle records the
    /// answer first, so that a creation that is killed can be undone.
    fn plan(&self, spec: &Spec, _cx: &Context) -> Result<Checkout> {
        refusals::require_vacant(&spec.checkout.path)?;
        Ok(spec.checkout.clone())
    }

    /// What else it can do. The default suits a provider that makes plain folders.
    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities::default()
    }
}

/// What became of a directory that a provider was asked to remove.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Removal {
    Removed,
    /// The directory is still there, for this reason.
    Left(String),
}
