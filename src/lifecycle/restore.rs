//! `restore`: undoes a removal.

use std::path::PathBuf;
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::engine::Engine;
use super::locked::LockedWorktree;
use super::request::{CreateOutcome, CreateRequest};
use super::{quarantine, recovery, setup, show};
use crate::provider::{Base, Capabilities, Spec};
use crate::store::{self, Phase, Record, Stage, TrashRecord};
use crate::sys::fs::Lock;
use crate::{Audit, Code, Method, Name, Result, Unsaved, err};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestoreRequest {
    /// The name or path that it had, or the `id` of one particular removal.
    pub name: String,
    /// Another name to give it.
    #[serde(default, rename = "as")]
    pub new_name: Option<String>,
    #[serde(default)]
    pub no_setup: bool,
}

/// A trash entry as every interface shows it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Restorable {
    pub id: String,
    pub name: String,
    pub project: PathBuf,
    pub path: PathBuf,
    pub branch: Option<String>,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub removed_at: SystemTime,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub expires_at: SystemTime,
    pub unsaved: Unsaved,
}

impl Engine {
    /// The removals that can be restored, the latest first.
    pub fn restorable(&self) -> Result<Vec<Restorable>> {
        let trash = self.trash();
        let describe = |entry: TrashRecord| Restorable {
            expires_at: entry.expiry(trash.keeps_for()),
            id: entry.id,
            name: entry.record.checkout.name.into(),
            project: entry.record.checkout.project,
            path: entry.record.checkout.path,
            branch: entry.record.checkout.branch,
            removed_at: entry.removed_at,
            unsaved: entry.unsaved,
        };
        let entries = trash.entries()?.into_iter();
        Ok(entries
            .filter(TrashRecord::is_restorable)
            .map(describe)
            .collect())
    }

    /// Undoes the latest removal of a name. Its data comes back, and its other resources are made afresh.
    pub fn restore(&self, request: &RestoreRequest) -> Result<CreateOutcome> {
        let trash = self.trash();
        let restorable = |entry: Option<TrashRecord>| {
            entry.filter(TrashRecord::is_restorable).ok_or_else(|| {
                err!(
                    NotFound,
                    "there is no removal of `{}` to restore",
                    request.name
                )
                .hint("`ramet restore` lists what there is.")
            })
        };
        if let Some(record) = finish_last_step(self, request)? {
            return Ok(show::outcome(self, &record, true, Method::Restore));
        }
        let entry = restorable(trash.latest(&request.name)?)?;
        let name = match &request.new_name {
            Some(name) => Name::new(name)?,
            None => entry.record.checkout.name.clone(),
        };
        self.approvals().settings()?;
        self.check_resources()?;
        if let Some(record) = finish_earlier_attempt(self, &entry)? {
            return Ok(show::outcome(self, &record, true, Method::Restore));
        }

        let (lock, None) = self.records().lock(&name)? else {
            return Err(err!(PathInUse, "the name `{name}` is taken")
                .hint(format!("Run `ramet restore {} --as NEW`.", request.name)));
        };
        let _entry_lock = trash.lock(&entry)?;
        let entry = restorable(trash.table.get(&entry.id)?)?;
        if trash.is_empty(&entry)? {
            return Err(err!(
                NotFound,
                "`{}` had neither a directory nor a commit left when it was removed",
                request.name
            )
            .hint(format!("Run `ramet new {name}`.")));
        }
        let as_created = CreateRequest {
            no_setup: request.no_setup || entry.record.stage < Stage::SetupStarted,
            ..CreateRequest::default()
        };
        bring_back(self, lock, &name, &entry, &as_created)
    }
}

/// Completes an earlier restore that was killed with only the trash entry left to delete.
fn finish_last_step(engine: &Engine, request: &RestoreRequest) -> Result<Option<Record>> {
    let found = engine
        .records()
        .find(request.new_name.as_ref().unwrap_or(&request.name))?;
    let is_all_but_done =
        |record: &Record| matches!(record.phase, Phase::Ready) && record.restored_from.is_some();
    let Some(found) = found.filter(is_all_but_done) else {
        return Ok(None);
    };
    let (lock, record) = engine
        .records()
        .lock_existing(found.checkout.name.as_str())?;
    let worktree = LockedWorktree::begin(engine, lock, record)?;
    worktree.purge_restored_entry()?;
    worktree.finish(Phase::Ready)?;
    Ok(Some(worktree.record()))
}

/// Recovers the killed removals and restores that use this entry. If one of those had brought the
/// files back already, it is finished and its record returned.
fn finish_earlier_attempt(engine: &Engine, entry: &TrashRecord) -> Result<Option<Record>> {
    for user in engine.trash().users_of(entry) {
        let (mut lock, mut record) = engine.records().lock(&user.checkout.name)?;
        if let Some(killed) = record.take_if(|record| record.phase.is_passing()) {
            (lock, record) = recovery::recover(engine, lock, killed)?;
        }
        if let Some(record) = record
            && record.restored_from.as_ref() == Some(&entry.id)
        {
            return setup::resume(engine, lock, record).map(Some);
        }
    }
    Ok(None)
}

/// Makes a worktree of this name from a trash entry. The caller holds the entry's lock too.
pub(super) fn bring_back(
    engine: &Engine,
    lock: Lock,
    name: &Name,
    entry: &TrashRecord,
    request: &CreateRequest,
) -> Result<CreateOutcome> {
    let trash = engine.trash();
    let old = &entry.record;
    // Its create hook runs again, and only the current one is known to be approved.
    let provider = engine.provider(Some(&old.provider))?;
    let draft = Draft { engine, request };
    let mut spec = spec_for(&draft, name, entry, &provider.capabilities())?;
    let folder = draft.reserve_folder(&mut spec)?;
    trash.move_leftovers_from(&spec.checkout.path)?;
    if *name == old.checkout.name {
        // A hook may choose another place than the suggested one.
        trash.move_leftovers_from(&old.checkout.path)?;
    }
    let planned = trash.with_storage(entry, |storage, entry| {
        storage.plan_restore(&*provider, entry, &spec, &engine.cx)
    })?;
    let record = Record {
        restored_from: Some(entry.id.clone()),
        pull_request: old.pull_request.clone(),
        former_ports: old.former_ports.clone(),
        placed: old.placed.clone(),
        wiring: old.wiring.for_a_restore(&old.checkout.path),
        resource_variables: old.resource_variables.clone(),
        ..draft.record(&*provider, planned)?
    };

    // So that the entry leads to its user, whatever that is called.
    trash.table.put(
        &entry.id,
        &TrashRecord {
            restoring_as: Some(name.clone()),
            ..entry.clone()
        },
    )?;
    let worktree = LockedWorktree::begin_new(engine, lock, record, provider)?;
    drop(folder);
    let audit = match worktree.restore(entry, &spec, request) {
        Ok(audit) => audit,
        Err(error) => return Err(worktree.fail(error, false)),
    };
    worktree.purge_restored_entry()?;
    let mut outcome = show::outcome(engine, &worktree.record(), true, Method::Restore);
    outcome.worktree.audit = audit;
    Ok(outcome)
}

fn spec_for(
    draft: &Draft,
    name: &Name,
    entry: &TrashRecord,
    capabilities: &Capabilities,
) -> Result<Spec> {
    let old = &entry.record.checkout;
    let mut spec = draft.spec(name)?;
    quarantine::inherit(&entry.record, &mut spec);
    if let Some(revision) = entry.head.as_ref().or(old.base.as_ref()) {
        spec.base = Base::Resume(revision.clone());
    }
    // Its files may name their own place, and its trash is on that filesystem.
    if capabilities.restores_in_place {
        spec.checkout.path = if *name == old.name {
            old.path.clone()
        } else {
            old.path.with_file_name(name.slug())
        };
    }
    Ok(spec)
}

impl LockedWorktree<'_> {
    /// The steps of a restore, from the first record to a worktree that is ready.
    fn restore(
        &self,
        entry: &TrashRecord,
        spec: &Spec,
        request: &CreateRequest,
    ) -> Result<Option<Audit>> {
        let planned = self.record().checkout;
        let restored = self.engine.trash().with_storage(entry, |storage, entry| {
            storage.restore(&*self.provider, entry, spec, &planned, &self.cx)
        });
        let checkout = restored.map_err(|error| match error.code {
            Code::HookFailed => error.hint(format!(
                "The work is still saved. Fix that, or run `ramet restore {} --as NEW`.",
                entry.record.checkout.name
            )),
            _ => error,
        })?;
        // Not before: until this phase, a failure would release the leases.
        self.take_kept_data(&entry.id, |record| {
            record.checkout = checkout;
            record.phase = Phase::Restoring;
            record.stage = if entry.had_directory {
                Stage::Populated
            } else {
                Stage::CheckedOut
            };
        })?;
        store::pass_applied_on(&entry.id, &self.record().checkout.id, &self.cx)?;
        let audit = self.fill_and_set_up(!request.no_setup)?;
        self.guard_unmade_resources();
        self.hand_out(Phase::Ready)?;
        Ok(audit)
    }
}
