//! Changing a worktree's record.

use std::path::Path;
use std::sync::Mutex;

use super::record::Record;
use super::{Store, path_link};
use crate::sys::fs::{self, Lock};
use crate::sys::sync::locked;
use crate::{Context, Result};

/// A worktree's record under its lock: the only way to change one.
pub(crate) struct Journal {
    store: Store,
    record: Mutex<Record>,
    lock: Lock,
}

impl Journal {
    pub fn new(store: &Store, lock: Lock, record: Record) -> Self {
        Self {
            store: store.clone(),
            record: Mutex::new(record),
            lock,
        }
    }

    pub fn record(&self) -> Record {
        locked(&self.record).clone()
    }

    /// Changes the record in memory only, which suits what no rollback depends on. The change reaches
    /// the disk with the next [`Journal::update`].
    pub fn note(&self, change: impl FnOnce(&mut Record)) {
        change(&mut locked(&self.record));
    }

    /// Changes the record, on disk too. It stays changed in memory even if the disk is full, so
    /// that a rollback still knows what to undo.
    pub fn update(&self, cx: &Context, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = locked(&self.record);
        let before = record.checkout.path.clone();
        change(&mut record);
        let table = self.store.worktrees();
        let key = record.checkout.name.key();
        if before != record.checkout.path {
            self.unlink(&before, &key)?;
            record.mount = record.checkout.path.parent().and_then(fs::mount_point_of);
        }
        table.put(&key, &record)?;
        let link = path_link(&self.store.state, &record.checkout.path);
        if !link
            .read_link()
            .is_ok_and(|target| target == table.file(&key))
        {
            fs::create_private_dir(&self.store.state.join("paths"))?;
            fs::remove(&link)?;
            fs::symlink(&table.file(&key), &link)?;
        }
        cx.step("record written");
        Ok(())
    }

    /// Drops the record. The lock is held until the journal goes.
    pub fn delete(&self) -> Result<()> {
        let record = self.record();
        let key = record.checkout.name.key();
        self.unlink(&record.checkout.path, &key)?;
        self.store.worktrees().delete(&key)
    }

    pub fn into_lock(self) -> Lock {
        self.lock
    }

    fn unlink(&self, path: &Path, key: &str) -> Result<()> {
        let link = path_link(&self.store.state, path);
        let is_ours = link
            .read_link()
            .is_ok_and(|target| target == self.store.worktrees().file(key));
        if is_ours { fs::remove(&link) } else { Ok(()) }
    }
}
