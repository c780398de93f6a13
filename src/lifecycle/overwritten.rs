//! Setup hooks are written for a new worktree, as is `cp .env.example .env`. Where they run in one that
//! has been in use, the files that they overwrite or delete are kept.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::locked::LockedWorktree;
use crate::provider::{self, Disposable, LargeFile};
use crate::store::{Lease, Record};
use crate::sys::fs::{self, Listing};
use crate::{Result, text};

impl LockedWorktree<'_> {
    pub fn keeping_what_is_overwritten(
        &self,
        run_hooks: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let record = self.record();
        if !record.phase.is_handed_out() {
            return run_hooks();
        }
        let root = &record.checkout.path;
        let at_risk = self.files_at_risk(&record)?;
        if at_risk.is_empty() {
            return run_hooks();
        }
        // They are copied to their lasting place, so that a kill leaves them there.
        let kept = self.engine.store.place_to_keep();
        fs::create_private_dir(&kept)?;
        let copied = fs::copy_files(root, &kept, at_risk.iter(), &self.cx)?;
        fs::flush_below(&kept, copied.paths())?;

        let ran = run_hooks();

        let mut overwritten = Vec::new();
        for path in copied.paths() {
            if fs::same_file_or_link(&kept.join(path), &root.join(path)) {
                remove_with_empty_folders(&kept, path)?;
            } else {
                overwritten.push(path);
            }
        }
        if let Some(first) = overwritten.first() {
            self.cx.warn(format!(
                "the setup has changed or deleted {}, such as {}; the earlier versions are in {} for as long as a removal is kept",
                text::count(overwritten.len(), "file"),
                first.display(),
                kept.display()
            ));
        }
        ran
    }

    /// The files that neither the main checkout nor a package manager could give again.
    fn files_at_risk(&self, record: &Record) -> Result<Vec<PathBuf>> {
        let root = &record.checkout.path;
        let Listing(mut files) = provider::own_files(root)?;
        files.retain(|(_, stamp)| {
            (stamp.is_file() || stamp.is_symlink()) && stamp.size <= LargeFile::LIMIT
        });

        let disposable = Disposable::new(&self.engine.settings()?.worktree.disposable)?;
        let disposable = disposable.covering(root, files.iter().map(|(path, _)| path.as_path()));
        // Migrations are meant to change these, and a copy of a database's file alone may be torn.
        let databases: Vec<&str> = record.resources.iter().filter_map(Lease::address).collect();
        let is_database = |file: &Path| {
            let name = file.to_string_lossy();
            databases.iter().any(|database| name.starts_with(database))
        };
        let is_at_risk = |path: &PathBuf| {
            let file = root.join(path);
            !fs::is_within(path, &disposable)
                && !is_database(&file)
                && !fs::same_file_or_link(&file, &record.checkout.project.join(path))
        };
        let paths = files.into_par_iter().map(|(path, _)| path);
        Ok(paths.filter(is_at_risk).collect())
    }
}

/// Deletes `root/path`, and each folder that is then empty, up to and including `root`.
fn remove_with_empty_folders(root: &Path, path: &Path) -> Result<()> {
    fs::remove(&root.join(path))?;
    for folder in path.ancestors().skip(1) {
        fs::remove_if_empty(&root.join(folder));
    }
    Ok(())
}
