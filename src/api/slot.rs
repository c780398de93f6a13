//! One session, as a server holds it.

use std::sync::Mutex;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SessionInfo;
use crate::features::session::{Ending, Session};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SessionState {
    Active,
    Ended,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SessionView {
    #[serde(flatten)]
    pub info: SessionInfo,
    pub state: SessionState,
    /// What became of its worktree, once it has ended.
    pub ending: Option<Ending>,
}

/// Calls on one session take turns. Its view has a lock of its own, so that a list never waits.
pub struct Slot {
    pub(super) session: Mutex<Option<Session>>,
    pub(super) view: Mutex<SessionView>,
}
