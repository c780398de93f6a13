//! The records of sessions. A session is live while its lock is held.

use super::table::Table;
use super::{Store, data_dir};
use crate::sys::fs::{self, Lock};
use crate::sys::process::Mark;
use crate::{Context, Result, SessionInfo};

impl Store {
    /// The recorded sessions, oldest first.
    pub fn sessions(&self) -> Result<Vec<SessionInfo>> {
        let mut sessions = self.session_table().all()?;
        sessions.sort_by_key(|info| info.started_at);
        Ok(sessions)
    }

    pub fn put_session(&self, info: &SessionInfo, cx: &Context) -> Result<()> {
        self.register(cx)?;
        self.session_table().put(&info.session_id, info)
    }

    /// Deletes a session's record and output, and ends whatever a daemon started for it.
    pub fn delete_session(&self, info: &SessionInfo, cx: &Context) -> Result<()> {
        if info.daemon {
            Mark::service(&info.session_id).end()?;
        }
        fs::remove(&data_dir(&info.session_id, cx)?)?;
        self.session_table().delete(&info.session_id)
    }

    /// Takes a session's lock without waiting. Returns `None` if the session is live.
    pub fn try_lock_session(&self, info: &SessionInfo) -> Result<Option<Lock>> {
        Lock::try_acquire(&self.session_lock_file(info))
    }

    pub fn is_session_live(&self, info: &SessionInfo) -> bool {
        Lock::is_held(&self.session_lock_file(info))
    }

    fn session_table(&self) -> Table<SessionInfo> {
        Table::new(self.dir.join("sessions"))
    }

    fn session_lock_file(&self, info: &SessionInfo) -> std::path::PathBuf {
        self.lock_file(&format!("{}.session", info.session_id))
    }
}
