//! The parameters and results that exist only for the table. The rest are the engine's own types.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::features::session::ExitAction;
use crate::settings::Setting;
use crate::{Restorable, Vars};

/// Parameters for one project.
#[derive(Deserialize, JsonSchema)]
pub struct In<T> {
    /// A directory of the project. Default: the server's.
    pub cwd: Option<PathBuf>,
    #[serde(flatten)]
    pub params: T,
}

/// Parameters for one session.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct For<T> {
    pub session_id: String,
    #[serde(flatten)]
    pub params: T,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Nothing {}

#[derive(Deserialize, JsonSchema)]
pub struct Target {
    /// A worktree's name or path.
    pub name: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct OptionalTarget {
    /// A worktree's name or path.
    pub name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct WithFile<T> {
    #[serde(flatten)]
    pub of: T,
    /// The path of the file whose hunks to give.
    pub file: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Switches {
    pub worktrees: Vec<crate::Switched>,
}

#[derive(Serialize, JsonSchema)]
pub struct Audits {
    pub worktrees: Vec<crate::Audited>,
}

#[derive(Deserialize, JsonSchema)]
pub struct OptionalName {
    /// Letters, digits, `.`, `_`, `-` and `/`, at most 64. Default: a generated name.
    pub name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Subagent {
    #[serde(flatten)]
    pub name: OptionalName,
    /// Start with this worktree's commits, uncommitted changes and data.
    pub from: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Here {
    /// A worktree's name or path. Default: the one that the call comes from.
    pub name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Labelled {
    #[serde(flatten)]
    pub worktree: Here,
    /// The snapshot's label. Default: the next number for a new one, and else the latest.
    pub label: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct OneSnapshot {
    #[serde(flatten)]
    pub worktree: Here,
    pub label: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct OneDatabase {
    #[serde(flatten)]
    pub worktree: Here,
    /// Default: the only database that is not `scratch`, or else `db`.
    pub resource: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Count {
    pub count: Option<u8>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Fix {
    #[serde(default)]
    pub fix: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Adopt {
    pub path: PathBuf,
    pub name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Exit {
    /// `keep` leaves the worktree on disk; `remove` deletes it and its branch.
    pub action: ExitAction,
    /// Remove it even with unsaved work. Set this only after the user has agreed.
    #[serde(default)]
    pub discard_changes: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct End {
    /// Default: a clean worktree goes, and one with unsaved work stays as `cleanupNeeded`.
    pub action: Option<ExitAction>,
    #[serde(default)]
    pub discard_changes: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Finish {
    /// A worktree's name or path.
    pub name: String,
    /// Remove it even with unsaved work. Set this only after the user has agreed.
    #[serde(default)]
    pub discard_changes: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct FileToWrite {
    /// Absolute, or relative to the session's directory.
    pub path: PathBuf,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resume {
    /// Default: the latest session that is not live.
    pub session_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Located {
    pub path: PathBuf,
}

#[derive(Serialize, JsonSchema)]
pub struct Variables {
    pub env: Vars,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    /// The end of it, with passwords masked.
    pub text: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Trash {
    pub removals: Vec<Restorable>,
}

#[derive(Serialize, JsonSchema)]
pub struct Config {
    pub settings: Vec<Setting>,
}

#[derive(Serialize, JsonSchema)]
pub struct Projects {
    pub projects: Vec<PathBuf>,
    /// What each new session runs.
    pub command: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Done {
    pub ok: bool,
}

pub const DONE: Done = Done { ok: true };
