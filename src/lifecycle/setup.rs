//! From files to a place to work in: resources, wiring, setup hooks and services. Each step can be
//! repeated, which is all that `ramet setup` does.

use super::engine::Engine;
use super::environment::Environment;
use super::locked::LockedWorktree;
use super::quarantine::Cleared;
use super::records::not_ready;
use super::{audit, recovery, show};
use crate::resource::Timing;
use crate::settings::Hook;
use crate::store::{Lease, Phase, Record, Stage};
use crate::sys::fs::Lock;
use crate::{Audit, Result, State, Vars, Worktree, hook};

impl Engine {
    /// Finishes or repeats a worktree's setup, and restarts its services. For a pull request, this
    /// is the user's word that its code may have secrets and run.
    pub fn set_up(&self, target: &str) -> Result<Worktree> {
        self.holds()
            .keep_if_abandoned(&self.records().get(target)?.checkout.name)?;
        let (lock, record) = lock_for_setup(self, target)?;
        let worktree = begin(self, lock, record)?;
        worktree.lift_quarantine()?;
        let audit = worktree.repeat_setup()?;
        Ok(Worktree {
            audit,
            ..show::describe(self, &worktree.record())
        })
    }

    /// The same without the user's word: a worktree in quarantine stays there.
    pub(crate) fn finish_setup(&self, target: &str) -> Result<()> {
        let (lock, record) = lock_for_setup(self, target)?;
        resume(self, lock, record).map(drop)
    }
}

/// Continues a setup that failed or was killed, and returns the record after it.
pub(super) fn resume(engine: &Engine, lock: Lock, record: Record) -> Result<Record> {
    let worktree = begin(engine, lock, record)?;
    worktree.repeat_setup()?;
    Ok(worktree.record())
}

/// Locks a worktree whose files are whole, after recovering from whatever a kill has left.
fn lock_for_setup(engine: &Engine, target: &str) -> Result<(Lock, Record)> {
    let (mut lock, mut record) = engine.records().lock_existing(target)?;
    let is_killed_in_setup = record.state() == State::Creating
        && record.stage > Stage::Planned
        && record.restored_from.is_none();
    if is_killed_in_setup {
        record.phase = Phase::Failed;
    } else if record.phase.is_passing() {
        let recovered;
        (lock, recovered) = recovery::recover(engine, lock, record)?;
        record = recovered.ok_or_else(|| engine.records().not_found(target))?;
    }
    match record.state() {
        State::Ready | State::Failed => Ok((lock, record)),
        _ => Err(not_ready(&record)),
    }
}

/// Checks that a setup may run, and gives the record the present settings.
fn begin(engine: &Engine, lock: Lock, record: Record) -> Result<LockedWorktree<'_>> {
    let settings = engine.approvals().settings()?;
    engine.check_resources()?;
    let approved = engine.approvals().undo_digests()?;
    let worktree = LockedWorktree::begin_approved(engine, lock, record)?;
    worktree
        .capabilities()
        .identity
        .verify(&worktree.record().checkout, &engine.cx)?;
    worktree.update(|record| {
        record.approved.retain(|digest| !approved.contains(digest));
        record.approved.extend(approved);
        record.env = settings.env.clone();
        // A creation that was killed is not rolled back from here on.
        if record.phase.is_passing() {
            record.phase = Phase::Failed;
        }
    })?;
    Ok(worktree)
}

impl LockedWorktree<'_> {
    fn repeat_setup(&self) -> Result<Option<Audit>> {
        let before = self.record().phase;
        let result = self.fill_and_set_up(true);
        // A worktree that was ready stays so: the user is at work in it.
        self.hand_out(if result.is_ok() { Phase::Ready } else { before })?;
        let audit = result?;
        self.purge_restored_entry()?;
        Ok(audit)
    }

    /// For a worktree that has been in use: adds the files that it lacks and, `with_setup`, sets it up.
    /// Returns the audit if it was set up.
    pub fn fill_and_set_up(&self, with_setup: bool) -> Result<Option<Audit>> {
        self.expect_new_files();
        let Some(cleared) = self.cleared() else {
            self.fill_in_quarantine()?;
            return Ok(None);
        };
        cleared.fill_again()?;
        with_setup.then(|| cleared.set_up()).transpose()
    }

    /// Runs a setup or teardown hook in the worktree, with its variables.
    pub fn run_hook(&self, event: &str, hook: &Hook, record: &Record) -> Result<()> {
        let environment = Environment::of(self.engine, record);
        let call = hook::Call {
            dir: &record.checkout.path,
            hidden: environment.secrets(),
            ..hook::Call::new(event, &record.checkout, Vars::new())
        };
        let cx = environment.context(&self.cx);
        call.run_all(std::slice::from_ref(hook), &cx)
    }
}

impl Cleared<'_> {
    /// Resources, wiring, setup hooks, services. Returns what is still shared.
    pub fn set_up(&self) -> Result<Audit> {
        let settings = self.engine.settings()?;
        let wired_for = self.record().resources;
        let started_by_hand = self.started_by_hand();
        let is_wanted = |lease: &Lease| {
            lease.settings.starts_by_itself() || started_by_hand.contains(&lease.name)
        };
        self.follow_settings()?;
        self.revive_resources(|timing| timing < Timing::AfterSetup)?;
        self.bring_data_back()?;
        self.make_resources(Timing::AfterCheckout)?;
        self.journal.note(|record| record.data_from = None);
        if self.record().resources != wired_for {
            self.wire()?;
        }
        // Before the hooks, which must not run on the main checkout's data.
        let mut audit = audit::after_setup(self.engine, &self.record())?;

        let start = |record: &mut Record| {
            record.stage = Stage::SetupStarted;
            record.teardown_hooks = settings.teardown.clone();
        };
        if settings.setup.is_empty() && settings.resources.is_empty() {
            // Nothing runs that a kill could interrupt, so this need not be on disk yet.
            self.journal.note(start);
            return Ok(audit);
        }
        self.update(start)?;
        // The hooks may need a stack's database, but a service may need what they build.
        let is_a_service = |lease: &Lease| self.engine.is_a_service(&lease.settings);
        self.start_where(|lease| is_wanted(lease) && !is_a_service(lease))?;
        if !settings.setup.is_empty() {
            self.keeping_what_is_overwritten(|| self.run_setup_hooks(&settings.setup))?;
            audit = audit::after_setup(self.engine, &self.record())?;
        }
        self.cx.step("setup hooks done");

        self.revive_resources(|timing| timing == Timing::AfterSetup)?;
        self.make_resources(Timing::AfterSetup)?;
        self.start_where(|lease| is_wanted(lease) && is_a_service(lease))?;
        Ok(audit)
    }

    /// The resources that are meant to run, although no setup would start them.
    fn started_by_hand(&self) -> Vec<String> {
        let mut leases = self.record().resources;
        leases.retain(|lease| {
            lease.made && !lease.settings.starts_by_itself() && lease.stopped.is_empty()
        });
        leases.into_iter().map(|lease| lease.name).collect()
    }

    fn run_setup_hooks(&self, hooks: &[Hook]) -> Result<()> {
        for hook in hooks {
            let ran = self.run_hook(hook::SETUP, hook, &self.record());
            // Even one that failed may have made a dotenv file, from an example or from the main checkout's.
            let wired = self.wire();
            ran.and(wired)?;
        }
        Ok(())
    }
}
