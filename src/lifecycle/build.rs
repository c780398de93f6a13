//! The steps of a creation, from the first record to a worktree that is ready.

use std::time::{Duration, Instant};

use super::locked::LockedWorktree;
use super::quarantine::Cleared;
use super::request::CreateRequest;
use super::spares;
use crate::provider::{Created, Spec};
use crate::resource::Timing;
use crate::store::{Phase, Stage};
use crate::sys::sync;
use crate::{Audit, Checkout, Code, Error, JobKind, Method, Result};

pub(super) struct Built {
    pub method: Method,
    /// Absent if the worktree was not set up.
    pub audit: Option<Audit>,
}

impl LockedWorktree<'_> {
    pub fn build(&self, spec: &Spec, request: &CreateRequest) -> Result<Built> {
        let built = match self.cleared() {
            Some(cleared) => cleared.build_in_full(spec, request)?,
            None => self.build_in_quarantine(spec)?,
        };
        self.cx.check_cancelled()?;
        spares::note_creation(
            self.engine,
            &self.record().checkout.path,
            self.slowest_copy(),
        );
        self.guard_unmade_resources();
        self.hand_out(Phase::Ready)?;
        Ok(built)
    }

    /// A stranger's code gets its files and nothing else.
    fn build_in_quarantine(&self, spec: &Spec) -> Result<Built> {
        let started = Instant::now();
        let created = self.check_out(spec)?;
        self.fill_in_quarantine()?;
        let took = started.elapsed();
        self.carry(spec)?;
        self.note_files(&created, took);
        self.cx.note(format!(
            "This is a stranger's code, so it got no secrets and nothing was run. Once you have read it: ramet setup {}",
            spec.checkout.name
        ));
        Ok(Built {
            method: created.method,
            audit: None,
        })
    }

    /// Has the provider make the working copy.
    fn check_out(&self, spec: &Spec) -> Result<Created> {
        let created = self
            .provider
            .create(spec, &self.record().checkout, &self.cx)?;
        self.update(|record| {
            record.checkout = created.checkout.clone();
            record.stage = Stage::CheckedOut;
        })?;
        Ok(created)
    }

    /// Lets go of a spare that was claimed, or notes how long the files took without one.
    fn note_files(&self, created: &Created, took: Duration) {
        let Some(storage) = self.capabilities().spares else {
            return;
        };
        if let Some(claimed) = &created.stock {
            storage.release(claimed);
            self.engine.defer(JobKind::Refill);
        }
        if created.method != Method::Spare {
            self.note_copy_time(took);
        }
    }

    /// Brings the caller's uncommitted changes along, if the spec asks for that.
    fn carry(&self, spec: &Spec) -> Result<()> {
        if spec.carry
            && let Some(carrying) = self.capabilities().carrying
        {
            let record = self.record();
            carrying.carry(&spec.current, &record.checkout, &record.placed, &self.cx)?;
        }
        Ok(())
    }

    /// Deals with a creation or a restore that failed, and returns the error to report. The worktree is
    /// kept if it may hold work, or if `keep_on_failure` asks for that and its files are whole.
    pub fn fail(mut self, error: Error, keep_on_failure: bool) -> Error {
        self.cx = self.cx.uninterruptible();
        self.journal.note(|record| record.run.finish());
        let record = self.record();
        let is_worth_keeping = record.stage > Stage::Planned && error.code != Code::Cancelled;
        let keep = record.phase.is_handed_out() || (keep_on_failure && is_worth_keeping);
        if keep {
            self.guard_unmade_resources();
        }
        if keep && self.hand_out(Phase::Failed).is_ok() {
            let Checkout { name, path, .. } = record.checkout;
            return error.hint(format!(
                "The worktree is kept at {}. Fix the cause, then run `ramet setup {name}`.",
                path.display()
            ));
        }
        if let Err(cause) = self.roll_back() {
            self.cx.warn(format!(
                "could not undo everything ({cause}); `ramet gc` will finish that"
            ));
        }
        error
    }
}

impl Cleared<'_> {
    fn build_in_full(&self, spec: &Spec, request: &CreateRequest) -> Result<Built> {
        let started = Instant::now();
        let write_files = || -> Result<_> {
            let created = self.check_out(spec)?;
            let copied = self.copy_includes(created.sources_dated, created.stock.as_deref())?;
            Ok((created, copied, started.elapsed()))
        };
        // Ports and servers' databases need no files, so they are made meanwhile.
        let makes_resources = !request.no_setup && !self.engine.settings()?.resources.is_empty();
        let (early_resources, files) = if makes_resources {
            sync::both(|| self.make_resources(Timing::Alongside), write_files)
        } else {
            (Ok(()), write_files())
        };
        let (created, copied, took) = files?;

        // The dotenv files come last, so that each is written once, with the resources' values.
        self.finish_filling(copied)?;
        if spec.carry {
            self.carry(spec)?;
            self.wire()?;
        }
        self.note_files(&created, took);
        early_resources?;

        let audit = if request.no_setup {
            None
        } else {
            Some(self.set_up()?)
        };
        Ok(Built {
            method: created.method,
            audit,
        })
    }
}
