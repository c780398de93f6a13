//! A worktree's record. Every step is written to it, with what undoes the step, before it is taken.
//!
//! Records outlive releases: add fields with defaults, and never change one's meaning.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::lease::Lease;
use super::lifetime::{Lifetime, Run};
use super::phase::{Phase, Stage};
use crate::settings::{Hook, ProviderHooks, undo_commands};
use crate::sys::fs;
use crate::wiring::WiringState;
use crate::{Checkout, Name, PullRequest, State, Vars};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    #[serde(flatten)]
    pub checkout: Checkout,
    #[serde(flatten)]
    pub phase: Phase,
    pub stage: Stage,
    /// The name of the provider that made it, and that will remove it.
    pub provider: String,
    /// The user's hooks, if its provider runs any.
    pub hooks: ProviderHooks,
    #[serde(rename = "teardown")]
    pub teardown_hooks: Vec<Hook>,
    /// A digest of each command that undoes this worktree, and of its files, as they were approved.
    pub approved: Vec<String>,
    #[serde(with = "humantime_serde")]
    pub created_at: SystemTime,
    #[serde(flatten)]
    pub lifetime: Lifetime,
    #[serde(flatten)]
    pub run: Run,
    /// When `gc` first found its directory or its project gone.
    #[serde(with = "humantime_serde")]
    pub missing_since: Option<SystemTime>,
    /// Where the filesystem that holds it was mounted, unless that is the root filesystem.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mount: Option<PathBuf>,
    /// The port that each resource had before the worktree was removed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub former_ports: BTreeMap<String, u16>,
    pub pull_request: Option<PullRequest>,
    /// Marks the child processes of the operation under way.
    #[serde(rename = "operation")]
    pub operation_mark: Option<String>,
    pub resources: Vec<Lease>,
    /// The names of the variables that its resources give, or will give once it is set up.
    #[serde(default)]
    pub resource_variables: BTreeSet<String>,
    /// The settings' own variables.
    pub env: Vars,
    /// The files, folders and links that ramet added.
    pub placed: Vec<PathBuf>,
    #[serde(default)]
    pub wiring: WiringState,
    /// The worktree whose data its resources start with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_from: Option<Name>,
    /// The id of the trash entry that it is being restored from.
    pub restored_from: Option<String>,
}

/// A resource whose worktree is gone, but which could not be released yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Orphan {
    /// The worktree's record, with only the leases that are left.
    pub record: Record,
}

impl Record {
    /// The state that users see. It looks at the disk, since a directory can be deleted by hand.
    pub fn state(&self) -> State {
        if self.phase.is_passing() || fs::exists(&self.checkout.path) {
            self.phase.state()
        } else {
            State::Missing
        }
    }

    /// The mount point of its disk, if that is not mounted now. Its files are then absent, but not deleted.
    pub fn absent_disk(&self) -> Option<&PathBuf> {
        let is_absent =
            |mount: &&PathBuf| !fs::exists(&self.checkout.path) && !fs::is_mount_point(mount);
        self.mount.as_ref().filter(is_absent)
    }

    /// Changes the record for a project that was at `former`, and now has this root and anchor.
    pub fn move_with_project(&mut self, former: &Path, root: &Path, anchor: &Path) {
        let path = moved_along(&self.checkout.path, former, anchor);
        if path != self.checkout.path {
            self.mount = path.parent().and_then(fs::mount_point_of);
        }
        self.checkout.project = root.into();
        self.checkout.path = path;
    }

    /// The record less whatever may hold a password: its resources and variables.
    pub fn without_secrets(&self) -> Self {
        let mut former_ports = self.former_ports.clone();
        for lease in &self.resources {
            former_ports.extend(lease.port.map(|port| (lease.name.clone(), port)));
        }
        Self {
            resources: Vec::new(),
            former_ports,
            env: Vars::new(),
            wiring: self.wiring.for_the_trash(&self.checkout.path),
            operation_mark: None,
            ..self.clone()
        }
    }

    /// The record for an operation that runs no teardown hook, and so needs no approval of any.
    pub fn without_teardown_hooks(self) -> Self {
        Self {
            teardown_hooks: Vec::new(),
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
        let mut vars = self.env.clone();
        vars.extend(self.resource_env());
        vars
    }

    /// The lease of a resource that has been made.
    pub fn made_lease(&self, name: &str) -> Option<&Lease> {
        self.resources
            .iter()
            .find(|lease| lease.name == name && lease.made)
    }

    /// Whether it is on its way into this trash entry, or out of it.
    pub fn uses_trash_entry(&self, id: &str) -> bool {
        self.restored_from.as_deref() == Some(id) || self.phase.trash_id() == Some(id)
    }

    /// The project's commands that removing it would run.
    pub fn undo_commands(&self) -> Vec<String> {
        let resources = self.resources.iter().map(|lease| &lease.settings);
        undo_commands(&self.hooks, &self.teardown_hooks, resources)
    }
}

/// Where a worktree is now that its project has moved. It has come along if it lay inside the project,
/// or if the folder around both was moved, or its root was renamed to match the project.
fn moved_along(worktree: &Path, old_project: &Path, project: &Path) -> PathBuf {
    if let Ok(inside) = worktree.strip_prefix(old_project) {
        return project.join(inside);
    }
    if worktree.parent().is_some_and(Path::is_dir) {
        return worktree.into();
    }
    let in_renamed_root = worktree
        .strip_prefix(old_project.with_added_extension("worktrees"))
        .map(|inside| project.with_added_extension("worktrees").join(inside));
    let in_moved_parent = worktree
        .strip_prefix(old_project.with_file_name(""))
        .map(|inside| project.with_file_name(inside));
    [in_renamed_root, in_moved_parent]
        .into_iter()
        .flatten()
        .find(|path| path.parent().is_some_and(Path::is_dir))
        .unwrap_or_else(|| worktree.into())
}
