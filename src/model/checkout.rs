//! A worktree as its provider sees it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::name::Name;

/// A provider's working copy: all that is needed to inspect and remove it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkout {
    /// Unique among all worktrees, past ones too, and safe as a file name.
    pub id: String,
    pub name: Name,
    pub project: PathBuf,
    pub path: PathBuf,
    pub branch: Option<String>,
    /// The revision that the worktree started from.
    pub base: Option<String>,
    /// Whether `base` was another worktree's unmerged work, which this one may be the last to hold.
    #[serde(default)]
    pub stacked: bool,
    /// When its creation began. Without version control, the project's files at that time are its base.
    #[serde(default, with = "humantime_serde")]
    pub as_of: Option<SystemTime>,
    pub branch_origin: BranchOrigin,
    /// The name under which the version control system knows it, for a provider that needs one.
    pub registration: Option<String>,
    /// Whether hooks made it. This is only shown: the lifecycle goes by the provider's capabilities.
    pub hook_based: bool,
    /// False for a directory that a create hook named but that was there before.
    pub fresh: bool,
    /// A stranger's code: it gets no secrets, and nothing of it may run.
    pub quarantined: bool,
}

impl Checkout {
    /// What a provider is offered to plan with: a new id, a name and a place.
    pub(crate) fn suggested(name: &Name, project: &Path, path: PathBuf) -> Self {
        Self {
            id: name.new_id(),
            name: name.clone(),
            project: project.into(),
            path,
            branch: None,
            base: None,
            stacked: false,
            as_of: Some(SystemTime::now()),
            branch_origin: BranchOrigin::Existing,
            registration: None,
            hook_based: false,
            fresh: true,
            quarantined: false,
        }
    }
}

/// Who made a worktree's branch, which decides whether ramet may delete it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum BranchOrigin {
    /// Not made by ramet, and never deleted.
    Existing,
    /// Made for `--branch`: a rollback deletes it, a removal does not.
    Requested,
    /// The worktree's own branch, which goes with it.
    Own,
}

/// How the files got into a worktree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// The worktree was there already.
    Existing,
    Spare,
    /// Mostly cloned from the main checkout, sharing its data on disk.
    Reflink,
    /// Mostly copied from the main checkout.
    Copy,
    /// Mostly unpacked from the object store.
    Objects,
    /// Written by the git program.
    Git,
    Hook,
    /// Taken back from the trash.
    Restore,
    /// Made by any other provider.
    Provider,
}
