//! What is remembered of a session.

use std::path::PathBuf;
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionInfo {
    pub session_id: String,
    pub project: PathBuf,
    /// Where it works now.
    pub cwd: PathBuf,
    pub original_cwd: PathBuf,
    pub worktree: Option<SessionWorktree>,
    /// What `ramet run` ran, for `--resume`.
    pub command: Vec<String>,
    /// It belongs to a daemon, which finds it again after a restart.
    pub daemon: bool,
    /// It has ended, and its worktree stays because of unsaved work.
    pub cleanup_needed: bool,
    pub exit_code: Option<i32>,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub started_at: SystemTime,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionWorktree {
    pub slug: String,
    pub path: PathBuf,
    pub branch: Option<String>,
    /// The commit that the worktree started from.
    pub base: Option<String>,
    /// Tells it from a later worktree of the same name.
    pub id: String,
    /// This session made it, and so may remove it.
    pub owned: bool,
}
