//! Undoing a creation, and finishing what a kill or a deletion by hand has left.

use std::path::PathBuf;

use super::engine::Engine;
use super::locked::LockedWorktree;
use super::records::refuse_locked;
use super::removed::Removed;
use crate::Result;
use crate::provider::{Removes, keep_commits, keeping_brought_work};
use crate::store::{Data, Phase, Record, Stage, Teardown, TeardownStep, TrashRecord};
use crate::sys::fs::{self, Lock};
use crate::sys::process::Mark;

/// Finishes or undoes an operation that was killed. Returns the lock, and the record if the worktree stays.
pub(super) fn recover(
    engine: &Engine,
    lock: Lock,
    record: Record,
) -> Result<(Lock, Option<Record>)> {
    let name = record.checkout.name.clone();
    let mut worktree = LockedWorktree::begin_approved(engine, lock, record)?;
    worktree.cx = worktree.cx.uninterruptible();
    match worktree.record().phase {
        Phase::Creating => {
            worktree.roll_back_killed()?;
        }
        Phase::Restoring => worktree.finish(Phase::Failed)?,
        Phase::Removing(teardown) if has_new_work(&worktree, &teardown) => {
            worktree.finish(Phase::Ready)?
        }
        Phase::RollingBack(teardown) | Phase::Removing(teardown) => {
            worktree.tear_down(teardown)?;
        }
        Phase::Ready | Phase::Failed | Phase::Left(_) => {}
    }
    Ok((worktree.into_lock(), engine.store.record(&name)?))
}

/// The user may have gone on working in a worktree whose removal was killed before it touched anything.
fn has_new_work(worktree: &LockedWorktree, teardown: &Teardown) -> bool {
    teardown.step == TeardownStep::Stopping
        && !teardown.discard
        && !worktree.inspect().unsaved.is_empty()
}

/// Frees the name of a worktree that was deleted by hand. Returns the lock, and the trash entry that
/// has its commits.
pub(super) fn clear_missing(
    engine: &Engine,
    lock: Lock,
    record: Record,
) -> Result<(Lock, TrashRecord)> {
    let worktree = LockedWorktree::begin_approved(engine, lock, record)?;
    let record = worktree.record();
    let work = worktree.inspect();
    refuse_locked(&record, &work)?;
    let teardown = Teardown {
        keep_branch: !work.unsaved.is_empty(),
        call_provider: worktree.capabilities().removes == Removes::Always,
        ..Teardown::saving(&record, work)
    };
    worktree.tear_down(teardown.clone())?;
    let entry = match teardown.saving {
        Some(saving) => engine.store.trash().get(&saving.trash_id)?,
        None => None,
    };
    let entry = entry.ok_or_else(|| engine.records().not_found(record.checkout.name.as_str()))?;
    Ok((worktree.into_lock(), entry))
}

impl LockedWorktree<'_> {
    /// Undoes this operation's own creation, and ends whatever its hooks have left running.
    pub fn roll_back(&self) -> Result<Removed> {
        let record = self.record();
        if let Some(mark) = &record.operation_mark {
            Mark::operation(mark).end()?;
        }
        let has_run_setup_hooks = record.stage >= Stage::SetupStarted
            && self
                .engine
                .settings()
                .is_ok_and(|settings| !settings.setup.is_empty());
        if !has_run_setup_hooks && !self.capabilities().runs_user_code {
            // What `--carry` has brought is still where it came from.
            if record.stage < Stage::SetupStarted || self.inspect().unsaved.is_empty() {
                return self.undo(&record);
            }
        }
        self.save_and_undo(Data::Dropped)
    }

    /// Undoes a creation that was killed. Somebody may have worked in it since.
    pub fn roll_back_killed(&self) -> Result<Removed> {
        self.save_and_undo(Data::Kept)
    }

    /// A hook may have moved work into the worktree, as `git stash pop` does. So once one has run, the files go
    /// to the trash even if they look clean.
    fn save_and_undo(&self, data: Data) -> Result<Removed> {
        self.note_unrecorded_files()?;
        let record = self.record();
        if record.stage == Stage::Planned || !record.checkout.fresh {
            return self.undo(&record);
        }
        let work = self.inspect();
        let may_have_run_hooks =
            self.capabilities().runs_user_code || record.stage >= Stage::SetupStarted;
        if work.unsaved.is_empty() && !may_have_run_hooks {
            return self.undo(&record);
        }
        if self.capabilities().runs_user_code {
            refuse_locked(&record, &work)?;
        }
        let teardown = Teardown {
            keep_branch: work.unsaved.commits > 0,
            data,
            ..Teardown::saving(&record, work)
        };
        let removed = self.tear_down(teardown.clone())?;
        if let (Some(saving), Some(date)) = (
            teardown.saving,
            removed.kept_until().filter(|_| removed.removed),
        ) {
            self.cx.note(format!(
                "The creation of `{}` did not finish, and is undone. Its files are kept until {date} (ramet restore {}).",
                removed.name, saving.trash_id
            ));
        }
        Ok(removed)
    }

    /// The provider may have written a usable folder before it was stopped, though the record does not say so yet.
    fn note_unrecorded_files(&self) -> Result<()> {
        let record = self.record();
        // An unfinished restore gives its files back to its own trash entry.
        if record.stage > Stage::Planned || record.restored_from.is_some() {
            return Ok(());
        }
        let identity = self.capabilities().identity;
        let Some(made) = identity.recover(&record.checkout, &self.cx)? else {
            return Ok(());
        };
        let is_a_file = |entry: &PathBuf| !entry.file_name().is_some_and(fs::is_metadata);
        if made.fresh
            && identity.verify(&made, &self.cx).is_ok()
            && fs::children(&made.path)?.iter().any(is_a_file)
        {
            self.journal.note(|record| {
                record.checkout = made;
                record.stage = Stage::CheckedOut;
            });
        }
        Ok(())
    }

    fn undo(&self, record: &Record) -> Result<Removed> {
        // A directory that a hook only named is not ramet's to take away.
        let was_there_before = record.stage > Stage::Planned && !record.checkout.fresh;
        let tear_down = || {
            self.tear_down(Teardown {
                call_provider: !was_there_before,
                ..Teardown::undoing()
            })
        };
        // A second trash entry would hide the one that is being restored.
        let capabilities = self.capabilities();
        if capabilities.runs_user_code
            && record.restored_from.is_some()
            && let Some(made) = capabilities
                .identity
                .recover(&record.checkout, &self.cx.silent())?
            && made.fresh
        {
            refuse_locked(
                record,
                &self.provider.inspect(&made, &self.cx).unwrap_or_default(),
            )?;
            keep_commits(&made, &self.cx)?;
            return keeping_brought_work(
                &*self.provider,
                &made,
                &self.engine.store,
                &self.cx,
                tear_down,
            );
        }
        tear_down()
    }
}
