//! What an operation tells its caller while it runs.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Event {
    /// Files written so far by a long step.
    Progress {
        label: String,
        done: u64,
        total: u64,
    },
    /// One line that a hook or a resource's command printed.
    Output {
        source: String,
        line: String,
    },
    Note {
        message: String,
    },
    Warning {
        message: String,
    },
    /// A session's directory vanished and the session went back to where it came from.
    Recovered {
        session: String,
        from: PathBuf,
        to: PathBuf,
    },
}

/// Work that an operation leaves for later, so that it can return at once.
/// Run it with [`Engine::run_job`](crate::Engine::run_job); `gc` makes up for jobs that never ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub project: PathBuf,
    pub kind: JobKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobKind {
    /// Frees what can be made again in the trash, and the data that never changed.
    Tidy,
    /// Brings the number of spares up to what the settings ask for.
    Refill,
    /// The light, daily `gc`.
    Sweep,
    /// Deletes the snapshots that are no longer wanted, and gets the next rollback ready.
    Tend,
}
