//! The stored state of a removal that can be restored.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::record::Record;
use crate::{Name, Unsaved};

/// A removal that can be restored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TrashRecord {
    pub id: String,
    pub record: Record,
    #[serde(with = "humantime_serde")]
    pub removed_at: SystemTime,
    /// The time that the removal promised. Format 1 may lack it.
    #[serde(default, with = "humantime_serde")]
    pub kept_until: Option<SystemTime>,
    pub unsaved: Unsaved,
    pub head: Option<String>,
    /// False if the directory had been deleted by hand, so that only commits were left to save.
    pub had_directory: bool,
    /// Its creation never ended.
    #[serde(default)]
    pub is_unfinished: bool,
    pub state: TrashState,
    /// The name under which a restore of it last began.
    pub restoring_as: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TrashState {
    /// As it was removed.
    Whole,
    /// What can be made again has been freed.
    Slim,
    /// Partly deleted, and no longer restorable.
    Expiring,
}

impl TrashRecord {
    /// When it expires. The present setting can make that later than was promised, but not sooner.
    pub fn expiry(&self, keep_removed: Duration) -> SystemTime {
        let by_setting = self.removed_at + keep_removed;
        self.kept_until
            .map_or(by_setting, |promised| promised.max(by_setting))
    }

    pub fn is_restorable(&self) -> bool {
        self.state != TrashState::Expiring
    }
}
