//! A session *holds* its worktree, so that nobody else removes it. A worktree that a `run --discard` or
//! an arena is not done with, and that nobody holds, is *abandoned*: that run was killed.

use super::engine::Engine;
use super::remove::RemoveRequest;
use crate::store::Record;
use crate::sys::fs::Lock;
use crate::{Name, Result, err};

pub(crate) struct Holds<'a> {
    engine: &'a Engine,
}

impl Engine {
    pub(crate) fn holds(&self) -> Holds<'_> {
        Holds { engine: self }
    }
}

impl Holds<'_> {
    /// Holds a name until the lock is dropped. Its worktree need not exist yet.
    pub fn hold(&self, name: &Name) -> Result<Lock> {
        let Engine { store, cx, .. } = self.engine;
        Lock::acquire_shared(&store.hold_file(name), &format!("`{name}`"), cx)
    }

    pub fn is_held(&self, name: &Name) -> bool {
        Lock::is_held(&self.engine.store.hold_file(name))
    }

    pub fn refuse_held(&self, name: &Name) -> Result<()> {
        if self.is_held(name) {
            return Err(
                err!(InUse, "`{name}` is in use by a live session").hint("End that session first.")
            );
        }
        Ok(())
    }

    /// Whether there is a worktree of this name that is not abandoned.
    pub fn is_taken(&self, name: &Name) -> Result<bool> {
        let record = self.engine.store.record(name)?;
        Ok(record.is_some_and(|record| !self.is_abandoned(&record)))
    }

    pub(super) fn is_abandoned(&self, record: &Record) -> bool {
        record.run.is_unfinished() && !self.is_held(&record.checkout.name)
    }

    /// Frees the name of an abandoned worktree, restorably.
    pub fn clear_if_abandoned(&self, name: &Name) -> Result<()> {
        if self.names_an_abandoned(name)? {
            let removed = self
                .engine
                .remove(&RemoveRequest::discarding(name.as_str()))?;
            self.engine.cx.note(format!(
                "An earlier run was interrupted. {}",
                removed.summary()
            ));
        }
        Ok(())
    }

    /// Whoever goes on to use an abandoned worktree wants it kept.
    pub fn keep_if_abandoned(&self, name: &Name) -> Result<()> {
        if self.names_an_abandoned(name)? {
            self.finish_run(name)?;
        }
        Ok(())
    }

    /// Makes the worktree of a run an ordinary one.
    pub fn finish_run(&self, name: &Name) -> Result<()> {
        let store = &self.engine.store;
        let is_unfinished = store
            .record(name)?
            .is_some_and(|record| record.run.is_unfinished());
        if is_unfinished && let (_lock, Some(mut record)) = self.engine.records().lock(name)? {
            record.run.finish();
            store.worktrees().put(&name.key(), &record)?;
        }
        Ok(())
    }

    fn names_an_abandoned(&self, name: &Name) -> Result<bool> {
        let record = self.engine.store.record(name)?;
        Ok(record.is_some_and(|record| self.is_abandoned(&record)))
    }
}
