//! The part of a provider that makes removals restorable.

use std::path::PathBuf;

use super::Provider;
use super::disposable::Disposable;
use super::spec::Spec;
use crate::{Checkout, Context, Result, Unsaved};

/// One removal in the trash.
#[non_exhaustive]
pub struct TrashEntry<'a> {
    /// Unique, and safe as a file name.
    pub id: &'a str,
    /// The worktree as it was.
    pub checkout: &'a Checkout,
    pub unsaved: &'a Unsaved,
    pub head: Option<&'a str>,
    /// What ramet had copied or linked into it.
    pub placed: &'a [PathBuf],
    pub disposable: &'a Disposable,
    /// False if the directory had been deleted by hand, so that only what lay outside it is saved.
    pub had_directory: bool,
    /// The project's state.
    pub(crate) store: &'a crate::store::Store,
}

/// Keeps the files and commits of removed worktrees. Every method must be safe to repeat after a kill.
pub trait TrashStorage {
    /// Saves the work. It runs before [`Provider::remove`], which is not called if this fails.
    fn save(&self, entry: &TrashEntry, cx: &Context) -> Result<()>;

    /// A vacant path on the worktree's filesystem, for a remove hook to move the tree to. `slim` deletes it.
    fn scrap(&self, _entry: &TrashEntry, _cx: &Context) -> Option<PathBuf> {
        None
    }

    /// Deletes what can be made again. It runs in the background, and again later if it fails as `in_use`.
    fn slim(&self, _entry: &TrashEntry, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Whether the entry has nothing to make a worktree from: its directory and its commits were gone already.
    fn is_empty(&self, _entry: &TrashEntry, _cx: &Context) -> bool {
        false
    }

    /// Says what `restore` will make, changing nothing.
    fn plan_restore(
        &self,
        provider: &dyn Provider,
        _entry: &TrashEntry,
        spec: &Spec,
        cx: &Context,
    ) -> Result<Checkout> {
        provider.plan(spec, cx)
    }

    /// Makes the planned worktree, with the saved work in it.
    fn restore(
        &self,
        provider: &dyn Provider,
        entry: &TrashEntry,
        spec: &Spec,
        planned: &Checkout,
        cx: &Context,
    ) -> Result<Checkout>;

    /// Takes back from an unfinished restore whatever was moved out of the trash.
    fn put_back(&self, _entry: &TrashEntry, _restoring: &Checkout, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Deletes the entry for good.
    fn purge(&self, entry: &TrashEntry, cx: &Context) -> Result<()>;

    /// The bytes that the entry takes on disk.
    fn disk_use(&self, entry: &TrashEntry, cx: &Context) -> u64;
}
