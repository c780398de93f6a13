//! Keeps the trash small: frees what can be made again, and deletes what has expired.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use super::trash::Trash;
use crate::store::{TrashRecord, TrashState};
use crate::sys::fs::Lock;
use crate::sys::sync;
use crate::{Code, Context, Name, Result};

const LOOK_FOR_WAITERS_EVERY: Duration = Duration::from_millis(10);

/// How to go through the trash.
#[derive(Clone, Copy, Default)]
pub(super) struct Tidying {
    /// Every entry counts as expired.
    pub empty: bool,
    pub dry_run: bool,
    /// It runs at low priority, so it gives way to whoever wants an entry.
    pub in_background: bool,
}

impl Trash<'_> {
    /// The job that follows each removal.
    pub(super) fn tidy(&self) -> Result<()> {
        let purged = self.collect(Tidying {
            in_background: true,
            ..Tidying::default()
        })?;
        purged.into_iter().try_for_each(|(_, result)| result)
    }

    /// Slims new entries and purges expired ones. Returns the latter's names, each with how that went.
    pub(super) fn collect(&self, tidying: Tidying) -> Result<Vec<(Name, Result<()>)>> {
        // With settings that cannot be read, nobody knows how long the user wants things kept.
        let keep = self.engine.settings()?.worktree.keep_removed.0;
        let is_expired = |entry: &TrashRecord| {
            // On a disk that is away, its files would be left without a record.
            let is_due =
                entry.expiry(keep) <= SystemTime::now() && entry.record.absent_disk().is_none();
            tidying.empty || !entry.is_restorable() || is_due
        };
        let mut purged = Vec::new();
        for listed in self.entries()? {
            if !is_expired(&listed) && listed.state != TrashState::Whole {
                continue;
            }
            let Some((_lock, entry)) = self.lock_unused(&listed, tidying)? else {
                continue;
            };
            if is_expired(&entry) {
                let result = if tidying.dry_run {
                    Ok(())
                } else {
                    self.purge(&entry)
                };
                purged.push((entry.record.checkout.name, result));
            } else if entry.state == TrashState::Whole && !tidying.dry_run {
                self.slim(&entry, tidying)?;
            }
        }
        Ok(purged)
    }

    /// Locks an entry and reads it again. Returns `None` if it is gone, or a removal or a restore needs it.
    fn lock_unused(
        &self,
        listed: &TrashRecord,
        tidying: Tidying,
    ) -> Result<Option<(Lock, TrashRecord)>> {
        let lock = if tidying.in_background {
            Lock::try_acquire(&self.lock_file(listed))?
        } else {
            Some(self.lock(listed)?)
        };
        let entry = self
            .table
            .get(&listed.id)?
            .filter(|entry| self.users_of(entry).is_empty());
        Ok(lock.zip(entry))
    }

    fn slim(&self, entry: &TrashRecord, tidying: Tidying) -> Result<()> {
        let slim =
            |cx: &Context| self.with_storage(entry, |storage, entry| storage.slim(entry, cx));
        let result = if tidying.in_background {
            self.until_wanted(entry, slim)
        } else {
            slim(&self.engine.cx)
        };
        match result {
            // A later job tries again.
            Err(error) if matches!(error.code, Code::Cancelled | Code::InUse) => return Ok(()),
            // It is only larger than it need be.
            Err(error) => tracing::debug!("cannot slim {}: {error}", entry.id),
            Ok(()) => {}
        }
        self.set_state(entry, TrashState::Slim)
    }

    /// Runs `work`, and cancels it once somebody waits for the entry.
    fn until_wanted<T>(&self, entry: &TrashRecord, work: impl FnOnce(&Context) -> T) -> T {
        let is_wanted = Arc::new(AtomicBool::new(false));
        let cx = self.engine.cx.clone().cancelled_by(is_wanted.clone());
        let waiters = self.waiters_file(entry);
        // Nothing is ever sent: dropping the sender wakes the watcher.
        let (working, watcher) = mpsc::channel::<()>();
        let watch = move || {
            while watcher.recv_timeout(LOOK_FOR_WAITERS_EVERY)
                == Err(mpsc::RecvTimeoutError::Timeout)
            {
                is_wanted.fetch_or(Lock::is_held(&waiters), Ordering::Relaxed);
            }
        };
        let work_then_wake = || {
            let result = work(&cx);
            drop(working);
            result
        };
        let ((), result) = sync::both(watch, work_then_wake);
        result
    }

    /// Waits for an entry's lock, and tells a background job that holds it to stop.
    pub(super) fn lock(&self, entry: &TrashRecord) -> Result<Lock> {
        let cx = &self.engine.cx;
        let _waiting = Lock::acquire_shared(&self.waiters_file(entry), "the trash", cx)?;
        Lock::acquire(&self.lock_file(entry), "the trash", cx)
    }

    fn lock_file(&self, entry: &TrashRecord) -> PathBuf {
        self.engine.store.lock_file(&format!("{}.trash", entry.id))
    }

    fn waiters_file(&self, entry: &TrashRecord) -> PathBuf {
        self.engine.store.lock_file(&format!("{}.wanted", entry.id))
    }
}
