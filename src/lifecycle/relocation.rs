//! Finds the records of a project that has moved, and files them under its new place.

use std::path::{Path, PathBuf};

use super::engine::Engine;
use crate::store::{Journal, Orphan, Record, Store};
use crate::sys::fs;
use crate::{Result, err};

/// The root that this project had, if its records are still filed under that.
pub(super) fn former_root(engine: &Engine) -> Result<Option<PathBuf>> {
    let state = engine.store.state();
    let identity = fs::identity(&engine.project.anchor);
    let linked = engine.repository().linked_checkouts()?;
    // Only a registration that ramet named after a worktree's id is unique enough to prove anything.
    let is_registered_here = |record: &Record| {
        let id = &record.checkout.id;
        record.checkout.registration.as_ref() == Some(id)
            && linked.iter().any(|checkout| checkout.registration == *id)
    };
    for old in Store::projects(state)? {
        // A project whose old root still exists was copied, and the worktrees are the original's.
        let leads_here =
            old.root != engine.project.anchor && fs::resolve(&old.root) == engine.project.anchor;
        if old.root.exists() && !leads_here {
            continue;
        }
        let records = Store::open(state, &old.root)
            .worktrees()
            .all()
            .unwrap_or_default();
        if old.identity == identity || records.iter().any(is_registered_here) {
            return Ok(Some(old.root));
        }
    }
    Ok(None)
}

/// Approvals do not come along: they were given to a place.
pub(super) fn move_records_from(engine: &Engine, old_root: &Path) -> Result<()> {
    let Engine {
        store, project, cx, ..
    } = engine;
    let old = Store::open(store.state(), old_root);
    let moved = |mut record: Record| {
        record.move_with_project(old_root, &project.root, &project.anchor);
        record
    };
    store.register(cx)?;
    for record in old.worktrees().all()? {
        record_here(engine, moved(record.clone()), old_root)?;
        let lock = old.lock_worktree(&record.checkout.name, cx)?;
        Journal::new(&old, lock, record).delete()?;
    }
    for mut entry in old.trash().all()? {
        entry.record = moved(entry.record);
        store.trash().put(&entry.id, &entry)?;
        engine.mirror().put_removal(&entry);
        old.trash().delete(&entry.id)?;
    }
    for key in old.orphans().keys()? {
        if let Some(orphan) = old.orphans().get(&key)? {
            store.orphans().put(
                &key,
                &Orphan {
                    record: moved(orphan.record),
                },
            )?;
        }
        old.orphans().delete(&key)?;
    }
    for key in old.kept().keys()? {
        if let Some(mut kept) = old.kept().get(&key)? {
            kept.record = moved(kept.record);
            store.kept().put(&key, &kept)?;
        }
        old.kept().delete(&key)?;
    }
    // Seed templates and spares are databases that only these files know of.
    for name in ["templates", "spare-databases"] {
        let _ = std::fs::rename(old.dir().join(name), store.dir().join(name));
    }
    fs::remove(&old.dir().join("project.json"))
}

/// Mends one worktree's links to the project, and writes its record under the new place.
fn record_here(engine: &Engine, record: Record, old_root: &Path) -> Result<()> {
    let checkout = &record.checkout;
    let (lock, None) = engine.records().lock(&checkout.name)? else {
        return Err(err!(
            PathInUse,
            "the name `{}` is taken here; remove that worktree first",
            checkout.name
        ));
    };
    if fs::exists(&checkout.path) {
        engine
            .provider_of(&record)?
            .capabilities()
            .identity
            .relocate(checkout, &engine.cx)?;
        for placed in &record.placed {
            let link = checkout.path.join(placed);
            if link
                .read_link()
                .is_ok_and(|target| target == old_root.join(placed))
            {
                fs::remove(&link)?;
                fs::symlink(&checkout.project.join(placed), &link)?;
            }
        }
    }
    engine.mirror().put_worktree(&record);
    Journal::new(&engine.store, lock, record).update(&engine.cx, |_| {})
}
