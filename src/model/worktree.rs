//! A worktree as every interface shows it.

use std::collections::{BTreeMap, BTreeSet};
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
    /// Tells it from an earlier or later worktree of the same name.
    #[serde(default)]
    pub id: String,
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
    /// Where its application answers, if it has a port.
    #[serde(default)]
    pub url: Option<String>,
    /// The call comes from inside it.
    #[serde(default)]
    pub current: bool,
    /// Absent from quick listings, as are the next three.
    pub work: Option<Work>,
    #[serde(default)]
    pub summary: Option<Summary>,
    #[serde(default)]
    pub services: Vec<ServiceStatus>,
    /// The programs that work in it, other than its services.
    #[serde(default)]
    pub running: BTreeSet<String>,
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
    /// A stack's ports, each under its service and its port in the container, as in `web.80`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub published: BTreeMap<String, u16>,
    /// Only `status` asks, and only some types can tell.
    pub alive: Option<bool>,
}

/// A worktree's changes at a glance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// The first line of the last commit's message.
    pub subject: String,
    /// Since it forked off, committed or not. Absent if too many files have changed.
    pub lines: Option<Lines>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lines {
    pub added: usize,
    pub removed: usize,
}

/// A service, a Redis, or one service of a Compose stack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceStatus {
    pub name: String,
    pub state: ServiceState,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum ServiceState {
    /// It is meant to run, but has died or does not answer.
    Down,
    Up,
    /// It was stopped, was never started, or has done its job.
    Stopped,
}

impl fmt::Display for ServiceState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
