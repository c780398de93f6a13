//! The trash's entries, and `restore`.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::create::{CreateOutcome, CreateRequest};
use super::{Engine, Operation};
use crate::error::err;
use crate::fs::{self, Lock};
use crate::model::{Method, State, Unsaved};
use crate::provider::{Base, Disposable, Provider, Saved};
use crate::settings::WorktreeSettings;
use crate::store::{Record, Stage, TrashState, Trashed};
use crate::{Context, Name, Result};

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
        let entries = self
            .trashed()?
            .into_iter()
            .filter(|entry| entry.state != TrashState::Expiring);
        let describe = |Trashed {
                            id,
                            record,
                            removed_at,
                            unsaved,
                            ..
                        }| {
            let crate::Checkout {
                name,
                project,
                path,
                branch,
                ..
            } = record.checkout;
            Restorable {
                id,
                name: name.into(),
                project,
                path,
                branch,
                removed_at,
                expires_at: removed_at + self.keep_removed(),
                unsaved,
            }
        };
        Ok(entries.map(describe).collect())
    }

    /// Undoes the latest removal of a name. Its resources are made afresh.
    pub fn restore(&self, request: &RestoreRequest) -> Result<CreateOutcome> {
        let nothing = || {
            err!(
                NotFound,
                "there is no removal of `{}` to restore",
                request.name
            )
            .hint("`ramet restore` lists what there is.")
        };
        // An earlier restore was killed with only the trash entry left to delete.
        let finished = self
            .find(request.new_name.as_ref().unwrap_or(&request.name))?
            .filter(|record| record.state == State::Ready && record.restored_from.is_some());
        if let Some(record) = finished {
            let (lock, record) = self.lock_existing(record.checkout.name.as_str())?;
            let operation = self.begin(lock, record)?;
            self.drop_restored_entry(&operation)
                .and_then(|()| operation.finish(State::Ready))?;
            return Ok(self.outcome(&operation.record(), true, Method::Restore));
        }
        let entry = self
            .latest_trashed(&request.name)?
            .filter(|entry| entry.state != TrashState::Expiring)
            .ok_or_else(nothing)?;
        let name = request
            .new_name
            .as_deref()
            .map_or_else(|| Ok(entry.record.checkout.name.clone()), Name::new)?;
        self.approved_settings()?;
        self.check_resource_types()?;
        for user in self.users_of(&entry) {
            let (lock, Some(record)) = self.lock(&user.checkout.name)? else {
                continue;
            };
            let (lock, record) = if matches!(record.state, State::Creating | State::Removing) {
                self.recover(lock, record)?
            } else {
                (lock, Some(record))
            };
            // An earlier restore brought the files back, and stopped before it was done.
            if let Some(record) =
                record.filter(|record| record.restored_from.as_ref() == Some(&entry.id))
            {
                return Ok(self.outcome(
                    &self.set_up_locked(lock, record, false)?.0,
                    true,
                    Method::Restore,
                ));
            }
        }

        let (lock, existing) = self.lock(&name)?;
        if existing.is_some() {
            return Err(err!(PathInUse, "the name `{name}` is taken")
                .hint(format!("Run `ramet restore {} --as NEW`.", request.name)));
        }
        let _entry_lock = self.lock_entry(&entry)?;
        let entry = self
            .store
            .trash()
            .get(&entry.id)?
            .filter(|entry| entry.state != TrashState::Expiring)
            .ok_or_else(nothing)?;
        let no_setup = request.no_setup || entry.record.stage < Stage::SetupStarted;
        self.restore_locked(
            lock,
            &name,
            &entry,
            &CreateRequest {
                no_setup,
                ..CreateRequest::default()
            },
        )
    }

    pub(super) fn restore_locked(
        &self,
        lock: Lock,
        name: &Name,
        entry: &Trashed,
        request: &CreateRequest,
    ) -> Result<CreateOutcome> {
        let old = &entry.record;
        // Its create hook runs again, and only the current one is known to be approved.
        let provider = self.choose_provider(Some(&old.provider))?;
        let mut spec = self.spec(name, request)?;
        spec.checkout.quarantined = old.checkout.quarantined;
        spec.base = entry
            .head
            .clone()
            .or(old.checkout.base.clone())
            .map_or(Base::Default, Base::Resume);
        if !old.checkout.hook_based {
            // Where it was, since its files may name their own place, and its trash is on that filesystem.
            spec.checkout.path = if *name == old.checkout.name {
                old.checkout.path.clone()
            } else {
                old.checkout.path.with_file_name(name.slug())
            };
        }
        let folder = self.reserve_folder(&spec.checkout.path, name)?;
        spec.checkout.path.clone_from(&folder.path);
        let planned = self.with_saved(entry, |_, saved| {
            provider
                .rescue()
                .plan_restore(&*provider, saved, &spec, &self.cx)
        })?;
        let record = Record {
            restored_from: Some(entry.id.clone()),
            pull_request: old.pull_request.clone(),
            placed: old.placed.clone(),
            wiring: old.wiring.for_a_restore(&old.checkout.path),
            resource_variables: old.resource_variables.clone(),
            ..self.new_record(&*provider, planned.clone(), request)?
        };

        self.store.trash().put(
            &entry.id,
            &Trashed {
                restoring_as: Some(name.clone()),
                ..entry.clone()
            },
        )?;
        let operation = self.start(lock, record, provider.clone())?;
        drop(folder);
        let stage = if entry.had_directory {
            Stage::Populated
        } else {
            Stage::CheckedOut
        };
        let bring_back = || {
            let checkout = self.with_saved(entry, |_, saved| {
                let hint = format!(
                    "The work is still saved. Fix that, or run `ramet restore {} --as NEW`.",
                    old.checkout.name
                );
                let restored =
                    provider
                        .rescue()
                        .restore(&*provider, saved, &spec, &planned, &operation.cx);
                restored.map_err(|error| {
                    if error.code == crate::Code::HookFailed {
                        error.hint(hint)
                    } else {
                        error
                    }
                })
            })?;
            operation.update(|record| {
                (record.checkout, record.stage, record.handed_out) = (checkout, stage, true)
            })?;
            operation.populate()?;
            let sets_up = !request.no_setup && !planned.quarantined;
            let audit = sets_up.then(|| operation.set_up()).transpose()?;
            operation.hand_out(State::Ready).map(|()| audit)
        };
        let audit = match bring_back() {
            Ok(audit) => audit,
            Err(error) => return Err(operation.fail(error, false)),
        };
        self.drop_restored_entry(&operation)?;
        let mut outcome = self.outcome(&operation.record(), true, Method::Restore);
        outcome.worktree.audit = audit;
        Ok(outcome)
    }

    /// Returns to the trash what an unfinished restore took out of it.
    pub(super) fn put_back(&self, record: &Record, cx: &Context) -> Result<()> {
        let entry = record
            .restored_from
            .as_deref()
            .map(|id| self.store.trash().get(id))
            .transpose()?
            .flatten();
        entry.map_or(Ok(()), |entry| {
            self.with_saved(&entry, |provider, saved| {
                provider.rescue().put_back(saved, &record.checkout, cx)
            })
        })
    }

    /// Drops the trash entry whose content is now in this worktree.
    pub(super) fn drop_restored_entry(&self, operation: &Operation) -> Result<()> {
        let Some(id) = operation.record().restored_from else {
            return Ok(());
        };
        self.store
            .trash()
            .get(&id)?
            .map_or(Ok(()), |entry| self.discard_locked(&entry))?;
        operation.update(|record| record.restored_from = None)
    }

    pub(super) fn trashed(&self) -> Result<Vec<Trashed>> {
        let mut entries = self.store.trash().all()?.0;
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.removed_at));
        Ok(entries)
    }

    pub(super) fn latest_trashed(&self, target: &str) -> Result<Option<Trashed>> {
        let path = fs::resolve(&self.cx.cwd().join(target));
        let is_it = |entry: &Trashed| {
            entry.id == target
                || entry.record.checkout.name.as_str() == target
                || entry.record.checkout.path == path
        };
        Ok(self.trashed()?.into_iter().find(is_it))
    }

    pub(super) fn keep_removed(&self) -> Duration {
        self.settings()
            .map_or_else(
                |_| WorktreeSettings::default().keep_removed,
                |settings| settings.worktree.keep_removed,
            )
            .0
    }

    pub(super) fn with_saved<T>(
        &self,
        entry: &Trashed,
        call: impl FnOnce(&dyn Provider, &Saved) -> Result<T>,
    ) -> Result<T> {
        let patterns = self
            .settings()
            .map(|settings| settings.worktree.disposable.as_slice())
            .unwrap_or_default();
        let &Trashed {
            ref id,
            ref record,
            ref unsaved,
            ref head,
            had_directory,
            ..
        } = entry;
        let disposable = &Disposable::new(patterns)?;
        call(
            &*self.provider_of(record)?,
            &Saved {
                id,
                checkout: &record.checkout,
                unsaved,
                head: head.as_deref(),
                placed: &record.placed,
                disposable,
                had_directory,
            },
        )
    }

    /// The worktrees that are on their way into this entry, or out of it.
    pub(super) fn users_of(&self, entry: &Trashed) -> Vec<Record> {
        let names = entry
            .restoring_as
            .iter()
            .filter(|name| **name != entry.record.checkout.name)
            .chain([&entry.record.checkout.name]);
        let records = names.filter_map(|name| self.store.record(name).ok()?);
        records
            .filter(|record| record.trash_in_use().any(|id| *id == entry.id))
            .collect()
    }

    pub(super) fn discard_locked(&self, entry: &Trashed) -> Result<()> {
        // It may fail on a full disk, which is the very time to go on.
        let _ = self.store.trash().put(
            &entry.id,
            &Trashed {
                state: TrashState::Expiring,
                ..entry.clone()
            },
        );
        let _ = self
            .store
            .remember_removed(&entry.record.checkout, &self.cx);
        self.cx.step("trash expiring");
        self.with_saved(entry, |provider, saved| {
            provider.rescue().discard(saved, &self.cx.uninterruptible())
        })?;
        self.store.trash().delete(&entry.id)
    }
}
