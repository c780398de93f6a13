//! `db`: a worktree's databases, and their snapshots.

use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::engine::Engine;
use super::leases::Leases;
use super::snapshots::{self, Changing};
use crate::resource::Shell;
use crate::store::{Lease, Record, Snapshot, SnapshotState};
use crate::{Result, err, text};

/// The databases of one worktree. A snapshot, a rollback and a reset cover all but the `scratch` ones.
pub struct Databases<'a> {
    engine: &'a Engine,
    record: Record,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DatabaseList {
    /// The worktree's.
    pub name: String,
    pub databases: Vec<DatabaseInfo>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DatabaseInfo {
    pub resource: String,
    #[serde(rename = "type")]
    pub kind: String,
    /// Its URL or its file, without any password.
    pub address: Option<String>,
    /// Absent if its server cannot be reached.
    pub bytes: Option<u64>,
    /// The oldest first.
    pub snapshots: Vec<SnapshotInfo>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotInfo {
    pub label: String,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub taken_at: SystemTime,
    /// It is what a rollback or a reset has replaced.
    pub is_undo: bool,
    pub bytes: Option<u64>,
}

/// What a snapshot, a rollback, a reset or a deletion has done.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DataChange {
    /// The worktree's.
    pub name: String,
    /// The resources that it covered.
    pub resources: Vec<String>,
    /// The snapshot that was taken, gone back to or deleted. Absent for a reset.
    pub label: Option<String>,
    /// The snapshot that has what a rollback or a reset has replaced.
    pub undo: Option<String>,
}

impl Engine {
    /// Default: the worktree that the call comes from.
    pub fn databases(&self, target: Option<&str>) -> Result<Databases<'_>> {
        Ok(Databases {
            engine: self,
            record: self.records().get_or_current(target)?,
        })
    }
}

impl Databases<'_> {
    /// Saves the data. Default label: the next number.
    pub fn snapshot(&self, label: Option<&str>) -> Result<DataChange> {
        self.change(|changing| {
            let label = changing.snapshot(label)?;
            Ok((Some(label), None))
        })
    }

    /// Goes back to a snapshot, which stays. Default: the latest that was taken.
    pub fn roll_back(&self, label: Option<&str>) -> Result<DataChange> {
        self.change(|changing| {
            let snapshot = changing.find(label)?;
            let undo = changing.replace(Some(&snapshot))?;
            Ok((Some(snapshot.label), undo))
        })
    }

    /// Gives each database a new copy of its source or seed.
    pub fn reset(&self) -> Result<DataChange> {
        // A seed's command may run.
        self.engine.approvals().settings()?;
        self.change(|changing| Ok((None, changing.replace(None)?)))
    }

    /// Deletes a snapshot for good.
    pub fn delete(&self, label: &str) -> Result<DataChange> {
        self.change(|changing| {
            changing.delete(&changing.find(Some(label))?)?;
            Ok((Some(label.into()), None))
        })
    }

    /// `change` returns the label and the undo point.
    fn change(
        &self,
        change: impl FnOnce(&Changing) -> Result<(Option<String>, Option<String>)>,
    ) -> Result<DataChange> {
        let name = self.record.checkout.name.as_str();
        let (lock, record) = self.engine.records().lock_existing(name)?;
        snapshots::with_data(self.engine, lock, record, |changing| {
            let resources: Vec<String> = changing
                .leases()
                .into_iter()
                .map(|lease| lease.name)
                .collect();
            if resources.is_empty() {
                return Err(self.has_none());
            }
            let (label, undo) = change(changing)?;
            Ok(DataChange {
                name: name.into(),
                resources,
                label,
                undo,
            })
        })
    }

    pub fn list(&self) -> DatabaseList {
        DatabaseList {
            name: self.record.checkout.name.to_string(),
            databases: self
                .all()
                .into_iter()
                .map(|lease| self.describe(lease))
                .collect(),
        }
    }

    fn describe(&self, lease: &Lease) -> DatabaseInfo {
        let sizes = self
            .leases()
            .call_storage(lease, |storage, site| storage.sizes(lease, site));
        let sizes = sizes
            .inspect_err(|error| self.engine.cx.warn(&error.message))
            .ok();
        let describe_snapshot = |snapshot: &Snapshot| {
            let bytes = sizes
                .as_ref()
                .and_then(|sizes| sizes.snapshots.get(&snapshot.key).copied());
            let exists = match snapshot.state {
                SnapshotState::Whole => true,
                SnapshotState::Expected => bytes.is_some(),
                SnapshotState::Partial => false,
            };
            exists.then(|| SnapshotInfo {
                label: snapshot.label.clone(),
                taken_at: snapshot.taken_at,
                is_undo: snapshot.is_undo,
                bytes,
            })
        };
        DatabaseInfo {
            resource: lease.name.clone(),
            kind: lease.settings.kind.to_string(),
            address: lease.address().map(text::mask_passwords),
            bytes: sizes.as_ref().map(|sizes| sizes.database),
            snapshots: lease
                .snapshots
                .iter()
                .filter_map(describe_snapshot)
                .collect(),
        }
    }

    /// The command that opens one database. Default: the only one that is not `scratch`, or else `db`.
    pub fn shell(&self, resource: Option<&str>) -> Result<Shell> {
        let all = self.all();
        let lasting: Vec<&Lease> = all
            .iter()
            .copied()
            .filter(|lease| !lease.settings.scratch)
            .collect();
        let chosen = match (resource, all.as_slice(), lasting.as_slice()) {
            (_, [], _) => return Err(self.has_none()),
            (None, [only], _) | (None, _, [only]) => Some(*only),
            (name, ..) => all
                .iter()
                .copied()
                .find(|lease| lease.name == name.unwrap_or("db")),
        };
        let lease = chosen.ok_or_else(|| {
            let names: Vec<&str> = all.iter().map(|lease| lease.name.as_str()).collect();
            err!(
                Usage,
                "the databases of `{}` are: {}",
                self.record.checkout.name,
                names.join(", ")
            )
            .hint("Name one of them with --resource.")
        })?;
        self.leases()
            .call_storage(lease, |storage, site| storage.shell(lease, site))
    }

    fn leases(&self) -> Leases<'_> {
        Leases::new(self.engine, &self.record, &self.engine.cx)
    }

    fn all(&self) -> Vec<&Lease> {
        let mut all = Vec::from_iter(&self.record.resources);
        all.retain(|lease| lease.made && self.leases().has_storage(lease));
        all.sort_by_key(|lease| &lease.name);
        all
    }

    fn has_none(&self) -> crate::Error {
        let name = &self.record.checkout.name;
        err!(NotFound, "`{name}` has no database").hint(format!(
            "Declare one under `[resources]` in the settings, then run `ramet setup {name}`."
        ))
    }
}
