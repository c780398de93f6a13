//! From a checkout to a place to work in: includes, links, variables, setup hooks. Each step can be
//! repeated, which is all that `ramet setup` does.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use super::{Engine, Operation};
use crate::fs::{self, Lock};
use crate::hook::{self, Call};
use crate::model::{Checkout, State, Worktree};
use crate::populate::{Copied, Copier, Includes, links};
use crate::resource::Phase;
use crate::settings::Hook;
use crate::store::{Record, Stage};
use crate::{Audit, Result, Vars};

impl Engine {
    /// Finishes or repeats a worktree's setup, and restarts its services. For a pull request, this
    /// is the user's word that its code may have secrets and run.
    pub fn set_up(&self, target: &str) -> Result<Worktree> {
        self.keep_if_abandoned(&self.get(target)?.checkout.name)?;
        self.continue_setup(target, true)
    }

    pub(super) fn continue_setup(&self, target: &str, lift_quarantine: bool) -> Result<Worktree> {
        let (lock, record) = self.lock_existing(target)?;
        let (lock, record) = match record.state {
            State::Creating if record.stage > Stage::Planned && record.restored_from.is_none() => (
                lock,
                Record {
                    state: State::Failed,
                    ..record
                },
            ),
            State::Creating | State::Removing => match self.recover(lock, record)? {
                (lock, Some(record)) => (lock, record),
                (_, None) => return Err(self.not_found(target)),
            },
            _ => (lock, record),
        };
        if !matches!(super::show::state_of(&record), State::Ready | State::Failed) {
            return Err(super::show::not_ready(&record));
        }
        let (record, audit) = self.set_up_locked(lock, record, lift_quarantine)?;
        Ok(Worktree {
            audit,
            ..self.describe(&record)
        })
    }

    pub(super) fn set_up_locked(
        &self,
        lock: Lock,
        record: Record,
        lift_quarantine: bool,
    ) -> Result<(Record, Option<Audit>)> {
        let (settings, before) = (self.approved_settings()?, record.state);
        self.check_resource_types()?;
        let (approved, operation) = (
            self.undo_digests()?,
            self.begin(lock, self.approve_undo(record)?)?,
        );
        operation
            .provider
            .verify(&operation.record().checkout, &self.cx)?;
        let lifts = lift_quarantine && operation.record().checkout.quarantined;
        operation.update(|record| {
            if lifts {
                (record.checkout.quarantined, record.stage) = (false, Stage::CheckedOut);
            }
            record.approved.retain(|digest| !approved.contains(digest));
            record.approved.extend(approved);
            (record.env, record.handed_out) = (settings.env.clone(), true);
        })?;
        let record = operation.record();
        if lifts {
            self.clear_stranger(&record.checkout)?;
        }
        let result = operation
            .populate()
            .and_then(|()| match record.checkout.quarantined {
                true => Ok(None),
                false => operation.set_up().map(Some),
            });
        // A worktree that was ready stays so: the user is at work in it.
        operation.hand_out(if result.is_ok() { State::Ready } else { before })?;
        let audit = result?;
        self.drop_restored_entry(&operation)?;
        Ok((operation.record(), audit))
    }
}

/// For includes that come later than the checkout. A spare's files can be older than the record.
fn sources_dated(record: &Record) -> SystemTime {
    let top = fs::children(&record.checkout.path).unwrap_or_default();
    let sources = top.iter().filter(|path| {
        path.is_file() && !record.placed.iter().any(|placed| path.ends_with(placed))
    });
    sources
        .filter_map(|path| fs::modified(path))
        .chain([record.created_at])
        .min()
        .unwrap_or(record.created_at)
}

impl Operation<'_> {
    /// For a worktree that has been in use, and so may have any file that its user has added.
    pub(super) fn populate(&self) -> Result<()> {
        self.searched_at.store(u64::MAX, Ordering::Relaxed);
        let copied = self.copy_includes(sources_dated(&self.record()), None)?;
        self.finish_populating(copied)
    }

    /// The provider's own setup, the includes and the links. The dotenv files are left for later.
    pub(super) fn copy_includes(
        &self,
        sources_dated: SystemTime,
        stock: Option<&Path>,
    ) -> Result<Copied> {
        let settings = self.engine.settings()?;
        self.journal.note(|record| {
            let variables = settings
                .resources
                .values()
                .filter_map(|resource| resource.variable());
            record
                .resource_variables
                .extend(variables.map(String::from));
        });
        let record = self.record();
        let checkout = &record.checkout;
        let in_worktree = self.engine.context_in(&record, &self.cx);
        let prepared =
            self.provider
                .prepare(checkout, record.stage < Stage::Populated, &in_worktree)?;
        self.journal.note(|record| record.placed.extend(prepared));

        let mut copied = Copied::default();
        if !checkout.quarantined && (!checkout.hook_based || settings.worktree.include_for_hooks) {
            let includes = Includes::load(&checkout.project, &settings.worktree, &self.cx)?;
            let copier = Copier {
                includes: &includes,
                from: &checkout.project,
                to: &checkout.path,
                sources_dated,
                stock,
                cx: &self.cx,
            };
            copied = copier.copy(&self.safe_to_add(checkout, includes.find()?)?)?;
            self.cx.step("includes copied");
        }
        if !checkout.hook_based {
            let folders = &settings.worktree.symlink_directories;
            copied.placed.extend(links::link_all(
                &checkout.project,
                &checkout.path,
                folders,
                &self.cx,
            ));
        }
        Ok(copied)
    }

    /// Writes the dotenv files, and keeps all that was added out of commits.
    pub(super) fn finish_populating(&self, copied: Copied) -> Result<()> {
        self.journal.note(|record| {
            record.placed.extend(copied.placed.clone());
            record.wiring.pending = copied.to_wire.into_iter().collect();
            record.wiring.files.extend(copied.aliases);
            record.wiring.other_copies.extend(copied.to_audit);
        });
        let to_hide = self.rewrite_files()?;
        self.hide(&[copied.placed, to_hide].concat())?;
        self.journal.note(|record| {
            let root = record.checkout.path.clone();
            let pending = &record.wiring.pending;
            record
                .placed
                .retain(|path| fs::exists(&root.join(path)) || pending.contains(path));
            record.stage = record.stage.max(Stage::Populated);
        });
        Ok(())
    }

    /// Leaves out what would slip into a commit, where the provider cannot hide it.
    fn safe_to_add(&self, checkout: &Checkout, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        if self.provider.hiding().is_some() {
            return Ok(paths);
        }
        paths.retain(|path| !fs::exists(&checkout.path.join(path)));
        let ignored = self.provider.ignored(checkout, &paths, &self.cx)?;
        for path in paths.iter().filter(|path| !ignored.contains(*path)) {
            self.cx.warn(format!(
                "{} is not copied, because version control does not ignore it",
                path.display()
            ));
        }
        Ok(ignored.into_iter().collect())
    }

    /// Resources, wiring, setup hooks, services. Returns what is still shared.
    pub(super) fn set_up(&self) -> Result<Audit> {
        let settings = self.engine.settings()?;
        let wired_for = self.record().resources;
        self.follow_settings()?;
        self.revive_resources(|phase| phase < Phase::AfterSetup)?;
        self.make_resources(Phase::AfterCheckout)?;
        if self.record().resources != wired_for {
            self.wire()?;
        }
        // Before the hooks, which must not run on the main checkout's data.
        let mut audit = self.engine.audit_after_setup(&self.record())?;

        let started = |record: &mut Record| {
            record.stage = Stage::SetupStarted;
            record.teardown = settings.teardown.clone();
        };
        if settings.setup.is_empty() && settings.resources.is_empty() {
            self.journal.note(started);
            return Ok(audit);
        }
        self.update(started)?;
        for hook in &settings.setup {
            let ran = self.run_in_worktree(hook::SETUP, hook, &self.record());
            // It may have made a dotenv file, from an example or from the main checkout's.
            let wired = self.wire();
            ran.and(wired)?;
        }
        if !settings.setup.is_empty() {
            audit = self.engine.audit_after_setup(&self.record())?;
        }
        self.cx.step("setup hooks done");
        self.revive_resources(|phase| phase == Phase::AfterSetup)?;
        self.make_resources(Phase::AfterSetup)?;
        Ok(audit)
    }

    /// Runs a setup or teardown hook with the worktree's variables.
    pub(super) fn run_in_worktree(&self, event: &str, hook: &Hook, record: &Record) -> Result<()> {
        let call = Call {
            dir: &record.checkout.path,
            hidden: record.all_env(),
            ..Call::new(event, &record.checkout, Vars::new())
        };
        call.run_all(
            std::slice::from_ref(hook),
            &self.engine.context_in(record, &self.cx),
        )
    }
}
