//! `apply` as a recorded operation. Its backup lies with the project until the main checkout is whole
//! again, so one that was killed can be undone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::engine::Engine;
use crate::provider::{self, Application, LargeFile};
use crate::sys::fs::{self, Backup, Listing, Lock, Stamp};
use crate::sys::process::{Mark, OPERATION};
use crate::{Checkout, Result, store};

/// A file that changed later than this after the backup was changed by the user, not by the apply.
const LONGEST_APPLY: i64 = 60 * Stamp::SECOND;

/// Holds the backup, and the mark of the operation's processes.
fn journal(engine: &Engine) -> PathBuf {
    engine.store.dir().join("applying")
}

/// Deletes the replaced versions that are as old as an expired removal, or with `all` every one.
pub(super) fn expire_replaced(engine: &Engine, all: bool) -> Result<()> {
    for dir in fs::children(&engine.store.replaced_dir())? {
        if all || !fs::touched_within(&dir, engine.trash().keeps_for()) {
            fs::remove(&dir)?;
        }
    }
    Ok(())
}

/// Brings a worktree's changes into the main checkout.
pub(super) fn run(
    engine: &Engine,
    from: &Checkout,
    patch: &Path,
    large_files: &[LargeFile],
) -> Result<()> {
    let _one_at_a_time = engine.store.lock("apply", &engine.cx)?;
    undo_locked(engine)?;

    let journal = journal(engine);
    let mark = Mark::new_operation();
    fs::replace(&journal.join("mark"), mark.as_bytes())?;
    let cx = engine.cx.uninterruptible().with_var(OPERATION, mark);
    let application = Application {
        patch,
        large_files,
        worktree: &from.path,
        memory: &store::applied_dir(&from.id, &cx)?,
        backup: &journal.join("backup"),
        keep_in: &engine.store.place_to_keep(),
    };
    let applied = provider::apply_patch(&engine.project.root, &application, &cx);
    if Backup::open(application.backup)?.is_none() {
        fs::remove(&journal)?;
    }
    applied
}

pub(super) fn was_killed(engine: &Engine) -> bool {
    fs::exists(&journal(engine)) && !Lock::is_held(&engine.store.lock_file("apply"))
}

pub(super) fn undo_killed(engine: &Engine) -> Result<()> {
    if !was_killed(engine) {
        return Ok(());
    }
    let _one_at_a_time = engine.store.lock("apply", &engine.cx)?;
    undo_locked(engine)
}

fn undo_locked(engine: &Engine) -> Result<()> {
    let journal = journal(engine);
    if let Some(mark) = fs::read(&journal.join("mark"))? {
        Mark::operation(&String::from_utf8_lossy(&mark)).end()?;
    }
    if let Some(backup) = Backup::open(&journal.join("backup"))? {
        put_back(engine, backup)?;
    }
    fs::remove(&journal)
}

/// Nothing tells a file that the apply wrote from one that was edited just after. So both versions of
/// whatever differs are kept.
fn put_back(engine: &Engine, mut backup: Backup) -> Result<()> {
    let root = &engine.project.root;
    let cx = engine.cx.uninterruptible();
    let Listing(mut differing) = Listing::of(root, &backup.paths);
    differing.retain(|(path, stamp)| {
        !stamp.is_dir() && !fs::same_content(&root.join(path), &backup.files_dir().join(path))
    });
    let kept = engine.store.place_to_keep();
    let paths = || differing.iter().map(|(path, _)| path);
    if !differing.is_empty() {
        fs::copy_files(&backup.files_dir(), &kept.join("before"), paths(), &cx)?;
        fs::copy_files(root, &kept.join("after"), paths(), &cx)?;
        fs::flush_filesystem(&kept)?;
    }

    let ended_by = backup.taken_at() + LONGEST_APPLY;
    let edited_later = differing.iter().filter(|(_, stamp)| stamp.ctime > ended_by);
    let edited_later: BTreeSet<&PathBuf> = edited_later.map(|(path, _)| path).collect();
    backup.paths.retain(|path| !edited_later.contains(path));
    backup.put_back(root, &cx)?;
    backup.close(root)?;

    cx.note("An apply was interrupted, and is undone.");
    for path in edited_later {
        cx.warn(format!(
            "{} stays as you have edited it since, and may have a part of that apply",
            path.display()
        ));
    }
    if !differing.is_empty() {
        cx.note(format!(
            "Both versions of the files that differed are in {}.",
            kept.display()
        ));
    }
    Ok(())
}
