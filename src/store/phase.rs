//! Where a worktree is in its life.

use serde::{Deserialize, Serialize};

use crate::{State, Unsaved};

/// ```text
/// Creating ──────────────► Ready ◄──► Failed
///   │  └──► Restoring ──────▲ │         │
///   ▼                         ▼         │
/// RollingBack ──► Left ◄──► Removing ◄──┘
/// ```
///
/// `RollingBack` and `Removing` end with the record's deletion.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "StoredPhase", into = "StoredPhase")]
pub enum Phase {
    /// It is being made and nobody has it yet, so a failure rolls it back.
    Creating,
    /// Its files are back from the trash and its setup is under way. It holds work, so a failure keeps it.
    Restoring,
    Ready,
    /// Its setup failed, and it was kept.
    Failed,
    /// A creation is being undone.
    RollingBack(Teardown),
    Removing(Teardown),
    /// This teardown ended because the provider did not delete the directory.
    Left(Teardown),
}

/// How far a creation has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// The provider has said what it will make, and may have made a part of it.
    Planned,
    CheckedOut,
    /// It has its includes and links.
    Populated,
    /// The setup hooks have started, so the teardown hooks must run.
    SetupStarted,
}

/// All that is needed to finish taking a worktree away.
#[derive(Clone, Debug)]
pub struct Teardown {
    /// `None` if there is no work to save, as when a creation is undone.
    pub saving: Option<Saving>,
    /// Whether the worktree goes even if it has unsaved work.
    pub discard: bool,
    pub keep_branch: bool,
    /// False if the provider must not be asked to remove the directory.
    pub call_provider: bool,
    pub data: Data,
    pub step: TeardownStep,
}

/// What becomes of the databases of a worktree whose files are saved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Data {
    #[default]
    Kept,
    /// Nobody has been told of them.
    Dropped,
}

impl Data {
    fn is_kept(&self) -> bool {
        *self == Self::Kept
    }
}

/// The work that a teardown puts into the trash.
#[derive(Clone, Debug)]
pub struct Saving {
    pub trash_id: String,
    pub unsaved: Unsaved,
    pub head: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TeardownStep {
    /// Teardown hooks run and services stop. The directory is whole, so the teardown can be called off.
    Stopping,
    /// Saving has begun and the directory may no longer be whole, so the teardown must be finished.
    Dismantling,
}

impl Phase {
    pub fn state(&self) -> State {
        match self {
            Self::Creating | Self::Restoring => State::Creating,
            Self::Ready => State::Ready,
            Self::Failed => State::Failed,
            Self::RollingBack(_) | Self::Removing(_) => State::Removing,
            Self::Left(_) => State::Left,
        }
    }

    /// Whether an operation is under way. If nobody holds the worktree's lock, that operation was killed.
    pub fn is_passing(&self) -> bool {
        matches!(self.state(), State::Creating | State::Removing)
    }

    /// Whether somebody may have work in it, so that no failure may roll it back.
    pub fn is_handed_out(&self) -> bool {
        !matches!(self, Self::Creating | Self::RollingBack(_))
    }

    /// The phase in which a worktree of this phase is torn down.
    pub fn tearing_down(&self, teardown: Teardown) -> Self {
        if self.is_handed_out() {
            Self::Removing(teardown)
        } else {
            Self::RollingBack(teardown)
        }
    }

    /// The trash entry that its latest teardown has saved work to, or will.
    pub fn trash_id(&self) -> Option<&str> {
        Some(&self.teardown()?.saving.as_ref()?.trash_id)
    }

    fn teardown(&self) -> Option<&Teardown> {
        match self {
            Self::RollingBack(teardown) | Self::Removing(teardown) | Self::Left(teardown) => {
                Some(teardown)
            }
            Self::Creating | Self::Restoring | Self::Ready | Self::Failed => None,
        }
    }
}

/// The fields in which format 1 stores a phase.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredPhase {
    state: State,
    handed_out: bool,
    removal: Option<StoredTeardown>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredTeardown {
    trash: Option<String>,
    unsaved: Unsaved,
    head: Option<String>,
    discard: bool,
    keep_branch: bool,
    call_provider: bool,
    #[serde(default, skip_serializing_if = "Data::is_kept")]
    data: Data,
    begun: bool,
}

impl From<StoredPhase> for Phase {
    fn from(stored: StoredPhase) -> Self {
        match (stored.state, stored.removal.map(Teardown::from)) {
            (State::Creating, _) if stored.handed_out => Self::Restoring,
            (State::Creating, _) => Self::Creating,
            (State::Ready, _) => Self::Ready,
            (State::Removing, Some(teardown)) if stored.handed_out => Self::Removing(teardown),
            (State::Removing, Some(teardown)) => Self::RollingBack(teardown),
            (State::Left, Some(teardown)) => Self::Left(teardown),
            // The copy of a record in a trash entry has lost its teardown. Nothing is deleted in this phase.
            (State::Failed | State::Missing | State::Removing | State::Left, _) => Self::Failed,
        }
    }
}

impl From<Phase> for StoredPhase {
    fn from(phase: Phase) -> Self {
        Self {
            state: phase.state(),
            handed_out: phase.is_handed_out(),
            removal: phase.teardown().cloned().map(StoredTeardown::from),
        }
    }
}

impl From<StoredTeardown> for Teardown {
    fn from(stored: StoredTeardown) -> Self {
        Self {
            saving: stored.trash.map(|trash_id| Saving {
                trash_id,
                unsaved: stored.unsaved,
                head: stored.head,
            }),
            discard: stored.discard,
            keep_branch: stored.keep_branch,
            call_provider: stored.call_provider,
            data: stored.data,
            step: if stored.begun {
                TeardownStep::Dismantling
            } else {
                TeardownStep::Stopping
            },
        }
    }
}

impl From<Teardown> for StoredTeardown {
    fn from(teardown: Teardown) -> Self {
        let saving = teardown.saving.as_ref();
        Self {
            trash: saving.map(|saving| saving.trash_id.clone()),
            unsaved: saving
                .map(|saving| saving.unsaved.clone())
                .unwrap_or_default(),
            head: saving.and_then(|saving| saving.head.clone()),
            discard: teardown.discard,
            keep_branch: teardown.keep_branch,
            call_provider: teardown.call_provider,
            data: teardown.data,
            begun: teardown.step == TeardownStep::Dismantling,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn every_phase_of_format_1_is_read_and_written_back_as_it_was() {
        let removal = |trash: Value, begun: bool| {
            json!({
                "trash": trash, "unsaved": {"files": [], "commits": 0, "log": [], "other": []}, "head": null,
                "discard": false, "keepBranch": true, "callProvider": true, "begun": begun,
            })
        };
        let cases = [
            ("creating", false, Value::Null, "Creating"),
            ("creating", true, Value::Null, "Restoring"),
            ("ready", true, Value::Null, "Ready"),
            ("failed", true, Value::Null, "Failed"),
            ("removing", false, removal(Value::Null, true), "RollingBack"),
            ("removing", true, removal("a-1".into(), false), "Removing"),
            ("left", true, removal("a-1".into(), true), "Left"),
        ];
        for (state, handed_out, removal, name) in cases {
            let stored = json!({"state": state, "handedOut": handed_out, "removal": removal});
            let phase: Phase = serde_json::from_value(stored.clone()).unwrap();
            assert!(format!("{phase:?}").starts_with(name), "{phase:?}");
            assert_eq!(json!(phase), stored);
        }
    }
}
