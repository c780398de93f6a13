//! Worktrees that a `run --discard` or an arena is not done with. One that nobody holds is left from a kill.

use super::{Engine, RemoveRequest};
use crate::store::Record;
use crate::{Name, Result};

impl Engine {
    pub(super) fn is_abandoned(&self, record: &Record) -> bool {
        record.runner.is_some() && self.refuse_held(record).is_ok()
    }

    /// Frees the name of an abandoned worktree, restorably.
    pub(super) fn clear_abandoned(&self, name: &Name) -> Result<()> {
        if self.store.record(name)?.is_some_and(|record| self.is_abandoned(&record)) {
            let removed =
                self.remove(&RemoveRequest { discard: true, ..RemoveRequest::named(name.as_str()) })?;
            self.cx.note(format!("An earlier run was interrupted. {}", removed.summary()));
        }
        Ok(())
    }

    /// Makes it an ordinary worktree.
    pub(super) fn keep_for_good(&self, name: &Name) -> Result<()> {
        if self.store.record(name)?.is_none_or(|record| record.runner.is_none()) {
            return Ok(());
        }
        let (_lock, record) = self.lock(name)?;
        record.map_or(Ok(()), |record| self.keep_locked(record))
    }

    pub(super) fn keep_locked(&self, record: Record) -> Result<()> {
        self.store.worktrees().put(&record.checkout.name.key(), &Record { runner: None, ..record })
    }
}
