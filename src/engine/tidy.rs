//! Keeps the trash small: frees what can be made again, and deletes what has expired.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::{Engine, GcRequest};
use crate::fs::Lock;
use crate::store::{TrashState, Trashed};
use crate::{Code, Context, Result, sync, text};

const LOOK_FOR_WAITERS_EVERY: Duration = Duration::from_millis(10);

impl Engine {
    pub(super) fn tidy_trash(&self) -> Result<()> {
        self.collect_trash(&GcRequest::default(), true)?
            .into_iter()
            .try_for_each(|(_, result)| result)
    }

    /// Slims new entries and deletes those that are due. Returns the deleted ones.
    pub(super) fn collect_trash(
        &self,
        request: &GcRequest,
        in_background: bool,
    ) -> Result<Vec<(Trashed, Result<()>)>> {
        // With settings that cannot be read, nobody knows how long the user wants things kept.
        let keep = self.settings()?.worktree.keep_removed.0;
        let is_due = |entry: &Trashed| {
            request.empty_trash
                || entry.state == TrashState::Expiring
                || text::age(entry.removed_at) >= keep
        };
        let mut results = Vec::new();
        for listed in self
            .trashed()?
            .iter()
            .filter(|entry| is_due(entry) || entry.state == TrashState::Whole)
        {
            let lock = match in_background {
                true => Lock::try_acquire(&self.entry_lock_file(listed))?,
                false => Some(self.lock_entry(listed)?),
            };
            match self
                .store
                .trash()
                .get(&listed.id)?
                .filter(|entry| lock.is_some() && self.users_of(entry).is_empty())
            {
                Some(entry) if is_due(&entry) => {
                    let result = if request.dry_run {
                        Ok(())
                    } else {
                        self.discard_locked(&entry)
                    };
                    results.push((entry, result));
                }
                Some(entry) if entry.state != TrashState::Whole || request.dry_run => {}
                Some(entry) if in_background => {
                    self.until_wanted(&entry, |cx| self.slim(&entry, cx))?
                }
                Some(entry) => self.slim(&entry, &self.cx)?,
                None => {}
            }
        }
        Ok(results)
    }

    fn slim(&self, entry: &Trashed, cx: &Context) -> Result<()> {
        match self.with_saved(entry, |provider, saved| provider.rescue().slim(saved, cx)) {
            Err(error) if error.code == Code::Cancelled => return Ok(()),
            // It is only larger than it need be.
            Err(error) => tracing::debug!("cannot slim {}: {error}", entry.id),
            Ok(()) => {}
        }
        self.store.trash().put(
            &entry.id,
            &Trashed {
                state: TrashState::Slim,
                ..entry.clone()
            },
        )
    }

    /// Cancels `work` once somebody waits for the entry. At low priority it could keep them for long.
    fn until_wanted<T>(&self, entry: &Trashed, work: impl FnOnce(&Context) -> T) -> T {
        let (wanted, (working, done)) = (Arc::new(AtomicBool::new(false)), mpsc::channel::<()>());
        let (cx, waiters) = (
            self.cx.clone().cancelled_by(wanted.clone()),
            self.waiters_file(entry),
        );
        let watch = move || {
            while done.recv_timeout(LOOK_FOR_WAITERS_EVERY) == Err(mpsc::RecvTimeoutError::Timeout)
            {
                wanted.fetch_or(Lock::is_held(&waiters), Ordering::Relaxed);
            }
        };
        sync::both(watch, || (work(&cx), drop(working)).0).1
    }

    pub(super) fn lock_entry(&self, entry: &Trashed) -> Result<Lock> {
        let _waiting = Lock::acquire_shared(&self.waiters_file(entry), "the trash", &self.cx)?;
        Lock::acquire(&self.entry_lock_file(entry), "the trash", &self.cx)
    }

    fn entry_lock_file(&self, entry: &Trashed) -> PathBuf {
        self.store.lock_file(&format!("{}.trash", entry.id))
    }

    fn waiters_file(&self, entry: &Trashed) -> PathBuf {
        self.store.lock_file(&format!("{}.wanted", entry.id))
    }
}
