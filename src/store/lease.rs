//! The stored state of resources.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::Vars;
use crate::settings::ResourceSettings;
use crate::wiring::Thing;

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
    /// The port to try first: the one that it had before its worktree was removed.
    #[serde(skip)]
    pub(crate) former_port: Option<u16>,
    /// The seeded database that it was cloned from.
    pub template: Option<String>,
    /// The variables that it gives.
    pub env: Vars,
    /// False until `create` has succeeded.
    pub made: bool,
    /// The URL, path or number of what it has made.
    #[serde(default)]
    pub(crate) address: Option<String>,
    /// What it stood for in the main checkout when it was made.
    #[serde(default)]
    pub(crate) stands_for: Vec<Thing>,
    /// Where the data comes from, until it is made.
    #[serde(default, skip_serializing_if = "Start::is_source")]
    pub start: Start,
    /// Its data has come from a snapshot or from another worktree, and so is work even if it never changes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) holds_work: bool,
    /// The oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) snapshots: Vec<Snapshot>,
    /// The key of the snapshot that the next rollback most likely wants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) standby_for: Option<String>,
    /// Its services, if it runs several, as a Compose stack does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) parts: Vec<Part>,
    /// Its own name, or those of its parts, if they are not meant to be running.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) stopped: BTreeSet<String>,
}

/// One of several services of a lease.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub ports: Vec<Published>,
}

/// A port by which this machine reaches a part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Published {
    /// The port that the service itself listens on.
    pub inner: u16,
    /// The main checkout's port for it.
    pub source: u16,
    pub own: u16,
}

/// Where a resource's data comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Start {
    /// The main checkout, or a seed.
    #[default]
    Source,
    /// This lease of another worktree.
    Fork(Box<Lease>),
    /// It is there already, since a removal has kept it under this lease's id.
    Kept,
}

impl Start {
    fn is_source(&self) -> bool {
        *self == Self::Source
    }
}

/// One saved state of a lease's data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub key: String,
    pub label: String,
    #[serde(with = "humantime_serde")]
    pub taken_at: SystemTime,
    /// It is what a rollback or a reset has replaced.
    pub is_undo: bool,
    pub state: SnapshotState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SnapshotState {
    Whole,
    /// It is being taken or deleted. After a kill, whatever there is of it goes.
    Partial,
    /// The data is being replaced. After a kill, this snapshot is whole if it exists.
    Expected,
}

impl Lease {
    /// A lease for a resource that is yet to be made.
    pub(crate) fn new(name: &str, id: String, settings: &ResourceSettings) -> Self {
        Self {
            name: name.into(),
            id,
            settings: settings.clone(),
            source: None,
            port: None,
            former_port: None,
            template: None,
            env: Vars::new(),
            made: false,
            address: None,
            stands_for: Vec::new(),
            start: Start::Source,
            holds_work: false,
            snapshots: Vec::new(),
            standby_for: None,
            parts: Vec::new(),
            stopped: BTreeSet::new(),
        }
    }

    /// Whether the snapshot with this key must stay.
    pub fn keeps_snapshot(&self, key: &str) -> bool {
        let is_kept =
            |snapshot: &Snapshot| snapshot.key == key && snapshot.state != SnapshotState::Partial;
        self.snapshots.iter().any(is_kept)
    }

    #[cfg(any(feature = "postgres", feature = "mysql"))]
    pub(crate) fn has_whole_snapshot(&self, key: &str) -> bool {
        let is_whole =
            |snapshot: &Snapshot| snapshot.key == key && snapshot.state == SnapshotState::Whole;
        self.snapshots.iter().any(is_whole)
    }

    /// The first port of the part `SERVICE`, or the one that leads to `SERVICE.INNER_PORT`.
    pub(crate) fn published_port(&self, wanted: &str) -> Option<u16> {
        self.parts.iter().find_map(|part| {
            let fits = |port: &&Published| {
                part.name == wanted || format!("{}.{}", part.name, port.inner) == wanted
            };
            Some(part.ports.iter().find(fits)?.own)
        })
    }

    /// Whether there is data under its id that somebody may have worked on.
    pub(crate) fn has_data(&self) -> bool {
        self.made || self.start == Start::Kept
    }

    /// Whether its data must be kept even if it has not changed.
    pub fn is_precious(&self) -> bool {
        self.holds_work || !self.snapshots.is_empty()
    }

    /// The URL, path or number of what it has made. Format 1 has that only in its variable.
    pub fn address(&self) -> Option<&str> {
        let in_variable = || self.env.get(self.settings.variable()?);
        self.address
            .as_ref()
            .or_else(in_variable)
            .map(String::as_str)
    }
}

/// A seeded database that worktrees are cloned from.
#[cfg(any(feature = "postgres", feature = "mysql"))]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SeedTemplate {
    pub database: String,
    /// A URL on its server.
    pub source: String,
    pub built: bool,
    /// The seed's command. Format 1 may lack it.
    #[serde(default)]
    pub command: Option<String>,
}
