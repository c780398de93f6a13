//! What a removal reports.

use std::path::PathBuf;
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Checkout, Error, Unsaved};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Removed {
    pub name: String,
    /// Whether the directory is gone.
    pub removed: bool,
    /// It was gone before this call.
    pub already_removed: bool,
    pub path: Option<PathBuf>,
    pub branch: Option<String>,
    pub branch_deleted: bool,
    /// The unsaved work that went into the trash.
    pub kept: Option<Unsaved>,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub restorable_until: Option<SystemTime>,
    /// The data that is kept until then, unless it has never changed.
    #[serde(default)]
    pub kept_data: Vec<String>,
    /// The data that went with its resources.
    pub dropped: Vec<String>,
    /// Resources that stay on record for `gc`.
    pub unreleased: Vec<String>,
    /// Why it is still there. Absent if there simply is no remove hook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl Removed {
    /// The report for a worktree whose directory is gone.
    pub(crate) fn of(checkout: &Checkout) -> Self {
        Self {
            name: checkout.name.to_string(),
            removed: true,
            path: Some(checkout.path.clone()),
            branch: checkout.branch.clone(),
            ..Self::default()
        }
    }

    /// The report for a worktree whose directory stays.
    pub(crate) fn left(checkout: &Checkout) -> Self {
        Self {
            removed: false,
            ..Self::of(checkout)
        }
    }

    /// The date of `restorable_until`.
    pub fn kept_until(&self) -> Option<String> {
        let time = humantime::format_rfc3339(self.restorable_until?).to_string();
        Some(time[.."YYYY-MM-DD".len()].into())
    }

    /// One line on what was kept and what was dropped.
    pub fn summary(&self) -> String {
        let name = &self.name;
        if self.already_removed {
            return format!("`{name}` was removed already.");
        }
        if !self.removed {
            return format!("`{name}` is left in place.");
        }
        let mut line = format!("Removed `{name}`");
        if let (Some(kept), Some(date)) = (&self.kept, self.kept_until()) {
            let work = if kept.is_empty() {
                "its commits".into()
            } else if kept.other.is_empty() {
                kept.summary()
            } else {
                "its unsaved work".into()
            };
            let data = if self.kept_data.is_empty() {
                ""
            } else {
                ", its data if that has changed,"
            };
            line += &format!(
                "; kept {work}{data} and any ignored files until {date} (ramet restore {name})"
            );
        }
        if !self.dropped.is_empty() {
            line += &format!("; dropped {}", self.dropped.join(", "));
        }
        line + "."
    }
}
