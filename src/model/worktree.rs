//! A worktree as every interface shows it.

use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Vars;
use super::audit::Audit;
use super::work::Work;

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
    pub audit: Option<Audit>,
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
