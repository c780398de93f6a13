//! The one teardown, behind rollback, removal, recovery and gc. Every step can be repeated, so a
//! teardown that was killed is finished by running it again.

use std::path::PathBuf;
use std::time::SystemTime;

use super::leases::Leases;
use super::locked::LockedWorktree;
use super::records::refuse_locked;
use super::removed::Removed;
use crate::provider::{Capabilities, Removal, Removes};
use crate::store::{self, Data, Phase, Record, Saving, Stage, Teardown, TeardownStep};
use crate::sys::fs;
use crate::sys::process::{self, Mark};
use crate::{Checkout, Context, JobKind, Result, Work, err, hook};

impl LockedWorktree<'_> {
    /// Takes the worktree away.
    pub fn tear_down(&self, teardown: Teardown) -> Result<Removed> {
        let mut steps = Steps::new(self, teardown);
        steps.refuse_obstacles_unless_hooks_run()?;
        steps.stop_processes()?;
        steps.name_other_processes();
        steps.begin_dismantling()?;
        let made = steps.find_what_was_made()?;
        let scrap = steps.save_work()?;
        if let Some(checkout) = made
            && let Removal::Left(reason) = steps.remove_directory(&checkout, scrap)?
        {
            return steps.leave(checkout, reason);
        }
        let mut removed = steps.report();
        steps.settle_resources(&mut removed)?;
        removed.branch_deleted = steps.drop_branch()?;
        steps.delete_record()?;
        Ok(removed)
    }
}

impl Teardown {
    /// A teardown that saves nothing, as suits a worktree that nobody has had.
    pub fn undoing() -> Self {
        Self {
            saving: None,
            discard: true,
            keep_branch: false,
            call_provider: true,
            data: Data::Kept,
            step: TeardownStep::Stopping,
        }
    }

    /// A teardown that saves this work to the trash.
    pub fn saving(record: &Record, work: Work) -> Self {
        // An earlier attempt may have deleted a part of the directory, which only its entry has.
        let trash_id = match record.phase.trash_id() {
            Some(earlier) => earlier.into(),
            None => record.checkout.name.new_id(),
        };
        Self {
            saving: Some(Saving {
                trash_id,
                unsaved: work.unsaved,
                head: work.head,
            }),
            ..Self::undoing()
        }
    }
}

/// One attempt at a teardown.
struct Steps<'a> {
    worktree: &'a LockedWorktree<'a>,
    capabilities: Capabilities<'a>,
    /// The record as this attempt found it.
    before: Record,
    teardown: Teardown,
    /// False if a killed attempt has begun to dismantle the worktree.
    is_first_attempt: bool,
    /// For the steps that must be finished even if the call is cancelled.
    cx: Context,
}

impl<'a> Steps<'a> {
    fn new(worktree: &'a LockedWorktree<'a>, mut teardown: Teardown) -> Self {
        let before = worktree.record();
        let capabilities = worktree.capabilities();
        // A directory that is going to stay needs no saving.
        if capabilities.removes == Removes::Never && fs::exists(&before.checkout.path) {
            teardown.saving = None;
        }
        Self {
            worktree,
            capabilities,
            before,
            is_first_attempt: teardown.step == TeardownStep::Stopping,
            teardown,
            cx: worktree.cx.uninterruptible(),
        }
    }

    /// Teardown hooks get their chance to unmount or end what the setup has mounted or started.
    fn refuse_obstacles_unless_hooks_run(&self) -> Result<()> {
        if self.is_first_attempt && self.runs_hooks() {
            return Ok(());
        }
        self.refuse_obstacles()
    }

    fn refuse_obstacles(&self) -> Result<()> {
        self.refuse_mounts()?;
        self.refuse_writers()
    }

    /// The user's remove hook may delete the folder, and with it whatever a process has written since the save.
    fn refuse_writers(&self) -> Result<()> {
        let may_lose_writes = self.capabilities.runs_user_code && self.teardown.saving.is_some();
        if !may_lose_writes || self.teardown.discard || !self.is_first_attempt {
            return Ok(());
        }
        let Checkout { name, path, .. } = &self.before.checkout;
        let leases = self.before.resources.iter();
        let mut own: Vec<Mark> = leases.map(|lease| Mark::service(&lease.id)).collect();
        own.extend(self.before.run.mark().map(Mark::operation));
        match process::writing_in(path, &own).first() {
            None => Ok(()),
            Some(process) => Err(err!(
                InUse,
                "`{name}` stays as it is, since {process} is at work in it, and your remove hook could delete what that writes"
            )
            .hint(format!("End it, or run `ramet remove --discard {name}`."))),
        }
    }

    /// What is mounted inside a worktree is not the worktree's. The user's own remove hook may know what to do with it.
    fn refuse_mounts(&self) -> Result<()> {
        let Checkout { name, path, .. } = &self.before.checkout;
        if !self.capabilities.runs_user_code
            && let Some(mount) = fs::mounts_below(path).first()
        {
            let mount = path.join(mount);
            return Err(err!(
                InUse,
                "`{name}` stays as it is, since something is mounted at {}",
                mount.display()
            )
            .hint("Unmount that, then run the command again."));
        }
        Ok(())
    }

    /// Warns of the user's own processes in the worktree, such as a dev server. They are not ramet's to end.
    fn name_other_processes(&self) {
        if self.teardown.saving.is_none() {
            return;
        }
        let name = &self.before.checkout.name;
        let consequence = if self.capabilities.runs_user_code {
            "; what it writes from now on may be lost"
        } else {
            ""
        };
        for process in process::working_in(&self.before.checkout.path) {
            self.cx.warn(format!(
                "{process} is still running in `{name}`{consequence}"
            ));
        }
    }

    /// Ends the run that made the worktree, runs the teardown hooks, and stops the services.
    fn stop_processes(&mut self) -> Result<()> {
        if !self.is_first_attempt {
            return Ok(());
        }
        if let Some(mark) = self.before.run.mark() {
            Mark::operation(mark).end()?;
        }
        if !self.runs_hooks() && self.before.resources.is_empty() {
            return Ok(());
        }
        self.record_teardown()?;
        if self.runs_hooks() {
            self.run_hooks();
        }
        self.cx.step("teardown hooks done");
        if let Err(error) = self.refuse_obstacles() {
            self.worktree.finish(self.before.phase.clone())?;
            return Err(error);
        }
        Leases::new(self.worktree.engine, &self.before, &self.worktree.cx).stop_all();

        // The hooks may have written, staged or committed something.
        if self.runs_hooks()
            && let Some(saving) = &mut self.teardown.saving
        {
            let work = self.worktree.inspect();
            if let Err(error) = refuse_locked(&self.before, &work) {
                self.worktree.finish(self.before.phase.clone())?;
                return Err(error);
            }
            saving.unsaved = work.unsaved;
            saving.head = work.head;
        }
        Ok(())
    }

    fn runs_hooks(&self) -> bool {
        !self.before.teardown_hooks.is_empty()
            && self.capabilities.removes != Removes::Never
            && fs::is_real_dir(&self.before.checkout.path)
    }

    /// A failure is only a warning, or a broken hook would make a worktree impossible to remove.
    fn run_hooks(&self) {
        for hook in &self.before.teardown_hooks {
            if self.runs_hooks()
                && let Err(error) = self.worktree.run_hook(hook::TEARDOWN, hook, &self.before)
            {
                self.cx.warn(
                    error
                        .during(format!("`{}`", self.before.checkout.name))
                        .message,
                );
            }
        }
    }

    /// Records that from now on the teardown must be finished.
    fn begin_dismantling(&mut self) -> Result<()> {
        self.teardown.step = TeardownStep::Dismantling;
        self.record_teardown()
    }

    fn record_teardown(&self) -> Result<()> {
        let phase = self.before.phase.tearing_down(self.teardown.clone());
        let written = self.worktree.update(|record| record.phase = phase);
        match self.teardown.saving {
            Some(_) => written,
            // A rollback must go on when the disk is full, and its old record says enough to repeat it.
            None => Ok(()),
        }
    }

    /// The checkout to remove. Of a creation that stopped early, only the provider knows how far it came.
    fn find_what_was_made(&self) -> Result<Option<Checkout>> {
        if self.before.stage > Stage::Planned {
            return Ok(Some(self.before.checkout.clone()));
        }
        let made = self
            .capabilities
            .identity
            .recover(&self.before.checkout, &self.cx)?;
        self.worktree
            .engine
            .trash()
            .put_back(&self.before, &self.cx)?;
        Ok(made)
    }

    /// Puts the work into the trash. Returns a place that the directory may be moved to for deletion.
    fn save_work(&self) -> Result<Option<PathBuf>> {
        let Some(saving) = &self.teardown.saving else {
            return Ok(None);
        };
        self.worktree.take_data_out(&self.before);
        let trash = self.worktree.engine.trash();
        trash
            .save(&self.before, saving, self.capabilities.trash, &self.cx)
            .or_else(|error| {
                self.call_off(saving)?;
                let name = &self.before.checkout.name;
                Err(error.during(format!(
                    "`{name}` is not removed, because its work cannot be saved"
                )))
            })
    }

    /// After a save that failed, makes the worktree usable again if nothing of it has moved.
    fn call_off(&self, saving: &Saving) -> Result<()> {
        let phase = match &self.before.phase {
            Phase::Creating | Phase::RollingBack(_) | Phase::Left(_) => return Ok(()),
            Phase::Removing(_) => Phase::Ready,
            usable => usable.clone(),
        };
        if self.is_first_attempt
            && self
                .capabilities
                .identity
                .verify(&self.before.checkout, &self.cx)
                .is_ok()
        {
            self.worktree.engine.trash().purge_id(&saving.trash_id)?;
            self.worktree.finish(phase)?;
        }
        Ok(())
    }

    fn remove_directory(&self, checkout: &Checkout, scrap: Option<PathBuf>) -> Result<Removal> {
        let mut removal = Removal::Removed;
        if self.teardown.call_provider {
            let cx = self
                .cx
                .clone()
                .with_var("RAMET_SCRAP", scrap.unwrap_or_default());
            removal = self.worktree.provider.remove(checkout, &cx)?;
        }
        self.cx.step("provider done");
        Ok(removal)
    }

    /// Ends the teardown of a worktree whose directory is still there. It keeps its resources.
    fn leave(self, checkout: Checkout, reason: String) -> Result<Removed> {
        self.worktree.journal.note(|record| {
            record.checkout = checkout;
            record.stage = record.stage.max(Stage::CheckedOut);
        });
        self.worktree.finish(Phase::Left(self.teardown))?;

        let mut report = Removed::left(&self.before.checkout);
        if self.capabilities.removes == Removes::Never {
            self.cx.warn(reason);
        } else {
            let name = &report.name;
            let hint = format!(
                "Mend the hook and run `ramet remove {name}` again, or `ramet forget {name}`."
            );
            report.error = Some(err!(HookFailed, "{reason}").hint(hint));
        }
        Ok(report)
    }

    fn report(&self) -> Removed {
        let mut removed = Removed::of(&self.before.checkout);
        if let Some(saving) = &self.teardown.saving {
            removed.kept = Some(saving.unsaved.clone());
            removed.restorable_until =
                Some(SystemTime::now() + self.worktree.engine.trash().keeps_for());
        }
        removed
    }

    /// Data is kept if the files are.
    fn settle_resources(&self, report: &mut Removed) -> Result<()> {
        match &self.teardown.saving {
            Some(saving) if self.teardown.data == Data::Kept => {
                self.worktree
                    .keep_data(&self.before, &saving.trash_id, report)
            }
            _ => self.worktree.release_resources(&self.before, report),
        }
    }

    /// Returns whether the worktree's branch is gone.
    fn drop_branch(&self) -> Result<bool> {
        let Some(branches) = self.capabilities.branches else {
            return Ok(false);
        };
        if self.teardown.keep_branch {
            return Ok(false);
        }
        // The trash entry that has the branch's commits: this teardown's, or that of an unfinished restore.
        let trash_id = match &self.teardown.saving {
            Some(saving) if self.before.phase.is_handed_out() => Some(saving.trash_id.as_str()),
            None if self.before.stage == Stage::Planned => self.before.restored_from.as_deref(),
            _ => None,
        };
        let is_gone = branches.drop_branch(&self.before.checkout, trash_id, &self.cx)?;
        self.cx.step("branch dropped");
        Ok(is_gone)
    }

    fn delete_record(&self) -> Result<()> {
        if self.before.stage > Stage::Planned {
            self.worktree.purge_restored_entry()?;
        }
        if let Some(saving) = &self.teardown.saving {
            store::pass_applied_on(&self.before.checkout.id, &saving.trash_id, &self.cx)?;
        }
        self.worktree.delete()?;
        if self.teardown.saving.is_some() {
            self.worktree.engine.defer(JobKind::Tidy);
        }
        Ok(())
    }
}
