//! From a checkout to a place to work in: includes, links, variables, setup hooks. Each step can be
//! repeated, which is all that `ramet setup` does.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Engine, Operation};
use crate::Result;
use crate::fs::{self, Lock};
use crate::hook::{self, Call};
use crate::model::{Checkout, State, Worktree};
use crate::populate::{Copier, Includes, links};
use crate::resource::Phase;
use crate::store::{Record, Stage};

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
        Ok(self.describe(&self.set_up_locked(lock, record, lift_quarantine)?))
    }

    pub(super) fn set_up_locked(
        &self,
        lock: Lock,
        record: Record,
        lift_quarantine: bool,
    ) -> Result<Record> {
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
            .populate(sources_dated(&record), None)
            .and_then(|()| {
                if record.checkout.quarantined {
                    Ok(())
                } else {
                    operation.set_up()
                }
            });
        // A worktree that was ready stays so: the user is at work in it.
        operation.hand_out(if result.is_ok() { State::Ready } else { before })?;
        result?;
        self.drop_restored_entry(&operation)?;
        Ok(operation.record())
    }
}

/// For includes that come later than the checkout. A spare's files can be older than the record.
pub(super) fn sources_dated(record: &Record) -> SystemTime {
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
    pub(super) fn populate(&self, sources_dated: SystemTime, stock: Option<&Path>) -> Result<()> {
        let (
            settings,
            Record {
                checkout, stage, ..
            },
        ) = (self.engine.settings()?, self.record());
        let mut placed = self
            .provider
            .prepare(&checkout, stage < Stage::Populated, &self.cx)?;
        let mut added = Vec::new();
        let withheld: BTreeSet<String> = settings
            .resources
            .values()
            .filter_map(|resource| Some(resource.variable()?.into()))
            .collect();
        if !checkout.quarantined && (!checkout.hook_based || settings.worktree.include_for_hooks) {
            let includes = Includes::load(&checkout.project, &settings.worktree, &self.cx)?;
            let copier = Copier {
                includes: &includes,
                from: &checkout.project,
                to: &checkout.path,
                sources_dated,
                stock,
                withheld: &withheld,
                cx: &self.cx,
            };
            added = copier.copy(&self.safe_to_add(&checkout, includes.find()?)?)?;
            self.cx.step("includes copied");
        }
        if checkout.hook_based && stage < Stage::Populated {
            placed.extend(self.withhold_from_hooks_dotenv(&checkout, &added, &withheld)?);
        }
        if !checkout.hook_based {
            added.extend(links::link_all(
                &checkout.project,
                &checkout.path,
                &settings.worktree.symlink_directories,
                &self.cx,
            ));
        }
        if let Some(hiding) = self.provider.hiding().filter(|_| !added.is_empty()) {
            hiding.hide(&checkout, &added, &self.cx)?;
        }
        placed.extend(
            added
                .into_iter()
                .filter(|path| fs::exists(&checkout.path.join(path))),
        );
        self.journal.note(|record| {
            record.placed.extend(placed);
            record.placed.sort();
            record.placed.dedup();
            record.resource_variables.extend(withheld);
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

    /// Resources, variables, setup hooks, services.
    pub(super) fn set_up(&self) -> Result<()> {
        let settings = self.engine.settings()?;
        self.follow_settings()?;
        self.revive_resources(|phase| phase < Phase::AfterSetup)?;
        self.make_resources(Phase::AfterCheckout)?;
        self.start_dotenv()?;
        let started = |record: &mut Record| {
            (record.stage, record.teardown) = (Stage::SetupStarted, settings.teardown.clone())
        };
        if settings.setup.is_empty() && settings.resources.is_empty() {
            self.journal.note(started);
            return Ok(());
        }
        self.update(started)?;
        let record = self.record();
        let call = Call::new(hook::SETUP, &record.checkout, record.all_env());
        let ran = Call {
            dir: &record.checkout.path,
            ..call
        }
        .run_all(&settings.setup, &self.cx);
        // A hook may have made its own dotenv file, from an example or from the main checkout's.
        ran.and(if settings.setup.is_empty() {
            Ok(())
        } else {
            self.write_dotenv()
        })?;
        self.cx.step("setup hooks done");
        self.revive_resources(|phase| phase == Phase::AfterSetup)?;
        self.make_resources(Phase::AfterSetup)
    }
}
