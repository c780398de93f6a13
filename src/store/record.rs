//! What ramet stores. Every step is written here, with what undoes it, before it is taken.
//!
//! These files outlive releases: add fields with defaults, and never change one's meaning.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::model::{Checkout, State, Unsaved, Vars};
use crate::settings::{Hook, ProviderHooks, ResourceSettings, undo_commands};
use crate::wiring::{Thing, WiringState};
use crate::{Name, PullRequest};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    #[serde(flatten)]
    pub checkout: Checkout,
    /// Never `Missing`, which is found by looking.
    pub state: State,
    pub stage: Stage,
    pub provider: String,
    pub hooks: ProviderHooks,
    pub teardown: Vec<Hook>,
    /// A digest of each command that undoes this worktree, and of its files, as they were approved.
    pub approved: Vec<String>,
    #[serde(with = "humantime_serde")]
    pub created_at: SystemTime,
    #[serde(with = "humantime_serde")]
    pub expires_at: Option<SystemTime>,
    #[serde(with = "humantime_serde")]
    pub missing_since: Option<SystemTime>,
    pub ephemeral: bool,
    pub pull_request: Option<PullRequest>,
    /// It was handed out or holds restored work, so no failure may roll it back.
    pub handed_out: bool,
    /// Marks the child processes of the operation under way.
    pub operation: Option<String>,
    pub resources: Vec<Lease>,
    /// The names of the variables that its resources give, or will give once it is set up.
    #[serde(default)]
    pub resource_variables: BTreeSet<String>,
    /// Marks the processes of the `run --discard` or the arena that made it. Its removal ends them.
    #[serde(default)]
    pub runner: Option<String>,
    /// That run or arena is not done with it.
    #[serde(default)]
    pub provisional: bool,
    /// The settings' own variables.
    pub env: Vars,
    /// The files, folders and links that ramet added.
    pub placed: Vec<PathBuf>,
    #[serde(default)]
    pub wiring: WiringState,
    pub removal: Option<Removal>,
    /// The trash entry that it is being restored from.
    pub restored_from: Option<String>,
}

/// How far a creation has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Planned,
    CheckedOut,
    Populated,
    SetupStarted,
}

/// A removal under way, or the last one of a worktree that its hook left.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Removal {
    /// Where the work is saved. `None` undoes a creation, which has none.
    pub trash: Option<String>,
    pub discard: bool,
    pub keep_branch: bool,
    pub unsaved: Unsaved,
    pub head: Option<String>,
    /// False when a hook-based worktree's directory is gone, and nobody asked for its hook.
    pub call_provider: bool,
    /// Teardown hooks have run and saving has begun, so the directory may no longer be whole.
    pub begun: bool,
}

/// One resource of one worktree: all that is needed to release it, whatever the settings say by then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub name: String,
    /// Unique everywhere, at most 52 bytes, of `a-z`, `0-9` and `_`.
    pub id: String,
    pub settings: ResourceSettings,
    /// What the type chose before it acted, such as the URL of the database to copy.
    pub source: Option<String>,
    pub port: Option<u16>,
    /// The seeded database that it was cloned from.
    pub template: Option<String>,
    /// The variables that it gives.
    pub env: Vars,
    pub made: bool,
    /// The URL, path or number of what it has made.
    #[serde(default)]
    pub(crate) address: Option<String>,
    /// What it stood for in the main checkout when it was made.
    #[serde(default)]
    pub(crate) stands_for: Vec<Thing>,
}

impl Lease {
    /// The URL, path or number of what it has made. Format 1 has that only in its variable.
    pub fn address(&self) -> Option<&str> {
        let in_variable = || self.env.get(self.settings.variable()?);
        self.address
            .as_ref()
            .or_else(in_variable)
            .map(String::as_str)
    }
}

/// A resource whose worktree is gone, but which could not be released yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Orphan {
    /// The worktree's record, with only the leases that are left.
    pub record: Record,
}

/// A seeded database that worktrees are cloned from.
#[cfg(any(feature = "postgres", feature = "mysql"))]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Template {
    pub database: String,
    /// A URL on its server.
    pub source: String,
    pub built: bool,
}

/// A removal that can be restored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trashed {
    pub id: String,
    pub record: Record,
    #[serde(with = "humantime_serde")]
    pub removed_at: SystemTime,
    pub unsaved: Unsaved,
    pub head: Option<String>,
    /// False if the directory had been deleted by hand, so that only commits were left to save.
    pub had_directory: bool,
    pub state: TrashState,
    /// The name under which a restore of it last began.
    pub restoring_as: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TrashState {
    Whole,
    /// What can be made again has been freed.
    Slim,
    /// Partly deleted, and no longer restorable.
    Expiring,
}

impl Record {
    /// For an operation that runs no teardown hook, and so needs no approval of any.
    pub fn without_teardown(self) -> Self {
        Self {
            teardown: Vec::new(),
            stage: self.stage.min(Stage::Populated),
            ..self
        }
    }

    /// The resources' variables, those that override code, and the templates of `[env]`. A variable to which several packages'
    /// resources give a value has no single one, and is left out.
    pub fn resource_env(&self) -> Vars {
        let (for_one_file, for_all): (Vec<&Lease>, Vec<&Lease>) = self
            .resources
            .iter()
            .partition(|lease| lease.settings.file.is_some());
        let mut vars = self.wiring.overrides.clone();
        for (name, value) in for_one_file.iter().flat_map(|lease| &lease.env) {
            let givers = for_one_file
                .iter()
                .filter(|lease| lease.env.contains_key(name));
            if givers.count() == 1 {
                vars.insert(name.clone(), value.clone());
            }
        }
        vars.extend(for_all.iter().flat_map(|lease| lease.env.clone()));
        vars.extend(self.wiring.templates.clone());
        vars
    }

    /// The settings' variables and the resources'.
    pub fn all_env(&self) -> Vars {
        self.env
            .clone()
            .into_iter()
            .chain(self.resource_env())
            .collect()
    }

    /// The trash entries that it is on its way into, or out of.
    pub fn trash_in_use(&self) -> impl Iterator<Item = &String> {
        self.restored_from
            .iter()
            .chain(self.removal.iter().flat_map(|removal| &removal.trash))
    }

    /// The project's commands that removing it would run.
    pub fn undo_commands(&self) -> Vec<String> {
        undo_commands(
            &self.hooks,
            &self.teardown,
            self.resources.iter().map(|lease| &lease.settings),
        )
    }
}
