//! The *mirror*: a copy of each record in the project's own repository. With it, worktrees and the trash
//! are found again when the state folder is lost. It holds no secret, and so no resource.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::engine::Engine;
use crate::Result;
use crate::store::{self, Journal, Record, TrashRecord};
use crate::sys::fs;

const WORKTREE: &str = "record-";
const REMOVAL: &str = "removal-";

pub(super) struct Mirror<'a> {
    engine: &'a Engine,
    /// `None` if the project has no repository with room for it.
    dir: Option<PathBuf>,
}

/// Something that is on disk, and that only the mirror has a record of.
pub(crate) enum Lost {
    Worktree(Record),
    Removal(TrashRecord),
}

impl Engine {
    pub(super) fn mirror(&self) -> Mirror<'_> {
        Mirror {
            engine: self,
            dir: self.repository().private_dir(),
        }
    }
}

impl Mirror<'_> {
    pub fn put_worktree(&self, record: &Record) {
        self.put(WORKTREE, &record.checkout.id, &record.without_secrets());
    }

    pub fn put_removal(&self, entry: &TrashRecord) {
        self.put(REMOVAL, &entry.id, entry);
    }

    pub fn delete_worktree(&self, id: &str) -> Result<()> {
        self.delete(WORKTREE, id)
    }

    pub fn delete_removal(&self, id: &str) -> Result<()> {
        self.delete(REMOVAL, id)
    }

    fn file(&self, kind: &str, id: &str) -> Option<PathBuf> {
        Some(self.dir.as_ref()?.join(format!("{kind}{id}.json")))
    }

    /// It is only a second copy, so a failure stops nothing.
    fn put(&self, kind: &str, id: &str, content: &impl Serialize) {
        if let Some(file) = self.file(kind, id)
            && let Err(error) = store::write_copy(&file, content)
        {
            tracing::debug!("{error}");
        }
    }

    fn delete(&self, kind: &str, id: &str) -> Result<()> {
        let Some(file) = self.file(kind, id) else {
            return Ok(());
        };
        fs::remove(&fs::staging_name(&file))?;
        fs::remove(&file)
    }

    /// The copies of one kind. Each must be filed under its own id, which names other files too.
    fn read<T: DeserializeOwned>(&self, kind: &str, id_of: fn(&T) -> &str) -> Result<Vec<T>> {
        let mut copies = Vec::new();
        for file in self
            .dir
            .as_deref()
            .map(fs::children)
            .transpose()?
            .unwrap_or_default()
        {
            if file.is_file()
                && let Ok(Some(copy)) = store::read(&file)
                && self
                    .file(kind, id_of(&copy))
                    .is_some_and(|own| own.as_os_str() == file)
            {
                copies.push(copy);
            }
        }
        Ok(copies)
    }

    pub fn lost(&self) -> Result<Vec<Lost>> {
        let store = &self.engine.store;
        let mut lost = Vec::new();
        for copy in self.read(WORKTREE, |record: &Record| &record.checkout.id)? {
            if let Some(mut record) = self.as_found_here(copy)
                && !fs::exists(&store.worktrees().file(&record.checkout.name.key()))
                && let Some(path) = self.place_of(&record)
            {
                record.checkout.path = path;
                lost.push(Lost::Worktree(record));
            }
        }
        for copy in self.read(REMOVAL, |entry: &TrashRecord| &entry.id)? {
            if let Some(record) = self.as_found_here(copy.record.clone())
                && !fs::exists(&store.trash().file(&copy.id))
            {
                lost.push(Lost::Removal(TrashRecord { record, ..copy }));
            }
        }
        Ok(lost)
    }

    /// A copy's record for the project's present place. `None` if this repository is a copy of one that
    /// still exists, whose worktrees they are.
    fn as_found_here(&self, mut record: Record) -> Option<Record> {
        let project = &self.engine.project;
        let former = record.checkout.project.clone();
        if former.exists() && fs::resolve(&former) != project.root {
            return None;
        }
        record.move_with_project(&former, &project.root, &project.anchor);
        // A repository may come from anyone, so its word approves no command.
        record.approved.clear();
        Some(record)
    }

    /// Where a worktree's directory is, if it has one.
    fn place_of(&self, record: &Record) -> Option<PathBuf> {
        if record.checkout.path.is_dir() {
            return Some(record.checkout.path.clone());
        }
        let provider = self.engine.provider_of(record).ok()?;
        provider
            .capabilities()
            .identity
            .moved_to(&record.checkout, &self.engine.cx)
    }

    /// Gives it a record again.
    pub fn recover(&self, lost: Lost) -> Result<()> {
        let Engine { store, cx, .. } = self.engine;
        store.register(cx)?;
        let record = match lost {
            Lost::Removal(entry) => return store.trash().put(&entry.id, &entry),
            Lost::Worktree(record) => record,
        };
        let (lock, None) = self.engine.records().lock(&record.checkout.name)? else {
            return Ok(());
        };
        let provider = self.engine.provider_of(&record)?;
        provider
            .capabilities()
            .identity
            .relocate(&record.checkout, cx)?;
        if !record.resource_variables.is_empty() {
            let name = &record.checkout.name;
            cx.warn(format!(
                "the record of the resources of `{name}` is lost. Its dotenv files still name them; release them by hand, and `ramet setup {name}` makes new ones"
            ));
        }
        Journal::new(store, lock, record).update(cx, |_| {})
    }
}
