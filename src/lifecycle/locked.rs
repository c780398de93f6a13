//! A worktree while an operation changes it. Each step's file adds its own methods to [`LockedWorktree`].

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::engine::Engine;
use super::reserve;
use crate::provider::{self, Capabilities, Provider};
use crate::store::{self, Journal, Phase, Record};
use crate::sys::fs::{self, Lock};
use crate::sys::process::{Mark, OPERATION};
use crate::{Context, Result, Work};

/// A worktree whose lock is held. It is the only way to change one.
pub(super) struct LockedWorktree<'a> {
    pub engine: &'a Engine,
    pub journal: Journal,
    pub provider: Arc<dyn Provider>,
    /// The call's context, which marks every child process as this operation's.
    pub cx: Context,
    /// How many hooks had started when the worktree was last searched for dotenv files.
    pub searched_at: AtomicU64,
    /// The longest that a copy of files or of data has taken in this operation, in milliseconds.
    slowest_copy: AtomicU64,
}

impl<'a> LockedWorktree<'a> {
    /// Begins an operation on a recorded worktree.
    pub fn begin(engine: &'a Engine, lock: Lock, record: Record) -> Result<Self> {
        // A mark that is still on record belongs to an operation that was killed, whose children may be running.
        if let Some(killed) = &record.operation_mark {
            Mark::operation(killed).end()?;
        }
        let provider = engine.provider_of(&record)?;
        Ok(Self::with_provider(engine, lock, record, provider))
    }

    /// Begins an operation that may take the worktree away. It fails unless the commands for that are approved.
    pub fn begin_approved(engine: &'a Engine, lock: Lock, record: Record) -> Result<Self> {
        Self::begin(engine, lock, engine.approvals().approve_undo(record)?)
    }

    /// Begins a creation, and writes the worktree's first record.
    pub fn begin_new(
        engine: &'a Engine,
        lock: Lock,
        record: Record,
        provider: Arc<dyn Provider>,
    ) -> Result<Self> {
        engine.store.register(&engine.cx)?;
        reserve::keep(engine);
        provider::hide_from_enclosing_checkout(&record.checkout.path, &engine.cx)?;
        let worktree = Self::with_provider(engine, lock, record, provider);
        if let Err(error) = worktree.update(|_| {}) {
            let _ = worktree.journal.delete();
            return Err(error);
        }
        Ok(worktree)
    }

    fn with_provider(
        engine: &'a Engine,
        lock: Lock,
        mut record: Record,
        provider: Arc<dyn Provider>,
    ) -> Self {
        let mark = Mark::new_operation();
        record.operation_mark = Some(mark.clone());
        let cx = engine.context_outside().with_var(OPERATION, mark);
        Self {
            engine,
            journal: Journal::new(&engine.store, lock, record),
            provider,
            searched_at: cx.hooks_started().into(),
            slowest_copy: AtomicU64::new(0),
            cx,
        }
    }

    /// A copy of the record as it is now.
    pub fn record(&self) -> Record {
        self.journal.record()
    }

    pub fn capabilities(&self) -> Capabilities<'_> {
        self.provider.capabilities()
    }

    /// Changes the record, on disk too.
    pub fn update(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        self.journal.update(&self.cx, change)
    }

    pub fn note_copy_time(&self, took: Duration) {
        self.slowest_copy
            .fetch_max(took.as_millis() as u64, Ordering::Relaxed);
    }

    pub fn slowest_copy(&self) -> Duration {
        Duration::from_millis(self.slowest_copy.load(Ordering::Relaxed))
    }

    /// What a removal would lose now.
    pub fn inspect(&self) -> Work {
        let record = self.record();
        let work = self.provider.inspect(&record.checkout, &self.cx);
        let mut work = work.unwrap_or_else(Work::unverifiable);
        if let Some(mount) = record.absent_disk() {
            work.locked = Some(format!(
                "its disk is not mounted (mount it at {}, or run `ramet forget {}`)",
                mount.display(),
                record.checkout.name
            ));
        }
        work
    }

    /// Ends the operation in this phase. What its hooks left running is then meant to run.
    pub fn finish(&self, phase: Phase) -> Result<()> {
        self.update(|record| {
            record.phase = phase;
            record.operation_mark = None;
        })
    }

    /// Like [`Self::finish`]. From here on, whatever changes in the worktree is the user's work.
    pub fn hand_out(&self, phase: Phase) -> Result<()> {
        let record = self.record();
        let changes = self.capabilities().changes;
        if record.phase.is_handed_out() {
            changes.mark_ready_again(&record.checkout, &self.cx)?;
        } else {
            changes.mark_ready(&record.checkout, &self.cx)?;
        }
        self.finish(phase)?;
        self.engine.mirror().put_worktree(&Record {
            restored_from: None,
            ..self.record()
        });
        Ok(())
    }

    /// Deletes the record, with the logs and all else that ramet keeps for the worktree.
    pub fn delete(&self) -> Result<()> {
        let id = self.record().checkout.id;
        self.engine.mirror().delete_worktree(&id)?;
        fs::remove(&store::data_dir(&id, &self.cx)?)?;
        self.journal.delete()
    }

    /// Ends the operation, but keeps the name locked for the next.
    pub fn into_lock(self) -> Lock {
        self.journal.into_lock()
    }
}
