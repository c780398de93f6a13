//! When a worktree may go without being asked to.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// When `gc` may remove a worktree that has no unsaved work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredLifetime", into = "StoredLifetime")]
pub enum Lifetime {
    /// Never, unless `--merged` is given.
    Lasting,
    /// Once nobody has used it for `staleAfter`.
    UntilIdle,
    /// Once its `--ttl` has passed.
    Until(SystemTime),
}

impl Lifetime {
    pub fn is_ephemeral(self) -> bool {
        self != Self::Lasting
    }

    pub fn expiry(self) -> Option<SystemTime> {
        match self {
            Self::Until(expiry) => Some(expiry),
            Self::Lasting | Self::UntilIdle => None,
        }
    }
}

/// The `run --discard` or the arena that made a worktree. Its processes carry the mark, and the
/// worktree's removal ends them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredRun", into = "StoredRun")]
pub enum Run {
    None,
    /// The run is not done with the worktree. If nobody holds the worktree, the run was killed.
    Unfinished {
        mark: String,
    },
    /// The worktree has become an ordinary one.
    Finished {
        mark: String,
    },
}

impl Run {
    pub fn mark(&self) -> Option<&str> {
        match self {
            Self::None => None,
            Self::Unfinished { mark } | Self::Finished { mark } => Some(mark),
        }
    }

    pub fn is_unfinished(&self) -> bool {
        matches!(self, Self::Unfinished { .. })
    }

    pub fn finish(&mut self) {
        if let Self::Unfinished { mark } = self {
            *self = Self::Finished {
                mark: std::mem::take(mark),
            };
        }
    }
}

/// The fields in which format 1 stores a lifetime.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredLifetime {
    ephemeral: bool,
    #[serde(with = "humantime_serde")]
    expires_at: Option<SystemTime>,
}

impl From<StoredLifetime> for Lifetime {
    fn from(stored: StoredLifetime) -> Self {
        match stored.expires_at {
            Some(expiry) => Self::Until(expiry),
            None if stored.ephemeral => Self::UntilIdle,
            None => Self::Lasting,
        }
    }
}

impl From<Lifetime> for StoredLifetime {
    fn from(lifetime: Lifetime) -> Self {
        Self {
            ephemeral: lifetime.is_ephemeral(),
            expires_at: lifetime.expiry(),
        }
    }
}

/// The fields in which format 1 stores a run.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredRun {
    runner: Option<String>,
    provisional: bool,
}

impl From<StoredRun> for Run {
    fn from(stored: StoredRun) -> Self {
        match stored.runner {
            Some(mark) if stored.provisional => Self::Unfinished { mark },
            Some(mark) => Self::Finished { mark },
            None => Self::None,
        }
    }
}

impl From<Run> for StoredRun {
    fn from(run: Run) -> Self {
        Self {
            runner: run.mark().map(String::from),
            provisional: run.is_unfinished(),
        }
    }
}
