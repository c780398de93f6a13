//! The values that all layers share.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Name;
use crate::text::count;

/// Environment variables by name.
pub type Vars = BTreeMap<String, String>;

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
    /// That revision was another worktree's unmerged work.
    #[serde(default)]
    pub stacked: bool,
    /// When its files began to be taken from the project, which without version control is its base.
    #[serde(default, with = "humantime_serde")]
    pub as_of: Option<SystemTime>,
    pub branch_origin: BranchOrigin,
    /// What the version control system has it registered as, if that must be remembered.
    pub registration: Option<String>,
    pub hook_based: bool,
    /// False for a directory that a create hook named but that was there before.
    pub fresh: bool,
    /// A stranger's code: it gets no secrets, and nothing of it may run.
    pub quarantined: bool,
}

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
    /// Made by a provider that a library user registered.
    Provider,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Creating,
    Ready,
    /// Setup failed and the worktree was kept.
    Failed,
    Removing,
    /// The directory is gone.
    Missing,
    /// The remove hook did not delete the directory.
    Left,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What removing a worktree would lose.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Unsaved {
    /// Modified, staged and untracked files.
    pub files: Vec<String>,
    /// How many commits nothing else would hold.
    pub commits: usize,
    /// The newest of those commits, as `id subject`.
    pub log: Vec<String>,
    /// Anything else: a merge under way, work in a nested repository, a check that failed.
    pub other: Vec<String>,
}

impl Unsaved {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.commits == 0 && self.other.is_empty()
    }

    /// A check that could not be made counts as unsaved work.
    pub fn unverifiable(reason: impl fmt::Display) -> Self {
        Self {
            other: vec![format!("it cannot be checked: {reason}")],
            ..Self::default()
        }
    }

    /// For example `2 uncommitted files, 1 commit`.
    pub fn summary(&self) -> String {
        let files = (!self.files.is_empty()).then(|| count(self.files.len(), "uncommitted file"));
        let commits = (self.commits > 0).then(|| count(self.commits, "commit"));
        files
            .into_iter()
            .chain(commits)
            .chain(self.other.iter().cloned())
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// What a provider finds in a worktree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    pub unsaved: Unsaved,
    /// The revision that the worktree is on now.
    pub head: Option<String>,
    /// The branch that it is on now.
    pub branch: Option<String>,
    /// Commits that the default branch lacks, and that it has over this worktree.
    pub ahead: Option<usize>,
    pub behind: Option<usize>,
    /// It has commits of its own, and all of them are in the default branch, if only as a squash.
    pub merged: bool,
    /// Why the version control system was told to keep it.
    pub locked: Option<String>,
}

/// A worktree as every interface shows it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    pub name: String,
    pub path: PathBuf,
    pub branch: Option<String>,
    pub provider: String,
    pub hook_based: bool,
    pub base: Option<String>,
    pub state: State,
    /// The resources' variables.
    pub env: Vars,
    pub project: PathBuf,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub created_at: SystemTime,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<SystemTime>,
    pub ephemeral: bool,
    /// A pull request that gets no secrets and runs nothing until `ramet setup`.
    pub quarantined: bool,
    /// A live session holds it.
    pub in_use: bool,
    pub resources: Vec<ResourceStatus>,
    /// Absent from quick listings.
    pub work: Option<Work>,
    /// What it still shares with other checkouts. Only `status`, `setup`, `restore` and a `new` that makes it look.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audit: Option<crate::Audit>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ResourceStatus {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub port: Option<u16>,
    /// Its URL or its file, without any password.
    pub address: Option<String>,
    /// Only `status` asks, and only some types can tell.
    pub alive: Option<bool>,
}
