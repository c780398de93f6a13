//! The one teardown, behind rollback, removal, recovery and gc. Every step can be repeated, so a
//! teardown that was killed is finished by running it again.

use std::path::PathBuf;
use std::time::SystemTime;

use super::remove::Removed;
use super::{Engine, Operation};
use crate::fs::{self, Lock};
use crate::hook;
use crate::model::{State, Unsaved, Work};
use crate::process::Mark;
use crate::store::{self, Orphan, Record, Removal, Stage, TrashState, Trashed};
use crate::{JobKind, Result, provider, text};

impl Removal {
    /// A removal that saves this work.
    pub(super) fn of(record: &Record, work: Work) -> Self {
        // A hook that left the directory may have deleted a part of it, which only that save has.
        let earlier = record
            .removal
            .as_ref()
            .and_then(|removal| removal.trash.clone());
        let trash = earlier.or_else(|| {
            Some(format!(
                "{}-{}",
                record.checkout.name.slug(),
                text::random_hex(4)
            ))
        });
        Self {
            trash,
            unsaved: work.unsaved,
            head: work.head,
            ..Self::rollback()
        }
    }

    fn rollback() -> Self {
        Self {
            trash: None,
            discard: true,
            keep_branch: false,
            unsaved: Unsaved::default(),
            head: None,
            call_provider: true,
            begun: false,
        }
    }
}

impl Engine {
    /// Finishes or undoes an operation that was killed. Returns the record, if the worktree stays.
    pub(super) fn recover(&self, lock: Lock, record: Record) -> Result<(Lock, Option<Record>)> {
        let mut operation = self.begin(lock, self.approve_undo(record)?)?;
        operation.cx = operation.cx.uninterruptible();
        let record = operation.record();
        match &record.removal {
            None if record.handed_out => operation.finish(State::Failed)?,
            None => drop(operation.roll_back(true)?),
            // The user may have gone on working in it since.
            Some(removal)
                if !removal.begun
                    && !removal.discard
                    && !operation.inspect().unsaved.is_empty() =>
            {
                operation.finish(State::Ready)?
            }
            Some(removal) => drop(operation.tear_down(removal.clone())?),
        }
        Ok((
            operation.journal.into_lock(),
            self.store.record(&record.checkout.name)?,
        ))
    }

    /// Frees the name of a worktree that was deleted by hand. Its commits stay on its branch.
    pub(super) fn clear_missing(&self, lock: Lock, record: Record) -> Result<(Lock, Trashed)> {
        let operation = self.begin(lock, self.approve_undo(record)?)?;
        let (record, work) = (operation.record(), operation.inspect());
        super::remove::refuse_locked(&record, &work)?;
        let (keep_branch, call_provider) = (!work.unsaved.is_empty(), !record.checkout.hook_based);
        let removal = Removal {
            keep_branch,
            call_provider,
            ..Removal::of(&record, work)
        };
        operation.tear_down(removal.clone())?;
        let entry = removal
            .trash
            .map(|id| self.store.trash().get(&id))
            .transpose()?
            .flatten();
        Ok((
            operation.journal.into_lock(),
            entry.ok_or_else(|| self.not_found(record.checkout.name.as_str()))?,
        ))
    }

    /// What a provider finds, with a failure counted as unsaved work.
    pub(super) fn work_in(
        provider: &dyn provider::Provider,
        record: &Record,
        cx: &crate::Context,
    ) -> Work {
        let work = provider.inspect(&record.checkout, cx);
        work.unwrap_or_else(|error| Work {
            unsaved: Unsaved::unverifiable(error),
            ..Work::default()
        })
    }
}

impl Operation<'_> {
    pub(super) fn inspect(&self) -> Work {
        Engine::work_in(&*self.provider, &self.record(), &self.cx)
    }

    /// Undoes a creation. After a kill, time has passed in which somebody may have worked in it.
    pub(super) fn roll_back(&self, after_kill: bool) -> Result<Removed> {
        let record = self.record();
        record
            .operation
            .as_deref()
            .filter(|_| !after_kill)
            .map(Mark::operation)
            .map_or(Ok(()), |mark| mark.end())?;
        if record.stage > Stage::Planned && !record.checkout.fresh {
            // A directory that the hook only named is not ramet's to take away.
            return self.tear_down(Removal {
                call_provider: false,
                ..Removal::rollback()
            });
        }
        if record.stage > Stage::Planned && after_kill {
            let work = self.inspect();
            if !work.unsaved.is_empty() || record.stage == Stage::SetupStarted {
                let removed = self.tear_down(Removal {
                    keep_branch: work.unsaved.commits > 0,
                    ..Removal::of(&record, work)
                })?;
                self.cx
                    .note(format!("A creation was interrupted. {}", removed.summary()));
                return Ok(removed);
            }
        }
        self.tear_down(Removal::rollback())
    }

    /// Order: teardown hooks, services, saving, the provider, resources, the branch, the record.
    pub(super) fn tear_down(&self, mut removal: Removal) -> Result<Removed> {
        let (engine, before) = (self.engine, self.record());
        let first_attempt = !removal.begun;
        if !self.provider.can_remove() && fs::exists(&before.checkout.path) {
            removal.trash = None;
        }
        // A rollback must go on when the disk is full, and its record says enough to be repeated.
        let record_step = |removal: &Removal| {
            let written = self.update(|record| {
                (record.state, record.removal) = (State::Removing, Some(removal.clone()))
            });
            written.or_else(|error| {
                if removal.trash.is_none() {
                    Ok(())
                } else {
                    Err(error)
                }
            })
        };
        if first_attempt {
            before
                .runner
                .as_deref()
                .map_or(Ok(()), |mark| Mark::operation(mark).end())?;
            if self.has_teardown(&before) || !before.resources.is_empty() {
                record_step(&removal)?;
                self.run_teardown_hooks(&before);
                self.stop_resources();
                if self.has_teardown(&before) && removal.trash.is_some() {
                    // The hooks may have written, staged or committed something.
                    Work {
                        unsaved: removal.unsaved,
                        head: removal.head,
                        ..
                    } = self.inspect();
                }
            }
            removal.begun = true;
        }
        record_step(&removal)?;
        let cx = &self.cx.uninterruptible();

        let mut checkout = Some(before.checkout.clone());
        if before.stage == Stage::Planned {
            checkout = self.provider.recover(&before.checkout, cx)?;
            engine.put_back(&before, cx)?;
        }
        let saved = removal
            .trash
            .as_ref()
            .map_or(Ok(None), |id| self.save(id, &removal, &before));
        if let (Some(id), Err(error)) = (&removal.trash, saved.clone()) {
            // Nothing has moved, so the worktree is as usable as it was.
            if first_attempt
                && before.handed_out
                && before.state != State::Left
                && self.provider.verify(&before.checkout, cx).is_ok()
            {
                engine
                    .store
                    .trash()
                    .get(id)?
                    .map_or(Ok(()), |entry| engine.discard_locked(&entry))?;
                self.finish(if before.state == State::Removing {
                    State::Ready
                } else {
                    before.state
                })?;
            }
            return Err(error.during(format!(
                "`{}` is not removed, because its work cannot be saved",
                before.checkout.name
            )));
        }
        let mut outcome = Removed::of(
            &before,
            removal.trash.as_ref().map(|_| &removal.unsaved),
            engine,
        );
        let with_scrap = cx
            .clone()
            .with_var("RAMET_SCRAP", saved?.unwrap_or_default());
        let removed = checkout
            .as_ref()
            .filter(|_| removal.call_provider)
            .map(|checkout| self.provider.remove(checkout, &with_scrap))
            .transpose()?;
        cx.step("provider done");
        if let (Some(provider::Removal::Left(reason)), Some(checkout)) = (removed, checkout) {
            self.journal.note(|record| {
                (record.checkout, record.stage, record.handed_out) =
                    (checkout, record.stage.max(Stage::CheckedOut), true)
            });
            self.update(|record| (record.state, record.operation) = (State::Left, None))?;
            return Ok(outcome.left(reason, self.provider.can_remove(), cx));
        }

        self.release_resources(&before, &mut outcome)?;
        if !removal.keep_branch {
            let pinned = removal.trash.as_ref().or(before
                .restored_from
                .as_ref()
                .filter(|_| before.stage == Stage::Planned));
            outcome.branch_deleted =
                self.provider
                    .drop_branch(&before.checkout, pinned.map(String::as_str), cx)?;
            cx.step("branch dropped");
        }
        if before.stage > Stage::Planned {
            engine.drop_restored_entry(self)?;
        }
        fs::remove(&store::data_dir(&before.checkout.id, cx)?)?;
        self.journal.delete()?;
        if removal.trash.is_some() {
            engine.defer(JobKind::Tidy);
        }
        Ok(outcome)
    }

    fn has_teardown(&self, record: &Record) -> bool {
        !record.teardown.is_empty()
            && self.provider.can_remove()
            && fs::is_real_dir(&record.checkout.path)
    }

    /// A failure is only a warning, or a broken hook would make a worktree impossible to remove.
    fn run_teardown_hooks(&self, record: &Record) {
        for hook in record.teardown.iter().filter(|_| self.has_teardown(record)) {
            if let Err(error) = self.run_in_worktree(hook::TEARDOWN, hook, record) {
                self.cx.warn(error.message);
            }
        }
        self.cx.step("teardown hooks done");
    }

    /// Returns the place that the tree may be moved to for deletion, if there is one.
    fn save(&self, id: &str, removal: &Removal, record: &Record) -> Result<Option<PathBuf>> {
        let (trash, cx) = (self.engine.store.trash(), &self.cx.uninterruptible());
        let earlier = trash
            .get(id)?
            .filter(|entry| entry.state != TrashState::Expiring);
        let entry = Trashed {
            id: id.into(),
            // Leases hold passwords, and a restore makes new ones anyway.
            record: Record {
                resources: Vec::new(),
                wiring: record.wiring.for_the_trash(&record.checkout.path),
                removal: None,
                operation: None,
                ..record.clone()
            },
            removed_at: SystemTime::now(),
            unsaved: earlier
                .as_ref()
                .map(|entry| &entry.unsaved)
                .filter(|unsaved| !unsaved.is_empty())
                .unwrap_or(&removal.unsaved)
                .clone(),
            head: removal
                .head
                .clone()
                .or_else(|| earlier.as_ref()?.head.clone()),
            had_directory: earlier.is_some_and(|entry| entry.had_directory)
                || fs::exists(&record.checkout.path),
            state: TrashState::Whole,
            restoring_as: None,
        };
        trash.put(id, &entry)?;
        cx.step("trash entry written");
        let rescue = self.provider.rescue();
        self.engine.with_saved(&entry, |_, saved| {
            rescue.save(saved, cx).map(|()| rescue.scrap(saved, cx))
        })
    }

    /// What cannot be released moves to a record of its own, for `gc`, so that the name is free.
    pub(super) fn release_resources(&self, record: &Record, outcome: &mut Removed) -> Result<()> {
        let (failed, causes): (Vec<_>, Vec<_>) = self
            .engine
            .release_all(record, &self.cx.uninterruptible())
            .into_iter()
            .unzip();
        for lease in record
            .resources
            .iter()
            .filter(|lease| lease.made && !failed.contains(lease))
        {
            outcome
                .dropped
                .extend(self.engine.resource_type(&lease.settings.kind)?.data(lease));
        }
        for cause in causes {
            self.cx.warn(format!(
                "{cause}; it stays on record, and `ramet gc` will try again"
            ));
        }
        outcome.unreleased = failed.iter().map(|lease| lease.name.clone()).collect();
        if let Some(first) = failed.first().map(|lease| lease.id.clone()) {
            let (env, resources) = (record.all_env(), failed.into_iter().rev().collect());
            let record = Record {
                resources,
                env,
                teardown: Vec::new(),
                hooks: Default::default(),
                ..record.clone()
            };
            self.engine
                .store
                .orphans()
                .put(&first, &Orphan { record })?;
        }
        Ok(())
    }
}
