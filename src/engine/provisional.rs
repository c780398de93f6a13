//! Worktrees that a `run --discard` or an arena is not done with. One that nobody holds is left from a kill.

use super::{Engine, RemoveRequest};
use crate::store::Record;
use crate::{Name, Result};

impl Engine {
    pub(super) fn is_abandoned(&self, record: &Record) -> bool {
        record.provisional && self.refuse_held(record).is_ok()
    }

    /// Frees the name of an abandoned worktree, restorably.
    pub(super) fn clear_abandoned(&self, name: &Name) -> Result<()> {
        if self
            .store
            .record(name)?
            .is_some_and(|record| self.is_abandoned(&record))
        {
            let removed = self.remove(&RemoveRequest {
                discard: true,
                ..RemoveRequest::named(name.as_str())
            })?;
            self.cx.note(format!(
                "An earlier run was interrupted. {}",
                removed.summary()
            ));
        }
        Ok(())
    }

    /// Whoever goes on to use an abandoned worktree wants it kept.
    pub(super) fn keep_if_abandoned(&self, name: &Name) -> Result<()> {
        let is_abandoned = self
            .store
            .record(name)?
            .is_some_and(|record| self.is_abandoned(&record));
        if is_abandoned {
            self.keep_for_good(name)
        } else {
            Ok(())
        }
    }

    /// Makes it an ordinary worktree.
    pub(super) fn keep_for_good(&self, name: &Name) -> Result<()> {
        if self
            .store
            .record(name)?
            .is_none_or(|record| !record.provisional)
        {
            return Ok(());
        }
        let (_lock, Some(record)) = self.lock(name)? else {
            return Ok(());
        };
        self.store.worktrees().put(
            &name.key(),
            &Record {
                provisional: false,
                ..record
            },
        )
    }
}
