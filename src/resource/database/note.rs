//! The note that each of ramet's databases carries on its server, for people and for other machines' `gc`.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::server::Listed;

#[derive(Serialize, Deserialize)]
struct Note {
    /// The database's own name. A note that was copied along to another database says nothing of that.
    ramet: String,
    host: String,
    project: String,
    worktree: String,
    #[serde(with = "humantime_serde")]
    expires: Option<SystemTime>,
}

/// Whose databases are being made.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub project: &'a std::path::Path,
    pub worktree: &'a str,
}

impl Owner<'_> {
    pub fn note(&self, database: &str, expires: Option<SystemTime>) -> String {
        let note = Note {
            ramet: database.into(),
            host: rustix::system::uname().nodename().to_string_lossy().into(),
            project: self.project.to_string_lossy().into(),
            worktree: self.worktree.into(),
            expires,
        };
        serde_json::json!(note).to_string()
    }
}

/// The note decides, since a removal and a restore change it. A database that has none yet, or whose
/// application has made it anew, expires by the time in its name.
pub fn has_expired(database: &Listed) -> bool {
    let expires = match &database.note {
        Some(note) => {
            let own = serde_json::from_str::<Note>(note)
                .ok()
                .filter(|note| note.ramet == database.name);
            own.and_then(|note| note.expires)
        }
        None => crate::text::regex(r"^ramet_\w+_[0-9a-f]{12}_x(\d{10})$")
            .captures(&database.name)
            .and_then(|found| found[1].parse().ok())
            .map(|seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)),
    };
    expires.is_some_and(|time| time < SystemTime::now())
}
