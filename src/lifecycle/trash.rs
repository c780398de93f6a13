//! The trash: a record for each removal that can be restored. Its files are its provider's to keep.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::engine::Engine;
use super::locked::LockedWorktree;
use crate::provider::{Disposable, TrashEntry, TrashStorage};
use crate::settings::WorktreeSettings;
use crate::store::{self, Phase, Record, Saving, TrashRecord, TrashState};
use crate::sys::fs;
use crate::{Context, Result, text};

pub(crate) struct Trash<'a> {
    pub(super) engine: &'a Engine,
    pub(super) table: store::Table<TrashRecord>,
}

impl Engine {
    pub(crate) fn trash(&self) -> Trash<'_> {
        Trash {
            engine: self,
            table: self.store.trash(),
        }
    }
}

impl Trash<'_> {
    /// All entries, the latest first.
    pub(super) fn entries(&self) -> Result<Vec<TrashRecord>> {
        let mut entries = self.table.all()?;
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.removed_at));
        Ok(entries)
    }

    /// The latest entry with this id, or of a worktree with this name or path.
    pub(super) fn latest(&self, target: &str) -> Result<Option<TrashRecord>> {
        let path = fs::resolve(&self.engine.cx.cwd().join(target));
        let is_it = |entry: &TrashRecord| {
            let checkout = &entry.record.checkout;
            entry.id == target || checkout.name.as_str() == target || checkout.path == path
        };
        // A creation that has failed must not hide the work of an earlier removal.
        let named = self.entries()?.into_iter().filter(is_it);
        Ok(named.min_by_key(|entry| entry.is_unfinished))
    }

    /// How long an entry is kept.
    pub(super) fn keeps_for(&self) -> Duration {
        match self.engine.settings() {
            Ok(settings) => settings.worktree.keep_removed.0,
            Err(_) => WorktreeSettings::default().keep_removed.0,
        }
    }

    /// Records an entry for a worktree, and has `storage` save its work. Returns a place that the
    /// directory may be moved to for deletion.
    pub(super) fn save(
        &self,
        record: &Record,
        saving: &Saving,
        storage: &dyn TrashStorage,
        cx: &Context,
    ) -> Result<Option<PathBuf>> {
        let mut entry = TrashRecord {
            id: saving.trash_id.clone(),
            record: Record {
                phase: Phase::Ready,
                ..record.without_secrets()
            },
            removed_at: SystemTime::now(),
            kept_until: Some(SystemTime::now() + self.keeps_for()),
            unsaved: saving.unsaved.clone(),
            head: saving.head.clone(),
            had_directory: fs::exists(&record.checkout.path),
            is_unfinished: !record.phase.is_handed_out(),
            state: TrashState::Whole,
            restoring_as: None,
        };
        // An earlier attempt saw the directory while more of it was there.
        if let Some(earlier) = self
            .table
            .get(&entry.id)?
            .filter(TrashRecord::is_restorable)
        {
            if !earlier.unsaved.is_empty() {
                entry.unsaved = earlier.unsaved;
            }
            entry.head = entry.head.or(earlier.head);
            entry.had_directory |= earlier.had_directory;
        }
        self.table.put(&entry.id, &entry)?;
        // The worktree may be on another disk, where its move would not wait for this.
        fs::flush_each(&[self.table.file(&entry.id), self.table.dir().into()])?;
        self.engine.mirror().put_removal(&entry);
        cx.step("trash entry written");
        self.with_storage(&entry, |_, entry| {
            storage.save(entry, cx)?;
            Ok(storage.scrap(entry, cx))
        })
    }

    /// Calls the storage of the provider that has an entry's files.
    pub(super) fn with_storage<T>(
        &self,
        stored: &TrashRecord,
        call: impl FnOnce(&dyn TrashStorage, &TrashEntry) -> Result<T>,
    ) -> Result<T> {
        let patterns = self
            .engine
            .settings()
            .map(|settings| settings.worktree.disposable.as_slice());
        let entry = TrashEntry {
            id: &stored.id,
            checkout: &stored.record.checkout,
            unsaved: &stored.unsaved,
            head: stored.head.as_deref(),
            placed: &stored.record.placed,
            disposable: &Disposable::new(patterns.unwrap_or_default())?,
            had_directory: stored.had_directory,
            store: &self.engine.store,
        };
        let provider = self.engine.provider_of(&stored.record)?;
        call(provider.capabilities().trash, &entry)
    }

    /// Returns to the trash whatever the unfinished restore of this record took out of it.
    pub(super) fn put_back(&self, restoring: &Record, cx: &Context) -> Result<()> {
        if let Some(id) = &restoring.restored_from
            && let Some(entry) = self.table.get(id)?
        {
            self.with_storage(&entry, |storage, entry| {
                storage.put_back(entry, &restoring.checkout, cx)
            })?;
        }
        Ok(())
    }

    /// Whether an entry has nothing to make a worktree from.
    pub(super) fn is_empty(&self, entry: &TrashRecord) -> Result<bool> {
        self.with_storage(entry, |storage, entry| {
            Ok(storage.is_empty(entry, &self.engine.cx))
        })
    }

    /// Renames a folder that has appeared where a worktree was removed, as when a dev server makes its
    /// cache again. It would block the place, and nothing proves that it is worthless.
    pub(super) fn move_leftovers_from(&self, path: &Path) -> Result<()> {
        let Engine { store, cx, .. } = self.engine;
        let is_a_checkout = fs::METADATA.iter().any(|name| fs::exists(&path.join(name)));
        if fs::is_vacant(path) || !fs::is_real_dir(path) || is_a_checkout {
            return Ok(());
        }
        let was_made_here =
            |entry: &TrashRecord| entry.record.checkout.path == path && entry.record.checkout.fresh;
        if store::record_at(store.state(), path)?.is_none()
            && self.entries()?.iter().any(was_made_here)
        {
            let aside = path.with_added_extension(format!("leftovers-{}", text::random_hex(2)));
            fs::move_dir(path, &aside)?;
            cx.warn(format!(
                "something wrote into {} after its removal; that is now in {}",
                path.display(),
                aside.display()
            ));
        }
        Ok(())
    }

    /// The worktrees that are on their way into this entry, or out of it.
    pub(super) fn users_of(&self, entry: &TrashRecord) -> Vec<Record> {
        let mut names = Vec::from_iter(&entry.restoring_as);
        names.push(&entry.record.checkout.name);
        names.dedup();
        let records = names
            .into_iter()
            .filter_map(|name| self.engine.store.record(name).ok()?);
        records
            .filter(|record| record.uses_trash_entry(&entry.id))
            .collect()
    }

    /// Deletes an entry for good. The caller makes sure that nobody is restoring it.
    pub(super) fn purge(&self, entry: &TrashRecord) -> Result<()> {
        let Engine { store, cx, .. } = self.engine;
        // Both may fail on a full disk, which is the very time to go on.
        let _ = self.set_state(entry, TrashState::Expiring);
        let _ = store.remember_removed(&entry.record.checkout, cx);
        cx.step("trash expiring");
        self.with_storage(entry, |storage, entry| {
            storage.purge(entry, &cx.uninterruptible())
        })?;
        fs::remove(&store::data_dir(&entry.id, cx)?)?;
        self.engine.mirror().delete_removal(&entry.id)?;
        self.table.delete(&entry.id)
    }

    pub(super) fn purge_id(&self, id: &str) -> Result<()> {
        match self.table.get(id)? {
            Some(entry) => self.purge(&entry),
            None => Ok(()),
        }
    }

    /// Deletes for good the entries of the worktrees whose names have this start.
    pub fn purge_prefixed(&self, prefix: &str) -> Result<()> {
        for entry in self.entries()? {
            if entry.record.checkout.name.as_str().starts_with(prefix) {
                self.purge(&entry)?;
            }
        }
        Ok(())
    }

    pub(super) fn set_state(&self, entry: &TrashRecord, state: TrashState) -> Result<()> {
        self.table.put(
            &entry.id,
            &TrashRecord {
                state,
                ..entry.clone()
            },
        )
    }

    /// The bytes that all entries take on disk.
    pub fn disk_use(&self) -> Result<u64> {
        let bytes_of = |entry| {
            self.with_storage(entry, |storage, entry| {
                Ok(storage.disk_use(entry, &self.engine.cx))
            })
        };
        Ok(self.entries()?.iter().flat_map(bytes_of).sum())
    }
}

impl LockedWorktree<'_> {
    /// Deletes the trash entry that this worktree was restored from, whose content it now has.
    pub fn purge_restored_entry(&self) -> Result<()> {
        let Some(id) = self.record().restored_from else {
            return Ok(());
        };
        self.engine.trash().purge_id(&id)?;
        self.update(|record| record.restored_from = None)
    }
}
