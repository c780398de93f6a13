//! The stored state of data that has outlasted its worktree.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::record::Record;

/// It is filed under the id of the worktree's trash entry, or without one under the worktree's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kept {
    /// The worktree's record, with only the leases that hold data. One that has been dropped since
    /// stays, unmade, so that a restore can give its id to the new copy.
    pub record: Record,
    #[serde(with = "humantime_serde")]
    pub until: SystemTime,
    /// The names of the leases of which it is not settled yet whether they are worth keeping.
    pub unreviewed: BTreeSet<String>,
}
